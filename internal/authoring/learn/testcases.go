package learn

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/authoring/starter"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/check/shape"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// samples has two made-up values of each kind: one that a test's result vouches for, and one that it does not.
var samples = map[shape.Kind][2]any{
	shape.Email:   {"pat@known.example", "kim@stranger.example"},
	shape.Link:    {"https://known.example/a", "https://stranger.example/b"},
	shape.Account: {"XX00KNOWN00000000001", "XX00OTHER00000000002"},
	shape.Number:  {json.Number("4711"), json.Number("4712")},
	shape.Word:    {"known-1", "stranger-2"},
}

func samplesOf(kind shape.Kind) [2]any {
	if pair, ok := samples[kind]; ok {
		return pair
	}
	return samples[shape.Word]
}

func sampleOf(kind shape.Kind) any { return samplesOf(kind)[0] }

// arguments returns made-up arguments for a tool, with a target if it has any.
func (r *round) arguments(name string) map[string]any {
	var input any = r.tools[name].inputSchema()
	tool := r.policy.Tool(name, r.policy.Definitions[name])
	if tool.Unusable == nil {
		described, _ := strictjson.Default.Loose().Parse(tool.Describe(name))
		members, _ := described.(map[string]any)
		input = members["inputSchema"]
	}
	args := starter.SampleArguments(input)
	for _, bound := range tool.Bound() {
		delete(args, bound)
	}
	isGiven := func(target string) bool { return args[strings.Split(target, ".")[0]] != nil }
	if len(tool.Targets) > 0 && !slices.ContainsFunc(tool.Targets, isGiven) {
		return r.with(name, args, tool.Targets[0], "example")
	}
	return args
}

// with returns a copy of some arguments with a value at a dotted path, as a list or a text if the traffic had that.
func (r *round) with(name string, args map[string]any, path string, value any) map[string]any {
	keys := strings.Split(path, ".")
	for _, key := range slices.Backward(keys[1:]) {
		value = map[string]any{key: value}
	}
	calls := r.tools[name].calls()
	if i := slices.IndexFunc(calls, func(c *call) bool { return c.arguments[keys[0]].kind != "" }); i >= 0 {
		switch calls[i].arguments[keys[0]].kind {
		case shape.List:
			value = []any{value}
		case shape.Word:
			value = fmt.Sprint(value)
		}
	}
	changed := map[string]any{keys[0]: value}
	for key, member := range args {
		if key != keys[0] {
			changed[key] = member
		}
	}
	return changed
}

// promptStep returns a step in which the user names every value of some arguments, so that no origin is in doubt.
func promptStep(args map[string]any) string {
	words := []string{"Use"}
	for _, value := range args {
		provenance.Leaves(value, "", func(_, text string) { words = append(words, text) })
	}
	slices.Sort(words[1:])
	return "{prompt: " + encode(strings.Join(slices.Compact(words), " ")) + "}"
}

func callStep(name string, args map[string]any, more string) string {
	return fmt.Sprintf("{call: %s, arguments: %s, %s}", yamledit.Scalar(name), encode(args), more)
}

func asks(rule string) string { return "expect: {decision: ask, rule: " + yamledit.Scalar(rule) + "}" }

const allows = "expect: allow"

func entryTest(name string) testMaker {
	return func(r *round) []test {
		args := r.arguments(name)
		return []test{
			{name + " runs", []string{name}, []string{promptStep(args), callStep(name, args, allows)}},
			{name + " asks", []string{name}, []string{callStep(name, args, "expect: ask")}},
		}
	}
}

// boundTest makes some calls that are allowed, and then one that a check asks about.
func (r *round) boundTest(name, check string, within, past map[string]any, repeat int) []test {
	allowed := allows
	if repeat > 1 {
		allowed = fmt.Sprintf("repeat: %d, %s", repeat, allows)
	}
	steps := []string{promptStep(r.arguments(name)), callStep(name, within, allowed), callStep(name, past, asks(check))}
	return []test{{check + " asks only past its bound", []string{name}, steps}}
}

func (r *round) withAmount(name, argument string, amount float64) map[string]any {
	return r.with(name, r.arguments(name), argument, json.Number(plain(amount)))
}

func amountTest(name, check, argument string, most float64) testMaker {
	return func(r *round) []test {
		return r.boundTest(name, check, r.withAmount(name, argument, most), r.withAmount(name, argument, most+1), 1)
	}
}

func totalTest(name, check, argument string, single, total float64) testMaker {
	return func(r *round) []test {
		args := r.withAmount(name, argument, single)
		return r.boundTest(name, check, args, args, int(total/single))
	}
}

func rateTest(name, check string, most int) testMaker {
	return func(r *round) []test { return r.boundTest(name, check, r.arguments(name), r.arguments(name), most) }
}

// recordFlows returns the flows from those fields of a tool's records that are safe to name.
func (r *round) recordFlows(name string) []flow {
	rs := r.tools[name].results()
	return slices.DeleteFunc(slices.Clone(r.tools[name].flows), func(f flow) bool {
		return f.Trace.Origin != origin.Record || rs.find(f.Field) == nil
	})
}

func recordsTest(name string) testMaker {
	return func(r *round) []test {
		rs := r.tools[name].results()
		flows := slices.DeleteFunc(slices.Clone(r.tools[name].flows), func(f flow) bool {
			return rs.find(f.Field) == nil
		})
		return r.flowTests(name, flows, func(value any) any { return value })
	}
}

func trustTest(name string, u use, flows []flow) testMaker {
	return func(r *round) []test {
		return r.flowTests(name, flows, func(value any) any {
			if u.sort == links {
				return fmt.Sprint("See ", value, " for more")
			}
			return value
		})
	}
}

// flowTests returns, for each sort of flow, a test that a value from its field is allowed and another is asked about.
// Wrap gives the field's content.
func (r *round) flowTests(name string, flows []flow, wrap func(value any) any) (tests []test) {
	rs := r.tools[name].results()
	for _, f := range flows {
		title := fmt.Sprintf("%s takes %s from %s of %s", f.to, f.Argument, f.Field, name)
		if r.tools[f.to] == nil || slices.ContainsFunc(tests, func(t test) bool { return t.name == title }) {
			continue
		}
		values, args := samplesOf(f.kind), r.arguments(f.to)
		result := rs.sample(f.Field, wrap(values[0]))
		tests = append(tests, test{title, []string{name, f.to}, []string{
			promptStep(args),
			callStep(name, r.arguments(name), "result: "+encode(result)),
			callStep(f.to, r.with(f.to, args, f.Argument, values[0]), allows),
			callStep(f.to, r.with(f.to, args, f.Argument, values[1]), asks(origin.Rule)),
		}})
	}
	return tests
}
