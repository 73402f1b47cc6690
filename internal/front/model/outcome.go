package model

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
)

// outcomeKey is the member of an answer that tells a client of its stopped calls.
const outcomeKey = "tollbar"

// outcome says how an answer ended in which calls were stopped.
type outcome struct {
	// Outcome is "waiting" for a person, "refused", "partial" if other calls arrive, or "recovered" in a later round.
	Outcome  string        `json:"outcome"`
	Approval string        `json:"approval,omitempty"` // of the last call that waits
	Record   int64         `json:"record,omitempty"`   // of that call, or else of the last that was refused
	Rounds   int           `json:"rounds"`
	Stopped  []stoppedCall `json:"stopped"`
}

type stoppedCall struct {
	Tool     string        `json:"tool"`
	Decision event.Verdict `json:"decision"`
	Reason   event.Reason  `json:"reason"`
	Rule     string        `json:"rule,omitempty"`
	Approval string        `json:"approval,omitempty"`
	Record   int64         `json:"record,omitempty"`
}

func stoppedCallOf(d *event.Decision) stoppedCall {
	return stoppedCall{d.Tool, d.Verdict, d.Reason, d.Rule, d.Approval, d.Record}
}

// outcome returns how the answer ends with the current round. A call must have been stopped.
func (t *turn) outcome() outcome {
	o := outcome{Outcome: "refused", Rounds: len(t.earlier) + 1, Stopped: t.stopped}
	for _, call := range slices.Backward(t.stopped) {
		if call.Decision == event.Ask {
			o.Outcome, o.Approval, o.Record = "waiting", call.Approval, call.Record
			return o
		}
	}
	o.Record = t.stopped[len(t.stopped)-1].Record
	if t.round.stops == 0 && !t.isSilent() {
		o.Outcome = "recovered"
	} else if t.round.hasCalls {
		o.Outcome = "partial"
	}
	return o
}

// isSilent reports whether the current round has neither a call nor text.
func (t *turn) isSilent() bool {
	r := &t.round
	return !r.hasCalls && !r.isFull && strings.TrimSpace(spoken(t.entries(r.said()))) == ""
}

// endsStopped reports whether the answer ends refused or waiting.
func (t *turn) endsStopped() bool {
	return t.stopped != nil && slices.Contains([]string{"refused", "waiting"}, t.outcome().Outcome)
}

// withOutcome adds the outcome to an answer or its last event, if a call was stopped.
func (t *turn) withOutcome(o object) object {
	if t.stopped == nil {
		return o
	}
	return with(o, outcomeKey, t.outcome())
}

func (o outcome) setHeaders(h http.Header) {
	h.Set("Tollbar-Outcome", o.Outcome)
	if o.Approval != "" {
		h.Set("Tollbar-Approval", o.Approval)
	}
	if o.Record != 0 {
		h.Set("Tollbar-Record", strconv.FormatInt(o.Record, 10))
	}
}
