package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// Approval explains the call that made a request for approval.
func (x *Explainer) Approval(ctx context.Context, id string) (*Explanation, error) {
	request, err := approval.Get(x.gate.View(ctx), id)
	if errors.Is(err, approval.ErrNoRequest) { // it may have been swept
		request.Record, err = ledger.FirstOfApproval(ctx, x.gate.View(ctx), id)
		if err == nil && request.Record == 0 {
			err = approval.ErrNoRequest
		}
	}
	if err != nil {
		return nil, err
	}
	return x.Record(ctx, request.Record)
}

// Record explains the decision in a record.
func (x *Explainer) Record(ctx context.Context, number int64) (*Explanation, error) {
	stored, err := ledger.Stored(x.gate.View(ctx), number)
	if err != nil {
		return nil, err
	}
	r, err := ledger.Open(stored)
	if err == nil {
		err = new(ledger.Erasures).Check(ctx, x.gate.View(ctx), &r)
	}
	if err != nil {
		return nil, err
	}
	if r.Decision == "" {
		return nil, noDecision(&r)
	}
	e := &Explanation{
		Record: r.Number, Time: r.Time, Tool: r.Tool, Arguments: r.Arguments, Verdict: r.Decision,
		Reason: r.Reason, Rule: r.Rule,
		DryRun: r.DryRun, Approval: r.Approval, Causes: []Cause{}, PolicyChanged: r.Policy != x.gate.Policy.Digest,
	}
	kept, unread := x.gate.PolicyText(ctx, r.Policy)
	then := pastPolicy{kept.Text, e.PolicyChanged}
	e.PolicyRecord, e.Passed = kept.Record, x.passedThen(r.Checked, then)
	e.Summary = summary(e, was)
	isCall := r.Type == string(event.Call)
	if !isCall {
		e.Summary = fmt.Sprintf("The %s event %s.", r.Type, was[r.Decision])
	}
	again := new(gate.Forecast)
	if isCall && !r.IsErased {
		if again, err = x.gate.Review(ctx, &r); err != nil {
			return nil, err
		}
	}
	caller := event.Caller{Agent: r.Agent, User: r.User, Grants: r.Grants}
	advice := adviser{x.policy, x.gate.View(ctx), r.Tool, x.policy.Tool(r.Tool, nil), caller, r.Read}
	if again.Tool != nil {
		advice.tool = again.Tool
	}
	for _, o := range x.objectionsOf(&r, again.Objections) {
		c := advice.cause(o)
		if r.IsErased || !isCall && o.Reason != event.ContentBlocked || e.PolicyChanged && isSettled(o, again) {
			c.Changes = nil
		}
		if o.Check != nil {
			c.Place, c.Written = then.quote(o.Check.ID, c.Place)
		}
		e.Causes = append(e.Causes, c)
	}
	e.dropRepeats()
	if e.PolicyChanged {
		e.Notes = append(e.Notes, noteOnChange(kept, unread))
	}
	e.Notes = append(e.Notes, x.notesOn(ctx, &r)...)
	if isCall && !e.PolicyChanged {
		e.noteEntry(x.policy)
	}
	return e, nil
}

func noDecision(r *ledger.Record) error {
	if r.About > 0 {
		return fmt.Errorf("record %d (%s) holds no decision; it follows from the call in record %d",
			r.Number, r.Type, r.About)
	}
	return fmt.Errorf("record %d (%s) holds no decision; `tollbar ledger show --type call` lists the calls",
		r.Number, r.Type)
}

// isSettled reports whether today's policy has dropped an objection, so that there is nothing left to change.
func isSettled(o gate.Objection, again *gate.Forecast) bool {
	if o.Check != nil {
		return slices.Contains(again.Decision.Checked, event.Check{ID: o.Check.ID, Held: true})
	}
	isSame := func(other gate.Objection) bool { return other.Reason == o.Reason }
	return !slices.ContainsFunc(again.Objections, isSame)
}

// objectionsOf returns a record's objections. Those of a review add what the record does not keep.
func (x *Explainer) objectionsOf(r *ledger.Record, reviewed []gate.Objection) (all []gate.Objection) {
	for _, e := range r.Evaluations {
		o := gate.Objection{Evaluation: e, Reason: event.Reason(e.Rule)}
		if e.Rule == r.Rule && r.Decision != event.Allow {
			o.Reason, o.Message = r.Reason, r.Message
		}
		isIts := func(c event.Check) bool { return !c.Held && (c.ID == e.Rule || strings.HasSuffix(c.ID, "/"+e.Rule)) }
		if i := slices.IndexFunc(r.Checked, isIts); i >= 0 {
			o.Check = checkByID(x.policy, r.Checked[i].ID)
			if o.Check == nil {
				o.Check = &policy.Check{Name: e.Rule, ID: r.Checked[i].ID}
			}
		} else if slices.Contains(r.Detected, e.Rule) {
			o.Reason = event.ContentBlocked
		}
		all = append(all, withCause(o, reviewed))
	}
	isDecisive := func(o gate.Objection) bool { return o.Verdict == r.Decision && !o.DryRun }
	if r.Decision != event.Allow && !slices.ContainsFunc(all, isDecisive) { // a stage leaves only its message
		o := gate.Objection{Reason: r.Reason, Message: r.Message}
		o.Evaluation = event.Evaluation{
			Rule: cmp.Or(r.Rule, string(r.Reason)), Verdict: r.Decision, Rationale: r.Message,
		}
		if r.IsErased {
			o.Rationale = "the record no longer says"
		}
		all = append(all, o)
	}
	return all
}

// withCause gives a recorded objection the cause that a review found, if that is of the same expression. A record that
// has only the expression, as those of the first release do, also gets its words.
func withCause(o gate.Objection, reviewed []gate.Objection) gate.Objection {
	for _, again := range reviewed {
		if again.Rule != o.Rule || again.Cause == nil {
			continue
		}
		if rest, hasNoWords := strings.CutPrefix(o.Rationale, again.Expression+" is false"); hasNoWords {
			o.Rationale, o.Expression = again.Cause.Text+rest, again.Expression
		}
		if o.Expression == again.Expression && strings.HasPrefix(o.Rationale, again.Cause.Text) {
			o.Cause = again.Cause
		}
	}
	return o
}

func (x *Explainer) notesOn(ctx context.Context, r *ledger.Record) (notes []string) {
	if r.IsRemoved {
		notes = append(notes, "The record's body is gone, and no erasure names it. Run `tollbar ledger verify`.")
	} else if r.IsErased {
		notes = append(notes, "The record's body has been erased, with the call's arguments and the reasons.")
	}
	if r.DelegatedToHost {
		notes = append(notes, "The host's own prompt asked the user.")
	}
	if request, err := approval.Get(x.gate.View(ctx), r.Approval); err == nil { // an old one has been swept
		notes = append(notes, fmt.Sprintf("Request %s is %s.", request.ID, request.Status))
	}
	return notes
}
