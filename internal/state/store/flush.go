package store

import (
	"maps"
	"slices"
	"strings"
)

// insert is rows to add to one table.
type insert struct {
	table   string
	columns []string
	keys    int // how many of the columns are the key of a row to replace; with 0, none is replaced
	rows    [][]any
}

// withSource returns the text of the statement that takes its rows from a source.
func (in *insert) withSource(source string) string {
	sql := "INSERT INTO tollbar_" + in.table + " (" + strings.Join(in.columns, ", ") + ") " + source
	if in.keys == 0 {
		return sql
	}
	var changes []string
	for _, column := range in.columns[in.keys:] {
		changes = append(changes, column+" = excluded."+column)
	}
	return sql + " ON CONFLICT (" + strings.Join(in.columns[:in.keys], ", ") + ") DO UPDATE SET " +
		strings.Join(changes, ", ")
}

// text is the argument for a column of text that may be null.
func text(b []byte) any {
	if b == nil {
		return nil
	}
	return string(b)
}

// flush returns the statements that write what a batch has changed. Each database has its own way to insert many rows.
func (b *buffer) flush(insertAll func(*insert) []Statement) (statements []Statement) {
	// Deletions come first, so that a row which is back starts with no children. Parents come before their children.
	for parent := range b.deleted {
		statements = append(statements, onKey("DELETE", Key{Table: parent.Table, ID: parent.ID}))
	}
	parents, children := map[string]*insert{}, map[string]*insert{}
	for k, row := range b.rows {
		switch hasParent := k.Parent != (Parent{}); {
		case row.Value == nil && hasParent:
			statements = append(statements, onKey("DELETE", k))
		case row.Value == nil:
		case hasParent:
			addRow(children, k.Table, row, Column{"parent", k.Parent.ID}, Column{"id", k.ID})
		default:
			addRow(parents, k.Table, row, Column{"id", k.ID})
		}
	}
	inserts := slices.Concat(slices.Collect(maps.Values(parents)), slices.Collect(maps.Values(children)))
	for _, in := range append(inserts, insertRecords(b.appended)) {
		statements = append(statements, insertAll(in)...)
	}

	for _, number := range b.erased {
		statements = append(statements,
			statement("UPDATE tollbar_records SET salt = NULL, body = NULL WHERE number = $1", number))
	}
	for _, r := range b.sealed {
		statements = append(statements,
			statement("UPDATE tollbar_records SET checkpoint = $1 WHERE number = $2", text(r.Checkpoint), r.Number))
	}
	if b.pruned > 0 {
		statements = append(statements, statement("DELETE FROM tollbar_records WHERE number <= $1", b.pruned))
	}
	return statements
}

// addRow adds a row to the insert for its table.
func addRow(inserts map[string]*insert, table string, row Row, key ...Column) {
	columns := slices.Concat(key, row.Columns, []Column{{"value", string(row.Value)}})
	in := inserts[table]
	if in == nil {
		in = &insert{table: table, keys: len(key)}
		for _, column := range columns {
			in.columns = append(in.columns, column.Name)
		}
		inserts[table] = in
	}
	values := make([]any, len(columns))
	for i, column := range columns {
		values[i] = column.Value
	}
	in.rows = append(in.rows, values)
}

func insertRecords(records []Record) *insert {
	in := &insert{table: "records", columns: []string{"number", "hash", "header", "checkpoint", "salt", "body"}}
	for _, r := range records {
		in.rows = append(in.rows, []any{r.Number, r.Hash, text(r.Header), text(r.Checkpoint), r.Salt, text(r.Body)})
	}
	return in
}
