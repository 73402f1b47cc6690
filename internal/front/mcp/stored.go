package mcp

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/internal/state/mcpsession"
)

const (
	// leaseTime is how long a replica serves a session without reading its row again.
	leaseTime = time.Second
	// stateTimeout bounds one read or change of a session's rows.
	stateTimeout = 15 * time.Second
	// maxHello bounds the handshake of a session that is stored.
	maxHello = 64 << 10
)

var errOtherReplica = errors.New("this session has a server's process on another replica, so it works only there; " +
	"route requests by the header Authorization")

// stored is the part of an HTTP session that is in the state, so that a restart or another replica can go on with it.
type stored struct {
	state   mcpsession.Store
	key     string
	replica string // names this process
	hasRow  bool   // without a handshake, only its calls are stored

	hasProcess atomic.Bool // a server's process has been started for it here
	isStopped  atomic.Bool // in this process
	isEnded    atomic.Bool // for good

	mu   sync.Mutex
	row  mcpsession.Session
	read time.Time // when the request for that copy was made
}

// isPortable reports whether the session could go on in another process.
func (k *stored) isPortable() bool { return k != nil && !k.hasProcess.Load() && !k.isEnded.Load() }

// latest returns the latest copy of the row, and its age.
func (k *stored) latest() (row mcpsession.Session, age time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.row, time.Since(k.read)
}

// get returns a copy of the row that is no older than maxAge.
func (k *stored) get(ctx context.Context, maxAge time.Duration) (mcpsession.Session, error) {
	if row, age := k.latest(); age < maxAge {
		return row, nil
	}
	return k.fetch(ctx, func(ctx context.Context) (mcpsession.Session, error) { return k.state.Get(ctx, k.key) })
}

// change changes the row, and marks the session as used.
func (k *stored) change(ctx context.Context, change func(*mcpsession.Session) error) (mcpsession.Session, error) {
	return k.fetch(ctx, func(ctx context.Context) (mcpsession.Session, error) {
		return k.state.Change(ctx, k.key, func(row *mcpsession.Session) error {
			if !k.mayServe(row) {
				return errOtherReplica
			}
			return change(row)
		})
	})
}

func (k *stored) mayServe(row *mcpsession.Session) bool {
	return row.Home == "" || row.Home == k.replica
}

// fetch keeps the row that ask returns. It fails if the session has ended, or belongs to another replica.
func (k *stored) fetch(
	ctx context.Context, ask func(context.Context) (mcpsession.Session, error),
) (mcpsession.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	asked := time.Now()
	row, err := ask(ctx)
	switch {
	case errors.Is(err, mcpsession.ErrEnded):
		k.isEnded.Store(true)
		return row, err
	case err != nil:
		return row, err
	case !k.mayServe(&row):
		return row, errOtherReplica
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if asked.After(k.read) {
		k.row, k.read = row, asked
	}
	return row, nil
}

// isGone reports whether an error means that this replica can no longer serve a session.
func isGone(err error) bool {
	return errors.Is(err, mcpsession.ErrEnded) || errors.Is(err, errOtherReplica)
}

// noteProcess ties a session to this replica, before a server's process is started for it. That process may hold state
// that no other has.
func (k *stored) noteProcess() (err error) {
	if k == nil || k.hasProcess.Load() {
		return nil
	}
	if k.hasRow {
		_, err = k.change(context.Background(), func(row *mcpsession.Session) error {
			row.Home = k.replica
			return nil
		})
	}
	k.hasProcess.Store(err == nil)
	return err
}

// end ends the session on every replica, and reports whether another may still have a lease on it.
func (k *stored) end() (isLeased bool, err error) {
	k.isEnded.Store(true)
	if !k.hasRow {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), stateTimeout)
	defer cancel()
	row, err := k.state.End(ctx, k.key)
	return row.IsResumed, err
}
