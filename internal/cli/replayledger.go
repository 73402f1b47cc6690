package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/replay"
	"github.com/tollbar/tollbar/internal/event"
)

func (a *app) replayLedger(cmd *cobra.Command, r *replay.Replayer) error {
	return a.inspect(cmd, nil, func(op operation) (err error) {
		if _, err := a.notePruning(op); err != nil {
			return err
		}
		bar := a.progress("replaying")
		defer bar.clear()
		if bar.total, err = op.view().LastRecord(); err != nil {
			return err
		}
		var calls, differ, unknown, erased int64
		var found tally
		all := replay.Records{State: op.ring.Store.View(op.ctx)}
		err = replay.Ledger(op.ctx, all, r.Policy, r.Config, func(call *replay.Again) error {
			calls, bar.done = calls+1, call.Record
			found.addFindings(fmt.Sprint("record ", call.Record), call.Findings)
			bar.show(calls, "call")
			switch {
			case !call.Differs() && a.json && call.Findings != nil:
			case !call.Differs():
				return nil
			case call.IsErased:
				erased++
			case call.Verdict == event.Unknown:
				unknown++
			default:
				differ++
			}
			bar.clear()
			return a.printAgain(call)
		})
		bar.clear()
		if err == nil && calls == 0 {
			return errors.New("the ledger has no calls to replay; --state names another state")
		}
		if err != nil || a.json {
			return err
		}
		a.printf("%s: %d would differ, %d unknown.", count(calls, "call"), differ, unknown+erased)
		if erased > 0 {
			a.printf("That includes %s, which the limits of this replay cannot count.", count(erased, "erased call"))
		}
		return found.printFindings(a)
	})
}

func (a *app) printAgain(call *replay.Again) error {
	if a.json {
		return a.printJSON(call)
	}
	if call.IsErased {
		return nil
	}
	was := call.Was
	a.printf("record %d  %s  %s -> %s", call.Record, call.Tool,
		verdictText(was.Verdict, was.DryRun, was.Reason, was.Rule), verdictText(call.Verdict, call.DryRun,
			call.Reason, call.Rule))
	for _, e := range call.Evaluations {
		a.printf("    %s: %s", e.Rule, e.Rationale)
	}
	if len(call.Evaluations) == 0 && call.Message != "" {
		a.printf("    %s", call.Message)
	}
	return nil
}

// verdictText writes "allow", "allow (would deny: cap)" or "deny (rule_failed: cap)".
func verdictText(verdict, dryRun event.Verdict, reason event.Reason, rule string) string {
	why := string(reason)
	if dryRun != "" {
		why = "would " + string(dryRun)
	} else if reason == event.OK || reason == "" {
		return string(verdict)
	}
	return fmt.Sprintf("%s (%s)", verdict, strings.TrimSuffix(why+": "+rule, ": "))
}
