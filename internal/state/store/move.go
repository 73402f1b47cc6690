package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

const (
	// These triggers stop the gates that still have a moved state open.
	retireTable = "CREATE TRIGGER IF NOT EXISTS moved_%[1]s BEFORE INSERT ON %[1]s " +
		"BEGIN SELECT RAISE(ABORT, 'this state has moved to PostgreSQL; give its URL as --state'); END;"
	unretireTable = "DROP TRIGGER IF EXISTS moved_%s;"

	moveBatch = 256
)

// Move copies a SQLite state whole into an empty PostgreSQL one, in one
// transaction. The old state can still be read, and takes no more changes.
// It moves a second time only with again, since two copies could each spend a limit.
func Move(ctx context.Context, from, to Store, again bool) (rows, records int, err error) {
	source, isSQLite := unwrap(from).(*sqliteStore)
	target, isPostgres := unwrap(to).(*postgresStore)
	if !isSQLite || !isPostgres {
		return 0, 0, errors.New("a state moves from a folder to a postgres:// URL")
	}
	tables, retired, err := readSchema(source.read)
	if err != nil {
		return 0, 0, err
	}
	wasRetired, isUsed := retired > 0, false
	begun, err := target.begin(ctx, Synced, nil)
	if err != nil {
		return 0, 0, err
	}
	t := begun.(*postgresTx)
	defer t.release()
	err = t.send(statement("SET LOCAL idle_in_transaction_session_timeout = '1min'"),
		statement("SELECT false"+forEach(tables, " OR EXISTS (TABLE tollbar_%s)")).into(&isUsed))
	switch {
	case err != nil:
		return 0, 0, err
	case isUsed:
		return 0, 0, Refusal("that database has a state already; move to an empty one")
	case wasRetired && !again:
		return 0, 0, Refusal("this state has been moved before, and two copies could each spend its limits; " +
			"if that move failed, add --again")
	}
	err = source.alter(ctx, forEach(tables, retireTable))
	copied := map[string]int{}
	for i := 0; err == nil && i < len(tables); i++ {
		copied[tables[i]], err = copyTable(ctx, source.read, t.send, tables[i])
		rows += copied[tables[i]]
	}
	if err != nil && !wasRetired {
		return 0, 0, errors.Join(err, source.alter(context.WithoutCancel(ctx), forEach(tables, unretireTable)))
	} else if err != nil {
		return 0, 0, err
	}
	// A commit that reports failure may have landed, so the old state stays retired.
	return rows - copied["records"], copied["records"], t.end()
}

// readSchema returns the tables, with parents before their children, and the number of triggers that a move has left.
func readSchema(read sender) (tables []string, retired int, err error) {
	var names string
	err = read(
		statement(`SELECT group_concat(name, ' ' ORDER BY rowid) FILTER (WHERE type = 'table'), sum(name LIKE 'moved%')
		FROM sqlite_schema WHERE name NOT LIKE 'sqlite%'`).into(&names, &retired))
	return strings.Fields(names), retired, err
}

// forEach fills in a text with each table's name, and joins the results.
func forEach(tables []string, format string) (sql string) {
	for _, table := range tables {
		sql += fmt.Sprintf(format, table)
	}
	return sql
}

// keepRetired gives the triggers to the tables that a migration has added to a moved state.
func (s *sqliteStore) keepRetired(ctx context.Context) error {
	tables, retired, err := readSchema(s.readAsWriter)
	if err != nil || retired == 0 || retired >= len(tables) {
		return err
	}
	return s.alter(ctx, forEach(tables, retireTable))
}

func unwrap(s Store) Store {
	if wrapper, wraps := s.(interface{ Unwrap() Store }); wraps {
		return wrapper.Unwrap()
	}
	return s
}

// copyTable copies every row of a table, a few at a time, and returns their number.
func copyTable(ctx context.Context, from, to sender, table string) (count int, err error) {
	var columns string
	if err := from(statement("SELECT group_concat(name, ' ' ORDER BY cid) FROM pragma_table_info($1)",
		table).into(&columns)); err != nil {
		return 0, err
	}
	in, size := &insert{table: table, columns: strings.Fields(columns)}, 0
	flush := func() error {
		err := to(insertArrays(in)...)
		count, in.rows, size = count+len(in.rows), nil, 0
		return errors.Join(err, ctx.Err())
	}
	all := statement("SELECT * FROM " + table)
	all.Row = func(scan func(...any) error) (bool, error) {
		row, pointers := make([]any, len(in.columns)), make([]any, len(in.columns))
		for i := range row {
			pointers[i] = &row[i]
		}
		err := scan(pointers...)
		in.rows, size = append(in.rows, row), size+sizeOf(row)
		if err == nil && (len(in.rows) >= moveBatch || size >= pageBytes) {
			err = flush()
		}
		return true, err
	}
	if err := from(all); err != nil {
		return 0, err
	}
	err = flush()
	return count, err
}
