package project

import "testing"

func TestALongSessionKeepsItsRunsAndItsLongestPauses(t *testing.T) {
	var a Activity
	const pause = 1_000_000
	startOf := func(n int64) int64 { return 100*(n+1) + n/100*pause }
	for n := range int64(500) {
		a.Add(Step{at: startOf(n), run: &Run{From: startOf(n)}}, n, true, false)
		a.End(n, startOf(n)+10)
	}
	for n := range int64(500) {
		if !a.mayHaveMade(stamp{born: startOf(n) + 5}) {
			t.Fatalf("run %d is forgotten", n)
		}
	}
	if len(a.Earlier) != maxSpans || a.mayHaveMade(stamp{born: pause / 2}) || a.mayHaveMade(stamp{born: 1}) {
		t.Errorf("a time with no run counts, or the spans are not bounded: %v", a.Earlier)
	}
}
