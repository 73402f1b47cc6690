// Package pgdriver connects to PostgreSQL. It is apart from the store, so that only programs that need the driver carry
// it.
package pgdriver

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// Open returns a database whose connections are store.Pipeliners.
func Open(url string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil { // its text may quote the password
		return nil, errors.New("the database's URL cannot be read; write postgres://USER:PASSWORD@HOST:PORT/NAME")
	}
	pooled := config.Copy()
	if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement { // no other mode names its statements
		pooled.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return sql.OpenDB(&connector{Connector: stdlib.GetConnector(*config), pooled: stdlib.GetConnector(*pooled)}), nil
}

// connector prepares named statements only where it reaches PostgreSQL itself. A named statement lives on one server
// connection, which a pooler such as PgBouncer does not keep for us. Without names a query takes the same one round
// trip, but the server plans it each time, which doubles its work.
type connector struct {
	driver.Connector
	pooled   driver.Connector
	isPooled atomic.Bool
}

func (c *connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	return pipeliner{conn.(*stdlib.Conn)}, nil
}

// connect tells a pooler by the process id that it announces: it makes one up, since no one backend serves the
// connection.
func (c *connector) connect(ctx context.Context) (driver.Conn, error) {
	if c.isPooled.Load() {
		return c.pooled.Connect(ctx)
	}
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	session := conn.(*stdlib.Conn).Conn()
	var backend uint32
	if err := session.QueryRow(ctx, "SELECT pg_catalog.pg_backend_pid()",
		pgx.QueryExecModeExec).Scan(&backend); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	if backend == session.PgConn().PID() {
		return conn, nil
	}
	c.isPooled.Store(true)
	_ = conn.Close() // nothing was done on it
	return c.pooled.Connect(ctx)
}

type pipeliner struct{ *stdlib.Conn }

// Pipeline sends statements in one round trip, and one more if any is new to the connection.
func (p pipeliner) Pipeline(
	ctx context.Context, queries []string, args [][]any, row func(int, func(...any) error) error,
) error {
	var batch pgx.Batch
	for i, query := range queries {
		batch.Queue(query, args[i]...).Query(func(rows pgx.Rows) error {
			for rows.Next() {
				if err := row(i, rows.Scan); err != nil {
					return err
				}
			}
			return rows.Err()
		})
	}
	return p.Conn.Conn().SendBatch(ctx, &batch).Close()
}
