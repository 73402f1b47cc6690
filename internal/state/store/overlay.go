package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// OpenOverlay opens the state at a location that Locate gave, only to read it. Changes are kept in memory on top of it,
// where Get and Scan see them. If there is no state, it makes none, and starts from an empty one. An overlay is for one
// goroutine.
func OpenOverlay(ctx context.Context, location string, clock func() time.Time, postgres Connector) (Store, error) {
	base, err := openUnchanged(ctx, location, clock, postgres)
	if err != nil {
		return nil, fmt.Errorf("cannot open the state in %s: %w", Describe(location), err)
	}
	return &overlay{base: base, changes: base.View(ctx)}, nil
}

func openUnchanged(ctx context.Context, location string, clock func() time.Time, postgres Connector) (Store, error) {
	exists := Exists(location)
	if IsPostgres(location) && postgres != nil {
		db, err := postgres(location)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(db.QueryRowContext(ctx, postgresFormat.exists).Scan(&exists), db.Close()); err != nil {
			return nil, err
		}
	}
	switch {
	case !exists:
		return openSQLite(ctx, InMemory, clock, false)
	case IsPostgres(location):
		return openPostgres(ctx, location, postgres, true)
	}
	s := &sqliteStore{clock: clock, path: filepath.Join(location, FileName)}
	s.batcher = batcher{turn: make(chan struct{}, 1), begin: s.begin}
	if _, err := os.Stat(s.path + "-shm"); err != nil {
		// Nobody has it open, and a reader's locks would leave files behind.
		return s, s.openReadOnly(ctx)
	}
	return s, s.openReader(ctx, &readOnlyFile{path: s.path, options: sharedReadOnly})
}

// Preview returns a state as it would be after a change, which is not stored. The reader is for one goroutine.
func Preview(state Reader, change func(Tx) error) (Reader, error) {
	j := &job{change: change}
	changed := run(state, []*job{j})
	return changed, j.err
}

type overlay struct {
	base    Store
	changes Reader // a buffer for each change, each on top of the one before
}

func (o *overlay) View(ctx context.Context) View { return overlayView{o.base.View(ctx), o} }

func (o *overlay) Update(_ context.Context, _ Durability, change func(Tx) error, _ ...Plan) error {
	changed, err := Preview(o.changes, change)
	if err == nil {
		o.changes = changed
	}
	return err
}

func (o *overlay) Vacuum(context.Context) error { return errReadOnly }
func (o *overlay) Close() error                 { return o.base.Close() }

type overlayView struct {
	View
	overlay *overlay
}

func (v overlayView) Get(k Key) ([]byte, error)                  { return v.overlay.changes.Get(k) }
func (v overlayView) Scan(r Range) ([]Entry, error)              { return v.overlay.changes.Scan(r) }
func (v overlayView) ReadTogether(read func(Reader) error) error { return read(v) }
