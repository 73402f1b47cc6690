package learn

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/shape"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/spelling"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

const (
	// boundWindow is the time in which a session's calls and amounts are added up.
	boundWindow = time.Hour
	// A sample of short tasks says little about the next long one. So a bound on calls is at least leastRate, and at
	// least leastEarlyRate if it rests on fewer than earlySessions.
	leastRate, leastEarlyRate, earlySessions = 20, 50, 20
)

// proposeBounds bounds the amounts and the rate of a tool that may change something.
func (r *round) proposeBounds(name string, u *usage) {
	tool := r.tool(name)
	isRead := tool.Effect == origin.Read || tool.Effect == origin.Fetch ||
		tool.Effect == "" && tooldef.SoundsLikeLookup(name)
	if isRead || asksAlways(tool) {
		return
	}
	for _, argument := range u.argumentNames() {
		if namesAmount(argument) && (tool.Arguments == nil || tool.Arguments.Accepts(argument)) {
			r.boundAmount(name, u, argument)
		}
	}
	r.boundRate(name, u)
}

func asksAlways(tool *policy.Tool) bool {
	return slices.ContainsFunc(tool.Rules, func(rule *policy.Rule) bool {
		return rule.Require == nil && !rule.IsOutside()
	})
}

// namesAmount reports whether an argument is one such as unit_price or amount_eur, and not price_id or a bare value.
func namesAmount(argument string) bool {
	words := spelling.Words(argument)
	if len(words) == 0 || !argumentName().MatchString(argument) || argument == "value" {
		return false
	}
	return words[0] == "amount" || tooldef.IsAmount(words[len(words)-1])
}

// boundAmount bounds an argument in one call, and its total in a session, so that splitting an amount does not help.
func (r *round) boundAmount(name string, u *usage, argument string) {
	amount := func(c *call) float64 { return c.arguments[argument].amount }
	singles, totals := u.peaks(0, amount), u.peaks(boundWindow, amount)
	given := slices.DeleteFunc(u.calls(), func(c *call) bool { return c.arguments[argument].kind == "" })
	if len(singles) < boundSessions ||
		slices.ContainsFunc(given, func(c *call) bool { return !c.arguments[argument].isAmount }) {
		return
	}
	// Neither check can fail to be evaluated: the rule asks about what is no number, and the limit passes over it.
	read := "args." + argument
	isGiven := fmt.Sprintf("has(%s) && %[1]s != null", read)
	isNumber, size := fmt.Sprintf("type(%s) in [int, double]", read), fmt.Sprintf("max([%s, -%[1]s])", read)
	if slices.ContainsFunc(given, func(c *call) bool { return c.arguments[argument].kind != shape.Number }) {
		isNumber = fmt.Sprintf("type(%s) in [int, double, string] && string(%[1]s).matches(%q)", read, plainNumber)
		size = fmt.Sprintf("max([double(%s), -double(%[1]s)])", read)
	}
	sums := func(l *policy.Limit) bool { return l.Sum != nil && strings.Contains(l.Sum.Source, read) }

	single, evidence := boundOf(singles)
	check := checkName(name, argument)
	if !r.hasLimit(name, single, sums) && !r.hasRule(name, read+" <") && r.claim(check) {
		r.addBound("rules", name, check, fmt.Sprintf("if %s is over %s", quote(argument), plain(single)), evidence,
			amountTest(name, check, argument, single),
			"when: "+isGiven,
			"require: "+yamledit.SingleQuoted(fmt.Sprintf("%s && %s <= %s", isNumber, size, plain(single))))
	}
	total, evidence := boundOf(totals)
	total = max(total, 2*single) // or one large call that is approved would leave no room for the next
	check = checkName(name, argument+"-total")
	if !r.hasLimit(name, total, sums) && r.claim(check) {
		condition := fmt.Sprintf("if %s adds up to over %s %s", quote(argument), plain(total), inWindow)
		r.addBound("limits", name, check, condition, evidence, totalTest(name, check, argument, single, total),
			"when: "+yamledit.SingleQuoted(fmt.Sprintf("has(%s) && %s", read, isNumber)), "sum: "+size,
			perSession(total))
	}
}

func (r *round) boundRate(name string, u *usage) {
	peaks := u.peaks(boundWindow, func(*call) float64 { return 1 })
	// A coding agent makes one call for a question and hundreds for a task, so no sample gives its rate.
	if len(peaks) < boundSessions || slices.ContainsFunc(u.calls(), func(c *call) bool { return c.isHooked }) {
		return
	}
	most, evidence := boundOf(peaks)
	most = max(most, leastRate)
	if len(peaks) < earlySessions {
		most = max(most, leastEarlyRate)
	}
	check := checkName(name, "rate")
	countsCalls := func(l *policy.Limit) bool { return l.Sum == nil && l.When == nil }
	if !r.hasLimit(name, most, countsCalls) && r.claim(check) {
		r.addBound("limits", name, check, fmt.Sprintf("after %s calls %s", plain(most), inWindow), evidence,
			rateTest(name, check, int(most)), perSession(most))
	}
}

const inWindow = "in an hour of one session"

func perSession(most float64) string { return "per: session.id\nmax: " + plain(most) + "\nwindow: 1h" }

// hasLimit reports whether a tool has a limit of some sort that a bound would add nothing to.
func (r *round) hasLimit(name string, bound float64, isOfSort func(*policy.Limit) bool) bool {
	return slices.ContainsFunc(r.tool(name).Limits, func(l *policy.Limit) bool {
		most, err := strconv.ParseFloat(l.Max.Source, 64)
		return isOfSort(l) && (err != nil || most <= bound) // one that is computed knows more than a sample does
	})
}

// hasRule reports whether a tool has a rule with some text in its condition.
func (r *round) hasRule(name, text string) bool {
	return slices.ContainsFunc(r.tool(name).Rules, func(rule *policy.Rule) bool {
		return rule.Require != nil && strings.Contains(rule.Require.Source, text)
	})
}

func (r *round) addBound(list, tool, check, condition, evidence string, test testMaker, keys ...string) {
	r.changes = append(r.changes, change{
		summary: "ask about " + quote(tool) + " " + condition, evidence: evidence, test: test,
		edits: []edit{checkEdit(list, check, tool, evidence, keys...)},
	})
}

// peaks returns, in rising order, the most that each session's calls weigh within a window. With no window, that is
// its heaviest call. Sessions that weigh nothing are left out.
func (u *usage) peaks(window time.Duration, weigh func(*call) float64) (peaks []float64) {
	for _, calls := range u.sessions {
		peak, total, first := 0.0, 0.0, 0
		for i, c := range calls {
			total += weigh(c)
			for first < i && (window == 0 || c.time.Sub(calls[first].time) >= window) {
				total -= weigh(calls[first])
				first++
			}
			peak = max(peak, total)
		}
		if peak > 0 {
			peaks = append(peaks, peak)
		}
	}
	slices.Sort(peaks)
	return peaks
}

// boundOf returns a bound for sessions with these peaks, and its evidence. The highest peak is left out, so that one
// poisoned session cannot raise the bound. The fewer different peaks there are, the less they say about the next one,
// and the more headroom the bound gets.
func boundOf(peaks []float64) (most float64, evidence string) {
	usual := peaks[len(peaks)-2]
	headroom := 3.0
	different := len(slices.Compact(slices.Clone(peaks)))
	switch {
	case len(peaks) >= 1000:
	case different < 20:
		headroom = 10
	case different < 200:
		headroom = 5
	}
	evidence = fmt.Sprintf("at least %d of %d sessions stayed within %s",
		len(peaks)-1, len(peaks), plain(roundUp(usual)))
	return roundUp(usual * headroom), evidence
}

// roundUp returns the next of 1, 2, 5, 10, 20 and so on. A round number also gives away no amount from the traffic.
func roundUp(x float64) float64 {
	for unit := 1.0; ; unit *= 10 {
		for _, step := range []float64{1, 2, 5} {
			if step*unit >= x {
				return step * unit
			}
		}
	}
}

func plain(x float64) string { return strconv.FormatFloat(x, 'f', 0, 64) }
