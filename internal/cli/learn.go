package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/learn"
	"github.com/tollbar/tollbar/internal/authoring/replay"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
)

func (a *app) learnCommand() *cobra.Command {
	var write, fromLedger bool
	var source learn.Ledger
	cmd := &cobra.Command{
		Use:   "learn FILE... | --ledger",
		Short: "Propose changes to the policy from honest traffic",
		Long: `Propose changes to the policy from traffic that you know to be honest. Learn prints a diff with
its evidence: tools to list, results that are records, bounds on amounts and rates, and tests.
It only adds to the policy. See docs/learn.md.

Each FILE (or - for standard input) is a recording in a form that replay reads. With --ledger,
the traffic comes from the state's ledger, which has the most detail after a dry run. The exit
code is 0 whatever is proposed, and 2 if no call could be read.`,
		RunE: func(cmd *cobra.Command, files []string) error {
			if fromLedger == (len(files) > 0) || !fromLedger && cmd.Flags().Changed("since") {
				return usageError(cmd, "give either files, or --ledger and perhaps --since")
			}
			if _, err := a.loadPolicy(); err != nil {
				return err
			}
			if !fromLedger {
				return a.learn(cmd.Context(), a.recordings(files), write)
			}
			return a.inspect(cmd, nil, func(op operation) error {
				if _, err := a.notePruning(op); err != nil {
					return err
				}
				source.Store = op.ring.Store
				return a.learn(op.ctx, source, write)
			})
		},
	}
	cmd.Flags().BoolVar(&fromLedger, "ledger", false, "learn from the calls in the state's ledger")
	cmd.Flags().Var(timeFlag{&source.Since}, "since", "with --ledger, only from this time or age on, such as 30d")
	cmd.Flags().BoolVar(&write, "write", false, "make the changes")
	return withoutVariables(a.withJSONFlag(a.withCallerFlags(cmd)), "write")
}

// recordings returns a source that replays files, as often as it is asked.
// What can be read only once is kept in memory.
func (a *app) recordings(files []string) learn.Recordings {
	kept, isFirst := map[string][]byte{}, true
	open := func(name string, bar *progress) (io.ReadCloser, error) {
		if kept[name] != nil {
			return io.NopCloser(bytes.NewReader(kept[name])), nil
		}
		in, err := a.openInput(name, bar)
		info, statErr := os.Stat(name)
		if err != nil || name != "-" && statErr == nil && info.Mode().IsRegular() {
			return in, err
		}
		kept[name], err = io.ReadAll(in)
		return io.NopCloser(bytes.NewReader(kept[name])), errors.Join(err, in.Close())
	}
	return func(ctx context.Context, r *replay.Replayer) error {
		bar := a.progress("learning")
		defer bar.clear()
		unreadable := 0
		r.Decoder = a.decoder(r.Policy)
		r.Unreadable = func(place string, err error) {
			unreadable++
			if isFirst && unreadable <= maxListed {
				bar.clear()
				a.warnf("%s: %v", place, err)
			}
		}
		finished := r.Finished
		r.Finished = func(run string, state store.View) error {
			bar.show(int64(r.Runs), "run")
			return finished(run, state)
		}
		for _, name := range files {
			in, err := open(name, bar)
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
		if isFirst && unreadable > 0 {
			bar.clear()
			a.warnf("tollbar: warning: left out %s that cannot be read", count(unreadable, "event"))
		}
		isFirst = false
		return nil
	}
}

func (a *app) learn(ctx context.Context, source learn.Source, write bool) error {
	l := learn.Learner{File: a.policyFile, Options: a.settings.Policy, Config: a.settings.Gate, Source: source}
	l.Config.Connect = outside.Offline
	p, err := l.Propose(ctx)
	if err != nil {
		return err
	}
	written := []string{}
	if write {
		written, err = p.Write()
	}
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(struct {
			ID string `json:"id"`
			*learn.Proposal
			Written []string `json:"written,omitempty"`
		}{a.policyFile, p, written})
	}
	a.printProposal(p)
	switch {
	case len(p.Changes) == 0:
		a.printf("# There is nothing to change.")
	case write:
		a.printf("# Wrote %s. Run `tollbar test`.", strings.Join(written, " and "))
	default:
		a.printf("# Nothing was changed. --write makes these changes.")
	}
	return nil
}

// printProposal prints the diff between comments, so that the whole output is a patch.
func (a *app) printProposal(p *learn.Proposal) {
	a.printf("# %s in %s.", count(p.Calls, "call"), count(p.Sessions, "session"))
	if len(p.Changes) > 0 {
		a.printf("#")
		a.printf("# Changes:")
	}
	for _, c := range p.Changes {
		a.printf("#   %s: %s", c.Summary, c.Evidence)
		if c.Loosens != "" {
			a.printf("#     LOOSENS: %s", c.Loosens)
		}
	}
	for line := range strings.Lines(p.Diff) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t") // a patch must keep the file's tabs
		for i, cell := range cells {
			cells[i] = hint.Printable(cell)
		}
		fmt.Fprintln(a.stdout, strings.Join(cells, "\t"))
	}
	if len(p.Changes) > 0 {
		a.printEffects(p)
	}
	if len(p.Notes) > 0 {
		a.printf("#")
		a.printf("# Notes, which are never written:")
	}
	for _, note := range p.Notes {
		for line := range strings.Lines(note) {
			a.printf("#   %s", strings.TrimSuffix(line, "\n"))
		}
	}
	a.printf("#")
}

func (a *app) printEffects(p *learn.Proposal) {
	calls := map[event.Verdict]int{}
	for _, e := range p.Effects {
		calls[e.After] += e.Calls
	}
	a.printf("#")
	a.printf("# In this traffic, the changes would have newly asked about %s, denied %d and allowed %d.",
		count(calls[event.Ask], "call"), calls[event.Deny], calls[event.Allow])
	for _, e := range p.Effects {
		a.printf("#   %s: %s, %s -> %s (%s)", e.Tool, count(e.Calls, "call"), e.Before, e.After, e.Rule)
	}
}
