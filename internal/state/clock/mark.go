// Package clock keeps a state safe from a clock that jumps. The state holds a
// mark of how far its clock has got, and what had expired by then stays expired.
// What is made after the clock has gone back follows the clock, so nobody is locked out.
package clock

import (
	"math"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
)

const marks store.Single[Mark] = "clock"

const (
	// jitter is how far back a clock may seem to go because two processes read it.
	jitter = 5 * time.Second
	// leap is a step ahead so long that, once it is taken back, the time it showed counts as false.
	leap = 7 * 24 * time.Hour
	// unrecorded is the Record of a setback that no transaction has met yet.
	unrecorded = math.MaxInt64

	maxSetbacks = 64
)

// Slack is how wrong a clock may be, and still count as about right.
const Slack = 24 * time.Hour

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
		m, _, err = marks.Get(r)
	}
	m.move(r.Now())
	return m, err
}

// move follows the clock. It leaves the old list of setbacks alone, which copies of m share.
func (m *Mark) move(now time.Time) {
	now = now.UTC()
	switch {
	case m.Time.Sub(now) > jitter:
		isReturn := !m.Leap.To.IsZero() && now.Sub(m.WithoutLeap()).Abs() < Slack
		m.Setbacks = append(slices.Clone(m.Setbacks), setback{step{m.Time, now}, unrecorded, isReturn})
		if len(m.Setbacks) > maxSetbacks {
			m.Setbacks[1] = merge(m.Setbacks[0], m.Setbacks[1])
			m.Setbacks = m.Setbacks[1:]
		}
		m.Time, m.Leap = now, step{}
	case now.After(m.Time):
		if !m.Time.IsZero() && now.Sub(m.Time) > leap {
			m.Leap = step{m.Time, now}
		} else if now.Sub(m.Leap.To) > leap { // a time that has stood so long was true
			m.Leap = step{}
		}
		m.Time = now
	}
}

// WithoutLeap returns the time, less a leap ahead that may yet be taken back.
func (m Mark) WithoutLeap() time.Time { return m.Time.Add(m.Leap.From.Sub(m.Leap.To)) }

// merge returns a setback that ages things at least as much as both do.
func merge(older, newer setback) setback {
	from := slices.MaxFunc([]time.Time{older.From, newer.From}, time.Time.Compare)
	return setback{
		step: step{from, from.Add(older.To.Sub(older.From)).Add(newer.To.Sub(newer.From))}, Record: newer.Record,
	}
}

// Latest returns what the clock would show if it had never gone back since a record was the
// last. It says whether what was made at that moment has expired, and never decreases.
func (m Mark) Latest(record int64) time.Time {
	latest := m.Time
	for _, s := range m.Setbacks {
		if record < s.Record {
			latest = latest.Add(s.From.Sub(s.To))
		}
	}
	return latest
}

// Credible returns the latest time that the clock has shown since a record was the last, but for leaps that
// were taken back. It is for what is costly to make again, and so should outlast a clock that was briefly wrong.
func (m Mark) Credible(record int64) time.Time {
	latest := m.Time
	for _, s := range m.Setbacks {
		if record < s.Record && s.From.After(latest) && !s.Return {
			latest = s.From
		}
	}
	return latest
}

func (m Mark) lastSetback() (record int64) {
	if n := len(m.Setbacks); n > 0 {
		return m.Setbacks[n-1].Record
	}
	return 0
}
