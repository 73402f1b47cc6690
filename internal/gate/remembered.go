package gate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/check/mask"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// This file applies the approvals that a person gave for later calls too.

// rememberedRule names the evaluation which says that a value counted as the user's.
const rememberedRule = "remembered"

// isRememberable reports whether an answer to the objection can hold for a repeat of the call. What a limit or a hold
// objects to is the repeating itself, and one person must not set the term for a whole quorum.
func (o *objection) isRememberable() bool {
	return o.reason == event.RuleFailed && !o.isHold && o.check.Quorum <= 1
}

// subjectsOf returns what must have been approved for an ask to be covered: the exact call, with the rule, its
// approvers, its words, its shown values and the marks that stood. An approver has not seen an ask that differs in one.
// The words of the rule `origin` change as values leave doubt, so each value in doubt is a subject in their place.
func (c *call) subjectsOf(o *objection, approvers []string) []string {
	parts := []any{c.approvalKey(), o.check.ID, strings.Join(approvers, "\n")}
	if o.check != &originCheck {
		parts = append(parts, o.message)
	}
	if shown, has := c.shown[o.check.ID]; has {
		parts = append(parts, shown.digest)
	}
	for _, m := range c.inputs.marksRead() {
		if m.SetBy != 0 {
			parts = append(parts, m.Digest, strconv.FormatInt(m.SetBy, 10))
		}
	}
	subjects := []string{store.Digest(parts)}
	for _, doubt := range o.doubtKeys {
		subjects = append(subjects, store.Digest([]any{subjects[0], doubt}))
	}
	return subjects
}

// noteDoubts gives an objection of the rule `origin` its values in doubt. Only those that an approver is told of, and
// sees unmasked, can come to count as the user's.
func (o *objection) noteDoubts(doubts []origin.Finding, m *mask.Mask) {
	for i, f := range doubts {
		o.doubtKeys = append(o.doubtKeys, traceKey(f.Value))
		isShown := i < origin.MaxShown && len(f.Value) <= provenance.MaxValue && m.Text(f.Value) == f.Value
		if isShown && !origin.IsSiteKey(f.Value) && !slices.Contains(o.doubted, f.Value) {
			o.doubted = append(o.doubted, f.Value)
		}
	}
}

// recallAnswers allows each ask that has a remembered answer. It is part of the transaction.
func (c *call) recallAnswers(tx store.Tx) error {
	for i := range c.objections {
		o := &c.objections[i]
		m, err := c.recallAnswer(tx, o)
		if err != nil {
			return err
		}
		if m != nil {
			o.verdict = event.Allow
			o.rationale += "; " + c.describeMemory(m.Remembered)
			c.restOn(m.Remembered)
			c.recalled = append(c.recalled, m.Remembered)
		}
	}
	return nil
}

// recallAnswer returns the remembered answer to an objection, or nil.
func (c *call) recallAnswer(tx store.Tx, o *objection) (m *approval.Memory, err error) {
	if !o.isAsk() || !o.isRememberable() {
		return nil, nil
	}
	for _, subject := range c.askOf(o).Subjects {
		m, err = approval.Recall(tx, c.event, subject)
		if m == nil {
			return nil, err
		}
	}
	return m, nil
}

// restOn notes for the record that the decision relies on a remembered answer, and reports whether that is new.
func (c *call) restOn(answer ledger.Remembered) (isNew bool) {
	isNew = !slices.ContainsFunc(c.remembered, func(known ledger.Remembered) bool {
		return known.Approval == answer.Approval && known.Rule == answer.Rule
	})
	if isNew {
		c.remembered = append(c.remembered, answer)
	}
	return isNew
}

// restsOnlyOnOthers reports that the decision relies on remembered answers, none of which was given to this request.
func (c *call) restsOnlyOnOthers(r *approval.Request) bool {
	isIts := func(answer ledger.Remembered) bool { return answer.Approval == r.ID }
	return len(c.remembered) > 0 && !slices.ContainsFunc(c.remembered, isIts)
}

func (c *call) describeMemory(answer ledger.Remembered) string {
	text := "approved by " + answer.By
	if answer.Approval != "" {
		text += " in " + answer.Approval
	}
	return c.record.mask.Text(text + ", and remembered " + answer.Span())
}

// isRemembered reports whether an approver has had a value, or an origin.SiteKey, remembered for this caller. It notes
// each one that is, for the commit. If the state fails, it leaves that in stateErr.
func (w *evalInputs) isRemembered(value string) bool {
	if w.mayRecall == nil {
		found, err := approval.MayRecall(w.state, &w.event.Caller)
		w.mayRecall = new(w.check(err) == nil && found)
	}
	if !*w.mayRecall {
		return false
	}
	subject := approval.ValueSubject(value)
	if slices.Contains(w.rememberedValues, subject) {
		return true
	}
	m, err := approval.Recall(w.state, w.event, subject)
	if w.check(err) != nil || m == nil {
		return false
	}
	w.rememberedValues = append(w.rememberedValues, subject)
	return true
}

// confirmValues returns session.ErrStale if a value that counted as the user's no longer does. Otherwise it adds an
// evaluation for each answer that the values rest on. It is part of the transaction.
func (c *call) confirmValues(tx store.Tx) error {
	for _, subject := range c.inputs.rememberedValues {
		m, err := approval.Recall(tx, c.event, subject)
		if err != nil {
			return err
		} else if m == nil {
			return session.ErrStale
		}
		isNew := c.restOn(m.Remembered)
		if isNew {
			rationale := "a value counts as the user's: " + c.describeMemory(m.Remembered)
			c.object(objection{verdict: event.Allow, detector: rememberedRule, rationale: rationale})
		}
	}
	return nil
}

// planRemembered makes the reads of confirmValues and recallAnswers.
func (c *call) planRemembered(tx store.Tx) {
	for _, subject := range c.inputs.rememberedValues {
		_, _ = approval.Recall(tx, c.event, subject)
	}
	for _, ask := range c.asks() {
		for _, subject := range ask.Subjects {
			_, _ = approval.Recall(tx, c.event, subject)
		}
	}
}
