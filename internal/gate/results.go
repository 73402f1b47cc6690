package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/check/shape"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// result is one attempt to judge a tool's result.
type result struct {
	gate     *Gate
	event    *event.Event
	sent     *event.Event // the event before screening
	call     session.OpenCall
	pairing  session.Pairing
	controls store.ReadSet // the pins that it is judged by
	decision event.Decision
	outcome  string
	timedOut bool // by the host's word, or by that of the failure itself
	facts    session.FactUpdate
	listedIn *session.Session // as it was when the facts that a list may replace were read
	vouched  []string         // the digests of what `trust` gave
	trusted  []string         // the same values, for the note
	noted    *origin.Note
	sighted  provenance.Sighting
	screened screened
	shape    *shape.Shape
	record   *draft
	arrived  int64 // by the clock of files
	endsRun  bool  // its call could change files
}

// report checks a result, and takes facts from it or gives back its charges.
func (g *Gate) report(ctx context.Context, e *event.Event) (d event.Decision, err error) {
	sent, arrived := e, project.Now()
	e, screened := g.screenResult(ctx, e)
	pairing := session.PairingOf(e)
	err = g.untilSettled(e, func() error {
		if err := admission.Run(ctx); err != nil {
			return err
		}
		state := g.store.View(ctx)
		o, found, err := session.FindCall(state, pairing)
		if err != nil {
			return err
		} else if !found || e.Tool != "" && !slices.Contains(o.Tools, e.Tool) {
			d, err = g.reportStray(ctx, e, screened)
			return err
		}
		r := &result{gate: g, event: e, pairing: pairing, sent: sent, call: o, screened: screened, arrived: arrived}
		r.controls = store.ReadSet{Reader: state, Memory: g.cachedControls}
		if err := r.judge(state); err != nil {
			g.cachedControls.Purge()
			return err
		}
		if r.listedIn, err = r.facts.Prepare(state, e); err != nil {
			return err
		}
		r.record = g.draftOf(e, &r.decision, ledger.Body{Sandbox: e.Sandbox, Shape: r.shape})
		r.record.header = ledger.Header{About: o.Record, Outcome: r.outcome}
		err = g.store.Update(ctx, r.durability(), r.commit, r.controls.Plan, g.planEvent(e), r.plan)
		if r.endsRun {
			project.AwaitStamps(arrived)
		}
		d = r.decision
		return err
	})
	return d, err
}

// reportStray answers a result that no call awaits.
func (g *Gate) reportStray(ctx context.Context, e *event.Event, s screened) (event.Decision, error) {
	if !e.Host.IsObserver() {
		return g.refuse(ctx, e, event.RequestInvalid,
			"No allowed call awaits this result. It needs the id, caller, session and tool of one.")
	}
	d, err := g.pass(ctx, e, s)
	if e.Host.Resends {
		d = g.recallWithheld(ctx, e, d)
	}
	switch {
	case err != nil || !d.Allowed():
		return d, err
	case e.Host.Resends:
		return d, g.noteResentResult(ctx, e)
	}
	return d, g.NoteRead(ctx, e)
}

// judge passes a result if it fits one of the calls that have its id.
func (r *result) judge(state store.Reader) (err error) {
	budget := new(expr.Budget)
	for _, name := range r.call.Tools {
		definition := r.call.Definition
		if definition == nil {
			if definition, _, err = r.gate.catalog().DefinitionOf(&r.controls, r.event, name); err != nil {
				return err
			}
		}
		tool := r.toolOf(name, definition)
		scope := &expr.Scope{
			Tool: name, Now: state.Now(), Caller: &r.event.Caller, Machine: r.gate.machine, Budget: budget,
		}
		r.judgeAs(tool, scope)
		r.decision.Tool, r.shape = name, r.shapeAs(tool)
		r.facts = r.updateOfFacts(tool, scope)
		if r.decision.Allowed() && r.outcome == ledger.Succeeded {
			if err := r.vouch(tool, scope, state); err != nil {
				return err
			}
		}
		if r.decision.Allowed() {
			if r.gate.Policy.UsesTrust {
				r.sighted = sight(scope)
			}
			if r.gate.Policy.UsesOrigins {
				r.noted = r.noteResult(tool, scope)
			}
			break
		}
	}
	if r.event.Restarted {
		r.note(restarted, "the tool has paused itself, so this call counts unless its restart takes its place")
	}
	if r.call.Shared {
		r.vouched, r.call.Releasable = nil, nil
		r.note(session.SharedID,
			"several calls have this id, so the result gives no fact or trust, and releases no charge")
	}
	if r.outcome != ledger.Failed || r.event.Restarted { // a tool may have acted before its pause
		r.call.Releasable = nil
	}
	return nil
}

// toolOf returns a tool as it was classified for the result's call.
func (r *result) toolOf(name string, definition *tooldef.Definition) *policy.Tool {
	p := r.gate.Policy
	tool := p.Tool(name, definition)
	if !p.Classifies(name) {
		return tool
	}
	parsed, _ := p.Sizes.Loose().Parse(r.call.Arguments) // without them, the result is only text
	args, _ := parsed.(map[string]any)
	return p.Classified(tool, name, r.event.Host.Hook, definition, args)
}

// sight notes the words of a result, or of its text if it was not parsed.
func sight(scope *expr.Scope) provenance.Sighting {
	if _, isUnread := scope.Result.(error); isUnread {
		return provenance.Sight([]any{scope.Text})
	}
	return provenance.Sight([]any{scope.Result})
}

// updateOfFacts returns what the result does to the facts. Unless the tool clearly failed,
// each fact that the result might have replaced either gets its new value or becomes stale.
func (r *result) updateOfFacts(tool *policy.Tool, scope *expr.Scope) session.FactUpdate {
	switch {
	case r.outcome == ledger.Failed:
		return nil
	case r.call.Shared, r.timedOut, r.decision.Reason == event.RequestInvalid:
		return r.gate.updateForUnread(r.event, r.call)
	case r.decision.Allowed() && r.outcome == ledger.Succeeded:
		return r.learn(tool, scope)
	}
	return r.learn(tool, scope).WithoutValues()
}

// judgeAs decides the result as that of one tool.
func (r *result) judgeAs(tool *policy.Tool, scope *expr.Scope) {
	e := r.event
	r.decision, r.outcome = passing(e), ledger.Unclear
	r.decision.Result, r.decision.Whole = e.Result, e.Whole
	if e.Result == nil && e.Whole == nil && e.Text != "" {
		r.decision.Text = &e.Text
	}
	structured, err := r.read(tool, scope)
	if err != nil {
		r.decision = denial(e, event.RequestInvalid, invalidMessage(fmt.Errorf("in the result, %w", err)))
		return
	}
	r.outcome = r.classify(scope)
	r.timedOut = e.Timeout || r.outcome == ledger.Failed && reportsLostAnswer(e)
	if r.timedOut {
		r.outcome = ledger.Unclear
	}
	r.screened.apply(e, &r.decision)
	if !r.decision.Allowed() || r.outcome == ledger.Failed || r.timedOut {
		return
	}
	if err := r.checkOutput(tool, structured, scope.Result); err != nil {
		message := fmt.Sprintf("The result does not fit the tool's output schema: %v.", err)
		if !r.gate.isDry("") {
			r.decision = denial(e, event.ResultInvalid, message)
			return
		}
		r.decision.DryRun = event.Deny
		o := objection{verdict: event.Deny, reason: event.ResultInvalid, dry: true, message: message}
		r.decision.Evaluations = append(r.decision.Evaluations, o.evaluation())
	}
}

// read fills in args, result and text, if anything will look at them. It
// returns the result as it was before any text was parsed.
func (r *result) read(tool *policy.Tool, scope *expr.Scope) (structured any, err error) {
	e, sizes := r.event, r.gate.Policy.Sizes.Loose()
	if len(e.Result) > sizes.Bytes || len(e.Text) > sizes.Bytes {
		return nil, sizes.TooLarge()
	}
	if !tool.ReadsResult() && tool.Output == nil && r.gate.Policy.Error == nil && !r.gate.Policy.TracesValues() {
		return nil, nil
	}
	args, _ := sizes.Parse(r.call.Arguments) // absent if the policy did not need them then
	scope.Args, _ = args.(map[string]any)
	if tool.Arguments != nil {
		scope.Declared = tool.Arguments
	}
	scope.Text = e.Text
	if e.Result != nil {
		if structured, err = sizes.Parse(e.Result); err != nil {
			return nil, err
		}
		text, isText := structured.(string)
		if !isText || e.Text != "" {
			scope.Result = structured
			if e.Text == "" {
				scope.Text = string(e.Result)
			}
			return structured, nil
		}
		scope.Text = text
	}
	scope.Result, err = parseText(scope.Text, tool.Format, sizes)
	if err != nil {
		// As text it would seem to lack every field, and a list of what is forbidden would seem empty.
		unread := fmt.Errorf("the result was not parsed, because %w", err)
		scope.Result = unread
		r.note("result", unread.Error())
	}
	return structured, nil
}

// classify returns how the call ended.
func (r *result) classify(scope *expr.Scope) string {
	switch {
	case r.event.Timeout:
		return ledger.Unclear
	case r.event.Failed:
		return ledger.Failed
	case r.gate.Policy.Error == nil:
		return ledger.Succeeded
	}
	isError, err := r.gate.Policy.Error.Bool(scope)
	switch {
	case err != nil:
		r.note("error", "the result gives no fact, because `error` could not be evaluated: "+err.Error())
		return ledger.Unclear
	case isError:
		return ledger.Failed
	}
	return ledger.Succeeded
}

// note tells the operator something that does not stop the result.
func (r *result) note(about, rationale string) {
	r.decision.Evaluations = append(r.decision.Evaluations,
		event.Evaluation{Rule: about, Verdict: event.Allow, Rationale: rationale})
}

// durability returns how durable the commit must be. It needs no sync if losing it would lose only a record of the
// outcome.
func (r *result) durability() store.Durability {
	if len(r.facts) == 0 && len(r.vouched) == 0 && len(r.screened.redacted) == 0 && len(r.call.Releasable) == 0 {
		return store.Written
	}
	return store.Synced
}

func (r *result) commit(tx store.Tx) error {
	if holds, err := r.controls.Validate(tx); !holds {
		return cmp.Or(err, session.ErrStale)
	}
	s, err := session.Load(tx, r.event)
	if err != nil {
		return err
	}
	if r.listedIn != nil && r.listedIn.Version != s.Version {
		return session.ErrStale
	}
	// Nothing after this may ask for another attempt: a rollback does not put a ticket's call back.
	if err := session.CloseCall(tx, r.pairing, r.call); err != nil {
		return err
	}
	if err := errors.Join(r.informSession(tx, s), session.NoteWithheld(tx, r.pairing, &r.decision)); err != nil {
		return err
	}
	released, err := limit.Release(tx, r.call.Releasable...)
	if err != nil {
		return err
	}
	r.record.body.Released = released
	return r.record.appendAnswer(tx, &r.decision)
}

// informSession stores what the result means for later calls.
func (r *result) informSession(tx store.Tx, s *session.Session) error {
	if !s.Made(r.call) {
		return nil
	}
	if r.isPause() {
		if err := r.notePause(tx, s); err != nil {
			return err
		}
	}
	// Under a shared id, this may be the other call's result, so the change stays open. So does a paused call's.
	wasChanging := !r.call.Shared && !r.isPause() && s.CloseChanges(r.call.Record)
	if wasChanging || len(r.facts) > 0 {
		if err := s.Learn(tx, r.event, r.facts, r.call.Record); err != nil {
			return err
		}
	}
	err := errors.Join(r.endRun(tx), r.gate.noteRedacted(tx, r.event, r.screened),
		session.KeepTrust(tx, r.event, r.decision.Tool, r.call, r.vouched, r.sighted),
		r.gate.keepNote(tx, r.event, r.noted))
	if err != nil || r.call.Shared {
		return err
	}
	return r.gate.endInTranscript(tx, r.event, r.call.Record, r.outcome)
}

// pair works out what pairs the call with its result. The host reports the arguments that run.
func (c *call) pair() {
	c.sent = session.PairingOf(c.event)
	c.running = c.sent
	if c.arguments != nil && !bytes.Equal(c.arguments, c.event.Arguments) {
		changed := *c.event
		changed.Arguments = c.arguments
		c.running = session.PairingOf(&changed)
	}
}

// awaitResult stores an allowed call until its result comes.
func (c *call) awaitResult(tx store.Tx, d *event.Decision, number int64) error {
	o := session.OpenCall{Record: d.Record, Number: number, Releasable: c.releasable(), Definition: c.definition}
	o.Spent = c.spent(d.Record)
	if c.deliveryDigest != "" {
		o.Delivery = &session.Delivery{Digest: c.deliveryDigest, Time: tx.Now().UTC(), Message: d.Question}
	}
	if c.event.Host.Ticket != nil || c.tool.ReadsResult() || c.policy.Error != nil {
		o.Arguments = c.arguments
	}
	return session.Await(tx, c.running, o)
}
