package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// queryTimeout is how soon a database that does not answer counts as down.
	queryTimeout = 10 * time.Second
	maxReaders   = 8
	// maxKeyQueries is how many queries for single rows run at once. Reads that come meanwhile share the next.
	maxKeyQueries = 2
	// maxGather bounds how long a batch is delayed so that it grows.
	maxGather = 10 * time.Millisecond

	// One row is the lock that puts all replicas' changes in one order. A replica that stalls while it has the lock is
	// cut off before the others give up. Planning a batch's statements anew would cost more than running them.
	lockState = `SELECT format, tableoid, statement_timestamp(), clock_timestamp()
		FROM (SELECT format, tableoid FROM tollbar_state FOR UPDATE) AS locked,
		set_config('idle_in_transaction_session_timeout', '5s', true) AS idle,
		set_config('plan_cache_mode', 'force_generic_plan', true) AS plans,
		set_config('synchronous_commit', CASE WHEN NOT $1 THEN 'off' WHEN current_setting('synchronous_commit') = 'off' THEN 'on'
			ELSE current_setting('synchronous_commit') END, true) AS sync`
)

type postgresStore struct {
	batcher
	writer, reader *sql.DB
	format         int
	table          uint32 // the OID of tollbar_state, which a state that is dropped and made again does not keep
	clock          atomic.Pointer[reading]

	keyQueries chan struct{} // has an item for each that runs
	nextMu     sync.Mutex
	next       *keyQuery // the one that waits, if any
}

// reading is the database's time, and when it was read on this process's monotonic clock.
type reading struct{ shown, at time.Time }

func openPostgres(ctx context.Context, url string, connect Connector, asIs bool) (_ Store, err error) {
	if connect == nil {
		return nil, errors.New("PostgreSQL is not enabled in this program; pass postgres.Enable() to tollbar.Open")
	}
	s := &postgresStore{keyQueries: make(chan struct{}, maxKeyQueries)}
	s.batcher = batcher{turn: make(chan struct{}, 1), begin: s.begin}
	// The writer has a pool of its own, so that it never queues behind readers.
	if s.writer, err = connect(url); err != nil {
		return nil, err
	}
	if s.reader, err = connect(url); err != nil {
		return nil, errors.Join(err, s.writer.Close())
	}
	s.reader.SetMaxOpenConns(maxReaders)
	s.reader.SetMaxIdleConns(maxReaders)
	answered, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	var now time.Time
	if s.format, err = migrate(answered, s.writer, postgresFormat, migrations, asIs); err == nil {
		err = s.read(ctx, statement("SELECT tableoid, clock_timestamp() FROM tollbar_state").into(&s.table, &now))
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.clock.Store(&reading{now, time.Now()})
	return s, nil
}

// now is the database's clock, as of the last transaction and the time since.
func (s *postgresStore) now() time.Time {
	r := s.clock.Load()
	return r.shown.Add(time.Since(r.at))
}

// Update runs the plans once in the caller's own goroutine, before any lock is taken.
func (s *postgresStore) Update(ctx context.Context, durability Durability, change func(Tx) error, plans ...Plan) error {
	wanted := newReadCache(s.View(ctx)).missing(plans)
	return s.submit(ctx, &job{change: change, durability: durability, plans: plans, wants: wanted})
}

// begin takes the lock and reads what the jobs want, in one round trip.
func (s *postgresStore) begin(ctx context.Context, durability Durability, jobs []*job) (transaction, error) {
	conn, err := s.writer.Conn(ctx)
	if err != nil {
		return nil, err
	}
	t := &postgresTx{store: s, conn: conn}
	t.cache = newReadCache(reader{t.send, s.now})
	var format int
	var table uint32
	var asked, now time.Time
	statements := []Statement{
		statement("BEGIN ISOLATION LEVEL READ COMMITTED"),
		statement(lockState, durability == Synced).into(&format, &table, &asked, &now),
		statement(selectLastRecord).into(&t.cache.last),
	}
	var wanted []wants
	for _, j := range jobs {
		wanted = append(wanted, j.wants)
	}
	err = pipeline(ctx, conn, append(statements, t.cache.fetch(wanted...)...))
	switch {
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	case format > s.format: // the reads may have failed for that reason
		err = errNewer(format)
	case err == nil && (format != s.format || table != s.table):
		err = errors.New("its tables were dropped and made again while they were in use; " +
			"check the state, and start this gate again")
	}
	if err != nil {
		t.release()
		return nil, err
	}
	s.clock.Store(&reading{now, time.Now()})
	t.lockWait = now.Sub(asked)
	return t, nil
}

type postgresTx struct {
	store       *postgresStore
	conn        *sql.Conn
	cache       *readCache
	lockWait    time.Duration
	err         error // of the first statement that failed
	isCommitted bool
}

// send heeds no caller's deadline, since the transaction carries other callers' changes too.
func (t *postgresTx) send(statements ...Statement) error {
	ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
	defer cancel()
	if t.err == nil {
		t.err = pipeline(ctx, t.conn, statements)
	}
	return t.err
}

// release gives the connection back to the pool. Unless the transaction has committed, it closes it, which rolls back.
func (t *postgresTx) release() {
	if !t.isCommitted {
		_ = t.conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	_ = t.conn.Close() // it fails only if it is closed already
}

// commit takes one round trip, and one more for each round of reads that depend on earlier ones.
func (t *postgresTx) commit(jobs []*job) error {
	defer t.release()
	var plans []Plan
	for _, j := range jobs {
		plans = append(plans, j.plans...)
	}
	if err := t.cache.fill(plans, t.send); err != nil {
		return err
	}
	err := t.end(run(t.cache, jobs).flush(insertArrays)...)
	// If other replicas kept this batch waiting, the next would wait too. It spends part of that time on growing.
	t.store.gatherUntil = time.Now().Add(min(t.lockWait/2, maxGather))
	return err
}

// end sends the last statements with the commit.
func (t *postgresTx) end(statements ...Statement) error {
	err := t.send(append(statements, statement("COMMIT"))...)
	t.isCommitted = err == nil
	return err
}

// Vacuum cannot reach the write-ahead log or its archives. It locks one table at a time.
func (s *postgresStore) Vacuum(ctx context.Context) error {
	var tables string
	err := s.writer.QueryRowContext(ctx, `SELECT string_agg(oid::regclass::text, ', ') FROM pg_class WHERE relkind = 'r'
		AND relname LIKE 'tollbar\_%' AND oid <> $1 AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = $1)`, s.table).Scan(&tables)
	if err == nil {
		_, err = s.writer.ExecContext(ctx, "VACUUM FULL "+tables)
	}
	return err
}

func (s *postgresStore) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }
