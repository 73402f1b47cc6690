package ledger

import (
	"maps"
	"slices"
	"testing"
)

// Prunings lets a test write the entry, as anyone with access to the database could.
var Prunings = prunings

// UseSmallSegments gives a test segments of 512 records.
func UseSmallSegments(t *testing.T) {
	before := segmentBlocks
	segmentBlocks = 2
	t.Cleanup(func() { segmentBlocks = before })
}

// CachedValues returns the values that this process's cache has records for.
func CachedValues() (all []string) {
	for _, cached := range cachedTerms().Values() {
		all = slices.AppendSeq(all, maps.Keys(cached))
	}
	return all
}
