package approval

import (
	"crypto/rand"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Bound is the request that a decision makes, finds or spends, bound to its exact call.
type Bound struct {
	Request
	call string // the digest that it is bound to

	// Superseded is the record of the call whose open request was closed through this value, if any.
	Superseded int64
}

// CallKey returns the digest that binds a request to a call with these arguments. It leaves out a label, which a
// model rewords when it repeats a call.
func CallKey(e *event.Event, args map[string]any) string {
	if e.HasLabel() {
		args = maps.Clone(args)
		delete(args, event.Label)
	}
	return store.Digest([]any{e.Caller.Agent, e.Caller.User, e.Tool, e.Cwd, args})
}

// Latest returns the latest request for a call, by its CallKey. It has no status if the call has never asked.
func Latest(r store.Reader, call string) (*Bound, error) {
	b := &Bound{call: call}
	id, found, err := latestApproval.Get(r, "", b.call)
	if found {
		b.Request, _, err = approvals.Get(r, "", id)
	}
	return b, err
}

// Supersede closes the request, which its call no longer needs. Save stores it.
func (r *Bound) Supersede() { r.Status, r.Superseded = Superseded, r.Record }

// Replace closes the request that r holds, and puts a new one in its place, which waits for so long. Save stores it.
func (r *Bound) Replace(tx store.Tx, fresh Request, expiry time.Duration) (err error) {
	if r.Status == Pending || r.Status == Approved {
		r.Supersede()
	}
	if r.ID != "" {
		err = r.put(tx)
	}
	r.Request = fresh
	r.ID, r.Status, r.Created = "ap_"+strings.ToLower(rand.Text()[:12]), Pending, tx.Now().UTC()
	r.Expires = r.Created.Add(expiry)
	return err
}

// Save stores the request, if there is one. A new one gets the record of the call that asks.
func (r *Bound) Save(tx store.Tx, record int64) error {
	if r == nil {
		return nil
	}
	if r.Record == 0 {
		r.Record = record
		if err := latestApproval.Put(tx, "", r.call, r.ID); err != nil {
			return err
		}
	}
	return r.put(tx)
}

// UsedBy returns the approval that an earlier call has used, by its id and the CallKey. It can only be given back.
func UsedBy(id, call string) *Bound {
	used := &Bound{call: call}
	used.ID, used.Status = id, Used
	return used
}

// Prolong keeps a used approval from expiring for some time, in case it is given back. An id of "" names none.
func Prolong(tx store.Tx, id string, by time.Duration) error {
	if id == "" {
		return nil
	}
	until := tx.Now().UTC().Add(by)
	used, _, err := approvals.Get(tx, "", id)
	if err != nil || used.Status != Used || used.Expires.After(until) {
		return err
	}
	kept, found, err := askSubjects.Get(tx, "", id)
	used.Expires, kept.Expires = until, until
	if found {
		err = askSubjects.Put(tx, "", id, kept)
	}
	return errors.Join(err, used.put(tx))
}

// GiveBack lets an approval be used again, since its call did not run. It reads the request anew, which an operator
// may have changed or erased meanwhile. If the call has asked again since, it closes that request, and returns its
// record.
func (r *Bound) GiveBack(tx store.Tx) (superseded int64, err error) {
	if r == nil || r.Status != Used {
		return 0, nil
	}
	used, _, err := approvals.Get(tx, "", r.ID)
	if err != nil || used.Status != Used {
		return 0, err
	}
	id, found, err := latestApproval.Get(tx, "", r.call)
	if !found { // a later request has been erased
		return 0, err
	}
	if id != r.ID {
		newer, _, err := approvals.Get(tx, "", id)
		if err != nil || newer.Status != Pending { // a later answer stands
			return 0, err
		}
		isOpen, err := newer.Refresh(tx)
		if err != nil {
			return 0, err
		}
		if isOpen {
			newer.Status, superseded = Superseded, newer.Record
		}
		if err := errors.Join(newer.put(tx), latestApproval.Put(tx, "", r.call, r.ID)); err != nil {
			return 0, err
		}
	}
	used.Status = Approved
	return superseded, used.put(tx)
}
