package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/mark"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// History decides a ledger's calls again, under any policy and on a state of
// its own. What ran is charged and what did not is not, whatever the new decision.
type History struct {
	*Instance
	now     time.Time
	running map[int64]pastCall // by record
	// counterIDs has the counter here for each one that a record names.
	// They differ if a limit's key or name has changed.
	counterIDs map[string]string
	// markers has the records that set a mark at the time, and whose calls have set this policy's marks here.
	markers map[int64]bool
	// undercounts is set once a call that ran could not be charged, because it was erased.
	undercounts bool
	// verdictsOnly leaves out when to try again, which is slow to work out.
	verdictsOnly bool
}

// pastCall is a call that ran, and may yet give back its charges.
type pastCall struct {
	*allowance
	onError []limit.ChargeKey
}

// OpenHistory opens a History on an empty state in memory.
func OpenHistory(ctx context.Context, p *policy.Policy, config Config) (h *History, err error) {
	h = &History{running: map[int64]pastCall{}}
	config.State, config.Rehearsal, config.Clock = store.InMemory, true, func() time.Time { return h.now }
	h.Instance, err = Open(ctx, p, config)
	return h, err
}

// Relive takes the next record. For a call that a policy decided, it returns the decision that this policy would have
// made.
func (h *History) Relive(ctx context.Context, r *ledger.Record) (*event.Decision, error) {
	h.now = r.Time
	e := eventOf(r)
	switch {
	case e.Type == event.Call:
		return h.reliveCall(ctx, r, e)
	case e.Type == event.Prompt && r.Decision == event.Allow && !r.IsErased:
		return nil, h.store.Update(ctx, store.Written, func(tx store.Tx) error {
			entry, err := h.newTranscriptEntry(tx, e, r.Text)
			return errors.Join(err, h.keepPrompt(tx, e, r.Text, r.Text), entry.add(tx, e, 0), h.notePrompt(tx, e),
				session.NoteRoot(tx, e, h.rootFor(e)))
		})
	case e.Type == event.Result, r.Type == ledger.Voided:
		return nil, h.reliveEnd(ctx, r, e)
	case r.Type == ledger.MarkCleared && len(r.Marks) > 0 && r.Marks[0].Digest != "":
		return nil, h.store.Update(ctx, store.Written, func(tx store.Tx) error {
			return mark.Delete(tx, r.Marks[0].Digest)
		})
	case r.Type == ledger.Released && len(r.Released) > 0:
		key := cmp.Or(h.counterIDs[r.Released[0].Counter], r.Released[0].Counter)
		return nil, h.store.Update(ctx, store.Written, func(tx store.Tx) error {
			_, err := limit.ReleaseCounter(tx, key, r.About)
			return err
		})
	}
	return nil, nil
}

// eventOf rebuilds the event of a record, with the record's number as its id.
func eventOf(r *ledger.Record) *event.Event {
	return &event.Event{
		Type: event.Type(r.Type), ID: event.StringID(strconv.FormatInt(r.Number, 10)), Session: r.Session,
		Caller: event.Caller{Agent: r.Agent, User: r.User, Grants: r.Grants, Claims: r.Claims},
		Host:   event.Host{Hook: r.Host}, Tool: r.Tool, Arguments: r.TaggedArguments(), Cwd: r.Cwd,
	}
}

// reliveCall decides a recorded call again. It returns nil for one that no policy could have allowed.
func (h *History) reliveCall(ctx context.Context, r *ledger.Record, e *event.Event) (*event.Decision, error) {
	if slices.Contains([]event.Reason{event.RequestInvalid, event.Frozen, event.ToolChanged, event.Unavailable},
		r.Reason) {
		return nil, nil
	}
	ran := r.Decision == event.Allow || r.DelegatedToHost
	if r.IsErased || r.Masked || r.Cut != nil {
		h.undercounts = h.undercounts || ran
		return unknown(e, event.RuleError, "The record's body has been erased or cut, or had a secret masked."), nil
	}
	c := h.newCall(ctx, e)
	c.readFrom(r, h.markers)
	var mode callMode = live{}
	if ran {
		mode = asRun{}
	}
	if err := errors.Join(mode.judge(c), c.prepareTranscript()); err != nil {
		return nil, err
	}
	err := h.store.Update(ctx, store.Written, func(tx store.Tx) error {
		return h.settle(tx, c, r, ran && c.arguments != nil)
	})
	h.pairCounters(r, c)
	c.repeatAnswer(r)
	d := c.decision()
	wasOver := func(ch *limit.Charge) bool { return slices.Contains(r.Checked, event.Check{ID: ch.Limit.ID}) }
	isMilder := severity(cmp.Or(d.DryRun, d.Verdict)) < severity(cmp.Or(r.DryRun, r.Decision))
	if h.undercounts && isMilder && slices.ContainsFunc(c.charges, wasOver) {
		return unknown(e, event.LimitExceeded, "It was over a limit that erased calls may count toward."), err
	}
	return &d, err
}

func unknown(e *event.Event, reason event.Reason, message string) *event.Decision {
	d := denial(e, reason, message)
	d.Verdict = event.Unknown
	return &d
}

// settle checks a call's limits, and charges it if it ran.
func (h *History) settle(tx store.Tx, c *call, r *ledger.Record, ran bool) error {
	if !ran && c.settled {
		c.charges = nil
	}
	err := errors.Join(session.NoteRoot(tx, c.event, c.inputs.project.root), c.checkLimits(tx))
	if err == nil && !h.verdictsOnly {
		err = c.adviseRetry(tx)
	}
	if err != nil || !ran {
		return err
	}
	s, err := session.Load(tx, c.event)
	if err != nil {
		return err
	}
	if err := c.count(tx, s, r.Number); err != nil { // this gives the charges their keys
		return err
	}
	if r.Marks != nil && c.tool.Listed {
		lazymap.Set(&h.markers, r.Number, true)
	}
	if onError := c.releasable(); r.Permit != nil || onError != nil || r.Host == "" { // a hook's call is never voided
		h.running[r.Number] = pastCall{&allowance{record: r.Number, charges: c.chargeKeys(), marks: c.marks}, onError}
	}
	return nil
}

// pairCounters notes which counter here stands for each one that the call was charged to.
func (h *History) pairCounters(r *ledger.Record, c *call) {
	for _, recorded := range r.Charges {
		for _, ch := range c.charges {
			if ch.Limit.ID == recorded.Limit && ch.Key().Counter != recorded.Counter {
				lazymap.Set(&h.counterIDs, recorded.Counter, ch.Key().Counter)
			}
		}
	}
}

// repeatAnswer gives the call the answer that a person gave, if it asks nothing new.
func (c *call) repeatAnswer(r *ledger.Record) {
	isNew := func(o objection) bool {
		return o.isAsk() && !slices.ContainsFunc(r.Evaluations, func(e event.Evaluation) bool {
			return e.Rule == o.rule() && !e.DryRun
		})
	}
	wasAnswered := r.Approval != "" && r.Decision != event.Ask || r.Remembered != nil && r.Decision == event.Allow
	if wasAnswered && !slices.ContainsFunc(c.objections, isNew) {
		c.answerAsks(r.Decision, "answered by a person at the time", "")
	}
}

// reliveEnd takes the result of a call, or its voiding, and gives back the charges that this releases.
func (h *History) reliveEnd(ctx context.Context, r *ledger.Record, e *event.Event) error {
	if h.Policy.UsesJudge && (r.Outcome != "" || r.Type == ledger.Voided) {
		end := func(tx store.Tx) error { return h.endInTranscript(tx, e, r.About, cmp.Or(r.Outcome, ledger.Failed)) }
		if err := h.store.Update(ctx, store.Written, end); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(r.Evaluations, func(e event.Evaluation) bool { return e.Rule == restarted }) {
		return nil // the call may yet be voided
	}
	past, found := h.running[r.About]
	delete(h.running, r.About)
	if !found || session.IsShared(r) || r.Type != ledger.Voided && r.Outcome != ledger.Failed {
		return nil
	}
	return h.store.Update(ctx, store.Written, func(tx store.Tx) (err error) {
		if r.Type == ledger.Voided {
			past.pairing = session.PairingOf(e)
			return past.undo(tx, new(ledger.Body))
		}
		_, err = limit.Release(tx, past.onError...)
		return err
	})
}

// Notice shows this policy's detectors a record as it happened, and returns the findings that this raised.
func (h *History) Notice(ctx context.Context, r *ledger.Record) (raised []watch.Finding, err error) {
	err = h.store.Update(ctx, store.Written, func(tx store.Tx) (err error) {
		raised, err = findings.See(tx, &h.Policy.Watch, r)
		return err
	})
	return raised, err
}

// Charges returns what this policy would have charged a recorded call, whatever its decision. It stores nothing.
func (h *History) Charges(ctx context.Context, r *ledger.Record) ([]*limit.Charge, error) {
	c := h.newCall(ctx, eventOf(r))
	c.inputs.project.isPast = true
	err := asRun{}.judge(c)
	return c.charges, err
}
