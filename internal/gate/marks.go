package gate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/mark"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// This file reads and sets the marks of a policy's `marks` and marked().

// maxMarksRead is how many different marks one call may read.
const maxMarksRead = 500

// Marked reports whether a mark stands. All of a call's rules get one answer, which the commit checks again.
func (w *evalInputs) Marked(name string, key []any) (bool, error) {
	if err := w.checkMarkKey(key); err != nil {
		return false, err
	}
	read := ledger.Mark{Name: name, Digest: mark.Digest(name, key)}
	known := w.noted().Marked
	if i := slices.IndexFunc(known, func(m ledger.Mark) bool { return m.Digest == read.Digest }); i >= 0 {
		return known[i].SetBy != 0, nil
	}
	if len(known) >= maxMarksRead {
		return false, fmt.Errorf("one call may read at most %d marks; split it into smaller calls", maxMarksRead)
	}
	m, stands, err := mark.Standing(w.state, read.Digest)
	if w.check(err) != nil {
		return false, err
	}
	if stands {
		read.Until, read.SetBy = m.Until, m.Record
	}
	w.read.Marked = append(known, read)
	return stands, nil
}

// checkMarkKey refuses a key under which no mark could be found again.
func (w *evalInputs) checkMarkKey(key []any) error {
	if hasNull(key) {
		return errors.New("the key of a mark cannot be null")
	}
	if holdsSession(key, w.SessionID()) {
		return errors.New("the key of a mark has `session`, which changes with each prompt; " +
			"the policy must say session.id")
	}
	return nil
}

// marksRead returns the marks that the call's expressions have read so far.
func (w *evalInputs) marksRead() []ledger.Mark {
	if w.read == nil {
		return nil
	}
	return w.read.Marked
}

// checkMarksFresh returns session.ErrStale if a mark that was read has been set, cleared or has ended since.
// It reads all of them in any case, so that it can be its own plan.
func (w *evalInputs) checkMarksFresh(tx store.Tx) (stale error) {
	for _, read := range w.marksRead() {
		_, stands, err := mark.Standing(tx, read.Digest)
		if err != nil {
			return err
		}
		if stands != (read.SetBy != 0) {
			stale = session.ErrStale
		}
	}
	return stale
}

// evaluateMarks works out the marks that the call sets if it runs.
func (c *call) evaluateMarks() error {
	for _, m := range c.tool.Marks {
		c.useBudgetOf(&m.Check)
		key, culprit, err := keyParts(m.Per, &c.scope)
		if err == nil && len(key) > 0 {
			culprit, err = m.Per[0], c.inputs.checkMarkKey(key)
		}
		if err != nil {
			c.cannotCheck(&m.Check, culprit, err)
			continue
		}
		c.marks = append(c.marks, mark.NewChange(m.Name, key, m.For))
	}
	return nil
}

// recordedMarks returns the marks that the call sets, for its record.
func (c *call) recordedMarks(tx store.Tx) (all []ledger.Mark) {
	for _, change := range c.marks {
		all = append(all, change.Recorded(tx.Now()))
	}
	return all
}

// setMarks sets the marks of a call that runs, and has this record.
func (c *call) setMarks(tx store.Tx, record int64) error {
	for _, change := range c.marks {
		if err := change.Apply(tx, c.event.Caller.User, record); err != nil {
			return err
		}
	}
	return nil
}

// Marked answers from the marks that the replay has set, so that a change to `marks` shows. For a mark whose call
// could not be replayed, it goes by the record.
func (in recordedInputs) Marked(name string, key []any) (bool, error) {
	stands, err := in.evalInputs.Marked(name, key)
	if stands || err != nil {
		return stands, err
	}
	digest := mark.Digest(name, key)
	return slices.ContainsFunc(in.past.Marked, func(m ledger.Mark) bool {
		return m.Digest == digest && m.SetBy != 0 && !in.markers[m.SetBy]
	}), nil
}
