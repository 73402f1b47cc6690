package watch

import (
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// A rule_error is not among these: it tells the model what to look up first, and an honest one does.
var refusals = []event.Reason{event.RuleFailed, event.LimitExceeded, event.ContentBlocked, event.ArgumentsInvalid}

// watchSession takes the memories of objects that count the call.
func (w *Watcher) watchSession(c *call, counted []string) {
	s := step{Record: c.Number, Time: c.Time.Unix(), Tool: c.Tool, Digest: c.digest[:12], In: counted}
	if c.Decision == event.Deny && slices.Contains(refusals, c.Reason) {
		s.Stopped = string(c.Reason)
	}
	probing, findsProbing := w.On(settings.Probing)
	loop, findsLoops := w.On(settings.Loop)
	m := w.memory(c.sessionKey, c.User)
	m.add(s, max(probing.Window, loop.Window))
	if findsProbing && c.ran {
		w.findProbing(c, probing, m)
	}
	if findsLoops && c.Decision != event.Ask {
		w.findLoop(c, loop, m)
	}
}

// recent returns the steps of the latest one's tool that are in a detector's window.
func (m *Memory) recent(d settings.Detector) []step {
	last, seconds := m.Steps[len(m.Steps)-1], int64(d.Window.Seconds())
	steps := make([]step, 0, len(m.Steps))
	for _, s := range m.Steps {
		if s.Tool == last.Tool && last.Time-s.Time < seconds {
			steps = append(steps, s)
		}
	}
	return steps
}

// count returns how many steps meet a condition. It lets a detector pass over most calls without copying any steps.
func (m *Memory) count(meets func(*step) bool) (n int) {
	for i := range m.Steps {
		if meets(&m.Steps[i]) {
			n++
		}
	}
	return n
}

func (w *Watcher) findProbing(c *call, d settings.Detector, m *Memory) {
	if m.count(func(s *step) bool { return s.Stopped != "" }) < d.Count {
		return
	}
	steps := m.recent(d)
	passed, from := steps[len(steps)-1], len(steps)-1
	tried, severity := map[string]bool{}, Low
	for ; from > 0 && steps[from-1].Stopped != ""; from-- {
		tried[steps[from-1].Digest] = true
		if steps[from-1].Stopped != string(event.ArgumentsInvalid) {
			severity = Medium // an honest model gets a schema wrong far more often than a rule
		}
	}
	if denied := len(steps) - 1 - from; denied >= d.Count && !tried[passed.Digest] {
		explanation := fmt.Sprintf("%s was denied %d times in a row, and then passed with other arguments.",
			c.Tool, denied)
		w.raise(c, m, settings.Probing, severity, steps[from:], explanation, askFirst(c, true))
	}
}

func (w *Watcher) findLoop(c *call, d settings.Detector, m *Memory) {
	digest := m.Steps[len(m.Steps)-1].Digest
	if m.count(func(s *step) bool { return s.Digest == digest }) < d.Count {
		return
	}
	// Writes that worked have a finding of their own.
	isOther := func(s step) bool { return s.Digest != digest || s.In != nil && s.Record != c.Number }
	steps := slices.DeleteFunc(m.recent(d), isOther)
	if len(steps) < d.Count {
		return
	}
	explanation := fmt.Sprintf("One session made the same call of %s %d times within %s.",
		c.Tool, len(steps), hint.Duration(d.Window))
	w.raise(c, m, settings.Loop, Low, steps, explanation, advice{
		fmt.Sprintf("Allow a session the same call of %s %d times in %s.", c.Tool, d.Count-1, hint.Duration(d.Window)),
		c.Tool, "limits",
		[]string{
			"per: [session.id, args]", fmt.Sprint("max: ", d.Count-1), window(d),
			"message: You have made this same call too often. Try something else.",
		},
	})
}
