package admin

import (
	"context"
	"fmt"

	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// UnseenNames returns a warning for each name of a freeze that no record has, since a misspelt one stops nobody.
func (o Operator) UnseenNames(ctx context.Context, f control.Freeze) (warnings []string, err error) {
	state := o.store.View(ctx)
	isLinked, err := control.IsLinked(state, f.User)
	if err != nil {
		return nil, err
	}
	names := []struct {
		kind, name string
		filter     ledger.Filter
	}{{"agent", f.Agent, ledger.Filter{Agent: f.Agent}}, {"user", f.User, ledger.Filter{User: f.User}}}
	for _, n := range names {
		if n.name == "" || n.kind == "user" && isLinked {
			continue
		}
		isSeen, err := hasRecord(ctx, state, n.filter)
		if err != nil {
			return nil, err
		}
		if !isSeen {
			warnings = append(warnings,
				fmt.Sprintf("no record has the %s %q; a name must match exactly, so check its spelling",
					n.kind, n.name))
		}
	}
	return warnings, nil
}

// hasRecord reports whether a filter chooses any record but those of freezes, which a misspelt name has too.
func hasRecord(ctx context.Context, state store.View, filter ledger.Filter) (found bool, err error) {
	err = filter.EachStored(ctx, state, 0, func(stored store.Record) error {
		r, damage := ledger.Open(stored)
		found = damage == nil && r.Type != ledger.Frozen && r.Type != ledger.Unfrozen
		if found {
			return ledger.ErrStop
		}
		return nil
	})
	return found, err
}
