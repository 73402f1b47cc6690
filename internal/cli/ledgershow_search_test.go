//go:build unix

package cli

import (
	"strings"
	"testing"
)

func TestLedgerShowFindsEveryRuleThatObjected(t *testing.T) {
	s := newSite(t, `version: 1
name: shop
tools:
  pay:
    schema: true
    rules:
      - {name: small, require: args.amount <= 10}
      - {name: even, require: args.amount != 51}
`)
	token, replica := s.token("--agent support --user cust_402"), s.serve()
	for _, amount := range []string{"2", "50", "51"} {
		replica.event(token, `{"tool":"pay","arguments":{"amount":`+amount+`}}`)
	}
	for flags, want := range map[string]int{
		"--rule small": 2, "--rule pay/small": 2, "--rule even": 1, "--rule pay/even": 1, "--rule mail/even": 0,
		"--rule small --last 1": 1, "--rule small --since 1h": 2, "--rule small --until 1h": 0,
	} {
		got := s.run(0, strings.Fields("ledger show --json "+flags)...)
		if count := strings.Count(got, `"type":"call"`); count != want {
			t.Errorf("%s lists %d calls, want %d", flags, count, want)
		}
	}
}
