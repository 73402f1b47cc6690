package ledger_test

import (
	"slices"
	"testing"

	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestAnErasedValueLeavesTheCache(t *testing.T) {
	b := busyBook(t)
	b.index()
	b.find(ledger.Filter{User: "rare"})
	var cleaner ledger.CacheCleaner
	testkit.Check(t, cleaner.Clean(b.view()))
	if !slices.Contains(ledger.CachedValues(), "rare") {
		t.Fatal("the user is not cached")
	}
	erase(t, b.Store, 300)
	b.index()
	testkit.Check(t, cleaner.Clean(b.view()))
	if slices.Contains(ledger.CachedValues(), "rare") {
		t.Error("the user is still cached")
	}
}
