package expr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

type fakeInputs map[string]map[string]any

func (w fakeInputs) Fact(name, key string) (any, bool, error) {
	if name == "down" {
		return nil, false, errors.New("source is down")
	}
	value, found := w[name][key]
	return value, found, nil
}

func (w fakeInputs) FactKeys(name string) ([]string, error) {
	_, _, err := w.Fact(name, "")
	return slices.Sorted(maps.Keys(w[name])), err
}

func (fakeInputs) Missing(name, key string) error         { return fmt.Errorf("look up %s %s", name, key) }
func (fakeInputs) Origin(v string) (origin.Origin, error) { return origin.Origin(v), nil }
func (fakeInputs) Trusted(v, source string) (bool, error) { return v == "known"+source, nil }
func (fakeInputs) SessionID() string                      { return "s" }
func (fakeInputs) Prompt() (string, error)                { return "hello", nil }
func (fakeInputs) Called(p string) (int64, error)         { return int64(len(p)), nil }

func (fakeInputs) Root() (string, error) { return "/project", nil }

func (fakeInputs) Disposable(q project.Query) (bool, error) {
	return q.Path == "new"+string(q.Part), nil
}

func (fakeInputs) IsHidden(string) bool          { return false }
func (fakeInputs) NoteSearch(bool) (bool, error) { return true, nil }

func (fakeInputs) Marked(_ string, key []any) (bool, error) { return len(key) > 0, nil }

type declared []string

func (d declared) Declares(name string) bool { return slices.Contains(d, name) }

func (declared) Spells([]*string) bool { return false }

var names = Names{
	Vars: CallVars, Lets: []string{"half", "broken", "maybe"},
	Facts: map[string]Fact{"order": {Keyed: true}, "down": {Keyed: true}, "row": {Keyed: true, Rows: true}, "user": {}, "never": {}},
}

func parseObject(t testing.TB, text string) map[string]any {
	value, err := strictjson.Default.Parse([]byte(text))
	testkit.Check(t, err)
	return value.(map[string]any)
}

func compile(t testing.TB, source string) *Expr {
	t.Helper()
	e, issues := Compile(source, names, Any)
	if issues != nil {
		t.Fatalf("%s: %v", source, issues)
	}
	return e
}

func newScope(t testing.TB) *Scope {
	return &Scope{
		Tool: "pay", Now: time.Date(2024, 5, 15, 0, 0, 0, 0, time.UTC), Caller: &event.Caller{User: "u", Grants: []string{"g"}},
		Args:     parseObject(t, `{"amount":10.50,"whole":5.0,"id":9007199254740993,"huge":18446744073709551617,"list":[0.1,0.2,3],"text":"7","map":{"b":1.0,"a":[2.5]},"none":null}`),
		Declared: declared{"optional"}, Facts: names.Facts,
		Lets: map[string]*Expr{"half": compile(t, "args.amount / 2"), "broken": compile(t, "args.list[9]"), "maybe": compile(t, "facts.order[?'7']")},
		Inputs: fakeInputs{
			"order": parseObject(t, `{"7":{"total":3},"18446744073709551617":1,"[\"a\",1]":2}`),
			"row":   parseObject(t, `{"k":{"status":"blocked"}}`),
			"user":  {"": "u"},
		},
	}
}

func TestExpressionsThatHold(t *testing.T) {
	for _, source := range []string{
		// Exact numbers.
		"0.1 + 0.2 <= 0.3", "0.1 + 0.2 == 0.3", "1 == 1.0", "1 < 1.5", "-0.5 < 0", "- 0.5 == 0 - .5", "1e3 == 1000", "2u + 1 == 3",
		"'é€' != '' && 0.30000000000000000001 > 0.3", "1 +\n 0.25 == 1.25",
		"args.id == 9007199254740993", "args.id != 9007199254740992", "args.id != 9007199254740992.0", "args.id > 9007199254740992.5",
		"!(args.id in [9007199254740992, 9007199254740992.0])", "args.huge == 18446744073709551617.0", "args.huge - 1 != args.huge",
		"9223372036854775807 + 1 > 9223372036854775807", "-(-9223372036854775807 - 1) > 0",
		"args.amount * 2 == 21", "size(args.list) * 0.5 == 1.5", "7 / 2 == 3.5", "1 / 3 * 3 == 1", "args.amount % 1 == 0.5", "-7 % 2 == -1",
		"args.whole == 5", "args.amount in [1, 10.5]", "0.2 in args.list", "3.0 in args.list", "!(0.3 in args.list)", "args.list[args.whole - 3] == 3",
		"sum(args.list) == 3.3", "sum([]) == 0", "min(args.list) == 0.1", "max([1, 2.5]) == 2.5", "args.list.map(x, x * 10) == [1, 2, 30]",
		"[2, 1.5, 1].sort() == [1, 1.5, 2]", "args.list.sortBy(x, -x)[0] == 3", "[1, 1.0, 0.5, 0.50].distinct().size() == 2", "sets.contains(args.list, [0.10])",
		"double(args.text) == 7", "double('0.1') * 3 == 0.3", "int(args.amount) == 10", "int(args.text) == 7", "string(args.amount) == '10.5'",
		"string(size(args.list) / 2) == '1.5'", "'%.2f'.format([args.amount]) == '10.50'", "args.map == {'a': [2.50], 'b': 1}", "{'a': [2.5], 'b': 1} == args.map",
		// Arguments.
		"args.optional == null", "args['optional'] == null", "!has(args.optional)", "!('optional' in args)", "args.?optional.orValue(3) == 3",
		"has(args.none) && args.none == null", "!has(args.undeclared)", "args.map.map(k, k) == ['a', 'b']", "[{'x': 1}].all(args, args.x == 1)",
		"args.map.all(k, v, k != '' && v != null)", "half == 5.25", "[1].all(half, half == 1)", "true || broken",
		// Facts.
		"facts.order['7'].total == 3", "facts.order[7.0].total == 3", "facts.order[args.huge] == 1", "facts.order[['a', 1]] == 2", "['a', 1.0] in facts.order",
		"7 in facts.order", "!('8' in facts.order)", "!facts.order[?'8'].hasValue()", "facts.order.exists(k, k == '7')", "size(facts.order) == 3",
		"facts.user == caller.user", "has(facts.user)", "!has(facts.never)", "facts.?never.orValue(1) == 1",
		"facts.row['k'].status == 'blocked'", "facts.row['k'] == 'blocked'", "!(facts.row['k'] != 'blocked')", "facts.row['k'] in ['blocked']",
		// Kinds.
		"args.text != null", "!(args.optional in ['a'])", "args.text in [1, '7']", "!(args.text in [null, 'a'])", "!(args.text in args.list.filter(x, false))", "!(8 in facts.order)", "type(args.text) == string",
		"'a-b_c'" + strings.Repeat(".replace('-', '_')", 40) + " == 'a_b_c'", "'abab'.indexOf('a', 1) == 2", "'aa'.replace('a', 'b', 1) == 'ba'",
		// An optional in the middle of a chain.
		"maybe.?total.orValue(0) == 3", "maybe.total.value() == 3", "has(maybe.total)", "!has(maybe.other)", "[maybe][0].?total.orValue(0) == 3",
		"[{'k': maybe}].all(m, m.k.?total.hasValue())", "!{'a': 1}.?b.c.d.hasValue()", "!has({'a': 1}.?b.c)",
		// The rest.
		"['a', 'b'].transformMapEntry(i, v, {v: i}) == {'a': 0, 'b': 1}", "now.getHours('+02:00') == 2",
		"'g' in caller.grants", "!has(caller.claims.role)", "session.called('ab*') == 3", "session.prompt == 'hello'", "glob(tool, 'p?y*')", "!glob(tool, 'p')",
		"now - timestamp('2024-05-14T00:00:00Z') == duration('24h')", "now + duration('1h') > now", "'a' + 'b' < 'b'", "[1] + [2] == [1, 2]", "'A b'.lowerAscii().split(' ')[0] == 'a'",
		"iban('fr76 1111-2222\u00a03333') == 'FR76111122223333'", "validIban('GB82 WEST 1234 5698 7654 32')", "!validIban('GB83 WEST 1234 5698 7654 32')",
	} {
		if holds, err := compile(t, source).Bool(newScope(t)); !holds || err != nil {
			t.Errorf("%s: got %v, %v", source, holds, err)
		}
	}
}

func TestExpressionsThatCannotBeEvaluated(t *testing.T) { synctest.Test(t, testCannotBeEvaluated) }

func testCannotBeEvaluated(t *testing.T) {
	for source, want := range map[string]string{
		"args.optional <= 20":                         "cannot compare null and a number (the call has no optional)",
		"args.undeclared == null":                     `no argument "undeclared"`,
		"args.text < 8":                               "double() makes a number",
		"args.amount":                                 "expected true or false",
		"args.amount / (args.whole - 5) > 0":          "division by zero",
		"sum([args.text]) > 0":                        "cannot add",
		"sum(lists.range(99) + dyn([args.text])) > 0": "cannot add a number and text",
		"min(args.list.filter(x, false)) > 0":         "empty list",
		"double('1,5') > 0":                           "not a decimal number",
		"broken != 1":                                 "no `broken` for these arguments (index out of bounds",
		"args.text != 7":                              "cannot compare text and a number",
		"args.list != 'admin'":                        "cannot compare a list and text",
		"!(args.text in [7, 8])":                      "cannot compare text and a number",
		"!(7 in args.map)":                            "cannot compare a number and text",
		"!sets.intersects([args.text], [7])":          "cannot compare text and a number",
		"!(22 in [80, '22'])":                         "cannot compare a number and text",
		"!sets.intersects([80, '22'], [22])":          "cannot compare text and a number",
		"[lists.range(100)].all(row, [lists.range(1000).map(i, row + [i])].all(rows, rows.all(r, r in rows)))": "cost limit",
		"maybe != null":                              ".orValue",
		"args.?text != caller.user":                  ".orValue",
		"!(args.?whole in args.list)":                ".orValue",
		"!('blocked' in ['k'].map(k, facts.row[k]))": "cannot compare text and a map",
		"[dyn(lists.range(9000))].all(big, lists.range(9000).all(x, !(dyn(-1) in big)))": "cost limit",
		"facts.order['8'] != null":                                 "look up order 8",
		"facts.never != null":                                      "look up never",
		"!(args.none in facts.order)":                              "null cannot be a key",
		"!('k' in facts.down)":                                     "source is down",
		"!facts.down[?'k'].hasValue()":                             "source is down",
		"!has(facts.down.k)":                                       "source is down",
		"facts.down.all(k, false)":                                 "source is down",
		"facts.down.all(k, v, false)":                              "source is down",
		"size(facts.down) == 0":                                    "source is down",
		"iban('FR76 ſ111') != ''":                                  "not an IBAN",
		"iban(args.optional) != ''":                                "not null",
		"!validIban('hello world')":                                "not an IBAN",
		"lists.range(3000).all(a, lists.range(3000).all(b, true))": "cost limit",
		"!sets.intersects(lists.range(90000), lists.range(90000).reverse())": "cost limit",
	} {
		if holds, err := compile(t, source).Bool(newScope(t)); holds || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v; want %q", source, holds, err, want)
		}
	}
}

func TestMistakesHaveAPlaceAndAHint(t *testing.T) {
	for source, want := range map[string]string{
		"true && arg.amount > 1":          "8 `arg` is not known here; did you mean `args`?",
		"result.ok":                       "0 `result` is not known here",
		"caller.usr == ''":                "did you mean `user`?",
		"facts.ordr['1'] == 1":            "did you mean `order`?",
		"tool.startswith('a')":            "did you mean `startsWith`?",
		"args.a = 1":                      "7 a single = is not an operator",
		"args.a and args.b":               "write && for and",
		"(args.a":                         "ends too soon",
		"args.id == 99999999999999999999": "end it with .0",
		"has(facts.order)":                "KEY in facts.order",
		"tool < 1":                        "no matching overload",
		"tool":                            "must be true or false",
		"tool.matches('(')":               "invalid matches argument",
		"duration('1 day') > now - now":   "invalid duration",
	} {
		_, issues := Compile(source, names, Bool)
		if len(issues) != 1 || !strings.Contains(fmt.Sprint(issues[0].Offset, " ", issues[0].Message), want) {
			t.Errorf("%s: got %v, want %q", source, issues, want)
		}
	}
}

func TestValuesShowWhatWasRead(t *testing.T) {
	got := compile(t, "facts.order[args.text].total < half && args.list.all(x, x < 0.15) && facts.down['k'] == caller.user").Values(newScope(t))
	want := map[string]string{"facts.order[args.text].total": "3", "half": "5.25", "args.list": "[0.1,0.2,3]", "x": "0.2"}
	delete(got, "args.text")
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
