package approval

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Forget withdraws all that was remembered with a request, and records who did that.
func Forget(ctx context.Context, s store.Store, id, operator, note string) (a Request, err error) {
	rows, err := memories.IDsWhere(s.View(ctx), func(_ string, m Memory) bool { return m.Approval == id })
	if err != nil {
		return a, err
	}
	err = s.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		if a, err = Get(tx, id); err != nil {
			return err
		}
		_, err = a.loadSubjects(tx)
		if err := errors.Join(err, a.dropMemories(tx), deleteMemories(tx, id, rows)); err != nil {
			return err
		}
		withdrawn := a.forget()
		if withdrawn == nil {
			return store.Refusal("nothing is remembered with request " + id +
				"; see `tollbar approvals list --remembered`")
		}
		header := ledger.Header{Type: ledger.Forgotten, Agent: a.Agent, Tool: a.Tool, About: a.Record}
		_, err = ledger.Append(tx, header,
			ledger.Body{User: a.User, Approval: id, Remembered: withdrawn, Message: note, Operator: operator})
		return errors.Join(err, a.put(tx))
	}, func(tx store.Tx) { _ = deleteMemories(tx, id, rows) })
	return a, err
}

// forget takes the terms off a request's answers, and returns them.
func (a *Request) forget() (withdrawn []ledger.Remembered) {
	for i, ask := range a.Asks {
		if ask.Remembered != nil {
			withdrawn = append(withdrawn, *ask.Remembered)
			a.Asks[i].Remembered = nil
		}
	}
	for i := range a.Votes {
		a.Votes[i].Term = nil
	}
	return withdrawn
}

// dropMemories deletes the rows of a request's remembered answers. Its subjects must have been loaded.
func (a *Request) dropMemories(tx store.Tx) error {
	var ids []string
	for id := range a.memoriesOf() {
		ids = append(ids, id)
	}
	return deleteMemories(tx, a.ID, ids)
}

// sweepMemories deletes the answers whose time or session has ended.
func sweepMemories(ctx context.Context, s store.Store) error {
	state := s.View(ctx)
	ended, err := memories.IDsWhere(state, func(_ string, m Memory) bool {
		holds, _ := m.holds(state) // the transaction looks again, and reports a failure
		return !holds
	})
	return cmp.Or(err, memories.ChangeEach(ctx, s, ended, func(tx store.Tx, id string, m Memory) error {
		if holds, err := m.holds(tx); holds || err != nil {
			return err
		}
		return memories.Delete(tx, "", id)
	}))
}

// EraseRememberedOf deletes the answers that are remembered for a user.
func EraseRememberedOf(ctx context.Context, s store.Store, user string) error {
	return memories.DeleteWhere(ctx, s, func(m Memory) bool { return m.User == user })
}

// EraseRememberedBefore deletes the answers whose requests may have been erased with all before a time.
func EraseRememberedBefore(ctx context.Context, s store.Store, t time.Time) error {
	return memories.DeleteWhere(ctx, s, func(m Memory) bool { return m.Asked.Before(t) })
}
