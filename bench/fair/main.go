//go:build linux

// Fair measures what one token's heavy load costs another token's small calls, on a server whose memory is capped at
// 1.5 GB. Its arguments are the binary and, to run only some rows, a part of their names. It fails if a row misses a
// target.
package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/bench/kit"
)

// The targets.
const (
	maxWait        = time.Second
	maxMedianRatio = 5
	maxHeavyTime   = 10 * time.Second
)

const (
	idleCalls = 200
	// leastTime is how long a row's load goes on. One that ends sooner is repeated.
	leastTime = 3 * time.Second
	// pause is between two small calls, so that quick ones do not outnumber those that wait.
	pause = 5 * time.Millisecond
)

func main() {
	fmt.Printf("%-34s %5s %6s %7s %8s %6s | %7s  %s\n", "One token sends", "calls", "failed", "worst", "median", "peak",
		"longest", "its answers")
	missed := 0
	for _, r := range rows {
		if len(os.Args) > 2 && !strings.Contains(r.name, os.Args[2]) {
			continue
		}
		isMet := measure(r)
		if !isMet {
			missed++
		}
	}
	if missed > 0 {
		fmt.Println(missed, "rows miss a target")
		os.Exit(1)
	}
}

// measure runs a row on a new server, prints its figures, and reports whether they meet the targets.
func measure(r row) bool {
	s := newSite(os.Args[1])
	defer s.close()
	small := r.small
	if small == nil {
		small = smallCall
	}
	if r.prepare != nil {
		r.prepare(s)
	}
	var idle answers
	for range idleCalls {
		idle = append(idle, small(s))
		time.Sleep(pause)
	}

	loaded := make(chan answers)
	go func() {
		var all answers
		for began := time.Now(); time.Since(began) < leastTime; {
			all = append(all, r.load(s)...)
		}
		loaded <- all
	}()
	var others, heavy answers
	for isLoaded := true; isLoaded; {
		others = append(others, small(s))
		select {
		case heavy = <-loaded:
			isLoaded = false
		case <-time.After(pause):
		}
	}

	failed := len(others) - others.outcomes()["ok"]
	worst, longest := slices.Max(others.times()), slices.Max(append(heavy.times(), 0))
	ratio := float64(kit.Median(others.times())) / float64(kit.Median(idle.times()))
	isMet := failed == 0 && worst < maxWait && ratio < maxMedianRatio && longest < maxHeavyTime &&
		heavy.outcomes()[noAnswer] == 0
	peak, mark := "dead", ""
	if s.isAlive() {
		peak = fmt.Sprint(kit.PeakMB(s.Cmd), " MB")
	}
	if !isMet {
		mark = "  MISSED"
	}
	fmt.Printf("%-34s %5d %6d %4d ms %6.1f x %6s | %5.1f s  %v%s\n",
		r.name, len(others), failed, worst.Milliseconds(), ratio, peak,
		longest.Seconds(), strings.TrimPrefix(fmt.Sprint(heavy.outcomes()), "map"), mark)
	return isMet
}

// answer is how one request ended: with a decision's reason, an HTTP status, or noAnswer.
type answer struct {
	outcome string
	took    time.Duration
}

const noAnswer = "none"

type answers []answer

func (all answers) times() (times []time.Duration) {
	for _, a := range all {
		times = append(times, a.took)
	}
	return times
}

func (all answers) outcomes() map[string]int {
	counts := map[string]int{}
	for _, a := range all {
		counts[a.outcome]++
	}
	return counts
}
