//go:build linux

package faults

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/mark"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// books is the ledger, held against what the clients heard.
type books struct {
	allows    map[int64]*ledger.Record // of calls, but for those that were voided
	approved  map[string]int64         // the record of each approval's answer
	blocked   []*ledger.Record         // the calls that a mark stopped
	approvals int                      // that were spent
	unheard   int                      // allows that reached no client
	problems  []string
}

func (k *books) object(format string, args ...any) {
	k.problems = append(k.problems, fmt.Sprintf(format, args...))
}

func eachLine[T any](s *site, command string, visit func(*T)) {
	for line := range strings.Lines(s.run(command)) {
		var value T
		testkit.Check(s.t, json.Unmarshal([]byte(line), &value))
		visit(&value)
	}
}

// audit stops the load, and reads the state as an operator would.
func (b *bank) audit() *books {
	b.stop()
	k := &books{allows: map[int64]*ledger.Record{}, approved: map[string]int64{}}
	b.run("ledger checkpoint")
	testkit.Contains(b.t, b.run("ledger verify"), "Verified")
	for i, r := range b.records() {
		if r.Number != int64(i+1) {
			k.object("record %d stands where record %d should", r.Number, i+1)
		}
		switch {
		case r.Type == string(event.Call) && r.Decision == event.Allow:
			k.allows[r.Number] = r
		case r.Type == string(event.Call) && r.Tool == "ship" && r.Reason == event.RuleFailed:
			k.blocked = append(k.blocked, r)
		case r.Type == ledger.Voided:
			delete(k.allows, r.About)
		case r.Type == string(approval.Approved):
			k.approved[r.Approval] = r.Number
		}
	}
	k.checkHeard(b)
	k.checkMarks(b)
	k.checkLimits(b)
	k.checkUsedOnce(b)
	return k
}

// records returns those in the archives, and then those in the state. A kill may have left some in both.
func (b *bank) records() (all []*ledger.Record) {
	add := func(r *ledger.Record) {
		if r.Number > int64(len(all)) {
			all = append(all, r)
		}
	}
	b.eachArchived(add)
	eachLine(b.site, "ledger show --json", func(r *ledger.Shown) {
		r.Record.ID = r.Event
		add(r.Record)
	})
	return all
}

func (k *books) checkHeard(b *bank) {
	for id, decisions := range b.allowed {
		for _, d := range decisions {
			r := k.allows[d.Record]
			if r == nil || !bytes.Equal(r.ID, event.StringID(id)) || !bytes.Equal(r.Arguments, d.Arguments) || r.Permit.ID != permits.UncheckedID(d.Permit) {
				k.object("the allow of %s is not in the ledger, as record %d", id, d.Record)
			}
		}
	}
	k.unheard = len(k.allows) - len(b.allowed)
}

func (k *books) checkLimits(b *bank) {
	paid := map[string]int{}
	for _, r := range k.allows {
		var args struct{ Account, Amount int }
		if testkit.Check(b.t, json.Unmarshal(r.Arguments, &args)); r.Tool == "pay" {
			paid[fmt.Sprint(args.Account)] += args.Amount
		}
	}
	used := map[string]string{}
	eachLine(b.site, "limits list --json", func(c *limit.Counter) { used[fmt.Sprint(c.Per[0])] = c.Used.String() })
	for account, sum := range paid {
		if sum > budget {
			k.object("the limit of account %s is overrun, with %d", account, sum)
		}
		if used[account] != fmt.Sprint(sum) {
			k.object("account %s has paid %d, and its counter says %q", account, sum, used[account])
		}
		delete(used, account)
	}
	for account, sum := range used {
		if sum != "0" {
			k.object("account %s is charged %s for no call", account, sum)
		}
	}
}

// checkMarks checks that a vendor has a mark if and only if a block of it was allowed, and that exactly the calls after
// that block were stopped.
func (k *books) checkMarks(b *bank) {
	vendorOf := func(r *ledger.Record) string {
		var args struct{ Vendor int }
		testkit.Check(b.t, json.Unmarshal(r.Arguments, &args))
		return fmt.Sprint(args.Vendor)
	}
	firstBlock := map[string]int64{}
	for _, number := range slices.Sorted(maps.Keys(k.allows)) {
		r := k.allows[number]
		isBlocked := firstBlock[vendorOf(r)] > 0
		if r.Tool == "block" && !isBlocked {
			firstBlock[vendorOf(r)] = number
		} else if r.Tool == "ship" && isBlocked {
			k.object("record %d was allowed after its vendor was blocked", number)
		}
	}
	for _, r := range k.blocked {
		if first := firstBlock[vendorOf(r)]; first == 0 || first > r.Number {
			k.object("record %d was denied before its vendor was blocked", r.Number)
		}
	}
	eachLine(b.site, "marks list --json", func(m *mark.Mark) {
		vendor, r := fmt.Sprint(m.Per[0]), k.allows[m.Record]
		if r == nil || r.Tool != "block" || vendorOf(r) != vendor {
			k.object("vendor %s is marked for no call", vendor)
		}
		delete(firstBlock, vendor)
	})
	for vendor, number := range firstBlock {
		k.object("record %d was allowed, and vendor %s has no mark", number, vendor)
	}
}

func (k *books) checkUsedOnce(b *bank) {
	uses := map[string]int{}
	for _, r := range k.allows {
		uses["event "+string(r.ID)]++
		uses["permit "+r.Permit.ID]++
		if r.Tool != "wire" {
			continue
		}
		k.approvals++
		uses["approval "+r.Approval]++
		if answer := k.approved[r.Approval]; answer == 0 || answer > r.Number {
			k.object("record %d was not approved", r.Number)
		}
	}
	for id, n := range b.spent {
		uses["spent permit "+id] = n
	}
	for what, n := range uses {
		if n > 1 {
			k.object("%s was used %d times", what, n)
		}
	}
}

// settle fails the test unless the books are right, and the load has tried all that it should.
// It first ends these servers, which would prune while the books are read.
func (b *bank) settle(servers ...*server) *books {
	b.t.Helper()
	b.await("allows after the faults", &b.allows, 50)
	testkit.Eventually(b.t, "a call that a mark stops", func() bool { return b.blocked.Load() > 0 })
	b.stop()
	for _, p := range servers {
		p.end(syscall.SIGTERM)
	}
	k := b.audit()
	for _, problem := range k.problems[:min(len(k.problems), 10)] {
		b.t.Error(problem)
	}
	b.t.Logf("calls: %v; %d approvals and %d permits spent, %d permits refused a second use; %d answers lost, %d unavailable, %d allows recorded but never heard",
		b.heard, k.approvals, len(b.spent), b.resent, b.losses.Load(), b.outages.Load(), k.unheard)
	if len(b.heard) != 3 || k.approvals == 0 || b.resent == 0 {
		b.t.Error("the load lacks a verdict, an approval or a repeated permit")
	}
	return k
}
