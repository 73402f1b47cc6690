package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// verification is the flags of `ledger verify`.
type verification struct {
	*app
	file, proof       string
	keys, checkpoints []string
}

func (a *app) verifyCommand() *cobra.Command {
	v := &verification{app: a}
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that no record has been changed, moved, added or removed",
		Long: `Check that no record has been changed, moved, added or removed. By default this verifies the
state and its archives. An export needs both --checkpoint and --key. A proof, or an archive away
from its state, needs --key.`,
		Example: `  tollbar ledger verify --checkpoint kept-elsewhere.txt
  tollbar ledger verify --file export.jsonl --checkpoint checkpoint.txt --key ledger.key`,
		Args: takes(0, 0),
		// A backup that is verified must still serve to go back. PostgreSQL cannot be read in an older format.
		PreRun: func(*cobra.Command, []string) { a.settings.Gate.AsIs = !store.IsPostgres(a.settings.Gate.State) },
		RunE:   func(cmd *cobra.Command, _ []string) error { return v.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&v.checkpoints, "checkpoint", nil,
		"a `FILE` of checkpoints that the ledger must still agree with (repeatable)")
	flags.StringArrayVar(&v.keys, "key", nil,
		"the ledger's public `KEY`, or a file that has it (repeatable; default: the state's own)")
	flags.StringVar(&v.file, "file", "", "verify this `EXPORT` or archive in place of the state; - is standard input")
	flags.StringVar(&v.proof, "proof", "", "verify the one record in this `FILE` from tollbar ledger proof")
	return a.withJSONFlag(cmd)
}

const needsTrust = "--file needs --key and --checkpoint, from a source that you trust more than the export; " +
	"an archive needs only --key"

func (v *verification) run(cmd *cobra.Command) error {
	if v.proof != "" && (v.file != "" || v.checkpoints != nil || v.keys == nil) {
		return usageError(cmd, "--proof needs --key, and has its own record and checkpoint")
	}
	trusted, err := v.readKeys()
	if v.file != "" && v.keys == nil {
		trusted, err = v.ownKeys(cmd)
	}
	if err != nil {
		return err
	}
	if v.proof != "" {
		return v.verifyProof(trusted)
	}
	kept, err := v.readCheckpoints()
	if err != nil {
		return err
	}
	bar := v.progress("verifying")
	defer bar.clear()
	var report ledger.Report
	if v.file != "" {
		report, err = v.verifyExport(ledger.NewVerifier(trusted, kept), bar)
	} else {
		err = v.inspect(cmd, nil, func(op operation) (err error) {
			run := ledger.Verification{Started: op.view().Now().UTC(), UsedKept: trusted != nil || kept != nil}
			report, err = verifyState(op, trusted, kept, bar)
			if err == nil {
				run.Report = report
				v.remember(op, run)
			}
			return err
		})
	}
	if errors.Is(err, errNoState) {
		report, err = ledger.Report{Problems: []ledger.Problem{{Record: 1, Message: err.Error()}}}, nil
	}
	bar.clear()
	if err != nil {
		return err
	}
	// Without a trusted key and checkpoint, an export would verify even with its last records cut off.
	if v.file != "" && (kept == nil || v.keys == nil) && !report.IsArchive && report.Verified {
		return usageError(cmd, needsTrust)
	}
	return v.print(report)
}

// remember keeps a failure in the state, or a pass that follows one. Otherwise verifying changes nothing.
func (v *verification) remember(op operation, run ledger.Verification) {
	last, _ := ledger.LastVerification(op.view()) // only a failure that can be read needs clearing
	if run.Verified && !last.HasFailed() || store.CheckWritable(op.ring.Store) != nil {
		return
	}
	if err := op.Remember(op.ctx, run); err != nil {
		v.warnf("tollbar: warning: %v", err)
	} else if run.Verified {
		v.warnOfFailedVerification(op)
	}
}

// warnOfFailedVerification tells whoever reads a ledger that it has failed to verify.
func (a *app) warnOfFailedVerification(op operation) {
	last, _ := ledger.LastVerification(op.view()) // the command itself says so if the state cannot be read
	if !last.HasFailed() || len(last.Problems) == 0 {
		return
	}
	a.warnf("tollbar: warning: the ledger failed a verification at %s: %s",
		localTime(last.Ended), last.Problems[0].Message)
	if last.UsedKept {
		a.warnf("Only a `tollbar ledger verify` that is given --checkpoint or --key, and passes, clears that.")
	}
}

func verifyState(
	op operation, trusted []ledger.NoteKey, kept []ledger.Checkpoint, bar *progress,
) (_ ledger.Report, err error) {
	bar.total, err = op.view().LastRecord()
	if err != nil {
		return ledger.Report{}, err
	}
	verifier, err := op.ring.Verifier(op.ctx, trusted, kept)
	if err != nil {
		return ledger.Report{}, err
	}
	verifier.Progress = func(records int64) {
		bar.done = records
		bar.show(records, "record")
	}
	return verifier.State(op.ctx, op.view())
}

func (v *verification) verifyExport(verifier *ledger.Verifier, bar *progress) (ledger.Report, error) {
	in, err := v.openInput(v.file, bar)
	if err != nil {
		return ledger.Report{}, err
	}
	defer in.Close()
	verifier.Progress = func(records int64) { bar.show(records, "record") }
	text, err := textfile.Unpack(in)
	if err != nil {
		return ledger.Report{}, fmt.Errorf("%s: %w", v.file, err)
	}
	return verifier.Export(text)
}

// ownKeys returns every key that the state's ledger has had.
func (v *verification) ownKeys(cmd *cobra.Command) (all []ledger.NoteKey, err error) {
	err = v.inspect(cmd, nil, func(op operation) (err error) {
		all, err = keys.NoteKeys(op.view())
		return err
	})
	if err != nil {
		return nil, usageError(cmd, needsTrust)
	}
	return all, nil
}

func (v *verification) readKeys() (all []ledger.NoteKey, err error) {
	for _, given := range v.keys {
		text := given
		if file, err := textfile.Read(given); err == nil {
			text = string(file)
		} else if strings.Count(given, "+") < 2 {
			return nil, fmt.Errorf("--key: %w", err)
		}
		for _, word := range strings.Fields(cmp.Or(strings.TrimSpace(text), "nothing")) {
			key, err := ledger.ParseNoteKey(word)
			if err != nil {
				return nil, fmt.Errorf("--key: %w", err)
			}
			all = append(all, key)
		}
	}
	return all, nil
}

func (v *verification) readCheckpoints() (all []ledger.Checkpoint, err error) {
	for _, name := range v.checkpoints {
		text, err := textfile.Read(name)
		if err != nil {
			return nil, err
		}
		found, err := ledger.ParseCheckpoints(string(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		all = append(all, found...)
	}
	return all, nil
}

func (v *verification) print(r ledger.Report) (err error) {
	if !r.Verified {
		err = errNo
	}
	if v.json {
		return cmp.Or(v.printJSON(struct {
			ID string `json:"id"`
			ledger.Report
		}{cmp.Or(v.file, "state"), r}), err)
	}
	for _, problem := range r.Problems {
		v.printf("%s", problem.Message)
	}
	if r.Unnamed > 0 {
		v.printf("and %s more", count(r.Unnamed, "problem"))
	}
	for _, note := range r.Notes {
		v.printf("%s", note)
	}
	if !r.Verified {
		v.printf("FAILED: the ledger does not verify.")
		return err
	}
	v.printf("Verified %s.", count(r.Checked(), "record"))
	if r.Records > r.Signed {
		v.printf("No checkpoint covers the %s after those yet.", count(r.Records-r.Signed, "record"))
	}
	if r.Erased > 0 {
		v.printf("The bodies of %s were erased on purpose; `tollbar ledger show --type erased` says by whom.",
			count(r.Erased, "record"))
	}
	if r.IsArchive && v.keys == nil {
		v.printf("That is against the state's own keys. To use one that was kept elsewhere, give --key.")
	}
	if r.IsArchive {
		v.printf("This is an archive, which ends at record %d. It shows nothing of later records.", r.Records)
	} else if v.checkpoints == nil {
		v.printf("That is against the state's own checkpoints. " +
			"To catch its owner too, give --checkpoint one that was kept elsewhere.")
	}
	return nil
}

func (v *verification) verifyProof(trusted []ledger.NoteKey) error {
	text, err := textfile.Read(v.proof)
	if err != nil {
		return err
	}
	var proof ledger.Proof
	if json.Unmarshal(text, &proof) != nil {
		return fmt.Errorf("%s is not from `tollbar ledger proof`", v.proof)
	}
	r, err := proof.Verify(trusted)
	if err != nil {
		return store.Refusal("the proof does not verify: " + err.Error())
	}
	if r.IsErased {
		v.warnf("tollbar: warning: the proof has only the record's header. " +
			"Whether its body was erased on purpose shows only in an export.")
		r.IsErased = false
	}
	if !v.json {
		v.printf("Verified that this record is in the ledger:")
	}
	return v.printRecord(&r, true)
}
