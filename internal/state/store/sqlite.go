package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tollbar/tollbar/internal/state/sqlitefile"
)

// FileName is the database inside a state folder.
const FileName = "state.db"

var errBusy = errors.New("busy")

// The short busy timeout returns control to whileBusy, which heeds deadlines.
// A short log is soon written over, and syncing that costs less than syncing a file that grows. A shorter one than this
// would be copied to the database after nearly every large batch.
const (
	writerOptions = "_txlock=immediate&_pragma=busy_timeout(50)&_pragma=journal_mode(WAL)" +
		"&_pragma=fullfsync(1)&_pragma=secure_delete(fast)" +
		"&_pragma=cache_size(-8192)&_pragma=wal_autocheckpoint(2000)&_pragma=temp_store(memory)&_pragma=foreign_keys(1)"
	readerOptions = "_pragma=busy_timeout(5000)&_pragma=query_only(1)"
)

type sqliteStore struct {
	batcher
	writer, reader *sql.DB
	clock          func() time.Time
	format         int

	path     string        // of the database
	readOnly *readOnlyFile // nil if it was opened for writing
	files    openFiles     // none for a state in memory
	read     sender
	// leavesShortLog is set by LeaveShortLog.
	leavesShortLog bool
	// These belong to whoever has the batcher's turn.
	conn       *sql.Conn
	writing    *prepared
	durability Durability
}

func openSQLite(ctx context.Context, location string, clock func() time.Time, asIs bool) (_ Store, err error) {
	s := &sqliteStore{clock: clock, durability: -1, path: filepath.Join(location, FileName)}
	s.batcher = batcher{turn: make(chan struct{}, 1), begin: s.begin}
	if location != InMemory && isWriteProtected(s.path) {
		return s, s.openReadOnly(ctx)
	}
	if location == InMemory {
		s.writer, err = sql.Open("sqlite", ":memory:?_pragma=foreign_keys(1)")
		s.reader = s.writer
	} else {
		err = s.openFile(s.path)
	}
	if err != nil {
		return nil, err
	}
	s.writer.SetMaxOpenConns(1)
	ctx, cancel := context.WithTimeoutCause(ctx, lockWait, errLocked)
	defer cancel()
	err = whileBusy(ctx, func() (err error) {
		if s.format, err = migrate(context.WithoutCancel(ctx), s.writer, sqliteFormat, migrations, asIs); err == nil {
			s.conn, err = s.writer.Conn(context.Background())
		}
		return err
	})
	if errors.Is(err, ErrOlder) {
		_ = s.Close() // nothing was written
		return s, s.openReader(ctx, &readOnlyFile{path: s.path, options: sharedReadOnly})
	}
	if cannotWrite(err) {
		_ = s.Close() // nothing was written
		return s, s.openReadOnly(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.writing, s.read = &prepared{on: s.conn}, (&prepared{on: s.reader}).send
	if location == InMemory { // such a database belongs to its one connection
		s.read = s.readAsWriter
		return s, nil
	}
	if s.files, err = noteFiles(s.path); err == nil {
		err = s.keepRetired(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// readAsWriter reads on the writer's connection, between its transactions.
func (s *sqliteStore) readAsWriter(statements ...Statement) error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	return s.writing.send(statements...)
}

func (s *sqliteStore) openFile(path string) (err error) {
	if err := createPrivate(path); err != nil {
		return err
	}
	if s.writer, err = sqlitefile.Open(path, writerOptions); err != nil {
		return err
	}
	if s.reader, err = sqlitefile.Open(path, readerOptions); err != nil {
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

func (s *sqliteStore) View(context.Context) View { return reader{s.read, s.clock} }

// Update ignores plans, since a read of a local file costs no round trip.
func (s *sqliteStore) Update(ctx context.Context, durability Durability, change func(Tx) error, _ ...Plan) error {
	return s.submit(ctx, &job{change: change, durability: durability})
}

var synchronous = map[Durability]string{Synced: "PRAGMA synchronous = FULL", Written: "PRAGMA synchronous = NORMAL"}

func (s *sqliteStore) begin(ctx context.Context, durability Durability, _ []*job) (transaction, error) {
	if s.readOnly != nil {
		return nil, errReadOnly
	}
	if err := s.files.check(); err != nil {
		return nil, err
	}
	return s, whileBusy(ctx, func() error {
		if durability != s.durability {
			// Not prepared, since a pragma may take effect only as it is compiled.
			if _, err := s.conn.ExecContext(context.Background(), synchronous[durability]); err != nil {
				return err
			}
			s.durability = durability
		}
		return s.writing.send(statement("BEGIN IMMEDIATE"))
	})
}

func (s *sqliteStore) commit(jobs []*job) error {
	var format int
	err := s.writing.send(statement("PRAGMA user_version").into(&format))
	if err == nil && format != s.format {
		err = errNewer(format)
	}
	send := func(statements ...Statement) error {
		if err == nil { // after one error nothing more may run, since SQLite may have ended the transaction
			err = s.writing.send(statements...)
		}
		return err
	}
	if err == nil {
		b := run(newReadCache(reader{send, s.clock}), jobs)
		err = send(append(b.flush(insertValues), statement("COMMIT"))...)
	}
	if err != nil {
		_ = s.writing.send(statement("ROLLBACK")) // after a full disk, SQLite has done so itself
		return err
	}
	return s.files.check() // they may have gone while this waited for the lock
}

// alone has the writer's connection to itself, and waits for other processes.
func (s *sqliteStore) alone(ctx context.Context, work func() error) error {
	if s.readOnly != nil {
		return errReadOnly
	}
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	ctx, cancel := context.WithTimeoutCause(ctx, lockWait, errLocked)
	defer cancel()
	return whileBusy(ctx, work)
}

// alter runs statements that change the database as a whole.
func (s *sqliteStore) alter(ctx context.Context, script string) error {
	return s.alone(ctx, func() error {
		_, err := s.conn.ExecContext(context.Background(), script)
		return err
	})
}

func (s *sqliteStore) Vacuum(ctx context.Context) error {
	// The copy that it makes is as large as the state.
	if err := s.alter(ctx, "PRAGMA temp_store = file; VACUUM; PRAGMA temp_store = memory"); err != nil {
		return err
	}
	// The write-ahead log holds old copies of pages too.
	return s.alone(ctx, func() error {
		var busy, logged, moved int
		err := s.conn.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &logged, &moved)
		if busy != 0 {
			return errBusy
		}
		return err
	})
}

func (s *sqliteStore) Close() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.leavesShortLog && s.files.hasShortLog() {
		return nil
	}
	if s.conn != nil {
		s.writing.close()
		_ = s.conn.Close() // it fails only if it is closed already
	}
	return errors.Join(s.reader.Close(), s.writer.Close())
}
