package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func loadPolicy(t *testing.T, text string) *policy.Policy {
	p, err := policy.Load("p.yaml", policy.Options{Text: []byte(text)})
	testkit.Check(t, err)
	return p
}

// openGate opens a gate, and has it decide one call.
func openGate(t *testing.T, p *policy.Policy, config gate.Config) *gate.Instance {
	g, err := gate.Open(t.Context(), p, config)
	testkit.Check(t, err)
	t.Cleanup(func() { g.Close() })
	g.Handle(t.Context(), &event.Event{Type: event.Call, Tool: "pay", Arguments: []byte(`{}`)})
	return g
}

func TestAReportSaysWhenItLeavesOutFindings(t *testing.T) {
	p := loadPolicy(t, "version: 1\nwatch: {repeat: {count: 2}, loop: false, rate: false}\ntools: {pay: {schema: true}}\n")
	g := openGate(t, p, gate.Config{State: t.TempDir()})
	for order := 1; order <= 101; order++ {
		for range 2 {
			arguments := fmt.Appendf(nil, `{"order_id":"order%d"}`, order)
			g.Handle(t.Context(), &event.Event{Type: event.Call, Tool: "pay", Arguments: arguments})
		}
		if order < 100 {
			continue
		}
		_, err := g.Watch(t.Context())
		testkit.Check(t, err)
		r, page := reportOn(t, g.State(), Period{})
		isCut := order > 100
		if len(r.Findings) != 100 || r.MoreFindings != isCut || strings.Contains(page, "the newest 100") != isCut {
			t.Fatalf("of %d findings it lists %d, and more is %v", order, len(r.Findings), r.MoreFindings)
		}
		testkit.Contains(t, r.Findings[0].Explanation, fmt.Sprint("order", order))
	}
}

func TestAReportSaysWhenItLeavesOutPoliciesTexts(t *testing.T) {
	edition := func(n int) *policy.Policy { return loadPolicy(t, fmt.Sprintf("version: 1 # edition %d.\n", n)) }
	g := openGate(t, edition(1), gate.Config{State: t.TempDir()})
	for n := 2; n <= 21; n++ {
		testkit.Check(t, g.Reload(t.Context(), edition(n)))
		r, page := reportOn(t, g.State(), Period{})
		isCut := n > 20
		if len(r.Policies) != n || strings.Contains(page, "edition 1.") == isCut || strings.Contains(page, "Only the latest 20") != isCut {
			t.Errorf("with %d policies, the page is %s", n, page)
		}
		testkit.Contains(t, page, "edition 2.")
	}
}
