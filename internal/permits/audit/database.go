package audit

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/permits/dbguard"
)

// dialect is what differs between the two databases.
type dialect struct {
	setup       string // ends with a read, which fixes the snapshot
	hasTable    string // takes a name
	primaryKey  string // takes a name, and gives columns
	rowID       string // stands in for a primary key
	spentTables []string
	nameOf      func(table string) string // as those two take it
	columnTypes func(context.Context, *sql.Tx, string) (permits.ColumnTypes, error)
	cells       func(permits.ColumnTypes) string // what to select for readRow
	readRow     func(*sql.Rows, permits.ColumnTypes) (id string, row map[string]any, err error)
}

// PostgreSQL gives each row as the guard saw it. With row_security off, a
// policy that would hide rows is an error.
var postgres = dialect{
	setup:    `SET LOCAL row_security = off; SELECT ` + permits.GuardSettings,
	hasTable: `SELECT to_regclass($1) IS NOT NULL`,
	primaryKey: `SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey)
		WHERE indisprimary AND indrelid = to_regclass($1) ORDER BY attnum`,
	rowID:       "ctid",
	spentTables: []string{dbguard.SpentTable, permits.SpentTable},
	nameOf:      permits.Quote,
	cells:       func(permits.ColumnTypes) string { return "pg_catalog.to_json(audited.*)::pg_catalog.text" },
	columnTypes: permits.PostgresColumns,
	readRow:     readPostgresRow,
}

// readPostgresRow reads a row from its JSON. A cell that cannot be read matches no permit, and does not stop the scan.
func readPostgresRow(rows *sql.Rows, _ permits.ColumnTypes) (id string, row map[string]any, err error) {
	var text []byte
	if err := rows.Scan(&id, &text); err != nil {
		return "", nil, err
	}
	var cells map[string]json.RawMessage
	_ = json.Unmarshal(text, &cells) // a row that is nested too deeply then has no permit
	row = map[string]any{permits.Column: nil}
	if cells != nil {
		clear(row)
	}
	for name, cell := range cells {
		row[name] = permits.Cell(cell)
	}
	return id, row, nil
}

// snapshot is a database as it was at one moment.
type snapshot struct {
	dialect
	ctx context.Context
	tx  *sql.Tx
}

// eachSpent visits the permits that the guard or the permit package has marked as used.
func (s *snapshot) eachSpent(visit func(id, token, replaces string)) error {
	for _, table := range s.spentTables {
		var exists bool
		err := s.tx.QueryRowContext(s.ctx, s.hasTable, table).Scan(&exists)
		if exists {
			err = permits.EachRow(s.ctx, s.tx, func(rows *sql.Rows) error {
				var id, token, replaces sql.NullString
				err := rows.Scan(&id, &token, &replaces)
				visit(id.String, token.String, replaces.String)
				return err
			}, "SELECT id, permit, replaces FROM "+table)
		}
		if err != nil {
			return fmt.Errorf("the used permits in %s cannot be read: %w", table, err)
		}
	}
	return nil
}

// eachRow visits a table's rows, each with a name that a person can look it up by.
func (s *snapshot) eachRow(
	table string, types permits.ColumnTypes, visit func(name string, row map[string]any) error,
) error {
	key, err := s.names(s.primaryKey, s.nameOf(table))
	if err != nil {
		return err
	}
	cells := s.cells(types)
	id, order := "audited."+s.rowID, []string{}
	for _, column := range key {
		id, order = "''", append(order, "audited."+quoteColumn(column))
	}
	return permits.EachRow(s.ctx, s.tx, func(rows *sql.Rows) error {
		id, row, err := s.readRow(rows, types)
		if err != nil {
			return err
		}
		if key == nil {
			return visit(s.rowID+"="+id, row)
		}
		return visit(describe(row, key), row)
	}, fmt.Sprintf("SELECT CAST(%s AS text), %s FROM %s AS audited ORDER BY %s",
		id, cells, permits.Quote(table), cmp.Or(strings.Join(order, ", "), id)))
}

func (s *snapshot) names(query string, args ...any) (names []string, err error) {
	err = permits.EachRow(s.ctx, s.tx, func(rows *sql.Rows) error {
		names = append(names, "")
		return rows.Scan(&names[len(names)-1])
	}, query, args...)
	return names, err
}

func quoteColumn(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func describe(row map[string]any, columns []string) string {
	var terms []string
	for _, name := range columns {
		terms = append(terms, name+"="+permits.Show(row[name]))
	}
	return strings.Join(terms, ", ")
}

var sqlite = dialect{
	setup:       `SELECT count(*) FROM sqlite_schema`,
	hasTable:    `SELECT count(*) > 0 FROM sqlite_schema WHERE name = $1`,
	primaryKey:  `SELECT name FROM pragma_table_info($1) WHERE pk > 0 ORDER BY pk`,
	nameOf:      func(table string) string { return table },
	rowID:       "rowid",
	spentTables: []string{permits.SpentTable},
	columnTypes: permits.SQLiteColumns,
	cells:       sqliteCells,
	readRow:     readSQLiteRow,
}

// sqliteCells returns the columns to select, each after a +, or the driver would respell the text of a DATE.
func sqliteCells(types permits.ColumnTypes) string {
	var cells []string
	for name := range types {
		cells = append(cells, "+audited."+quoteColumn(name)+" AS "+quoteColumn(name))
	}
	return strings.Join(cells, ", ")
}

func readSQLiteRow(rows *sql.Rows, types permits.ColumnTypes) (id string, row map[string]any, err error) {
	columns, err := rows.Columns()
	if err != nil {
		return "", nil, err
	}
	cells := []any{&id}
	for range columns[1:] {
		cells = append(cells, new(any))
	}
	if err := rows.Scan(cells...); err != nil {
		return "", nil, err
	}
	row = map[string]any{}
	for i := 1; i < len(columns); i++ {
		row[columns[i]] = permits.SQLiteCell(*cells[i].(*any), types[columns[i]].Kind)
	}
	return id, row, nil
}
