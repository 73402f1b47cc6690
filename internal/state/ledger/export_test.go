package ledger

import "testing"

// Prunings lets a test write the entry, as anyone with access to the database could.
var Prunings = prunings

// UseSmallSegments gives a test segments of 512 records.
func UseSmallSegments(t *testing.T) {
	before := segmentBlocks
	segmentBlocks = 2
	t.Cleanup(func() { segmentBlocks = before })
}
