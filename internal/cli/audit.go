package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/outside/source"
	"github.com/tollbar/tollbar/internal/permits/audit"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// auditRun is one run of `permit audit`.
type auditRun struct {
	*app
	database string
	tables   []string
	every    time.Duration

	auditor  *audit.Auditor
	reported map[string]map[audit.Finding]bool // by table, as of its last scan
	found    bool
}

func (a *app) auditCommand() *cobra.Command {
	r := &auditRun{app: a, reported: map[string]map[audit.Finding]bool{}}
	cmd := &cobra.Command{
		Use:   "audit --database DATABASE",
		Short: "Name each row that is altered, unsigned, copied or missing",
		Example: "  tollbar permit audit --database shop.db\n" +
			"  tollbar permit audit --database '${SHOP_URL}' --every 5m --json",
		Args: takes(0, 0),
	}
	cmd.Flags().StringVar(&r.database, "database", "", "the `DATABASE`: a postgres:// URL, or a SQLite file")
	cmd.Flags().StringArrayVar(&r.tables, "table", nil,
		"the `TABLE` to scan (repeatable; default: each that the policy names)")
	cmd.Flags().DurationVar(&r.every, "every", 0, "scan again at this `INTERVAL`, and print only what is new")
	return a.inspecting(cmd, func(op operation) error {
		if r.database == "" || r.every < 0 {
			return usageError(cmd, "give --database, and if you give --every, a time such as 5m")
		}
		return r.run(op)
	})
}

func (r *auditRun) run(op operation) error {
	if r.tables == nil {
		named, err := r.permitTables()
		if err != nil {
			return err
		}
		for _, p := range named {
			r.tables = append(r.tables, p.Table)
		}
	}
	r.tables = slices.Compact(slices.Sorted(slices.Values(r.tables)))
	db, isPostgres, err := source.OpenDatabase(r.database, "", r.settings.Gate.Postgres)
	if err != nil {
		return err
	}
	defer db.Close()
	r.auditor = &audit.Auditor{State: op.ring.Store, Home: op.ring.Home, Database: db, IsPostgres: isPostgres}
	ctx, stop := untilSignalled(op.ctx)
	defer stop()
	err = r.scan(ctx)
	for r.every > 0 && len(r.reported) > 0 && ctx.Err() == nil {
		if err != nil { // a watch outlasts an outage
			r.warnf("tollbar: %v", err)
		}
		select {
		case <-time.After(r.every):
			failure := r.scan(ctx)
			if ctx.Err() == nil {
				err = failure
			}
		case <-ctx.Done():
		}
	}
	if err == nil && r.found {
		return errNo
	}
	return err
}

func (r *auditRun) scan(ctx context.Context) (failures error) {
	for _, table := range r.tables {
		report, err := r.auditor.Scan(ctx, table)
		failures = errors.Join(failures, err)
		if err != nil {
			continue
		}
		before, now := r.reported[table], map[audit.Finding]bool{}
		for _, f := range report.Findings {
			now[f], r.found = true, true
			if !before[f] {
				if err := r.printFinding(f); err != nil {
					return err
				}
			}
		}
		r.reported[table] = now
		if before == nil && report.Unread > 0 {
			r.warnf("tollbar: warning: in %s, only the permits of %s were checked, "+
				"since their records' archives are not here",
				table, count(report.Unread, "row"))
		}
		if !r.json && (before == nil || !maps.Equal(before, now)) {
			r.printSummary(table, report)
		}
	}
	return failures
}

func (r *auditRun) printFinding(f audit.Finding) error {
	record := ""
	if f.Record != 0 {
		record = fmt.Sprintf(" (record %d)", f.Record)
	}
	return r.printResult(f, "%-8s  %s %s: %s%s", f.Kind, f.Table, f.ID, f.Message, record)
}

func (r *auditRun) printSummary(table string, report *audit.Report) {
	r.printf("%s: %s, %s.", table, count(report.Rows, "row"), count(len(report.Findings), "problem"))
	if records := report.Unaccounted; records != nil {
		r.printf("  Also %s with no row, no sign of use and no known outcome: records %s.",
			count(len(records), "permit"), hint.Clip(spaced(records), 200))
	}
}
