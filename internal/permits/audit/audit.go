// Package audit holds the rows of a table against their permits and the ledger.
package audit

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// The kinds of finding.
const (
	altered  = "altered"
	unsigned = "unsigned"
	copied   = "copied"
	missing  = "missing"
)

// Finding is one row that is not as the gate allowed it.
type Finding struct {
	ID      string `json:"id"` // the row's primary key, or for a missing row what its permit said
	Table   string `json:"table"`
	Kind    string `json:"kind"`
	Record  int64  `json:"record,omitempty"`
	Message string `json:"message"`
}

// Report is the result of one scan of one table.
type Report struct {
	Rows     int
	Findings []Finding
	// Unaccounted has the records of permits that no row holds, and that nothing
	// shows to have been used. Their calls may be running, or may never have run.
	Unaccounted []int64
	// Unread counts the rows that were checked only against their permits, since the archives of their records are not
	// here.
	Unread int
}

// Auditor scans tables. From one scan to the next it reads only the new records.
type Auditor struct {
	State      store.Store
	Home       string // the state's own folder, if it has one
	Database   *sql.DB
	IsPostgres bool

	issued issued
}

// Scan compares a table with the ledger.
func (a *Auditor) Scan(ctx context.Context, table string) (*Report, error) {
	state := a.State.View(ctx)
	// A success that was recorded before the snapshot has its row in the snapshot.
	settled, err := state.LastRecord()
	if err != nil {
		return nil, err
	}
	s, err := a.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = s.tx.Rollback() }() // nothing was written
	// And a row in the snapshot has its record and its key in the state by now.
	all, err := keys.List(state)
	if err := errors.Join(err, a.issued.catchUp(ctx, state, a.Home)); err != nil {
		return nil, err
	}
	pruning, err := ledger.ReadPruning(state)
	if err != nil {
		return nil, err
	}
	t := &scan{
		table: table, issued: &a.issued, keys: permits.Keys{}, unread: min(a.issued.skipped, pruning.Through),
		spent: map[string]string{}, replacedBy: map[string][]*issuedPermit{}, writes: map[string]*permits.Write{},
		holders: map[string]string{},
	}
	for _, k := range all { // revoked ones too: the ledger says what they signed rightly
		if !k.Ledger {
			t.keys[k.ID] = k.ForPermits()
		}
	}
	if err := s.eachSpent(t.noteSpent); err != nil {
		return nil, err
	}
	t.types, err = s.columnTypes(ctx, s.tx, table)
	if err == nil {
		err = s.eachRow(table, t.types, t.checkRow)
	}
	if err != nil {
		return nil, fmt.Errorf("the table %s cannot be scanned: %w", table, err)
	}
	t.findMissing(settled)
	return &t.Report, nil
}

func (a *Auditor) snapshot(ctx context.Context) (s *snapshot, err error) {
	s = &snapshot{dialect: sqlite, ctx: ctx}
	options := &sql.TxOptions{ReadOnly: true}
	if a.IsPostgres {
		s.dialect, options.Isolation = postgres, sql.LevelRepeatableRead
	}
	if s.tx, err = a.Database.BeginTx(ctx, options); err != nil {
		return nil, fmt.Errorf("the database cannot be opened: %w", err)
	}
	if _, err := s.tx.ExecContext(ctx, s.setup); err != nil {
		return nil, errors.Join(fmt.Errorf("the database cannot be read: %w", err), s.tx.Rollback())
	}
	return s, nil
}

// scan is one pass over one table. Its maps are by permit id.
type scan struct {
	Report
	table  string
	types  permits.ColumnTypes
	issued *issued
	keys   permits.Keys
	unread int64 // the last pruned record whose archive is not here

	writes     map[string]*permits.Write // of the used permits
	spent      map[string]string         // the permit that each of those replaced, or ""
	replacedBy map[string][]*issuedPermit
	holders    map[string]string // the first unaltered row that holds it, or ""
}

// open returns a token's entry in the ledger, if the gate did give it for this table.
func (t *scan) open(token string) (*issuedPermit, *permits.Write, error) {
	claims, err := t.keys.Open(token)
	if err != nil {
		return nil, nil, err
	}
	g := t.issued.byID[claims.ID]
	if g == nil && claims.Write != nil && claims.Record >= 1 && claims.Record <= t.unread {
		permit := ledger.Permit{ID: claims.ID, Table: claims.Write.Table, Operation: claims.Write.Operation}
		g = &issuedPermit{Permit: permit, record: claims.Record, isUnread: true}
	}
	switch {
	case claims.Write == nil:
		return nil, nil, errors.New("it names no table")
	case claims.Write.Table != t.table:
		return nil, nil, fmt.Errorf("it is for the table %q", claims.Write.Table)
	case g == nil || g.record != claims.Record || g.Table != t.table || g.Operation != claims.Write.Operation ||
		g.columns != nil && strictjson.Digest(g.columns) != strictjson.Digest(claims.Write.Columns):
		return nil, nil, errors.New("its signature holds, but the ledger does not have it; the key may be stolen")
	}
	return g, claims.Write, nil
}

// noteSpent records a permit that the database says was used, if its signature and the ledger agree.
func (t *scan) noteSpent(id, token, replaces string) {
	g, write, err := t.open(token)
	if err != nil || g.ID != id || t.writes[id] != nil { // one permit accounts for one row
		return
	}
	t.writes[g.ID] = write
	if g.Operation != permits.Insert && replaces != "" {
		t.spent[g.ID], t.replacedBy[replaces] = replaces, append(t.replacedBy[replaces], g)
	}
}

// expected returns what a row must hold: the columns of its permit, and of those before it.
func (t *scan) expected(id string, write *permits.Write) map[string]any {
	columns, free := map[string]any{}, []string{}
	for seen := map[string]bool{}; write != nil && !seen[id]; write = t.writes[id] {
		for name, value := range write.Columns {
			if _, newer := columns[name]; !newer && !slices.Contains(free, name) {
				columns[name] = value
			}
		}
		seen[id], free, id = true, append(free, write.Unchecked...), t.spent[id]
	}
	return columns
}

func (t *scan) checkRow(name string, row map[string]any) error {
	t.Rows++
	cell, ok := row[permits.Column]
	if !ok {
		return fmt.Errorf("it has no column `%s` to keep each row's permit in", permits.Column)
	}
	token, _ := cell.(string)
	g, write, err := t.open(token)
	if err != nil {
		t.report(name, unsigned, 0, "it has no valid permit: %v", err)
		return nil
	}
	if g.isUnread {
		t.Unread++
	}
	first := t.holders[g.ID]
	isCopy := first != ""
	err = permits.CheckRow(t.expected(g.ID, write), row, t.types)
	switch {
	case err != nil && isCopy:
		t.report(name, copied, g.record, "it has the permit of the row %s, and %v", first, err)
	case err != nil:
		t.report(name, altered, g.record, "%v", err)
	case isCopy:
		t.report(name, copied, g.record, "it has the same permit as the row %s", first)
	case g.Operation == permits.Delete:
		t.report(name, unsigned, g.record, "its permit is for a delete")
	case t.successor(g, row) != nil:
		t.report(name, altered, g.record, "it has been put back as it was before record %d", t.successor(g, row).record)
	}
	t.holders[g.ID] = first
	if !isCopy && err == nil {
		t.holders[g.ID] = name
	}
	return nil
}

func (t *scan) findMissing(settled int64) {
	byRecord := func(a, b *issuedPermit) int { return cmp.Compare(a.record, b.record) }
	for _, g := range slices.SortedFunc(maps.Values(t.issued.byID), byRecord) {
		_, isHeld := t.holders[g.ID]
		if g.Table != t.table || g.Operation == permits.Delete || isHeld ||
			t.successor(g, t.expected(g.ID, t.writes[g.ID])) != nil {
			continue
		}
		columns := g.columns
		if write := t.writes[g.ID]; write != nil {
			columns = write.Columns
		}
		name := cmp.Or(describe(columns, slices.Sorted(maps.Keys(columns))), g.ID)
		switch {
		case t.writes[g.ID] != nil:
			t.report(name, missing, g.record, "its permit was used, and no row holds it")
		case g.succeeded != 0 && g.succeeded <= settled:
			t.report(name, missing, g.record, "the tool reported success, and no row holds its permit")
		case g.succeeded == 0 && !g.failed:
			t.Unaccounted = append(t.Unaccounted, g.record)
		}
	}
}

// successor returns the permit that changed or deleted g's row, of which some
// columns are known. A link from a permit for another row counts for nothing.
func (t *scan) successor(g *issuedPermit, known map[string]any) *issuedPermit {
	for _, later := range t.replacedBy[g.ID] {
		write, isThisRow := t.writes[later.ID], true
		for name, value := range write.Columns {
			if old, ok := known[name]; ok && (later.Operation == permits.Delete || slices.Contains(write.Key, name)) {
				isThisRow = isThisRow && permits.SameSigned(old, value, t.types[name].Kind)
			}
		}
		if isThisRow {
			return later
		}
	}
	return nil
}

func (t *scan) report(row, kind string, record int64, format string, args ...any) {
	t.Findings = append(t.Findings, Finding{row, t.table, kind, record, fmt.Sprintf(format, args...)})
}
