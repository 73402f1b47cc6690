// Command peers times one refund decision in Tollbar, cedar-go and OPA, and
// prints the ratios. It is a module of its own, so that the peers are not
// dependencies of Tollbar.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/cedar-policy/cedar-go"
)

const (
	rounds   = 31
	perRound = 5000
)

const refund = `{"id":"c1","session":"s1","tool":"issue_refund",` +
	`"caller":{"agent":"support","user":"cust_402","grants":["refund"],"claims":{"orders":["99281"]}},` +
	`"arguments":{"order_id":"99281","item":"USB-C Dock","amount":29,"currency":"USD"}}`

// refused breaks the grant and each rule in turn.
var refused = []string{
	strings.Replace(refund, `["refund"]`, `["read"]`, 1),
	strings.Replace(refund, `["99281"]`, `["50412"]`, 1),
	strings.Replace(refund, `:29,`, `:120,`, 1),
}

type contender struct {
	name   string
	decide engine
	times  []float64
}

func main() {
	event := []byte(refund)
	all := []*contender{
		{name: "Tollbar's checks: strict parsing, schema, grant, rules", decide: tollbar()},
		{name: "cedar-go: its own JSON decoding, grant, rules", decide: cedarWith(cedarRequest)},
		{name: "cedar-go: a struct for this tool, grant, rules", decide: cedarWith(cedarTypedRequest)},
		{name: "OPA: JSON decoding, grant, rules", decide: opa()},
	}
	for _, c := range all {
		if !c.decide(event) || slices.ContainsFunc(refused, func(e string) bool { return c.decide([]byte(e)) }) {
			log.Fatalf("%s does not decide as the others do", c.name)
		}
	}
	parsed := cedarRequest(event)
	all = append(all, &contender{
		name: "cedar-go: grant and rules on a request built beforehand", decide: cedarWith(func([]byte) cedar.Request {
			return parsed
		}),
	})

	// Taking turns spreads any noise over all of them.
	for range rounds {
		for _, c := range all {
			start := time.Now()
			for range perRound {
				c.decide(event)
			}
			c.times = append(c.times, float64(time.Since(start).Nanoseconds())/perRound/1000)
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ONE DECISION\tMEDIAN\tTOLLBAR TAKES")
	for _, c := range all {
		fmt.Fprintf(table, "%s\t%.2f µs\t%.2f ×\n", c.name, median(c.times), median(all[0].times)/median(c.times))
	}
	check(table.Flush())
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
