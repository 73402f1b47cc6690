package permit

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/permits"
)

// Schema creates the table tollbar_spent, in which [Permit.Spend] keeps used permits.
// Run it once. The service needs only to insert into that table and to read it.
const Schema = `CREATE TABLE IF NOT EXISTS ` + permits.SpentTable + ` (
    id       TEXT PRIMARY KEY,
    permit   TEXT NOT NULL,
    replaces TEXT UNIQUE
)`

// Write is what a service is about to do.
type Write struct {
	// Table and Operation ("insert", "update" or "delete") are those of the
	// policy. Both are empty for a tool that has only `permit: true`.
	Table, Operation string
	// Columns holds the new row, or what an update sets and the columns that
	// choose its row, or the row to delete. A value is anything that
	// database/sql or encoding/json can encode. Give a decimal as a string or
	// a json.Number, since a float64 may have lost digits. Each is compared
	// as its column would store it, so give the values that the statement gets.
	Columns map[string]any
	// Arguments are those that the tool was called with. They are compared if
	// given, and are needed if there is no Table.
	Arguments json.RawMessage
}

// Spend checks that the permit allows exactly this write, and marks it as used
// if tx commits. Call it before the write, and keep the token in the row's
// column "permit". After an error, roll back.
func (p *Permit) Spend(ctx context.Context, tx *sql.Tx, w Write) error {
	if p == nil || p.signed == nil {
		return refuse(errors.New("it did not come from Verify"))
	}
	if err := p.allows(w); err != nil {
		return refuse(err)
	}
	replaces, err := p.checkColumns(ctx, tx, w)
	if err != nil {
		return err
	}
	result, err := tx.ExecContext(ctx, `INSERT INTO `+permits.SpentTable+
		` (id, permit, replaces) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, p.signed.ID, p.token, replaces)
	var added int64
	if err == nil {
		added, err = result.RowsAffected()
	}
	switch {
	case err != nil:
		return fmt.Errorf("the permit cannot be marked as used, in the table that permit.Schema creates: %w", err)
	case added != 1 && replaces.Valid:
		return refuse(errors.New("it has been used, or another permit has just changed the row"))
	case added != 1:
		return refuse(errors.New("it has been used"))
	}
	return nil
}

func (p *Permit) allows(w Write) error {
	if err := p.signed.CheckUse(p.signed.Tool, time.Now()); err != nil {
		return err
	}
	signed := p.signed.Write
	if signed == nil && (w.Table != "" || w.Operation != "" || w.Columns != nil) {
		return errors.New("it names no table; give the tool's `permit` one in the policy, or give only Arguments here")
	}
	if signed == nil || w.Arguments != nil {
		if err := p.signed.CheckArguments(w.Arguments); err != nil || signed == nil {
			return err
		}
	}
	if signed.Table != w.Table || signed.Operation != w.Operation {
		return fmt.Errorf("it is for one %s on %s, and this is %q on %q",
			signed.Operation, signed.Table, w.Operation, w.Table)
	}
	for name := range w.Columns {
		_, isSigned := signed.Columns[name]
		if w.Operation == permits.Update && !isSigned && name != permits.Column &&
			!slices.Contains(signed.Unchecked, name) {
			return fmt.Errorf("the column %s: the permit does not let it change", name)
		}
	}
	return nil
}

// checkColumns fails unless the table would hold the signed values after the write. For an update or a delete, it
// returns the id of the permit that the row has now. An audit follows that link.
func (p *Permit) checkColumns(ctx context.Context, tx *sql.Tx, w Write) (replaces sql.NullString, err error) {
	signed := p.signed.Write
	if signed == nil {
		return replaces, nil
	}
	t, err := openTable(ctx, tx, signed.Table)
	if err != nil {
		return replaces, err
	}
	given := map[string]any{}
	for name, value := range w.Columns {
		if _, isSigned := signed.Columns[name]; isSigned {
			given[name] = value
		}
	}
	stored, err := t.convert(ctx, given)
	if err != nil {
		return replaces, err
	}
	if err := permits.CheckRow(signed.Columns, stored, t.types); err != nil {
		return replaces, refuse(err)
	}
	if signed.Operation == permits.Insert {
		return replaces, nil
	}
	return p.replaced(ctx, t, w)
}

// replaced finds the one row that an update or a delete is for, and returns the id of its permit.
func (p *Permit) replaced(ctx context.Context, t *table, w Write) (id sql.NullString, err error) {
	signed := p.signed.Write
	key := signed.Key
	if signed.Operation == permits.Delete {
		key = slices.Sorted(maps.Keys(signed.Columns))
	}
	table := permits.Quote(signed.Table)
	var terms []string
	var values []any
	for _, name := range key {
		// Qualified, since SQLite takes an unknown name in quotes for a string.
		if column := table + "." + permits.Quote(name); signed.Columns[name] == nil {
			terms = append(terms, column+" IS NULL")
		} else {
			values = append(values, w.Columns[name])
			terms = append(terms, fmt.Sprintf("%s = $%d", column, len(values)))
		}
	}
	var rows int
	var held sql.NullString
	from := table + " WHERE " + strings.Join(terms, " AND ")
	query := fmt.Sprintf("SELECT count(*), min(%s) FROM %s", permits.Column, from)
	if err := t.tx.QueryRowContext(ctx, query, values...).Scan(&rows, &held); err != nil {
		return id, fmt.Errorf("the row of the permit cannot be read: %w", err)
	}
	if rows != 1 {
		return id, refuse(fmt.Errorf("it is for one row, and %d have that %s", rows, strings.Join(key, " and ")))
	}
	// The database's own = may ignore case or padding, so the row that it chose must be compared too.
	cells, signedKey := map[string]string{}, map[string]any{}
	for _, name := range key {
		cells[name], signedKey[name] = table+"."+permits.Quote(name), signed.Columns[name]
	}
	row, err := t.read(ctx, cells, from, values...)
	if err != nil {
		return id, fmt.Errorf("the row of the permit cannot be read: %w", err)
	}
	if err := permits.CheckRow(signedKey, row, t.types); err != nil {
		return id, refuse(err)
	}
	id.String = permits.UncheckedID(held.String)
	id.Valid = id.String != ""
	return id, nil
}
