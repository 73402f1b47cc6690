package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// listOf returns n JSON values.
func listOf(n int, item func(i int) any) []any {
	items := make([]any, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

func numbers(n int, format string) []any {
	return listOf(n, func(i int) any { return json.Number(fmt.Sprintf(format, i+1)) })
}

func mustHold(t *testing.T, s *Scope, source string) {
	t.Helper()
	if holds, err := compile(t, source).Bool(s); !holds || err != nil {
		t.Errorf("%s: got %v, %v", source, holds, err)
	}
}

func TestTheCostLimitIsExactAndForAWholeEvent(t *testing.T) {
	const source = "args.list.all(x, x > 0) && half > 0"
	s := newScope(t)
	mustHold(t, s, source)
	steps := s.Budget.steps

	s = newScope(t)
	s.Budget = &Budget{steps: maxSteps - steps}
	mustHold(t, s, source)
	_, err := compile(t, "1 < 2").Bool(s)
	testkit.Refused(t, err, "the cost limit of 20000000 steps")

	for _, source := range []string{source, "(" + source + ") || true", "half > 0 && (args.list.exists(x, x < 0) || true)"} {
		s = newScope(t)
		s.Budget = &Budget{steps: maxSteps - steps + 1}
		if strings.HasPrefix(source, "half") { // the limit is passed inside the `let` value
			s.Budget.steps = maxSteps - 1
		}
		_, err = compile(t, source).Bool(s)
		testkit.Refused(t, err, "cost limit")
		_, err = compile(t, "true").Bool(s)
		testkit.Refused(t, err, "cost limit")
	}
}

func TestTheMemoryLimit(t *testing.T) {
	s := newScope(t)
	s.Args["text"] = strings.Repeat("a", 1000)
	s.Budget = &Budget{kept: maxMemory - 2000}
	mustHold(t, s, "args.text + args.text != ''")
	mustHold(t, s, "args.list.all(x, args.text + args.text != '')") // each turn's text is released
	s.Budget.kept++
	_, err := compile(t, "args.text + args.text != ''").Bool(s)
	testkit.Refused(t, err, "the memory limit of 128 MiB")
}

func TestALetValueHoldsItsMemoryForTheEvent(t *testing.T) {
	s := newScope(t)
	s.Args["text"], s.Lets["half"] = strings.Repeat("a", 1000), compile(t, "args.text + args.text")
	s.Budget = &Budget{kept: maxMemory - 3000}
	mustHold(t, s, "half != ''")
	_, err := compile(t, "args.text + args.text != ''").Bool(s)
	testkit.Refused(t, err, "memory limit")
}

// slowInputs takes its time over facts and over the prompt.
type slowInputs struct {
	fakeInputs
	delay time.Duration
}

func (w slowInputs) Fact(name, key string) (any, bool, error) {
	time.Sleep(time.Hour)
	return w.fakeInputs.Fact(name, key)
}

func (w slowInputs) Prompt() (string, error) {
	time.Sleep(w.delay)
	return "", nil
}

func TestTheTimeLimitIsForAWholeEventAndLeavesOutFacts(t *testing.T) {
	for delay, want := range map[time.Duration]error{maxTime / 2: nil, maxTime/2 + 1: errTime} {
		synctest.Test(t, func(t *testing.T) {
			s := newScope(t)
			s.Inputs = slowInputs{s.Inputs.(fakeInputs), delay}
			const source = "facts.user == 'u' && session.prompt == '' && lists.range(100).all(i, true)"
			mustHold(t, s, source)
			time.Sleep(time.Hour) // between expressions
			if _, err := compile(t, source).Bool(s); !errors.Is(err, want) {
				t.Errorf("%v twice: got %v", delay, err)
			}
		})
	}
}

// In the bubble of synctest the clock stands still, so a loaded machine cannot reach the time limit first.
func TestEachKindOfWorkIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		args := largeArguments()
		for name, source := range costly {
			s := costlyScope(t, args)
			s.Budget = &Budget{steps: maxSteps - 200_000}
			if _, err := compile(t, source).Bool(s); !errors.Is(err, errSteps) && !errors.Is(err, errMemory) {
				t.Errorf("%s: got %.200v", name, err)
			}
		}
	})
}

func TestAValueThatWouldBeVastIsRefusedBeforeItIsMade(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		args := largeArguments()
		for _, source := range []string{
			"args.run.replace('a', args.run)", "args.names.join(args.run)", "args.ints.map(i, args.run + 'x')",
			"args.ints.map(i, args.run).join()", "args.ints.map(i, args.run)", "'%s'.format([args.ints.map(i, args.run)])",
			"args.ints.map(i, [args.run]).flatten()", "args.ints.map(i, bytes(args.run))", "args.ints.map(i, args.names + args.names)",
			"''.matches(args.run)", "args.run.indexOf(args.run.substring(9000) + 'b')", "args.names.distinct()",
		} {
			if _, err := compile(t, source).JSON(costlyScope(t, args)); !errors.Is(err, errSteps) && !errors.Is(err, errMemory) {
				t.Errorf("%s: got %.200v", source, err)
			}
		}
	})
}

func TestHonestWorkOnLargeValuesFitsInOneBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := costlyScope(t, largeArguments())
		for _, source := range []string{
			"sum(args.amounts) == 1250043500", "sum(args.amounts.map(a, a * 1.19)) > 0", "max(args.amounts) == 50000.37",
			"sum(args.odd.map(v, 1 / v)) > 0", "args.names.all(n, n.matches('^[a-z0-9]{1,64}$'))",
			"!args.prose.matches('(?i)password|secret|api[_-]?key')", "!args.prose.matches('[A-Za-z0-9+/]{200,}')",
			`!args.prose.matches('\\b\\d{3}-\\d{2}-\\d{4}\\b')`, "!args.run.matches('^[a-z]{1,1000}$')", "args.prose.matches('Mon' + 'day')",
			"!args.prose.lowerAscii().contains('drop table')", "!glob(args.prose, '*secret*')", "size(args.prose.split(' ')) > 0",
		} {
			mustHold(t, s, source)
		}
	})
}

func TestValuesDoNotSpendTheRulesBudget(t *testing.T) {
	s, e := newScope(t), compile(t, "args.amount > 0")
	mustHold(t, s, e.Source)
	before := s.Budget.steps
	if got := e.Values(s); got["args.amount"] != "10.5" || s.Budget.steps != before {
		t.Errorf("got %v, for %d steps", got, s.Budget.steps-before)
	}
	s.explainingBudget().steps = maxSteps
	if got := e.Values(s); len(got) > 0 {
		t.Errorf("past its own budget, got %v", got)
	}
	mustHold(t, s, e.Source)
}

func TestTheLimitOnANumbersBits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mustHold(t, newScope(t), "double('1e100000') * double('1e57825') > 0")
		_, err := compile(t, "double('1e100000') * double('1e57827') > 0").Bool(newScope(t))
		testkit.Refused(t, err, "the limit of 524288 bits")
	})
}
