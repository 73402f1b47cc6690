//go:build unix

package shop

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver

	"github.com/tollbar/tollbar/internal/permits/audit"
	"github.com/tollbar/tollbar/internal/state/sqlitefile"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// Tables are those that Policy names, in SQL that both databases take.
const Tables = `
CREATE TABLE refunds (id integer PRIMARY KEY, order_id text, amount numeric(30, 2), note text, touched text, permit text);
CREATE TABLE others (order_id text, amount numeric, permit text);`

// Database is a shop's own.
type Database struct {
	*sql.DB
	URL string // empty for SQLite
	t   testing.TB
}

// Connect opens a PostgreSQL database.
func Connect(t testing.TB, url string) Database {
	db, err := sql.Open("pgx", url)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return Database{db, url, t}
}

// OnBoth runs a test on SQLite and on PostgreSQL, each with the Tables.
func OnBoth(t *testing.T, test func(*testing.T, Database)) {
	t.Run("sqlite", func(t *testing.T) {
		db, err := sqlitefile.Open(filepath.Join(t.TempDir(), "shop.db"),
			"_txlock=immediate&_pragma=busy_timeout(20000)")
		testkit.Check(t, err)
		defer db.Close()
		test(t, Database{db, "", t}.Must(Tables))
	})
	t.Run("postgres", func(t *testing.T) {
		url := testkit.Database(t)
		test(t, Connect(t, url).Must(Tables))
	})
}

// Must runs statements that must succeed.
func (d Database) Must(statements string, args ...any) Database {
	d.t.Helper()
	_, err := d.Exec(statements, args...)
	testkit.Check(d.t, err)
	return d
}

// Rows counts the rows of a table, or of a table and a WHERE clause.
func (d Database) Rows(from string) (rows int) {
	d.t.Helper()
	testkit.Check(d.t, d.QueryRow("SELECT count(*) FROM "+from).Scan(&rows))
	return rows
}

// Audit scans the table refunds.
func (s *Shop) Audit(d Database) (*audit.Report, error) {
	return (&audit.Auditor{State: s.Store, Database: d.DB, IsPostgres: d.URL != ""}).Scan(s.t.Context(), "refunds")
}

// ExpectAudit compares the findings on refunds, as "KIND ROW; KIND ROW".
func (s *Shop) ExpectAudit(d Database, want string) *audit.Report {
	s.t.Helper()
	report, err := s.Audit(d)
	testkit.Check(s.t, err)
	var got []string
	for _, f := range report.Findings {
		got = append(got, fmt.Sprint(f.Kind, " ", f.ID))
	}
	if strings.Join(got, "; ") != want {
		s.t.Errorf("the audit found %+v\nwant %s", report.Findings, want)
	}
	return report
}

// Race lets 20 writers go at once, and returns the errors of those that failed.
func Race(prepare func(i int) (write func() error)) (failures []error) {
	var mu sync.Mutex
	var all sync.WaitGroup
	start := make(chan struct{})
	for i := range 20 {
		write := prepare(i)
		all.Go(func() {
			<-start
			if err := write(); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures = append(failures, err)
			}
		})
	}
	close(start)
	all.Wait()
	return failures
}
