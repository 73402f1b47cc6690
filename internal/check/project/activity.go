package project

import (
	"cmp"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

const (
	// maxRuns is how many runs are kept before a scan must settle them.
	maxRuns = 100
	// maxSpans bounds the times that are kept of earlier runs.
	maxSpans = 64
	// A project with up to smallProject entries is scanned before each call that may change any file. A larger one
	// rests for scanRest per entry, so that scans take well under a hundredth of the session's time.
	smallProject = 300
	scanRest     = time.Millisecond
)

// Activity is when a session's calls could change files. Its JSON form is part of the stored format.
type Activity struct {
	Root string `json:"root"` // that the snapshot is of
	// Scanned is the time up to which the snapshot has all of the user's changes. Runs has the calls since.
	Scanned int64 `json:"scanned"`
	Runs    []Run `json:"runs,omitempty"`
	// Earlier has the times of the runs before those, in order. No scan covers the temporary folders.
	Earlier []Span `json:"earlier,omitempty"`

	Entries  int  `json:"entries,omitempty"`  // that the last scan looked at
	Prompted bool `json:"prompted,omitempty"` // the user has had a turn since
}

// Span is the start and the end of one run, or of several that were close together.
type Span [2]int64

// Run is the time in which one call could change files.
type Run struct {
	Record int64    `json:"record"`
	From   int64    `json:"from"`
	To     int64    `json:"to,omitempty"`    // 0 until its result, or the session's next call
	Paths  []string `json:"paths,omitempty"` // all that it can change; if none, it can change any file
	// Unconfirmed says that the host asked its user, so only a result shows that the call ran.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

func (r Run) spans(t int64) bool { return !r.Unconfirmed && r.From <= t && (r.To == 0 || t <= r.To) }

// couldChange reports whether a call could have changed a file at a time.
func (a *Activity) couldChange(path string, t int64) bool {
	holds := func(dir string) bool { return realpath.Within(path, dir) }
	return slices.ContainsFunc(a.Runs, func(r Run) bool {
		return r.spans(t) && (r.Paths == nil || slices.ContainsFunc(r.Paths, holds))
	})
}

// wasRunning reports whether a call could have changed some file at a time.
func (a *Activity) wasRunning(t int64) bool {
	return slices.ContainsFunc(a.Runs, func(r Run) bool { return r.spans(t) })
}

// wasRunningProgram is wasRunning for the calls whose files are not known.
func (a *Activity) wasRunningProgram(t int64) bool {
	return slices.ContainsFunc(a.Runs, func(r Run) bool { return r.spans(t) && r.Paths == nil })
}

// mayHaveMade reports whether a file appeared while any of the session's calls ran.
func (a *Activity) mayHaveMade(found stamp) bool {
	t := cmp.Or(found.born, found.changed)
	return a.wasRunning(t) || slices.ContainsFunc(a.Earlier, func(s Span) bool { return s[0] <= t && t <= s[1] })
}

// retire keeps only the time of a run. Past maxSpans, it joins the two that are closest.
func (a *Activity) retire(r Run) {
	if r.Unconfirmed || r.To == 0 {
		return
	}
	spans := append(slices.Clone(a.Earlier), Span{r.From, r.To})
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Compare(a[0], b[0]) })
	if len(spans) > maxSpans {
		gapAfter := func(i int) int64 { return spans[i+1][0] - spans[i][1] }
		closest := 0
		for i := range len(spans) - 1 {
			if gapAfter(i) < gapAfter(closest) {
				closest = i
			}
		}
		spans[closest][1] = max(spans[closest][1], spans[closest+1][1])
		spans = slices.Delete(spans, closest+1, closest+2)
	}
	a.Earlier = spans
}

func (a *Activity) isScanDue() bool {
	hasRested := time.Duration(Now()-a.Scanned) > time.Duration(a.Entries)*scanRest
	return a.Prompted || a.Entries <= smallProject || hasRested
}

// End notes the result of a call, and reports whether that call could change files.
func (a *Activity) End(record, now int64) bool {
	i := slices.IndexFunc(a.Runs, func(r Run) bool { return r.Record == record })
	if i >= 0 {
		a.Runs[i].To, a.Runs[i].Unconfirmed = now, false
	}
	return i >= 0
}

// Prompt notes that the user has had a turn. A call that is still open was refused or interrupted, and nobody knows
// when, so it accounts for no change.
func (a *Activity) Prompt() {
	a.Prompted = true
	a.Runs = slices.DeleteFunc(a.Runs, func(r Run) bool { return r.To == 0 })
}

// Step is what one call adds to its session's Activity.
type Step struct {
	root    string
	at      int64
	scanned int64 // 0 if it made no scan
	entries int
	run     *Run // nil if the call changes no file
	endsRun bool
}

// Await returns once no new change to a file can be taken for that of a run which the step ends.
func (s Step) Await() {
	if s.endsRun {
		AwaitStamps(s.at)
	}
}

// Add applies a call's step, and reports whether that changed anything. It ends the runs that are open, since not every
// host reports results. A result that does come extends its run again.
func (a *Activity) Add(s Step, record int64, runs, isUnconfirmed bool) (hasChanged bool) {
	if s.scanned > a.Scanned || s.root != a.Root {
		a.Root, a.Scanned, a.Entries, a.Prompted = s.root, s.scanned, s.entries, false
		isSettled := func(r Run) bool { return r.To != 0 && r.To <= s.scanned }
		for _, r := range a.Runs {
			if isSettled(r) {
				a.retire(r)
			}
		}
		a.Runs = slices.DeleteFunc(a.Runs, isSettled)
		hasChanged = true
	}
	for i, r := range a.Runs {
		if r.To == 0 && !r.Unconfirmed {
			a.Runs[i].To, hasChanged = s.at, true
		}
	}
	if s.run != nil && runs {
		a.Runs = append(a.Runs, Run{Record: record, From: s.run.From, Paths: s.run.Paths, Unconfirmed: isUnconfirmed})
		if len(a.Runs) > 2*maxRuns {
			a.retire(a.Runs[0])
			a.Runs = a.Runs[1:]
		}
		hasChanged = true
	}
	return hasChanged
}
