package expr

import (
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

var causeLets = map[string]string{
	"order":   "facts.order[args.id]",
	"small":   "args.amount <= 50",
	"secrets": `"*.pem *.env".split(" ")`,
	"samples": `["*.example"]`,
	"odd":     "args.items.exists_one(i, i.price > 0)",
}

// noting is an Inputs that lists what it is asked.
type noting struct {
	fakeInputs
	asked []string
}

func (n *noting) Fact(name, key string) (any, bool, error) {
	n.asked = append(n.asked, name+"/"+key)
	return n.fakeInputs.Fact(name, key)
}

func (n *noting) FactKeys(name string) ([]string, error) {
	n.asked = append(n.asked, name)
	return n.fakeInputs.FactKeys(name)
}

// failed evaluates a condition that must be false.
func failed(t *testing.T, source string) (*Expr, *Scope) {
	t.Helper()
	known := Names{Vars: CallVars, Facts: map[string]Fact{"order": {Keyed: true}, "payees": {Keyed: true}, "down": {Keyed: true}}}
	for name := range causeLets {
		known.Lets = append(known.Lets, name)
	}
	compiled := func(source string) *Expr {
		e, issues := Compile(source, known, Any)
		if issues != nil {
			t.Fatalf("%s: %v", source, issues)
		}
		return e
	}
	s := newScope(t)
	s.Facts, s.Lets = known.Facts, map[string]*Expr{}
	for name, let := range causeLets {
		s.Lets[name] = compiled(let)
	}
	s.Args = parseObject(t, `{"amount":120,"id":"A1","currency":"EUR","to":["a@b.example","x@y.example"],"file":"app/.env",
		"items":[{"price":5},{"price":70.5}],"none":[],"force":true,"due":"2030-01-01T00:00:00Z","tags":{"a":1,"b":9}}`)
	s.Inputs = &noting{fakeInputs: fakeInputs{
		"order":  parseObject(t, `{"A1":{"total":99.5,"status":"lost","lines":[{"sku":"k"}]}}`),
		"payees": parseObject(t, `{"a@b.example":true}`),
	}}
	e := compiled(source)
	holds, err := e.Bool(s)
	if holds || err != nil {
		t.Fatalf("%s is %v, %v", source, holds, err)
	}
	return e, s
}

func TestAFailedConditionInWords(t *testing.T) {
	for source, want := range map[string]string{
		"args.amount <= 50":                       "amount is 120, and may be at most 50",
		"50 >= args.amount":                       "amount is 120, and may be at most 50",
		"!(args.amount > 50)":                     "amount is 120, and may be at most 50",
		"args.amount < 120":                       "amount is 120, and must be under 120",
		"!(args.amount <= 120)":                   "amount is 120, and must be over 120",
		"args.amount > 0 && args.amount <= 99.99": "amount is 120, and may be at most 99.99",
		"small":                                          "amount is 120, and may be at most 50",
		"facts.down['k'] && small":                       "amount is 120, and may be at most 50",
		"order.total >= args.amount":                     "amount is 120, and may be at most order.total (99.5)",
		"facts.order[args.id].status == 'paid'":          `facts.order[id].status is "lost", and must be "paid"`,
		"args.currency == 'EUR' ? small : true":          "amount is 120, and may be at most 50",
		"args.currency == 'EUR' ? false : small":         `currency is "EUR", and must not be "EUR"`,
		"args.currency != 'EUR' || small":                `currency is "EUR", and amount is 120, which is over 50`,
		"small || 'vip' in caller.grants":                `amount is 120, which is over 50, and "vip" is not in caller.grants`,
		"args.currency in ['USD', 'GBP']":                `currency is "EUR", which is not in ["USD","GBP"]`,
		"args.to.all(t, t in facts.payees)":              `to has "x@y.example", which is not in facts.payees`,
		"args.to.all(t, email(t).domain != 'y.example')": `the domain of to[1] is "y.example", and must not be "y.example"`,
		"args.items.all(i, i.price <= 50)":               "items[1].price is 70.5, and may be at most 50",
		"!args.items.exists(i, i.price > 50)":            "items[1].price is 70.5, and may be at most 50",
		"args.tags.all(k, v, v < 5)":                     "tags has 9, which must be under 5",
		"args.tags.all(k, args.tags[k] < 5)":             `tags["b"] is 9, and must be under 5`,
		"sum(args.items.map(i, i.price)) < 10":           "the sum of items.price is 75.5, and must be under 10",
		"size(args.to) <= 1":                             "the size of to is 2, and may be at most 1",
		"args.amount * 2 < 10":                           "a value made from amount is 240, and must be under 10",
		"args.none.exists(n, n == 1)":                    "none is empty",
		"order.lines.exists(l, l.sku == args.id)":        `id is "A1", which is not any of order.lines.sku`,
		"args.?tip.orValue(0) > 0":                       "the default for tip is 0, and must be over 0",
		"args.?amount.orValue(0) < 0":                    "amount is 120, and must be under 0",
		"args.tags.map(k, k) == []":                      `a value made from tags is ["a","b"], and must be []`,
		"(args.none + args.to).all(t, size(t) < 5)":      "the size of an item of none + to is 11, and must be under 5",
		"has(args.note)":                                 "note is missing",
		"!args.force":                                    "force is true",
		"odd":                                            "odd is false",
		"args.file.endsWith('.txt')":                     `file is "app/.env", which does not end with ".txt"`,
		"timestamp(args.due) <= now":                     `due is "2030-01-01T00:00:00Z", and may be no later than now ("2024-05-15T00:00:00Z")`,
		"trusted(args.to, 'user')":                       "to did not come from the user",
		"session.called('get') == 0":                     `the number of calls of "get" in this session is 3, and must be 0`,
		"!secrets.exists(s, glob(args.file, s)) || samples.exists(s, glob(args.file, s))": `file is "app/.env", ` +
			`which matches "*.env" (from secrets), and does not match any of samples`,
	} {
		e, s := failed(t, source)
		inputs := s.Inputs.(*noting)
		before, steps := slices.Clone(inputs.asked), s.Budget.steps
		if cause := e.Cause(s); cause == nil || cause.Text != want {
			t.Errorf("%s:\n got %+v\nwant %s", source, cause, want)
		}
		if slices.ContainsFunc(inputs.asked, func(key string) bool { return !slices.Contains(before, key) }) || s.Budget.steps != steps {
			t.Errorf("%s: its words read %v after %v, or spent the rules' budget", source, inputs.asked, before)
		}
	}
}

func TestAConditionWithNoWordsHasNoCause(t *testing.T) {
	for _, source := range []string{
		"false", "args.items.exists_one(i, i.price > 0)", "sets.contains(args.to, ['z'])", "args.items.exists(i, i.price > 9 && i.price < 10)",
	} {
		e, s := failed(t, source)
		if cause := e.Cause(s); cause != nil {
			t.Errorf("%s: %+v", source, cause)
		}
	}
}

func TestACauseEndsWithItsBudget(t *testing.T) {
	e, s := failed(t, "args.items.all(i, i.price <= 50)")
	s.explainingBudget().steps = maxSteps - witnessSteps
	if cause := e.Cause(s); cause != nil {
		t.Errorf("past its budget, got %+v", cause)
	}
	mustHold(t, s, "args.amount > 0")
}

func TestACauseCanLeaveOutFacts(t *testing.T) {
	for source, want := range map[string]string{
		"args.amount <= order.total":                     "amount is 120, and may be at most order.total",
		"!['lost', 'late'].exists(s, s == order.status)": "order.status is an item of the list",
		"order.status == 'paid'":                         `order.status is not "paid"`,
		"order.lines.all(l, l.sku == args.id)":           `id is "A1", and must be order.lines[0].sku`,
		"[order.status].all(s, s == 'paid')":             `an item of a value made from order.status is not "paid"`,
	} {
		e, s := failed(t, source)
		if got := e.Cause(s).WithoutFacts; got != want {
			t.Errorf("%s:\n got %s\nwant %s", source, got, want)
		}
	}
}

func TestARemedyNamesWhatToEdit(t *testing.T) {
	for source, want := range map[string]string{
		"small":                                  "write 120 in place of 50 | args.amount <= 50 | ",
		"args.file in samples":                   `add "app/.env" to samples | ["*.example"] | `,
		"args.to.all(t, t in facts.payees)":      `add "x@y.example" to facts.payees | args.to.all(t, t in facts.payees) | payees`,
		"!secrets.exists(s, glob(args.file, s))": `change or take out "*.env" in secrets | "*.pem *.env".split(" ") | `,
	} {
		e, s := failed(t, source)
		r := e.Cause(s).Remedy
		testkit.Contains(t, strings.Join([]string{r.Text, r.In.Source, r.Fact}, " | "), want)
	}
	e, s := failed(t, "args.amount <= order.total")
	if r := e.Cause(s).Remedy; r.Text != "" {
		t.Errorf("a bound that is a fact has the remedy %q", r.Text)
	}
}
