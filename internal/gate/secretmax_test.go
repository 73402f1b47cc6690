package gate_test

import "testing"

func TestARationaleHidesAMaxThatComesFromTheEnvironment(t *testing.T) {
	t.Setenv("TEST_MOST", "4711")
	f := newFixture(t, `
vars: {hidden: "${TEST_MOST}", plain: 4711}
tools:
  hidden: {schema: true, limits: [{name: most, sum: args.n, max: double(vars.hidden)}]}
  plain: {schema: true, limits: [{name: most, sum: args.n, max: vars.plain}]}
`)
	for tool, want := range map[string]string{"hidden": "0 + 5000 is over [redacted]", "plain": "0 + 5000 is over 4711"} {
		d := f.expect("deny limit_exceeded most", callOf(tool, `{"n":5000}`))
		if got := d.Evaluations[0].Rationale; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
