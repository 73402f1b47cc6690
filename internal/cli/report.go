package cli

import (
	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/report"
	"github.com/tollbar/tollbar/internal/findings"
)

func (a *app) reportCommand() *cobra.Command {
	var period report.Period
	cmd := a.inspecting(&cobra.Command{
		Use:   "report",
		Short: "Write a page on what ran, what was stopped, who approved, and under which policies",
		Long: `Print an HTML page about a period: which calls ran, which were stopped, who approved them, and
which policies were in force.`,
		Example: `  tollbar report --since 30d > report.html
  tollbar report --since 2026-01-01 --until 2026-04-01 --json`,
		Args: takes(0, 0),
	}, func(op operation) error { return a.printReport(op, period) })
	cmd.Flags().Var(timeFlag{&period.Since}, "since", "only from this time or age on, such as 2026-01-31 or 30d")
	cmd.Flags().Var(timeFlag{&period.Until}, "until", "only before this time or age")
	return cmd
}

// printReport also works on a state that it cannot write to, or whose key it lacks.
// The report then says what is unsigned.
func (a *app) printReport(op operation, period report.Period) error {
	if err := period.Check(); err != nil {
		return err
	}
	if err := findings.CatchUp(op.ctx, op.ring.Store); err != nil {
		a.warnf("tollbar: warning: the detectors have not seen the latest records: %v", err)
	}
	r, err := report.Make(op.ctx, op.view(), period, func() {
		if _, err := a.checkpoint(op); err != nil {
			a.warnf("tollbar: warning: no new checkpoint was signed: %v", err)
		}
	})
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(r)
	}
	page, err := r.Page()
	if err == nil {
		_, err = a.stdout.Write(page)
	}
	return err
}
