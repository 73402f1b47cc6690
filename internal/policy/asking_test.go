package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestTheBoundsOfAnAsk(t *testing.T) {
	show := func(count int) (text string) {
		for i := range count {
			text += fmt.Sprintf("v%d: args.amount, ", i)
		}
		return "show: {" + text + "}"
	}
	named := func(size int) string { return "show: {" + strings.Repeat("n", size) + ": args.amount}" }
	for _, c := range []struct{ good, bad, want string }{
		{"quorum: 10", "quorum: 11", "from 1 to 10"},
		{"quorum: 1", "quorum: 0", "from 1 to 10"},
		{"quorum: 2, approvers: [user, lead]", "quorum: 2, approvers: [user]", "who is one person"},
		{"expiry: 3d", "expiry: soon", "not a length of time"},
		{show(20), show(21), "at most 20 values"},
		{named(100), named(101), "at most 100 bytes"},
		{"show: {a: args.amount}", "show: {a: facts.nothing}", "nothing"},
	} {
		for _, place := range []string{"ask: true, %s", "rules: [{require: false, else: ask, %s}]", "limits: [{name: l, max: 1, else: ask, %s}]"} {
			_, err := load(t, "tools: {refund: {"+fmt.Sprintf(place, c.good)+"}}")
			testkit.Check(t, err)
			_, err = load(t, "tools: {refund: {"+fmt.Sprintf(place, c.bad)+"}}")
			testkit.Refused(t, err, c.want)
		}
	}
	_, err := load(t, "tools: {refund: {quorum: 2}}")
	testkit.Refused(t, err, "`ask: true`")
}

func TestWarningsAboutAsks(t *testing.T) {
	for settings, want := range map[string]string{
		"rules: [{require: false, quorum: 2}]":      "remove `quorum`",
		"ask: true, show: {at: now}":                "reads `now`",
		"ask: true, let: {at: now}, show: {at: at}": "reads `now`",
	} {
		p, err := load(t, "tools: {refund: {"+settings+"}}")
		testkit.Check(t, err)
		testkit.Contains(t, fmt.Sprint(p.Warnings), want)
	}
}
