package server

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// appendCalls adds allowed calls to a site's ledger, and returns the number of the last.
func (s *site) appendCalls(count int, body ledger.Body) (last int64) {
	testkit.Check(s.t, s.gate.State().Store.Update(s.t.Context(), store.Written, func(tx store.Tx) (err error) {
		for i := 0; i < count && err == nil; i++ {
			last, err = ledger.Append(tx, ledger.Header{Type: "call", Tool: "hay", Decision: "allow"}, body)
		}
		return err
	}))
	return last
}

func TestTheLimitOfAPagesBytes(t *testing.T) {
	testkit.Slow(t)
	s := newSite(t, "watch: false")
	admin := s.token("admin - m")
	// Eight of these pass 8 MiB, and the record that passes it is the page's last.
	last := s.appendCalls(9, ledger.Body{Arguments: json.RawMessage(`"` + strings.Repeat("x", 1<<20) + `"`)})
	s.expect(fmt.Sprintf(`200|"next":%d,"more":false`, last), admin, fmt.Sprint("GET /v1/records?after=", last-8), "")
	s.expect(fmt.Sprintf(`200|"next":%d,"more":true`, last-1), admin, fmt.Sprint("GET /v1/records?after=", last-9), "")
}

func TestOnePageSearchesTheWholeLedger(t *testing.T) {
	s := newSite(t, "watch: false")
	admin := s.token("admin - m")
	first := s.appendCalls(1, ledger.Body{User: "rare", Checked: []event.Check{{ID: "hay/daily"}}})
	s.appendCalls(3000, ledger.Body{})
	last := s.appendCalls(1, ledger.Body{Operator: "rare"})
	const search = "GET /v1/records?"
	s.expect(fmt.Sprintf(`200|"id":%d,|"id":%d,|"more":false`, first, last), admin, search+"user=rare", "")
	s.expect(fmt.Sprintf(`200|"id":%d,|"next":%d,"more":false`, first, last), admin, search+"rule=hay/daily&limit=1", "")
	s.expect(`200|"records":[]|"more":false`, admin, search+"user=rare&until=2020-01-01T00:00:00Z", "")
}
