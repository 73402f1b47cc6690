package limit

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/spelling"
)

// Charge is what a call would add to one counter.
type Charge struct {
	Limit       *policy.Limit
	Per, Shown  []any // the key, and its masked form
	Amount, Max *big.Rat

	known knownLimit
	// Set in the transaction.
	key     ChargeKey
	counter counter
	// hasNewMax says that the counter is stored with another max, which only a call can tell.
	hasNewMax bool
	now       time.Time
}

// NewCharge returns a charge to the counter that a limit has for a key. It reads no state.
func (k Known) NewCharge(limit *policy.Limit, per []any, amount, most *big.Rat) *Charge {
	ch := &Charge{Limit: limit, Per: per, Shown: per, Amount: amount, Max: most, known: k[limit.ID]}
	ch.known.CountedAs = cmp.Or(ch.known.CountedAs, limit.ID)
	if limit.Exact {
		ch.key.Counter = counterID(ch.known.CountedAs, per)
	} else {
		ch.key.Counter = counterID(ch.known.CountedAs, spelling.Fold(per))
	}
	return ch
}

// Key returns the charge's counter, and once it is applied, its name there.
func (ch *Charge) Key() ChargeKey { return ch.key }

// Load reads the charge's counter, and returns its total inside the window. It must come before Apply, in the same
// transaction. Tagged is the key with tags in place of masked arguments, or nil if the call has none.
func (ch *Charge) Load(tx store.Tx, tagged []any) (total *big.Rat, err error) {
	if err := errors.Join(ch.mergeAliases(tx, tagged), ch.loadCounter(tx)); err != nil {
		return nil, err
	}
	ch.now = tx.Now()
	moved, err := ch.counter.slide(tx, ch.key.Counter, ch.now)
	// It is saved even for a denied call, so that the next need not slide again, and operators see what denied it.
	if err == nil && (moved || ch.hasNewMax) {
		err = putCounter(tx, ch.key.Counter, ch.counter)
	}
	return ch.counter.Total.rat(), err
}

// Plan makes the reads of Load and WaitFor, on a copy of the charge.
func (ch Charge) Plan(tx store.Tx, tagged []any) {
	total, err := ch.Load(tx, tagged)
	if err != nil {
		return
	}
	excess := new(big.Rat).Add(total, ch.Amount)
	excess.Sub(excess, ch.Max)
	if excess.Sign() > 0 && ch.Limit.Window > 0 {
		_, _ = ch.WaitFor(tx, excess)
	}
}

// WaitFor returns how long it is until an amount has left the window of the loaded counter.
func (ch *Charge) WaitFor(r store.Reader, needed *big.Rat) (time.Duration, error) {
	return ch.counter.waitFor(r, ch.key.Counter, needed, ch.now)
}

// mergeAliases merges the other counters that a charge's key may have: one that was kept by
// the exact key, and one that an applied finding charged from records in which the key is masked.
// A limit that has become exact starts from the folded counter instead.
func (ch *Charge) mergeAliases(tx store.Tx, tagged []any) (err error) {
	name := ch.known.CountedAs
	if ch.Limit.Exact {
		return seedCounter(tx, ch.key.Counter, counterID(name, spelling.Fold(ch.Per)), ch.known.FoldedUntil,
			ch.Limit.Window)
	}
	aliases := []string{counterID(name, ch.Per)}
	if tagged != nil {
		aliases = append(aliases, counterID(name, spelling.Fold(tagged)))
	}
	for _, alias := range aliases {
		if alias != ch.key.Counter {
			err = errors.Join(err, mergeCounter(tx, alias, ch.key.Counter))
		}
	}
	return err
}

// loadCounter reads the charge's counter, and brings what it shows to operators up to date.
func (ch *Charge) loadCounter(r store.Reader) (err error) {
	var found bool
	ch.key.Counter, ch.counter, found, err = findCounter(r, ch.key.Counter)
	if !found {
		ch.counter.Window = ch.Limit.Window
		ch.counter.Next, ch.counter.SweepAt = afterAll, r.Now().Add(ch.Limit.Window).UTC().Truncate(time.Second)
	}
	if ch.known.CountedAs != ch.Limit.ID || ch.counter.CountedAs != "" {
		ch.counter.CountedAs = ch.known.CountedAs
	}
	ch.counter.Limit, ch.counter.Per, ch.counter.Erased = ch.Limit.ID, ch.Shown, false
	ch.counter.useWindow(ch.Limit.Window)
	if ch.counter.Alias == "" && !reflect.DeepEqual(ch.Shown, ch.Per) {
		ch.counter.Alias = store.Digest(rand.Text())
	}
	most, from, varies := json.Number(number.Format(ch.Max)), ch.Limit.MaxDigest(), ch.Limit.FixedMax() == nil
	ch.hasNewMax = found && varies && (most != ch.counter.Max || from != ch.counter.MaxFrom)
	ch.counter.Max, ch.counter.MaxFrom, ch.counter.MaxVaries = most, from, varies
	return err
}

// Apply adds the charge to its loaded counter, for the call that has this record.
func (ch *Charge) Apply(tx store.Tx, record int64) error {
	ch.key.Name = chargeName(ch.now, record)
	ch.counter.count(ch.key.Name, ch.Amount)
	if err := putCounter(tx, ch.key.Counter, ch.counter); err != nil {
		return err
	}
	if ch.counter.Alias != "" {
		if err := mergedInto.Put(tx, "", ch.counter.Alias, ch.key.Counter); err != nil {
			return err
		}
	}
	return charges.Put(tx, ch.key.Counter, ch.key.Name, storedCharge{amount{ch.Amount}, ch.now.UTC(), record})
}

// backCharged has the counter of each charge that its call's record does not tell of, under a digest of its user.
var backCharged = store.Table[string]{Name: "back_charges"}

// ApplyPast charges a recorded call once, unless it has left the window. It leaves a note, which outlasts the charge
// if an operator gives that back.
func (ch *Charge) ApplyPast(tx store.Tx, record int64, at time.Time, user string) error {
	ch.now = at
	name := chargeName(at, record)
	note := store.Digest(user) + "/" + ch.key.Counter + "-" + name
	if _, paid, err := backCharged.Get(tx, "", note); paid || err != nil {
		return err
	}
	if err := ch.loadCounter(tx); err != nil || name <= ch.counter.Horizon {
		return err
	}
	return errors.Join(ch.Apply(tx, record), backCharged.Put(tx, "", note, ch.key.Counter))
}

// Recorded returns loaded charges in the form that a record has.
func Recorded(all []*Charge) (list []ledger.Charge) {
	for _, ch := range all {
		counter := cmp.Or(ch.counter.Alias, ch.key.Counter)
		list = append(list, ledger.Charge{Limit: ch.Limit.ID, Counter: counter, Amount: amount{ch.Amount}.number()})
	}
	return list
}
