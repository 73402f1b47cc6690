package permit

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// table reads values as the columns of one table hold them. The database does each conversion, since only it knows
// how its types round, pad and cut.
type table struct {
	tx         *sql.Tx
	name       string
	types      permits.ColumnTypes
	isPostgres bool
}

func openTable(ctx context.Context, tx *sql.Tx, name string) (*table, error) {
	t := &table{tx: tx, name: name}
	// A transaction does not tell its driver. SQLite has no booleans, and writes this one as 1.
	err := tx.QueryRowContext(ctx, `SELECT CAST(TRUE AS TEXT) = 'true'`).Scan(&t.isPostgres)
	if err == nil && t.isPostgres {
		t.types, err = permits.PostgresColumns(ctx, tx, name)
	} else if err == nil {
		t.types, err = permits.SQLiteColumns(ctx, tx, name)
	}
	if err != nil {
		return nil, fmt.Errorf("the columns of %s cannot be read: %w", name, err)
	}
	return t, nil
}

// convert returns what the columns would hold if they were given these values.
func (t *table) convert(ctx context.Context, given map[string]any) (map[string]any, error) {
	for name := range given {
		if _, ok := t.types[name]; !ok {
			return nil, fmt.Errorf("the table %s has no column %s; name it in the policy as the database does",
				t.name, name)
		}
	}
	if len(given) == 0 {
		return nil, nil
	}
	if t.isPostgres {
		return t.convertInPostgres(ctx, given)
	}
	return t.convertInSQLite(ctx, given)
}

func (t *table) convertInPostgres(ctx context.Context, given map[string]any) (map[string]any, error) {
	record, cells := map[string]any{}, map[string]string{}
	var fields []string
	for i, name := range slices.Sorted(maps.Keys(given)) {
		column, field := t.types[name], fmt.Sprint("c", i)
		value, err := postgresInput(given[name], column)
		if err != nil {
			return nil, refuse(fmt.Errorf("the column %s: %w", name, err))
		}
		record[field] = value
		if column.Kind == permits.JSON { // it is sent as text, as a driver sends it
			cells[name] = fmt.Sprintf("CAST(%s AS %s)", field, column.Name)
			fields = append(fields, field+" pg_catalog.text")
		} else {
			cells[name] = field
			fields = append(fields, field+" "+column.Name)
		}
	}
	from := "pg_catalog.json_to_record($1) AS given(" + strings.Join(fields, ", ") + ")"
	row, err := t.read(ctx, cells, from, string(strictjson.Encode(record)))
	if isBadValue(err) {
		return nil, refuse(fmt.Errorf("a value does not fit its column: %w", err))
	}
	return row, err
}

// postgresInput returns a Go value in the form from which json_to_record fills a column as a driver would.
func postgresInput(given any, column permits.ColumnType) (any, error) {
	native, _ := driver.DefaultParameterConverter.ConvertValue(given) // nil for a list or a map
	if data, isBytes := native.([]byte); isBytes && data != nil && column.IsBytea {
		return `\x` + hex.EncodeToString(data), nil
	}
	moment, isTime := native.(time.Time)
	_, isDuration := given.(time.Duration)
	switch {
	case isTime && column.Kind == permits.Text, isDuration && strings.HasPrefix(column.Name, "interval"):
		return nil, fmt.Errorf("each driver spells a %T in its own way for this column; give the text", given)
	case isTime && moment.Nanosecond()%1000 != 0:
		return nil, errors.New("some drivers round a time to microseconds, and others cut it; truncate it first")
	}
	value, err := permits.Value(given)
	if err != nil || value == nil || column.Kind != permits.JSON {
		return value, err
	}
	_, isEncoded := given.(json.RawMessage)
	if text, isText := value.(string); isText && !isEncoded && json.Valid([]byte(text)) {
		return text, nil
	}
	return string(strictjson.Encode(value)), nil
}

// isBadValue reports whether PostgreSQL raised a data exception, or a value broke its domain's constraint.
func isBadValue(err error) bool {
	var failure interface{ SQLState() string }
	if !errors.As(err, &failure) {
		return false
	}
	return strings.HasPrefix(failure.SQLState(), "22") || strings.HasPrefix(failure.SQLState(), "23")
}

func (t *table) convertInSQLite(ctx context.Context, given map[string]any) (map[string]any, error) {
	cells := map[string]string{}
	var fields []string
	var args []any
	for i, name := range slices.Sorted(maps.Keys(given)) {
		value, err := permits.Value(given[name])
		if err != nil {
			return nil, refuse(fmt.Errorf("the column %s: %w", name, err))
		}
		bound, err := driver.DefaultParameterConverter.ConvertValue(given[name])
		if err != nil { // a list or a map can only be stored as its JSON text
			bound = string(strictjson.Encode(value))
		}
		field := fmt.Sprint("c", i)
		args = append(args, bound)
		fields = append(fields, fmt.Sprintf("$%d AS %s", i+1, field))
		cells[name] = withAffinity(field, t.types[name].Name)
	}
	return t.read(ctx, cells, "(SELECT "+strings.Join(fields, ", ")+")", args...)
}

// withAffinity writes what SQLite does to a value as it stores it. A cast alone would make 0 of any word, so a
// numeric cast is used only if the value compares equal to it, which a well-formed number does.
func withAffinity(field, affinity string) string {
	switch affinity {
	case "BLOB":
		return field
	case "TEXT":
		return fmt.Sprintf("CAST(%s AS TEXT)", field)
	}
	return fmt.Sprintf("CASE WHEN CAST(%[1]s AS NUMERIC) = %[1]s THEN CAST(%[1]s AS %[2]s) ELSE %[1]s END",
		field, affinity)
}

// read selects one row. Cells holds an expression for each of the columns that are wanted.
func (t *table) read(ctx context.Context, cells map[string]string, from string, args ...any) (map[string]any, error) {
	names := slices.Sorted(maps.Keys(cells))
	var selected []string
	var targets []any
	values := make([]any, len(names))
	for i, name := range names {
		selected = append(selected, t.cell(cells[name]))
		targets = append(targets, &values[i])
	}
	query := "SELECT " + strings.Join(selected, ", ") + " FROM " + from
	err := t.keepingSettings(ctx, func() error { return t.tx.QueryRowContext(ctx, query, args...).Scan(targets...) })
	if err != nil {
		return nil, err
	}
	row := map[string]any{}
	for i, name := range names {
		if t.isPostgres {
			row[name] = permits.Cell(json.RawMessage(fmt.Sprintf("%s", values[i])))
		} else {
			row[name] = permits.SQLiteCell(values[i], t.types[name].Kind)
		}
	}
	return row, nil
}

// cell wraps an expression so that its value arrives as the guard and the audit see it. In PostgreSQL the guard's
// settings start only once a row is there, so the session's own still say how the given values are read.
func (t *table) cell(expression string) string {
	if !t.isPostgres {
		return "+(" + expression + ")" // or the driver would respell the text of a DATE
	}
	return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN coalesce(pg_catalog.to_json(%s)::pg_catalog.text, 'null') END",
		permits.GuardSettings, expression)
}

// keepingSettings runs a query, and then undoes the settings that it made in the service's transaction.
func (t *table) keepingSettings(ctx context.Context, query func() error) error {
	if !t.isPostgres {
		return query()
	}
	if _, err := t.tx.ExecContext(ctx, "SAVEPOINT tollbar_permit"); err != nil {
		return err
	}
	failure := query()
	if _, err := t.tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT tollbar_permit"); err != nil {
		return errors.Join(failure, err)
	}
	_, err := t.tx.ExecContext(ctx, "RELEASE SAVEPOINT tollbar_permit")
	return errors.Join(failure, err)
}
