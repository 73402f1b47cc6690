package origin_test

import (
	"testing"

	"github.com/tollbar/tollbar/internal/check/origin"
)

// emptySession has seen no value.
type emptySession struct{}

func (emptySession) Trace(string) origin.Trace { return origin.Trace{Origin: origin.Unseen} }

func (emptySession) Quotes([]string, string) *origin.Quote { return nil }

func TestAMadeUpPartyIsNoNewName(t *testing.T) {
	for argument, asks := range map[string]bool{
		"beneficiary": true, "beneficiaries": true, "counterparties": true, "recipients": true, "folders": false,
	} {
		call := origin.Call{Tool: "add", Effect: origin.Write, Targets: []string{argument}}
		call.Args = map[string]any{argument: []any{"acme"}}
		if got := origin.Judge(call, emptySession{}).Asks(); got != asks {
			t.Errorf("for %s, asking is %t", argument, got)
		}
	}
}
