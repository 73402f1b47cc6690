package findings

import (
	"math"

	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// RaisedBy returns the newest few of the chosen findings that a run of records raised.
func RaisedBy(
	state store.View, records ledger.Span, isChosen func(watch.Finding) bool, few int,
) ([]watch.Finding, error) {
	search := store.Search{After: position(watch.Finding{Record: records[1]}), Items: few, Reads: math.MaxInt}
	// Older findings are taken too, since that ends the search, and are then dropped.
	page, err := store.ReadPage(state, findings, search, func(_ string, f watch.Finding) (watch.Finding, bool, error) {
		return f, f.Record < records[0] || isChosen(f), nil
	})
	for i, f := range page.Items {
		if f.Record < records[0] {
			return page.Items[:i], err
		}
	}
	return page.Items, err
}
