package ledger_test

import (
	"testing"

	"github.com/tollbar/tollbar/internal/state/ledger"
)

func TestAFilterTakesOnlyTypesThatRecordsHave(t *testing.T) {
	for kind, isKnown := range map[string]bool{ledger.MarkCleared: true, ledger.Forgotten: true, "forgot": false} {
		if err := (ledger.Filter{Type: kind}).Check(); (err == nil) != isKnown {
			t.Errorf("the type %s gives %v", kind, err)
		}
	}
}
