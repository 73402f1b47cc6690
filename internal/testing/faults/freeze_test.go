//go:build linux

package faults

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// Two replicas keep the freezes in memory, and have calls under way whenever a third process changes them.
func TestAFreezeThatRacesDecisions(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, newState func() string) {
		b := newBank(t, newState())
		replicas := []*server{b.start(), b.start()}
		urls := []string{replicas[0].url(), replicas[1].url()}
		send := b.overHTTP(func(dice *rand.Rand) string { return urls[dice.IntN(len(urls))] })
		var stopped atomic.Int64
		b.load(func(dice *rand.Rand, key, body string) event.Decision {
			d := send(dice, key, body)
			if d.Reason == event.Frozen {
				stopped.Add(1)
			}
			return d
		})
		rounds := size(4, 100)
		for round := range rounds {
			who := []string{"--agent teller", "--user ada"}[round%2]
			b.await("allows", &b.allows, 3)
			b.run("freeze " + who)
			b.await("calls that are stopped", &stopped, clients)
			b.run("unfreeze " + who)
		}
		b.settle()

		freezes, isFrozen := 0, false
		eachLine(b.site, "ledger show --json", func(r *ledger.Shown) {
			switch {
			case r.Type == ledger.Frozen:
				freezes, isFrozen = freezes+1, true
			case r.Type == ledger.Unfrozen:
				isFrozen = false
			case r.Type == string(event.Call) && isFrozen != (r.Reason == event.Frozen):
				t.Errorf("record %d is %s (%s), and the freeze before it is in force: %v", r.Number, r.Decision, r.Reason, isFrozen)
			}
		})
		if freezes != rounds || b.outages.Load()+b.losses.Load() > 0 {
			t.Errorf("%d of %d freezes are recorded, with %d calls unavailable and %d lost", freezes, rounds, b.outages.Load(), b.losses.Load())
		}
	})
}
