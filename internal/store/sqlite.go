package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tollbar/tollbar/internal/sqlitefile"
)

// FileName is the database inside a state folder.
const FileName = "state.db"

// lockWait is how long a change waits for other processes.
const lockWait = 15 * time.Second

var (
	errBusy   = errors.New("busy")
	errLocked = fmt.Errorf("another process has kept it locked for %v", lockWait)
)

// The short busy timeout returns control to whileBusy, which heeds deadlines.
const (
	writerOptions = "_txlock=immediate&_pragma=busy_timeout(50)&_pragma=journal_mode(WAL)&_pragma=fullfsync(1)&_pragma=secure_delete(fast)"
	readerOptions = "_pragma=busy_timeout(5000)&_pragma=query_only(1)"
)

type sqliteStore struct {
	batcher
	writer, reader *pool
	clock          func() time.Time
}

func openSQLite(ctx context.Context, location string, clock func() time.Time) (Store, error) {
	s := &sqliteStore{clock: clock, writer: new(pool)}
	s.batcher = batcher{turn: make(chan struct{}, 1), begin: s.begin}
	s.reader = s.writer // a database in memory belongs to its one connection
	var err error
	if location == InMemory {
		s.writer.DB, err = sql.Open("sqlite", ":memory:")
	} else {
		err = s.openFile(filepath.Join(location, FileName))
	}
	if err != nil {
		return nil, err
	}
	s.writer.SetMaxOpenConns(1)
	ctx, cancel := context.WithTimeoutCause(ctx, lockWait, errLocked)
	defer cancel()
	err = whileBusy(ctx, func() error {
		if err := migrate(context.WithoutCancel(ctx), s.writer.DB, migrations); err != nil {
			return err
		}
		return errors.Join(s.writer.prepare(), s.reader.prepare())
	})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *sqliteStore) openFile(path string) (err error) {
	if err := createPrivate(path); err != nil {
		return err
	}
	if s.writer.DB, err = sqlitefile.Open(path, writerOptions); err != nil {
		return err
	}
	s.reader = new(pool)
	if s.reader.DB, err = sqlitefile.Open(path, readerOptions); err != nil {
		return errors.Join(err, s.writer.Close())
	}
	s.reader.SetMaxOpenConns(4)
	s.reader.SetMaxIdleConns(4)
	return nil
}

// Closing any descriptor of a file drops all of the process's locks on it. So
// only a new file is opened here, and nobody else may start on it meanwhile.
var creating sync.Mutex

func createPrivate(path string) error {
	creating.Lock()
	defer creating.Unlock()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return f.Close()
}

func whileBusy(ctx context.Context, try func() error) error {
	for ctx.Err() == nil {
		err := try()
		failed, ok := errors.AsType[*sqlite.Error](err)
		if isBusy := ok && failed.Code()&0xff == sqlite3.SQLITE_BUSY || errors.Is(err, errBusy); !isBusy {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return context.Cause(ctx)
}

func (s *sqliteStore) View(context.Context) Reader {
	return &access{pool: s.reader, clock: s.clock}
}

func (s *sqliteStore) Update(ctx context.Context, durability Durability, change func(Tx) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lockWait, errLocked)
	defer cancel()
	return s.update(ctx, durability, change)
}

var synchronous = map[Durability]string{Synced: "PRAGMA synchronous = FULL", Written: "PRAGMA synchronous = NORMAL"}

func (s *sqliteStore) begin(ctx context.Context, durability Durability) (transaction, error) {
	t := &sqliteTx{access: access{pool: s.writer, clock: s.clock}}
	// The transaction will carry other callers' changes, so one caller's
	// deadline may end the wait for it but not the work in it.
	work := context.Background()
	err := whileBusy(ctx, func() (err error) {
		if t.conn, err = s.writer.Conn(work); err != nil {
			return err
		}
		if _, err = t.conn.ExecContext(work, synchronous[durability]); err == nil {
			t.tx, err = t.conn.BeginTx(work, nil)
		}
		if err != nil {
			return errors.Join(err, t.conn.Close())
		}
		return nil
	})
	return t, err
}

func (s *sqliteStore) Vacuum(ctx context.Context) error {
	run := func(try func() error) error {
		ctx, cancel := context.WithTimeoutCause(ctx, lockWait, errLocked)
		defer cancel()
		return whileBusy(ctx, try)
	}
	err := run(func() error {
		_, err := s.writer.ExecContext(ctx, "VACUUM")
		return err
	})
	if err != nil {
		return err
	}
	// The write-ahead log holds old copies of pages too.
	return run(func() error {
		var busy, logged, moved int
		err := s.writer.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &logged, &moved)
		if busy != 0 {
			return errBusy
		}
		return err
	})
}

func (s *sqliteStore) Close() error {
	return errors.Join(s.reader.Close(), s.writer.Close())
}

type sqliteTx struct {
	access
	conn *sql.Conn
}

// commit runs each job inside a savepoint, so that one that fails takes no other with it.
func (t *sqliteTx) commit(jobs []*job) error {
	defer t.conn.Close()
	defer func() { _ = t.tx.Rollback() }() // does nothing after the commit
	if len(jobs) == 1 {
		if err := jobs[0].run(t); err != nil {
			return err
		}
		return t.tx.Commit()
	}
	for _, j := range jobs {
		if err := t.exec(save); err != nil {
			return err
		}
		if j.err = j.run(t); j.err != nil {
			// After a full disk SQLite has ended the whole transaction. The
			// savepoint is then gone, and this stops the batch.
			if err := t.exec(undo); err != nil {
				return errors.Join(j.err, err)
			}
		}
		if err := t.exec(keep); err != nil {
			return err
		}
	}
	return t.tx.Commit()
}
