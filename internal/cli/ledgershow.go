package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	followEvery = 250 * time.Millisecond
	recordRow   = "%-7v %-19s  %-11s %-12s %-12s %-20s %s"
)

func (a *app) showCommand() *cobra.Command {
	var filter ledger.Filter
	var last int
	var follow bool
	cmd := a.inspecting(&cobra.Command{
		Use:   "show [NUMBER]",
		Short: "List records, or show one in full",
		Long: `List the records that match the flags, or print one record in full. With --json, "id" is the
record's number, and "event" is the event's own id. The exit code is 1 if a record is damaged.`,
		Example: "  tollbar ledger show --decision deny --since 1h --follow",
		Args:    takes(0, 1),
	}, func(op operation) error {
		a.warnOfFailedVerification(op)
		if len(op.args) > 0 {
			return a.showRecord(op)
		}
		if err := filter.Check(); err != nil {
			return err
		}
		return a.showRecords(op, filter, last, follow)
	})
	flags := cmd.Flags()
	flags.StringVar(&filter.Type, "type", "", "only this `TYPE` of record, such as call or approved")
	flags.StringVar(&filter.Agent, "agent", "", "only the agent with this `NAME`")
	flags.StringVar(&filter.User, "user", "", "only what the user with this `ID` called, did or answered")
	flags.StringVar(&filter.Session, "session", "", "only the session with this `ID`")
	flags.StringVar(&filter.Tool, "tool", "", "only tools that match a `GLOB`")
	flags.StringVar(&filter.Decision, "decision", "", "only this `VERDICT`: allow, deny or ask")
	flags.StringVar(&filter.Reason, "reason", "", "only this `REASON`, such as limit_exceeded")
	flags.StringVar(&filter.Rule, "rule", "", "only where the rule or limit with this `NAME` objected")
	flags.Var(timeFlag{&filter.Since}, "since", "only from this time or age on, such as 2026-01-31 or 12h")
	flags.Var(timeFlag{&filter.Until}, "until", "only before this time or age")
	flags.IntVarP(&last, "last", "n", 0, "only the last `N` that match")
	flags.BoolVarP(&follow, "follow", "f", false, "wait for new records")
	return cmd
}

func (a *app) showRecords(op operation, filter ledger.Filter, last int, follow bool) error {
	ctx, stop := untilSignalled(op.ctx)
	defer stop()
	var shown int64
	var damaged error
	var erasures ledger.Erasures
	show := func(stored store.Record) error {
		r, err := ledger.Open(stored)
		if err != nil {
			a.warnf("tollbar: %v", err)
			damaged = errNo
			return nil
		}
		if err := erasures.Check(ctx, op.view(), &r); err != nil {
			return err
		}
		if r.IsRemoved {
			damaged = errNo
		}
		shown++
		return a.printRecord(&r, shown == 1)
	}
	found, after, err := findRecords(ctx, op.view(), filter, 0, last)
	if err == nil && (last <= 0 || found.Count() < int64(last)) {
		_, err = a.notePruning(op)
	}
	for err == nil {
		if err = found.EachStored(show); err != nil || !follow {
			break
		}
		time.Sleep(followEvery)
		found, after, err = findRecords(ctx, op.view(), filter, after, 0)
	}
	if follow && errors.Is(err, ctx.Err()) {
		return damaged
	}
	if err == nil && shown == 0 && !a.json {
		a.printf("No record matches in %s.", op.location)
	}
	return cmp.Or(err, damaged)
}

// findRecords returns the records above a number that match, or the last few of them, with the damaged ones among
// those. It also returns the number up to which it searched.
func findRecords(
	ctx context.Context, view store.View, filter ledger.Filter, after int64, few int,
) (ledger.Set, int64, error) {
	search, err := ledger.SearchAfter(ctx, view, after)
	if err != nil {
		return ledger.Set{}, 0, err
	}
	found, err1 := search.Find(filter)
	damaged, err2 := search.Damaged()
	if few > 0 && found.Count() > int64(few) {
		found = found.Newest(few)
		damaged = damaged.After(found.First())
	}
	return found.Or(damaged), search.Last, errors.Join(err1, err2)
}

func (a *app) printRecord(r *ledger.Record, isFirst bool) error {
	if a.json {
		return a.printJSON(r.Shown())
	}
	if isFirst {
		a.printf(recordRow, "RECORD", "TIME", "TYPE", "AGENT", "USER", "TOOL", "WHAT")
	}
	cell := func(text string) string { return hint.Printable(cmp.Or(hint.Clip(text, 60), "-")) }
	_, err := fmt.Fprintf(a.stdout, recordRow+"\n", r.Number, r.Time.Local().Format(time.DateTime),
		cell(r.Type), cell(r.Agent), cell(r.User), cell(r.Tool), hint.Printable(summarize(r)))
	return err
}

func summarize(r *ledger.Record) string {
	parts := []string{verdictText(r.Decision, r.DryRun, r.Reason, r.Rule)}
	add := func(when bool, format string, args ...any) {
		if when {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	if r.Outcome != "" && r.Decision == "allow" {
		parts = nil
	}
	add(r.Outcome != "", "%s", r.Outcome)
	add(r.Type == ledger.Released || r.Type == ledger.MarkCleared, "%s", r.Rule)
	add(r.Type == ledger.PolicyLoaded, "%.12s", r.Policy)
	if r.Key != nil {
		add(true, "%s", r.Key.ID)
	}
	add(r.Erases != nil, "records %s", hint.Clip(spaced(r.Erases), 60))
	add(r.Prunes != nil, "records %s", r.Prunes)
	add(r.Token != "", "%s", r.Token)
	add(r.Type == ledger.SignedIn || r.Type == ledger.SignedOut, "%s", r.Message)
	add(r.Released != nil, "(gave back %s)", hint.Clip(amountsOf(r.Released), 60))
	add(r.About != 0, "for record %d", r.About)
	add(r.Operator != "", "by %s", r.Operator)
	add(r.OperatorUnchecked, "(name not checked)")
	for _, answer := range r.Remembered {
		add(true, "(%s remembered %s)", answer.Rule, answer.Span())
	}
	add(r.Arguments != nil, "%s", hint.Clip(string(r.Arguments), 100))
	add(r.Cut != nil, "(cut)")
	add(r.IsErased && !r.IsRemoved, "(erased)")
	add(r.IsRemoved, "(%s)", ledger.BodyIsGone)
	return strings.TrimSpace(strings.Join(parts, " "))
}

func (a *app) showRecord(op operation) error {
	stored, err := storedRecord(op)
	if err != nil {
		return err
	}
	r, err := ledger.Open(stored)
	if err != nil {
		return store.Refusal(err.Error())
	}
	if err := new(ledger.Erasures).Check(op.ctx, op.view(), &r); err != nil {
		return err
	}
	if err := a.printInFull(&r); err != nil || !r.IsRemoved {
		return err
	}
	return store.Refusal(r.Removal().Error())
}

func amountsOf(charges []ledger.Charge) string {
	var amounts []string
	for _, charge := range charges {
		amounts = append(amounts, charge.Amount.String())
	}
	return strings.Join(amounts, ", ")
}

func (a *app) printInFull(r *ledger.Record) error {
	if a.json {
		return a.printRecord(r, true)
	}
	encoded, err := strictjson.Marshal(r.Shown().Record)
	if err != nil {
		return err
	}
	members, err := strictjson.Options{Bytes: ledger.MaxLine}.Object(encoded)
	for _, m := range members {
		text, isText := strictjson.String(m.Value)
		if !isText {
			text = string(m.Value)
		}
		a.printf("%-12s %s", m.Name, text)
	}
	return err
}
