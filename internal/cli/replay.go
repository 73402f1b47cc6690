package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/recording"
	"github.com/tollbar/tollbar/internal/authoring/replay"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/outside"
)

// maxListed is how many unreadable lines a replay names.
const maxListed = 20

func (a *app) replayCommand() *cobra.Command {
	var now, remember string
	var live, fromLedger bool
	cmd := &cobra.Command{
		Use:   "replay FILE... | --ledger",
		Short: "Show what a policy would have done to recorded calls",
		Long: `Show what a policy would have done to recorded calls. It changes no state. The exit code is 0
whatever is decided, and 2 if a recording cannot be read. See docs/testing.md.

Each FILE (or - for standard input) holds JSON or JSON lines, gzipped or not:
  - Tollbar's events
  - messages, requests or responses of OpenAI (Chat or Responses), Anthropic,
    Gemini or Bedrock Converse
  - the Vercel AI SDK's model messages or UI messages
  - OpenTelemetry GenAI traces or logs, as OTLP JSON
  - Claude Code's transcripts

With --ledger, the calls are those in the state's ledger, and replay shows only the calls
whose decision would change.`,
		RunE: func(cmd *cobra.Command, files []string) error {
			if fromLedger == (len(files) > 0) || fromLedger && now != "" {
				return usageError(cmd, "give either files, or --ledger, whose records have their own times")
			}
			if remember != "" && (remember != "session" || fromLedger) {
				return usageError(cmd, "--remember takes only `session`, and goes with files: "+
					"a ledger has the answers that were given")
			}
			p, err := a.loadPolicy()
			if err != nil {
				return err
			}
			r := &replay.Replayer{Policy: p, Config: a.settings.Gate, Decoder: a.decoder(p)}
			r.Config.RemembersAsks = remember != ""
			if !live {
				r.Config.Connect = outside.Offline
			}
			if fromLedger {
				return a.replayLedger(cmd, r)
			}
			if now != "" {
				fixed, err := replay.ParseTime(now)
				if err != nil {
					return fmt.Errorf("--now: %w", err)
				}
				r.Config.Clock = func() time.Time { return fixed }
			}
			return a.replay(cmd.Context(), r, files)
		},
	}
	cmd.Flags().StringVar(&now, "now", "", "fix the clock at `TIME`, such as 2024-05-15T15:00:00-05:00")
	cmd.Flags().StringVar(&remember, "remember", "", "treat each ask as approved, and remembered for its `session`")
	cmd.Flags().BoolVar(&fromLedger, "ledger", false, "replay the calls in the state's ledger")
	cmd.Flags().BoolVar(&live, "live", false,
		"use the real fact sources, hook rules, classifiers and judge, in place of reporting \"unknown\"")
	return a.withJSONFlag(a.withCallerFlags(cmd))
}

func (a *app) replay(ctx context.Context, r *replay.Replayer, files []string) error {
	total := tally{rows: map[tallyRow]int{}, verdicts: map[event.Verdict]int{}}
	bar := a.progress("replaying")
	defer bar.clear()
	unreadable, unknownForms := 0, 0
	r.Unreadable = func(place string, err error) {
		if errors.Is(err, recording.ErrUnknownForm) {
			unknownForms++
		}
		unreadable++
		if unreadable <= maxListed {
			bar.clear()
			a.warnf("%s: %v", place, err)
		}
	}
	r.Decided = func(call replay.Call) error {
		total.add(call.Decision)
		total.addFindings(call.Run, call.Findings)
		bar.show(int64(total.calls), "call")
		if a.json {
			return a.printJSON(call)
		}
		return nil
	}
	for _, name := range files {
		in, err := a.openInput(name, bar)
		if err != nil {
			return err
		}
		if err := errors.Join(r.Read(ctx, name, in), in.Close()); err != nil {
			return err
		}
	}
	if err := r.Finish(ctx); err != nil {
		return err
	}
	bar.clear()
	if unreadable > maxListed {
		a.warnf("and %d more cannot be read", unreadable-maxListed)
	}
	if unreadable > 0 && r.Readable == 0 {
		return errors.New("nothing could be read; `tollbar replay --help` lists the forms")
	}
	if !a.json {
		if err := total.print(a, r.Runs); err != nil {
			return err
		}
	}
	if unknownForms > 0 {
		return fmt.Errorf("the replay is incomplete: it could not read %s", count(unknownForms, "part"))
	}
	return nil
}

type tallyRow struct{ tool, decision, reason, rule string }

type tally struct {
	calls    int
	rows     map[tallyRow]int
	verdicts map[event.Verdict]int
	found    int
	findings [][]string // the first few
}

func (t *tally) add(d event.Decision) {
	row := tallyRow{cmp.Or(d.Tool, "-"), string(d.Verdict), string(d.Reason), d.Rule}
	if d.DryRun != "" {
		row.decision, row.reason = "allow (would "+string(d.DryRun)+")", "dry run"
	}
	t.calls++
	t.rows[row]++
	t.verdicts[d.Verdict]++
}

func (t *tally) print(a *app, runs int) error {
	table := [][]string{{"TOOL", "CALLS", "DECISION", "REASON", "RULE"}}
	rows := slices.SortedFunc(maps.Keys(t.rows), func(a, b tallyRow) int {
		return slices.Compare([]string{a.tool, a.decision, a.reason, a.rule},
			[]string{b.tool, b.decision, b.reason, b.rule})
	})
	for _, row := range rows {
		table = append(table, []string{
			row.tool, strconv.Itoa(t.rows[row]), row.decision, row.reason, cmp.Or(row.rule, "-"),
		})
	}
	if len(rows) > 0 {
		if err := a.printTable(table); err != nil {
			return err
		}
		a.printf("")
	}
	a.printf("%s in %s: %d allowed, %d asked, %d denied, %d unknown.", count(t.calls, "call"), count(runs, "run"),
		t.verdicts[event.Allow], t.verdicts[event.Ask], t.verdicts[event.Deny], t.verdicts[event.Unknown])
	if slices.ContainsFunc(rows, func(row tallyRow) bool { return row.reason == string(event.SchemaMissing) }) {
		a.printf("Some tools have no usable schema. Give their definitions with --definitions.")
	}
	return t.printFindings(a)
}

func (t *tally) addFindings(where string, raised []watch.Finding) {
	for _, f := range raised {
		t.found++
		if t.found <= maxListed {
			t.findings = append(t.findings, []string{f.Severity, f.Detector, where, f.Explanation})
		}
	}
}

func (t *tally) printFindings(a *app) error {
	if t.found == 0 {
		return nil
	}
	a.printf("")
	a.printf("%s:", count(t.found, "finding"))
	if t.found > len(t.findings) {
		t.findings = append(t.findings, []string{"--json has the rest."})
	}
	return a.printTable(t.findings)
}
