// Package limit keeps what has been spent under each limit: its counters, one for each key, and their charges.
package limit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"time"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/number"
)

var (
	// counters are kept by counterID.
	counters = store.Table[counter]{Name: "counters", Expires: counter.sweepTime, Position: counter.position}
	// charges are kept by chargeName.
	charges = store.Table[storedCharge]{Name: "charges", Parent: "counters"}
)

// counter is one limit's total for one key. Charges that leave the window stay until they are swept, in case the clock
// or the window moves back over them.
type counter struct {
	Limit  string  `json:"limit"`
	Per    []any   `json:"per"`
	tally          // under the window of the last charge
	Others []tally `json:"others,omitempty"`
	// CountedAs is the name that the limit is counted under, if that is not Limit.
	CountedAs string `json:"countedAs,omitempty"`
	// SweepAt is when a sweep should next look for charges to delete.
	SweepAt time.Time `json:"sweepAt,omitzero"`
	Erased  bool      `json:"erased,omitempty"` // Per has been emptied
	// Alias stands for the id in records and lists if the key is masked, since a card number could be guessed from the
	// id.
	Alias string `json:"alias,omitempty"`

	// Max is for operators. It is as the last call found it, by the expression that has the digest MaxFrom.
	Max       json.Number `json:"max"`
	MaxFrom   string      `json:"maxFrom,omitempty"`
	MaxVaries bool        `json:"maxVaries,omitempty"` // another call may find another

	// Words counts its rows in keyWords. They are of the key that has the digest WordsOf.
	Words   int    `json:"words,omitempty"`
	WordsOf string `json:"wordsOf,omitempty"`

	id string // for its position
}

// name returns the name that its limit is counted under.
func (c counter) name() string { return cmp.Or(c.CountedAs, c.Limit) }

func putCounter(tx store.Tx, id string, c counter) error {
	c.id = id
	return counters.Put(tx, "", id, c)
}

// afterAll sorts after the name of every charge.
const afterAll = "~"

// sweepTime returns when a sweep should next look at the counter. With no window, its charges count for good.
func (c counter) sweepTime() time.Time {
	switch {
	case c.Window == 0:
		return time.Time{}
	case c.SweepAt.IsZero():
		return time.Unix(0, 0)
	}
	return c.SweepAt
}

type storedCharge struct {
	Amount amount    `json:"amount"`
	Time   time.Time `json:"time"`
	Record int64     `json:"record"`
}

// ChargeKey names one stored charge.
type ChargeKey struct {
	Counter string `json:"counter"`
	Name    string `json:"name"`
}

func chargeName(t time.Time, record int64) string {
	return fmt.Sprintf("%s-%012d", store.Instant(t), record)
}

// Release gives back charges, but for those that an operator has given back already.
func Release(tx store.Tx, keys ...ChargeKey) (released []ledger.Charge, err error) {
	for _, key := range keys {
		id, c, _, err := findCounter(tx, key.Counter)
		if err != nil {
			return nil, err
		}
		key.Counter = id
		ch, found, err := charges.Get(tx, key.Counter, key.Name)
		if err != nil {
			return nil, err
		} else if !found {
			continue
		}
		c.count(key.Name, new(big.Rat).Neg(ch.Amount.rat()))
		if err := errors.Join(putCounter(tx, key.Counter, c), charges.Delete(tx, key.Counter, key.Name)); err != nil {
			return nil, err
		}
		released = append(released, ledger.Charge{
			Limit: c.Limit, Counter: cmp.Or(c.Alias, key.Counter), Amount: ch.Amount.number(), Record: ch.Record,
		})
	}
	return released, nil
}

// amount is an exact decimal that is stored as a JSON number. Its zero value is 0.
type amount struct{ value *big.Rat }

func (a amount) rat() *big.Rat {
	if a.value == nil {
		return new(big.Rat)
	}
	return a.value
}

// ratOf reads a number that was stored. A damaged one is 0.
func ratOf(stored json.Number) *big.Rat {
	value, _ := number.Parse(string(stored))
	return amount{value}.rat()
}

func (a amount) number() json.Number { return json.Number(number.Format(a.rat())) }

func (a *amount) add(delta *big.Rat) { a.value = new(big.Rat).Add(a.rat(), delta) }

func (a amount) MarshalJSON() ([]byte, error) { return []byte(a.number()), nil }

func (a *amount) UnmarshalJSON(text []byte) (err error) {
	a.value, err = number.Parse(string(text))
	return err
}
