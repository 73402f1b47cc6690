package gate_test

import "testing"

func TestAnAsksMessageNamesAllThatAYesAnswers(t *testing.T) {
	f := newFixture(t, `
approvers: [user]
tools: {"*": {schema: true}}
rules:
  - {name: large, require: args.amount < 10, else: ask, message: It is large.}
  - {name: again, require: args.amount < 20, else: ask, message: It is large.}
  - {name: risky, require: session.prompt != "risky", else: ask, message: It is risky.}
  - {name: tried, require: "false", else: ask, mode: dry-run, message: It is only tried.}
  - {name: huge, require: args.amount < 100, message: It is huge.}`)
	check := func(got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("the message is %q, and should be %q", got, want)
		}
	}
	f.send(`"type":"prompt","text":"risky"`)
	first := f.expect("ask rule_failed large", pay)
	check(first.Message, "It is large. It is risky.")
	check(f.expect("deny rule_failed huge", callOf("pay", `{"amount":400}`)).Message, "It is huge.")

	f.send(`"type":"prompt","text":"calm"`)
	check(f.expect("ask rule_failed large", callOf("pay", `{"amount":41}`)).Message, "It is large.")
	again := f.expect("ask rule_failed large", pay)
	check(again.Approval, first.Approval)
	check(again.Message, "It is large. It is risky.")
}
