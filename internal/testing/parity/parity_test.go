//go:build unix

// Package parity sends the same calls through every front on both databases, each time on a state of its own, and
// compares what came of them.
package parity

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

var (
	seed  = flag.Uint64("seed", 1, "which calls to generate")
	count = flag.Int("calls", 150, "how many calls to generate")
)

// outcome is what came of one call at one front.
type outcome struct {
	call call
	effect
	recorded verdict
}

var approvalID = regexp.MustCompile(`\bap_\w+`)

func (s *site) play(f front, conversations []conversation) (all []outcome) {
	begin := f(s)
	for _, in := range conversations {
		perform, end := begin(in)
		for _, c := range in.calls {
			e := perform(c)
			all = append(all, outcome{call: c, effect: e})
			if id := approvalID.FindString(e.told); id != "" && c.isApproved {
				s.run("", "approvals", "approve", id, "--as", "manager")
				c.id += "-again"
				all = append(all, outcome{call: c, effect: perform(c)})
			}
		}
		end()
	}
	s.addRecords(all)
	return all
}

// addRecords holds a front to its own ledger: one record for each call, and the tool ran exactly when that says allow.
func (s *site) addRecords(all []outcome) {
	var records []verdict
	for line := range bytes.Lines(s.run("", "ledger", "export")) {
		header := decode[struct{ Header json.RawMessage }](s, line).Header
		if decode[struct{ Type string }](s, header).Type == "call" {
			records = append(records, decode[verdict](s, header))
		}
	}
	for i, o := range all {
		if o.isUnreadable && i <= len(records) {
			records = slices.Insert(records, i, verdict{Decision: "deny", Reason: "request_invalid"})
		}
	}
	if len(records) != len(all) {
		s.Fatalf("%d calls have %d records", len(all), len(records))
	}
	for i := range all {
		o := &all[i]
		o.recorded, o.ran, o.told = records[i], compact(o.ran), approvalID.ReplaceAllString(o.told, "ID")
		if isAllowed := o.recorded.Decision == "allow"; isAllowed != (o.ran != "") || isAllowed != (o.told == "") || o.verdict != nil && *o.verdict != o.recorded {
			s.Errorf("%.200v is recorded as %v, but ran with %.200q, and got %v %q", o.call, o.recorded, o.ran, o.verdict, o.told)
		}
	}
}

// compact drops the spaces between tokens, and keeps every digit and escape.
func compact(arguments string) string {
	if arguments == "null" { // it means no arguments, and a hook's host runs it as it was written
		return "{}"
	}
	var out bytes.Buffer
	if json.Compact(&out, []byte(arguments)) != nil {
		return arguments
	}
	return out.String()
}

// place is a front on a database.
type place struct{ front, database string }

// reference is the place that the others are compared with.
var reference = place{"library", "sqlite"}

func playEverywhere(t *testing.T, conversations []conversation) map[place][]outcome {
	var mu sync.Mutex
	played := map[place][]outcome{}
	isPlayed := t.Run("fronts", func(t *testing.T) {
		for name, f := range fronts {
			for database, newState := range databases {
				t.Run(name+"/"+database, func(t *testing.T) {
					t.Parallel()
					all := newSite(t, newState(t)).play(f, conversations)
					mu.Lock()
					defer mu.Unlock()
					played[place{name, database}] = all
				})
			}
		}
	})
	if !isPlayed {
		t.FailNow()
	}
	return played
}

func TestEveryFrontDecidesAlike(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	t.Logf("-seed %d -calls %d", *seed, *count)
	played := playEverywhere(t, generate(*seed, *count))
	for where, all := range played {
		for i, want := range played[reference] {
			got := all[i]
			// A front that carries the arguments inside its own JSON finds their faults first, and names their place in its own words.
			isToldAlike := strings.Contains(got.told, want.told) || want.recorded.Reason == "request_invalid" &&
				(got.isUnreadable || strings.Contains(got.told, "Refused (request_invalid)"))
			if got.call != want.call || got.recorded != want.recorded || !ranAlike(where.front, got.ran, want.ran) || !isToldAlike {
				t.Errorf("%.200v\nlibrary: %v %.200q %q\n%s: %v %.200q %q", want.call, want.recorded, want.ran, want.told, where, got.recorded, got.ran, got.told)
				break // the states differ from here on
			}
		}
	}
	checkUnchanged(t, played[reference])
	checkReach(t, played[reference])
}

// checkUnchanged catches what all fronts could get wrong alike: only `bind` and redaction may change a call.
func checkUnchanged(t *testing.T, all []outcome) {
	mask := strings.NewReplacer("4242 4242 4242 4242", "[redacted:cards]", "4242424242424242", "[redacted:cards]", "４２４２４２４２４２４２４２４２", "[redacted:cards]")
	bound := regexp.MustCompile(`,"customer":"\w+"`)
	for _, o := range all {
		want := bound.ReplaceAllString(mask.Replace(compact(o.call.arguments)), "")
		if o.ran != "" && (bound.ReplaceAllString(o.ran, "") != want || bound.MatchString(o.ran) != (o.call.tool == "issue_refund")) {
			t.Errorf("%v ran with %s", o.call, o.ran)
		}
	}
}

func checkReach(t *testing.T, all []outcome) {
	reached := map[string]int{}
	for _, o := range all {
		kind := o.recorded.String()
		if strings.HasSuffix(o.call.id, "-again") {
			kind += " once approved"
		} else if strings.Contains(o.ran, "[redacted:") {
			kind += " once redacted"
		}
		reached[kind]++
	}
	for _, kind := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%5d %s", reached[kind], kind)
	}
	for _, kind := range []string{
		"allow ok", "allow ok once approved", "allow ok once redacted", "ask limit_exceeded over-30", "deny request_invalid", "deny tool_not_allowlisted",
		"deny arguments_invalid", "deny grant_missing", "deny content_blocked secrets", "deny rule_failed own-order", "deny rule_failed exact", "deny rule_error own-order",
		"deny limit_exceeded order-total",
	} {
		if reached[kind] == 0 {
			t.Errorf("no call came to %q; generate more", kind)
		}
	}
}

func (v verdict) String() string {
	return strings.TrimSpace(v.Decision + " " + v.Reason + " " + v.Rule)
}

func TestWhereFrontsDifferByDesign(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	const changed = "deny tool_changed"
	cases := []struct {
		why    string
		call   call
		most   string
		others map[string]string
	}{
		{"a host always sends its own tools' arguments, so an event without them is broken", call{tool: "save_note"}, "allow ok",
			map[string]string{"hook": "deny request_invalid"}},
		{"a hook's host sends no schemas, and a proxy knows that the tool is not on offer", call{tool: "undefined", arguments: "{}"}, "deny schema_missing",
			map[string]string{"hook": "allow ok", "mcp": changed, "model": changed}},
		{"a proxy knows that the tool is not on offer", call{tool: "unoffered", arguments: "{}"}, "allow ok",
			map[string]string{"mcp": changed, "model": changed}},
		{"an ask is one everywhere, though a hook hands it to its host", call{tool: "close_account", arguments: "{}"}, "ask rule_failed ask", nil},
	}
	in := conversation{session: "s", user: "ann", grant: "refund"}
	for _, c := range cases {
		c.call.id = c.call.tool
		in.calls = append(in.calls, c.call)
	}
	for where, all := range playEverywhere(t, []conversation{in}) {
		for i, c := range cases {
			kind, _, _ := strings.Cut(where.front, "-")
			want, differs := c.others[kind]
			if !differs {
				want = c.most
			}
			if got := all[i].recorded.String(); got != want {
				t.Errorf("%s: got %q, want %q, since %s", where, got, want, c.why)
			}
		}
		if isHanded := !strings.Contains(all[len(all)-1].told, "request ID is waiting"); isHanded != (where.front == "hook") {
			t.Errorf("%s asks with %q", where, all[len(all)-1].told)
		}
	}
}
