// Package clock keeps a state safe from a clock that jumps. The state holds a
// mark of how far its clock has got, and what had expired by then stays expired.
// What is made after the clock has gone back follows the clock, so nobody is locked out.
package clock

import (
	"math"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/store"
)

const marks store.Table[Mark] = "clock"

const onlyEntry = "latest"

const (
	// jitter is how far back a clock may seem to go because two processes read it.
	jitter = 5 * time.Second
	// leap is a step ahead so long that, once it is taken back, the time it showed counts as false.
	leap = 7 * 24 * time.Hour
	// unrecorded is the Record of a setback that no transaction has met yet.
	unrecorded = math.MaxInt64
)

// Mark is where a state's clock has got to, and what it did on the way.
type Mark struct {
	Time     time.Time `json:"time"`
	Leap     step      `json:"leap,omitzero"` // the latest
	Setbacks []setback `json:"setbacks,omitempty"`
}

type step struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

type setback struct {
	step
	Record int64 `json:"record"`
	Return bool  `json:"return,omitempty"` // it took back a leap
}

// Read returns the mark as of now.
func Read(r store.Reader) (m Mark, err error) {
	if v, isKept := r.(view); isKept {
		m, err = v.keeper.recall(v.View)
	} else {
		m, _, err = marks.Get(r, "", onlyEntry)
	}
	m.move(r.Now())
	return m, err
}

// move follows the clock. It leaves the old list of setbacks alone, which copies of m share.
func (m *Mark) move(now time.Time) {
	switch now = now.UTC(); {
	case m.Time.Sub(now) > jitter:
		isReturn := !now.Before(m.Leap.From.Add(-jitter)) && m.Leap.To.Sub(now) > jitter
		m.Setbacks = slices.DeleteFunc(slices.Clone(m.Setbacks), func(old setback) bool {
			return !old.From.After(now) || !isReturn && !old.From.After(m.Time) // it adds nothing
		})
		m.Setbacks = append(m.Setbacks, setback{step{m.Time, now}, unrecorded, isReturn})
		m.Time, m.Leap = now, step{}
	case now.After(m.Time):
		if !m.Time.IsZero() && now.Sub(m.Time) > leap {
			m.Leap = step{m.Time, now}
		}
		m.Time = now
	}
}

// Latest is the latest time that the clock has shown since a record was the
// last. It says whether what was made at that moment has expired.
func (m Mark) Latest(record int64) time.Time { return m.latest(record, true) }

// Credible is Latest without the leaps that were taken back. It is for what is costly to make again.
func (m Mark) Credible(record int64) time.Time { return m.latest(record, false) }

func (m Mark) latest(record int64, withLeaps bool) time.Time {
	latest := m.Time
	for _, s := range m.Setbacks {
		if record < s.Record && s.From.After(latest) && (withLeaps || !s.Return) {
			latest = s.From
		}
	}
	return latest
}

// Behind returns the last setback that the clock has not made up for: its
// record, and the time that it went back to. The record is 0 if there is none.
func (m Mark) Behind() (record int64, since time.Time) {
	for _, s := range slices.Backward(m.Setbacks) {
		if s.From.After(m.Time) {
			return s.Record, s.To
		}
	}
	return 0, time.Time{}
}
