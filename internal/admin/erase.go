package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/mark"
	"github.com/tollbar/tollbar/internal/state/mcpsession"
	"github.com/tollbar/tollbar/internal/state/repeat"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/signinlink"
	"github.com/tollbar/tollbar/internal/state/store"
)

// eraseBatch bounds how long an erasure keeps decisions waiting.
const eraseBatch = 1000

// Erased counts what an erasure removed.
type Erased struct {
	Record    int64 `json:"id"` // its own last record, or 0 if it found nothing
	Bodies    int   `json:"bodies"`
	Sessions  int   `json:"sessions"`
	Approvals int   `json:"approvals"`
	Counters  int   `json:"counters"` // these keep their totals, and lose the values that they are kept for

	MissingArchives int `json:"missingArchives,omitempty"` // that are not here, and may still hold bodies
}

// erasure is one run of EraseBefore or EraseUser.
type erasure struct {
	Operator
	done Erased
	ctx  context.Context
	note string

	numbers  []int64  // the records of the next batch
	counters []string // and the counters that lose their values with them
}

// EraseBefore removes the bodies of older records, the closed approvals of
// that time, and the values of counters that have not been charged since.
func (o Operator) EraseBefore(ctx context.Context, before time.Time, note string) (Erased, error) {
	e := &erasure{Operator: o, ctx: ctx, note: note}
	state := o.store.View(ctx)
	asked, err1 := approval.ClosedBefore(state, before)
	counters, err2 := limit.IdleSince(state, before)
	err := errors.Join(err1, err2)
	if err == nil {
		err = e.eraseRows(nil, asked, counters) // no session, since one may still be in use
	}
	err = errors.Join(err, approval.EraseRememberedBefore(ctx, o.store, before))
	if err := errors.Join(err, session.EraseMemosBefore(ctx, o.store, before)); err != nil {
		return e.done, err
	}
	if err := errors.Join(findings.EraseBefore(ctx, o.store, before),
		mark.EraseBefore(ctx, o.store, before)); err != nil {
		return e.done, err
	}
	err = e.eraseRecords(func(r *ledger.Record) bool {
		// These say who administered the state, and nothing of any user.
		kept := []string{ledger.Erased, ledger.KeyAdded, ledger.KeyRevoked, ledger.PolicyLoaded}
		return r.Time.Before(before) && !slices.Contains(kept, r.Type)
	})
	return e.done, err
}

// EraseUser removes what the state holds on the calls that were made for a
// user. It can be repeated if it is interrupted.
func (o Operator) EraseUser(ctx context.Context, user, note string) (Erased, error) {
	if user == "" {
		return Erased{}, errors.New("name the user to erase")
	}
	e := &erasure{Operator: o, ctx: ctx, note: note}
	state := o.store.View(ctx)
	theirs, err1 := session.OfUser(state, user)
	asked, err2 := approval.OfUser(state, user)
	counters, err3 := limit.OfUser(state, user)
	if err := errors.Join(err1, err2, err3); err != nil {
		return Erased{}, err
	}
	err := e.eraseRows(theirs, asked, counters)
	err = errors.Join(err, findings.EraseUser(ctx, o.store, user), session.EraseMemosOf(ctx, o.store, user))
	err = errors.Join(err, mark.EraseUser(ctx, o.store, user), approval.EraseRememberedOf(ctx, o.store, user))
	err = errors.Join(err, signinlink.EraseUser(ctx, o.store, user), credential.EraseUser(ctx, o.store, user))
	err = errors.Join(err, mcpsession.EraseUser(ctx, o.store, user))
	if err = errors.Join(err, repeat.EraseUser(ctx, o.store, user)); err == nil {
		err = e.eraseRecords(func(r *ledger.Record) bool {
			if r.User != user {
				return false
			}
			for _, charge := range r.Charges {
				e.counters = append(e.counters, charge.Counter)
			}
			return true
		})
	}
	if err == nil {
		forgetAliases := func(tx store.Tx) error { return control.ForgetAliases(tx, user) }
		err = errors.Join(limit.ForgetUser(ctx, o.store, user), o.store.Update(ctx, store.Synced, forgetAliases))
	}
	return e.done, err
}

// eraseRecords passes over a damaged record, which is evidence, and then reports it.
func (e *erasure) eraseRecords(chosen func(*ledger.Record) bool) error {
	var damaged error
	var inState []int64
	err := ledger.EachStored(e.ctx, e.store.View(e.ctx), 0, func(stored store.Record) error {
		if r, err := ledger.Open(stored); err != nil {
			damaged = err
		} else if !r.IsErased && chosen(&r) {
			e.numbers = append(e.numbers, r.Number)
			inState = append(inState, r.Number)
		}
		if len(e.numbers) < eraseBatch {
			return nil
		}
		return e.commit(nil)
	})
	if err == nil && len(e.numbers) > 0 {
		err = e.commit(nil)
	}
	if err == nil {
		err = e.eraseArchived(chosen, inState)
	}
	return errors.Join(err, damaged, ledger.Index(e.ctx, e.ctx, e.store)) // which drops the terms of erased bodies
}

// eraseArchived must come after the state's own records, some of which may be archived meanwhile.
// Those in done are not recorded or counted a second time.
func (e *erasure) eraseArchived(chosen func(*ledger.Record) bool, done []int64) error {
	pruning, err := ledger.ReadPruning(e.store.View(e.ctx))
	if err != nil || pruning.Folders == nil {
		return err
	}
	archiver, err := e.keys.Archiver(e.ctx)
	if err != nil {
		return err
	}
	e.done.MissingArchives, err = archiver.Erase(e.ctx, chosen, func(numbers []int64) error {
		numbers = slices.DeleteFunc(slices.Clone(numbers), func(number int64) bool {
			_, isDone := slices.BinarySearch(done, number)
			return isDone
		})
		for { // at least once, so that every changed archive has a record
			e.numbers = takeBatch(&numbers)
			if err := e.commit(nil); err != nil || len(numbers) == 0 {
				return err
			}
		}
	})
	return err
}

// commit erases one batch, and records that in the same transaction.
func (e *erasure) commit(also func(store.Tx) error) error {
	plan := func(tx store.Tx) {
		_, _ = limit.EraseKeys(tx, e.counters)
		_, _ = ledger.Erase(tx, e.numbers, ledger.Body{})
	}
	err := e.store.Update(e.ctx, store.Synced, func(tx store.Tx) (err error) {
		if also != nil {
			err = also(tx)
		}
		emptied, failure := limit.EraseKeys(tx, e.counters)
		if err := errors.Join(err, failure); err != nil {
			return err
		}
		e.done.Counters += emptied
		e.done.Record, err = ledger.Erase(tx, e.numbers, ledger.Body{Operator: e.Name, Message: e.note})
		return err
	}, plan)
	if err == nil {
		e.done.Bodies += len(e.numbers)
	}
	e.numbers, e.counters = nil, nil
	return err
}

// eraseRows deletes sessions and requests, and empties the keys of counters, a few in each transaction.
func (e *erasure) eraseRows(sessions []string, asked []approval.Erasable, counters []string) error {
	for len(sessions)+len(asked)+len(counters) > 0 {
		someSessions, someAsked := takeBatch(&sessions), takeBatch(&asked)
		e.counters = takeBatch(&counters)
		err := e.commit(func(tx store.Tx) (err error) {
			for _, key := range someSessions {
				err = errors.Join(err, session.Delete(tx, key))
			}
			for _, request := range someAsked {
				err = errors.Join(err, request.Delete(tx))
			}
			return err
		})
		if err != nil {
			return err
		}
		e.done.Sessions += len(someSessions)
		e.done.Approvals += len(someAsked)
	}
	return nil
}

// takeBatch removes the first items of a list, and returns a copy of them.
func takeBatch[T any](list *[]T) []T {
	batch := slices.Clone((*list)[:min(len(*list), store.BatchSize)])
	*list = (*list)[len(batch):]
	return batch
}
