package gate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/clock"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/text/hint"
)

const (
	maxFetches = 100    // requests that one call can cause
	maxRecalls = 20_000 // facts from results that one call can read from the state
)

var errTooManyRecalls = &factError{
	advice: fmt.Sprintf("one call may look up at most %d facts from results; send fewer values", maxRecalls),
}

type factKey struct{ name, key string }

type lookup struct {
	value                 any
	found, expired, stale bool
	err                   error
}

// factError is why a fact is not known. The model may read its advice, and only the operator its cause.
type factError struct {
	advice string
	cause  error
}

func (e *factError) Error() string { return e.advice }
func (e *factError) Unwrap() error { return e.cause }

// noEntryError is a source's answer that it has no such key. Unlike an outage, it is news about the fact.
type noEntryError struct{ *factError }

func (e noEntryError) Unwrap() error { return e.factError }

func sourceError(name string, cause error) error {
	return &factError{"the fact " + name + " is not available just now", cause}
}

func (w *evalInputs) Fact(name, key string) (any, bool, error) {
	l, ok := w.looked[factKey{name, key}]
	if !ok {
		if w.policy.Facts[name].From != nil {
			w.recalls++
			if w.recalls > maxRecalls {
				return nil, false, errTooManyRecalls
			}
		}
		l = w.lookUp(w.policy.Facts[name], key)
		switch {
		case l.stale:
			l.err = w.staleError(w.policy.Facts[name], w.subjectOf(w.policy.Facts[name], key))
		case l.err == nil:
			w.noted().Facts = append(w.noted().Facts, ledger.Fact{Name: name, Key: key, Found: l.found, Value: l.value})
		case !errors.Is(l.err, errTooManyFacts):
			l.err = sourceError(name, l.err)
		}
		lazymap.Set(&w.looked, factKey{name, key}, l)
	}
	return l.value, l.found, l.err
}

// lookUp finds a fact in the session's results, or else at its source.
func (w *evalInputs) lookUp(fact *policy.Fact, key string) (l lookup) {
	if fact.From != nil {
		l = w.recall(fact, key)
		if l.found || l.expired || l.stale || l.err != nil {
			return l
		}
	}
	if fact.IsLive() {
		return w.fetch(fact, key)
	}
	table, err := w.facts.Table(fact)
	if err != nil {
		return lookup{err: err}
	}
	l.value, l.found = table.Find(key)
	return l
}

var errTooManyFacts = &factError{advice: fmt.Sprintf(
	"this session's results have given over %d MiB of facts, which is the most; tell the user to start a new session",
	session.MaxFactBytes>>20)}

// watchFacts is watchSession for a read of the facts that results gave. It fails if they are not all kept.
func (w *evalInputs) watchFacts() error {
	if err := w.watchSession(); err != nil {
		return err
	}
	if w.session.HasTooManyFacts() {
		return errTooManyFacts
	}
	return nil
}

// recall finds a fact that a result in this session gave.
func (w *evalInputs) recall(fact *policy.Fact, key string) lookup {
	if err := w.watchFacts(); err != nil {
		return lookup{err: err}
	}
	stored, found, err := w.session.Fact(w.state, fact.Name, key)
	now := w.state.Now()
	if found && w.session.IsStale(fact.Name, &stored, now) ||
		!found && err == nil && w.session.MayHaveAdded(fact.Name, &key, now) {
		return lookup{stale: true}
	}
	if found && w.isExpired(fact, stored) {
		return lookup{expired: true}
	}
	return lookup{value: stored.Value, found: found, err: w.check(err)}
}

func (w *evalInputs) isExpired(fact *policy.Fact, stored session.Fact) bool {
	if fact.MaxAge == 0 {
		return false
	}
	mark, err := clock.Read(w.state)
	return w.check(err) != nil || mark.Latest(stored.Record).Sub(stored.Time) > fact.MaxAge
}

// fetch asks an HTTP or SQL source, once for each key in a call.
func (w *evalInputs) fetch(fact *policy.Fact, key string) (l lookup) {
	if l, ok := w.fetched[factKey{fact.Name, key}]; ok {
		return l
	}
	if len(w.fetched) >= maxFetches {
		return lookup{err: fmt.Errorf("one call may fetch at most %d facts", maxFetches)}
	}
	l.value, l.found, l.err = w.facts.Fetch(w.ctx, fact, key)
	return lazymap.Set(&w.fetched, factKey{fact.Name, key}, l)
}

func (w *evalInputs) FactKeys(name string) ([]string, error) {
	fact := w.policy.Facts[name]
	if fact.IsLive() {
		return nil, fmt.Errorf("the fact %s is fetched by key, and cannot be listed", name)
	}
	if keys, ok := w.noted().Keys[name]; ok {
		return keys, nil
	}
	table, err := w.facts.Table(fact)
	if err != nil {
		return nil, sourceError(name, err)
	}
	keys := append([]string{}, table.Keys()...)
	if fact.From != nil {
		recalled, err := w.recallKeys(fact)
		if err != nil {
			slices.Sort(recalled)
			return recalled, err
		}
		keys = append(keys, recalled...)
	}
	slices.Sort(keys)
	return lazymap.Set(&w.read.Keys, name, slices.Compact(keys)), nil
}

// recallKeys lists the keys that results have given. If some are stale or unknown, it returns the others and an error.
func (w *evalInputs) recallKeys(fact *policy.Fact) (keys []string, err error) {
	if err := w.watchFacts(); err != nil {
		return nil, err
	}
	var stale error
	now := w.state.Now()
	if w.session.MayHaveAdded(fact.Name, nil, now) {
		stale = w.staleError(fact, "")
	}
	err = w.session.EachFact(w.state, fact.Name, func(stored session.Fact) {
		switch {
		case w.isExpired(fact, stored), stored.Guessed:
		case w.session.IsStale(fact.Name, &stored, now):
			stale = w.staleError(fact, w.subjectOf(fact, stored.Key))
		default:
			keys = append(keys, stored.Key)
		}
	})
	if w.check(err) != nil {
		return nil, err
	}
	if stale != nil {
		w.unlistable = stale
	}
	return keys, stale
}

// subjectOf returns the words that name a key in advice to the model.
func (w *evalInputs) subjectOf(fact *policy.Fact, key string) string {
	if !w.policy.FactKinds[fact.Name].Keyed || key == "" {
		return ""
	}
	return " for " + hint.Clip(key, 80)
}

func (w *evalInputs) Missing(name, key string) error {
	fact := w.policy.Facts[name]
	subject := w.subjectOf(fact, key)
	switch {
	case fact.From == nil:
		return noEntryError{&factError{advice: "there is no " + name + subject}}
	case w.looked[factKey{name, key}].expired:
		return &factError{
			advice: fmt.Sprintf("the last answer is too old; call %s%s again", lookupFor(w.policy, fact), subject),
		}
	}
	return &factError{advice: fmt.Sprintf("call %s%s first", lookupFor(w.policy, fact), subject)}
}
