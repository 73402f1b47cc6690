package limit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// The id that operators know a counter by has a prefix, and then the start of its own id or alias.
const (
	idPrefix      = "lc_"
	shownIDLength = 12
)

// Counter is how much of one limit one key has used, under the terms that are in force.
type Counter struct {
	ID    string      `json:"id"`
	Limit string      `json:"limit"`
	Per   []any       `json:"per"`
	Used  json.Number `json:"used"`
	// Max is empty if the limit has been removed, or if it varies and no call has found it since it was edited.
	Max       json.Number `json:"max,omitempty"`
	MaxVaries bool        `json:"maxVaries,omitempty"` // Max is as the key's last call found it
	Window    string      `json:"window,omitempty"`
	Finding   string      `json:"finding,omitempty"` // whose applied suggestion the limit is
	Removed   bool        `json:"removed,omitempty"` // the limit is no longer in force
	Erased    bool        `json:"erased,omitempty"`  // Per is empty, since it named a user who was erased

	Key string `json:"-"` // what the state keeps it under
}

// KeyText returns the values of Per as one line.
func (c Counter) KeyText() string {
	var parts []string
	for _, value := range c.Per {
		part, isText := value.(string)
		if !isText {
			part = string(strictjson.Encode(value))
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " · ")
}

// Percent returns how full a counter with a Max is. It is 0 only if nothing is used, and 100 only if nothing is left.
func (c Counter) Percent() int {
	used, most := ratOf(c.Used), ratOf(c.Max)
	if used.Cmp(most) >= 0 || most.Sign() <= 0 {
		return 100
	}
	percent, _ := used.Mul(used, big.NewRat(100, 1)).Quo(used, most).Float64()
	return min(int(math.Ceil(percent)), 99)
}

// lacks reports whether a counter's limit is known to be out of force.
func (all InForce) lacks(c counter) bool {
	_, isInForce := all[c.name()]
	return all != nil && !isInForce
}

// limitOf returns the id that a counter's limit has now, or had last.
func (all InForce) limitOf(c counter) string { return cmp.Or(all[c.name()].ID, c.Limit) }

// show returns a counter that has been restated, for operators.
func (all InForce) show(c counter) Counter {
	terms, isInForce := all[c.name()]
	shown := Counter{
		ID: idPrefix + cmp.Or(c.Alias, c.id)[:shownIDLength], Limit: all.limitOf(c), Per: c.Per,
		Used: c.Total.number(), Max: c.Max,
		MaxVaries: c.MaxVaries, Finding: terms.Finding, Removed: all.lacks(c), Erased: c.Erased, Key: c.id,
	}
	// Format 1 did not keep MaxFrom.
	isOutdated := isInForce && c.MaxFrom != "" && c.MaxFrom != terms.MaxFrom
	if shown.Removed || isOutdated {
		shown.Max = ""
	}
	if c.Window > 0 {
		shown.Window = hint.Duration(c.Window)
	}
	return shown
}

// List returns every counter as it stands now, by limit and key.
func List(state store.Reader, inForce InForce) (list []Counter, err error) {
	var failure error
	err = counters.Each(state, "", "", func(id string, c counter) bool {
		c.id = id
		failure = inForce.restate(state, id, &c)
		list = append(list, inForce.show(c))
		return failure == nil
	})
	slices.SortFunc(list, func(a, b Counter) int {
		return cmp.Or(cmp.Compare(a.Limit, b.Limit), cmp.Compare(fmt.Sprint(a.Per), fmt.Sprint(b.Per)))
	})
	return list, errors.Join(err, failure)
}

// Find returns the counter that a record's charge names.
func Find(state store.Reader, inForce InForce, key string) (shown Counter, found bool, err error) {
	id, c, found, err := findCounter(state, key)
	if !found {
		return shown, false, err
	}
	c.id = id
	err = inForce.restate(state, id, &c)
	return inForce.show(c), true, err
}

// ReleaseCounter gives back a counter's charges: all of them, or with a record other than 0, that record's.
func ReleaseCounter(tx store.Tx, key string, record int64) ([]ledger.Charge, error) {
	var keys []ChargeKey
	err := charges.Each(tx, key, "", func(name string, ch storedCharge) bool {
		if record == 0 || ch.Record == record {
			keys = append(keys, ChargeKey{key, name})
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	return Release(tx, keys...)
}
