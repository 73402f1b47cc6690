package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/replay"
)

// maxComplaints is how many unreadable lines a replay names.
const maxComplaints = 20

func (a *app) replayCommand() *cobra.Command {
	var now string
	var live bool
	cmd := &cobra.Command{
		Use:   "replay FILE...",
		Short: "Show what a policy would have done to recorded calls",
		Long: `Show what a policy would have done to recorded calls. It changes no state.

Each FILE (or - for standard input) holds JSON lines, gzipped or not: events, or
whole conversations in OpenAI Chat form.`,
		Args: takes(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, files []string) error {
			p, err := policy.Load(a.policyFile, a.settings.Policy)
			if err != nil {
				return err
			}
			r := &replay.Replayer{Policy: p, Config: a.settings.Gate, Decoder: a.decoder(p)}
			r.Config.Offline = !live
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
	cmd.Flags().BoolVar(&live, "live", false, "ask the HTTP and SQL sources of facts, in place of reporting \"unknown\"")
	return a.withJSONFlag(a.withCallerFlags(cmd))
}

func (a *app) replay(ctx context.Context, r *replay.Replayer, files []string) error {
	total := tally{rows: map[tallyRow]int{}, verdicts: map[event.Verdict]int{}}
	bar := progress{out: a.stderr, redraw: isTerminal(a.stderr), shown: time.Now()}
	defer bar.clear()
	complaints := 0
	r.Unreadable = func(place string, err error) {
		if complaints++; complaints <= maxComplaints {
			bar.clear()
			a.warnf("%s: %v", place, err)
		}
	}
	r.Decided = func(call replay.Call) error {
		total.add(call.Decision)
		bar.show(r.Runs, total.calls)
		if a.json {
			return a.printJSON(call)
		}
		return nil
	}
	for _, name := range files {
		if err := a.replayFile(ctx, r, name, &bar); err != nil {
			return err
		}
	}
	if bar.clear(); complaints > maxComplaints {
		a.warnf("and %d more lines cannot be read", complaints-maxComplaints)
	}
	if complaints > 0 && r.Readable == 0 {
		return errors.New("nothing could be read; give JSON lines, each an event or a conversation")
	}
	if a.json {
		return nil
	}
	return total.print(a, r.Runs)
}

func (a *app) replayFile(ctx context.Context, r *replay.Replayer, name string, bar *progress) error {
	bar.name, bar.in, bar.read, bar.size = name, a.stdin, 0, 0
	if name != "-" {
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a folder; name the files in it", name)
		} else if err == nil {
			bar.size = info.Size()
		}
		bar.in = f
	}
	return r.Replay(ctx, name, bar)
}

// progress counts the bytes of a file as they are read. On a terminal it
// redraws one line; elsewhere it adds a line every few seconds.
type progress struct {
	out    io.Writer
	redraw bool
	shown  time.Time

	name       string
	in         io.Reader
	read, size int64
}

func (p *progress) Read(b []byte) (int, error) {
	n, err := p.in.Read(b)
	if p.size > 0 {
		p.read += int64(n)
	}
	return n, err
}

func (p *progress) show(runs, calls int) {
	every, start, end := 2*time.Second, "", "\n"
	if p.redraw {
		every, start, end = 100*time.Millisecond, "\r\x1b[K", "\r"
	}
	if time.Since(p.shown) < every {
		return
	}
	p.shown = time.Now()
	share := ""
	if p.size > 0 {
		share = fmt.Sprintf(" %d%%", min(100*p.read/p.size, 100))
	}
	fmt.Fprintf(p.out, "%sreplaying %s%s: %s, %s%s", start, printable(p.name), share, count(runs, "run"), count(calls, "call"), end)
}

func (p *progress) clear() {
	if p.redraw {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}

type tallyRow struct{ tool, decision, reason, rule string }

type tally struct {
	calls    int
	rows     map[tallyRow]int
	verdicts map[event.Verdict]int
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
		return slices.Compare([]string{a.tool, a.decision, a.reason, a.rule}, []string{b.tool, b.decision, b.reason, b.rule})
	})
	for _, row := range rows {
		table = append(table, []string{row.tool, strconv.Itoa(t.rows[row]), row.decision, row.reason, cmp.Or(row.rule, "-")})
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
	return nil
}
