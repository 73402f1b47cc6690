package watch

import (
	"fmt"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/settings"
)

const (
	habitTime = 90 * 24 * time.Hour
	maxTools  = 1000

	// A rate is unusual at so many times the mean of an agent's active minutes, once it has had a few.
	unusualFactor = 10
	leastMinutes  = 10
	meanMinutes   = 200 // that the mean follows
)

// habits is what an agent has done before.
type habits struct {
	Calls int      `json:"calls"`
	Tools []string `json:"tools"` // sorted

	Minute   int64   `json:"minute"`
	InMinute int     `json:"inMinute"`
	Minutes  int     `json:"minutes"` // the earlier ones in which it made a call
	Mean     float64 `json:"mean"`
	Burst    bool    `json:"burst,omitempty"` // this minute is unusual
}

func (w *Watcher) watchHabits(c *call) {
	m := w.memory(c.agentKey, "")
	if m.Habits == nil {
		m.Habits = new(habits)
	}
	m.add(step{Record: c.Number, Time: c.Time.Unix()}, habitTime)
	if d, on := w.On(settings.Rate); on {
		w.findRate(c, d, m)
	}
	h := m.Habits
	if at, known := slices.BinarySearch(h.Tools, c.Tool); !known && c.Decision != event.Deny &&
		len(h.Tools) < maxTools {
		h.Tools = slices.Insert(h.Tools, at, c.Tool)
		if d, on := w.On(settings.NewTool); on && h.Calls >= d.Count {
			severity := map[bool]string{true: Medium, false: Low}[w.isWrite(c)]
			explanation := fmt.Sprintf("This agent has used %s for the first time, after %d calls of other tools.",
				c.Tool, h.Calls)
			w.raise(c, new(Memory), settings.NewTool, severity, m.Steps[len(m.Steps)-1:], explanation,
				askFirst(c, false))
		}
	}
	h.Calls++
}

func (w *Watcher) findRate(c *call, d settings.Detector, m *Memory) {
	h := m.Habits
	if minute := c.Time.Unix() / 60; minute != h.Minute {
		if !h.Burst || minute != h.Minute+1 {
			m.Raised = nil
		}
		if h.InMinute > 0 { // a rate that lasts becomes the usual one
			h.Minutes++
			h.Mean += (float64(h.InMinute) - h.Mean) / float64(min(h.Minutes, meanMinutes))
		}
		h.Minute, h.InMinute, h.Burst = minute, 0, false
	}
	h.InMinute++
	most := max(d.Count, int(unusualFactor*h.Mean))
	if h.Minutes < leastMinutes || h.InMinute <= most || h.Burst {
		return
	}
	h.Burst = true
	explanation := fmt.Sprintf("This agent made more than %d calls in one minute. Its mean is %.1f.", most, h.Mean)
	w.raise(c, m, settings.Rate, Medium, m.Steps[max(len(m.Steps)-h.InMinute, 0):], explanation, advice{
		fmt.Sprintf("Allow this agent %d calls a minute.", most), "", "limits",
		[]string{onlyFor(c, false), fmt.Sprint("max: ", most), "window: 1m", "message: You are making calls too fast."},
	})
}
