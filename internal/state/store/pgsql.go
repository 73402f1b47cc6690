package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// Connector reaches PostgreSQL, for which this package has no driver. Its connections must be Pipeliners.
type Connector = func(url string) (*sql.DB, error)

// Pipeliner is a driver's connection that sends many statements in one round trip. It calls row with the index of a
// statement for each row of its result.
type Pipeliner interface {
	Pipeline(ctx context.Context, queries []string, args [][]any, row func(i int, scan func(...any) error) error) error
}

// pipeline is the sender for PostgreSQL, where text is kept as bytes.
func pipeline(ctx context.Context, conn *sql.Conn, statements []Statement) error {
	queries, args := make([]string, len(statements)), make([][]any, len(statements))
	for i, s := range statements {
		queries[i] = s.SQL
		for _, arg := range s.Args {
			if text, isText := arg.(string); isText {
				arg = []byte(text)
			}
			args[i] = append(args[i], arg)
		}
	}
	hasEnough := -1
	row := func(i int, scan func(...any) error) error {
		if statements[i].Row == nil || i == hasEnough {
			return nil
		}
		more, err := statements[i].Row(scan)
		if !more {
			hasEnough = i
		}
		return err
	}
	return conn.Raw(func(driverConn any) error { return driverConn.(Pipeliner).Pipeline(ctx, queries, args, row) })
}

// selectKeys returns the statements that read rows into a map, one for each table. A missing row gets nil.
func selectKeys(keys []Key, rows map[Key][]byte) (statements []Statement) {
	byTable := map[string][]Key{}
	for _, k := range keys {
		if _, isRead := rows[k]; !isRead {
			rows[k], byTable[k.Table] = nil, append(byTable[k.Table], k)
		}
	}
	for table, keys := range byTable {
		var parents, ids [][]byte
		for _, k := range keys {
			parents, ids = append(parents, []byte(k.Parent.ID)), append(ids, []byte(k.ID))
		}
		// A subquery for each key uses the index. For a join, the planner may choose to read the whole table.
		lookup := "SELECT value FROM tollbar_" + table + " t WHERE t.id = k.id"
		if keys[0].Parent != (Parent{}) {
			lookup += " AND t.parent = k.parent"
		}
		s := statement("SELECT k.n, ("+lookup+
			") FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY AS k (parent, id, n)", parents, ids)
		s.Row = func(scan func(...any) error) (bool, error) {
			var n int64
			var value []byte
			if err := scan(&n, &value); err != nil {
				return false, err
			}
			rows[keys[n-1]] = value
			return true, nil
		}
		statements = append(statements, s)
	}
	return statements
}

// maxArrayBytes is about the most that one statement inserts. PostgreSQL takes no message over 1 GB.
const maxArrayBytes = 16 << 20

// insertArrays sends each column as an array, so that one prepared statement serves any number of rows.
func insertArrays(in *insert) (statements []Statement) {
	for rows := in.rows; len(rows) > 0; {
		count := 0
		for size := 0; count < len(rows) && size < maxArrayBytes; count++ {
			size += sizeOf(rows[count])
		}
		var parameters []string
		var arrays []any
		for i := range in.columns {
			array, kind := columnOf(rows[:count], i)
			parameters, arrays = append(parameters, fmt.Sprintf("$%d::%s[]", i+1, kind)), append(arrays, array)
		}
		statements = append(statements,
			statement(in.withSource("SELECT * FROM unnest("+strings.Join(parameters, ", ")+")"), arrays...))
		rows = rows[count:]
	}
	return statements
}

func sizeOf(row []any) (size int) {
	for _, value := range row {
		text, _ := value.(string)
		size += len(text)
	}
	return size
}

// columnOf returns one column of rows as an array, and the SQL type of its items. No column of numbers has a null.
func columnOf(rows [][]any, i int) (array any, kind string) {
	var numbers []int64
	var texts [][]byte
	for _, row := range rows {
		switch value := row[i].(type) {
		case int64:
			numbers = append(numbers, value)
		case string:
			texts = append(texts, []byte(value))
		default:
			bytes, _ := value.([]byte)
			texts = append(texts, bytes)
		}
	}
	if numbers != nil {
		return numbers, "bigint"
	}
	return texts, "bytea"
}
