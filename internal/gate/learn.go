package gate

import (
	"errors"
	"fmt"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/store"
)

// maxItems bounds the facts that `each` takes from one result.
const maxItems = 10_000

// learned is one fact of a result.
type learned struct {
	name, key string
	value     any
	// unreadable forgets the key: the older value is not the latest any more.
	unreadable bool
}

func (r *result) learn(tool *policy.Tool, scope *expr.Scope) {
	for _, fact := range tool.Facts {
		if err := r.learnFact(fact, scope); err != nil {
			r.note("facts."+fact.Name, "the result does not give this fact: "+err.Error())
		}
	}
}

func (r *result) learnFact(fact *policy.Fact, scope *expr.Scope) (first error) {
	items := []any{scope.Result}
	if fact.Each != nil {
		value, err := fact.Each.JSON(scope)
		if err != nil {
			return err
		}
		var ok bool
		if items, ok = value.([]any); !ok || len(items) > maxItems {
			return fmt.Errorf("`each` must give a list of at most %d items", maxItems)
		}
	}
	for _, item := range items {
		scope.Item = item
		key, err := keyOf(fact, scope)
		if err == nil {
			if fact.Value != nil {
				item, err = fact.Value.JSON(scope)
			}
			r.learned = append(r.learned, learned{fact.Name, key, item, err != nil})
		}
		if first == nil {
			first = err
		}
	}
	return first
}

func keyOf(fact *policy.Fact, scope *expr.Scope) (string, error) {
	switch len(fact.Key) {
	case 0:
		return "", nil
	case 1:
		return fact.Key[0].Key(scope)
	}
	parts, _, err := keyParts(fact.Key, scope)
	return string(strictjson.Canonical(parts)), err
}

// keyParts evaluates a compound key. On an error it also returns the part at fault.
func keyParts(parts []*expr.Expr, scope *expr.Scope) (values []any, culprit *expr.Expr, err error) {
	values = []any{}
	for _, part := range parts {
		value, err := part.JSON(scope)
		if err == nil && hasNull(value) {
			err = errors.New(part.Source + " is null, which cannot be a key")
		}
		if err != nil {
			return nil, part, err
		}
		values = append(values, value)
	}
	return values, nil, nil
}

func hasNull(value any) bool {
	list, _ := value.([]any)
	for _, item := range list {
		if hasNull(item) {
			return true
		}
	}
	return value == nil
}

func remember(tx store.Tx, e *event.Event, facts []learned) (err error) {
	if len(facts) == 0 {
		return nil
	}
	session, now := sessionKey(e), tx.Now().UTC()
	record, err := tx.LastRecord()
	if err != nil {
		return err
	}
	for _, f := range facts {
		if f.unreadable {
			err = sessionFacts.Delete(tx, session, factName(f.name, f.key))
		} else {
			err = sessionFacts.Put(tx, session, factName(f.name, f.key), sessionFact{f.key, f.value, now, record})
		}
		if err != nil {
			return err
		}
	}
	return touchSession(tx, e)
}
