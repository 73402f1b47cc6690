package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
)

func (a *app) ledgerCommand() *cobra.Command {
	return group("ledger", "Read, prove and erase the record of decisions",
		`A command that signs a checkpoint also copies it to the policy's copy_to, unless it is given
--state without --policy. See docs/ledger.md.`,
		a.showCommand(),
		a.inspecting(&cobra.Command{
			Use: "export", Short: "Print every record, as JSON lines that can be verified offline", Args: takes(0, 0),
		}, a.export),
		a.inspecting(&cobra.Command{
			Use: "checkpoint", Short: "Print a signed checkpoint of all records", Args: takes(0, 0),
		}, a.printCheckpoint),
		a.operating(&cobra.Command{
			Use: "key", Short: "Print the public key that verifies checkpoints", Args: takes(0, 0),
		}, a.printLedgerKey),
		a.inspecting(&cobra.Command{
			Use: "proof NUMBER", Short: "Print one record, with proof that it is in a checkpoint", Args: takes(1, 1),
		}, a.printProof),
		a.verifyCommand(), a.eraseCommand())
}

// export escapes nothing unless a person is looking, since the bytes are what is hashed.
func (a *app) export(op operation) error {
	p, err := a.notePruning(op)
	if err != nil {
		return err
	}
	out, onTerminal := bufio.NewWriterSize(a.stdout, 64<<10), isTerminal(a.stdout)
	err = p.Export(op.ctx, op.view(), func(line []byte) error {
		if onTerminal {
			line = []byte(hint.Printable(string(line)))
		}
		_, err := out.Write(append(line, '\n'))
		return err
	})
	return errors.Join(err, out.Flush())
}

// notePruning tells the user of a command that reads the whole ledger if its first records are in archives.
func (a *app) notePruning(op operation) (ledger.Pruning, error) {
	p, err := ledger.ReadPruning(op.view())
	if p.Through > 0 {
		a.warnf("note: %s This command leaves them out.", p)
	}
	return p, err
}

// checkpoint signs, and then copies to where the policy says, if there is one to read.
func (a *app) checkpoint(op operation) (c ledger.Checkpoint, err error) {
	c, err = op.ring.Checkpoint(op.ctx)
	if errors.Is(err, ledger.ErrDamaged) {
		return c, store.Refusal(err.Error())
	} else if err != nil || !a.namesPolicy() {
		return c, err
	}
	to, err := a.destinations()
	if err := errors.Join(err, ledger.Copy(op.ctx, op.ring.Store, c, to)); err != nil {
		a.warnf("tollbar: warning: %v", err)
	}
	return c, nil
}

// destinations returns where the policy has checkpoints copied.
func (a *app) destinations() ([]settings.Destination, error) {
	p, err := a.loadPolicySettings()
	if err != nil {
		return nil, err
	}
	return p.Destinations()
}

func (a *app) printCheckpoint(op operation) error {
	c, err := a.checkpoint(op)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(map[string]any{"id": c.Size, "root": c.Root, "time": c.Time, "checkpoint": c.Note})
	}
	_, err = fmt.Fprint(a.stdout, c.Note)
	return err
}

func (a *app) printLedgerKey(op operation) error {
	k, err := op.ring.Active(op.ctx, keys.Ledger)
	if err != nil {
		return err
	}
	if op.isNew {
		a.warnf("tollbar: warning: there was no state in %s, so this is the key of a new ledger", op.location)
	}
	if a.json {
		return a.printJSON(map[string]string{"id": k.ID, "key": k.ForCheckpoints().String()})
	}
	a.printf("%s", k.ForCheckpoints())
	return nil
}

func (a *app) printProof(op operation) error {
	stored, err := storedRecord(op)
	if err != nil {
		return err
	}
	c, err := a.checkpoint(op)
	if err != nil {
		return err
	}
	proof, err := ledger.Prove(op.view(), stored.Number, c)
	if err != nil {
		return store.Refusal(err.Error())
	}
	return a.printJSON(proof)
}

// storedRecord returns the record that the command's argument names.
func storedRecord(op operation) (store.Record, error) {
	number, err := strconv.ParseInt(op.args[0], 10, 64)
	if err != nil {
		return store.Record{}, fmt.Errorf("%q is not a record's number; `tollbar ledger show` lists them", op.args[0])
	}
	return ledger.Stored(op.view(), number)
}
