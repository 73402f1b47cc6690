package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// ErrBehind marks a state that lacks records which a copied checkpoint covers, as after a restore.
var ErrBehind = errors.New("the state is behind its copied checkpoint")

// tailSize is how much of a file's end is searched first.
const tailSize = 16 << 10

// signedHead matches what follows a checkpoint's origin, even among the remains of a write that was cut short.
var signedHead = lazy.Regexp(`\A\n([1-9][0-9]{0,17})\n(\S{44})\n(?:.+\n)*\n— `)

// lastCheckpoint returns the size and root of a ledger's last checkpoint in the destination's file, or with no origin
// of any ledger's. The size is 0 if there is none that this process can read: a URL, a pipe and a write-only file are
// all good places for copies. No signature is checked, since a restored state may not know the key.
func lastCheckpoint(d settings.Destination, origin string) (c Checkpoint) {
	info, err := os.Stat(d.File)
	if err != nil || !info.Mode().IsRegular() {
		return c
	}
	f, err := os.Open(d.File)
	if err != nil {
		return c
	}
	defer f.Close()
	// Each piece overlaps the one after it, so that one of the two has each checkpoint whole.
	for end := info.Size(); end > 0; end -= tailSize {
		piece, _ := io.ReadAll(io.NewSectionReader(f, max(0, end-tailSize), 2*tailSize))
		mark := []byte(origin + "\n")
		for at := bytes.LastIndex(piece, mark); at >= 0; at = bytes.LastIndex(piece[:at], mark) {
			match := signedHead().FindSubmatch(piece[at+len(origin):])
			if match == nil {
				continue
			}
			if root, err := tlog.ParseHash(string(match[2])); err == nil {
				size, _ := strconv.ParseInt(string(match[1]), 10, 64) // the pattern allows only digits
				return Checkpoint{Size: size, Root: root}
			}
		}
	}
	return c
}

// lacks returns the size of this ledger's last checkpoint in the destination if the state does not have those records,
// or else 0. If the file has only other ledgers' checkpoints, the last of those counts: a state that was deleted and
// made again has a new origin too. A checkpoint is committed before it is copied, so another gate's new one is no
// alarm.
func lacks(state store.View, d settings.Destination) (size int64, err error) {
	newest := lastCheckpoint(d, "")
	if newest.Size == 0 {
		return 0, nil
	}
	own, err := Latest(state)
	if err != nil && !errors.Is(err, ErrDamaged) || own.Size == newest.Size && own.Root == newest.Root {
		return 0, err
	}
	origin, _, _ := strings.Cut(own.Note, "\n")
	kept := lastCheckpoint(d, origin)
	if kept.Size == 0 {
		return newest.Size, nil
	}
	err = newTree(state).check(kept)
	if !errors.Is(err, ErrDamaged) {
		return 0, err
	}
	// A state prunes nothing while it is behind, so it is ahead of a checkpoint among its pruned records.
	p, err := ReadPruning(state)
	if err != nil || kept.Size < p.Through {
		return 0, err
	}
	return kept.Size, nil
}

// behindError is ErrBehind for one file.
type behindError struct {
	settings.Destination
	size int64
}

func (e *behindError) Unwrap() error { return ErrBehind }

func (e *behindError) Error() string {
	return fmt.Sprintf("%v: it does not have the %d records that were signed in %s, so limits, "+
		"approvals and revocations may have been undone; if it was restored or replaced on purpose, "+
		"or is new and shares that file with another state, "+
		"run `tollbar state accept-restore`", ErrBehind, e.size, e.File)
}

// CheckCopies fails with ErrBehind unless the state has all that the last checkpoint in each file covers.
func CheckCopies(state store.View, to []settings.Destination) error {
	for _, d := range to {
		size, err := lacks(state, d)
		if err != nil {
			return err
		}
		if size > 0 {
			return &behindError{d, size}
		}
	}
	return nil
}

// RestoreGuard remembers that CheckCopies has passed, so that a decision reads no file.
// Its zero value has not checked yet.
type RestoreGuard struct {
	passed atomic.Bool
	behind atomic.Pointer[behindError] // the last failure, until a check passes
}

// Check is CheckCopies, until that passes. An acceptance thus takes effect at once, and removing the file has none.
func (g *RestoreGuard) Check(ctx context.Context, s store.Store, to []settings.Destination) error {
	if g.passed.Load() {
		return nil
	}
	if last := g.behind.Load(); last != nil && lastCheckpoint(last.Destination, "").Size == 0 {
		return fmt.Errorf("%w; that file cannot be read any more, so put it back first", last)
	}
	err := CheckCopies(s.View(ctx), to)
	if err == nil {
		g.behind.Store(nil)
		g.passed.Store(true)
	}
	return g.note(err)
}

// Copy is the package's Copy. If the state has fallen behind under a running gate, as in a failover, Check fails again.
func (g *RestoreGuard) Copy(ctx context.Context, s store.Store, c Checkpoint, to []settings.Destination) error {
	if g.behind.Load() != nil { // a new file in place of one that was removed would end the denial
		if err := g.Check(ctx, s, to); err != nil {
			return err
		}
	}
	return g.note(Copy(ctx, s, c, to))
}

// note remembers an error that says that the state is behind, and returns any error.
func (g *RestoreGuard) note(err error) error {
	if behind, ok := errors.AsType[*behindError](err); ok {
		g.behind.Store(behind)
		g.passed.Store(false)
	}
	return err
}

// AcceptRestore records that an operator accepts a state that is behind, and returns that record's number, or 0 if it
// is not behind. It then appends a checkpoint from sign to each file that was ahead, which is what makes CheckCopies
// pass. Nothing in the state says so, and restoring the same backup again therefore needs a new acceptance.
func AcceptRestore(ctx context.Context, s store.Store, to []settings.Destination, operator, note string,
	sign func(context.Context) (Checkpoint, error),
) (record int64, err error) {
	var ahead []settings.Destination
	var message string
	for _, d := range to {
		size, err := lacks(s.View(ctx), d)
		if err != nil {
			return 0, err
		}
		if size > 0 {
			ahead = append(ahead, d)
			message += fmt.Sprintf("The state was behind the checkpoint of %d records in %s. ", size, d.File)
		}
	}
	if ahead == nil {
		return 0, nil
	}
	if _, err := sign(ctx); err != nil { // first, so that a missing key or a damaged ledger leaves no record
		return 0, err
	}
	err = s.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		record, err = Append(tx, Header{Type: RestoreAccepted},
			Body{Operator: operator, Message: strings.TrimSpace(message + note)})
		return err
	})
	if err != nil {
		return 0, err
	}
	c, err := sign(ctx)
	if err != nil {
		return 0, err
	}
	for _, d := range ahead {
		err = errors.Join(err, deliver(ctx, s, c, d))
	}
	return record, err
}
