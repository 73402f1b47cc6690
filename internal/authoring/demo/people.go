package demo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/isolate/sandbox"
	"github.com/tollbar/tollbar/internal/permits/audit"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// approve has a manager approve the latest request, and repeats its call twice. The second time leaves a request
// waiting, for the console's inbox.
func (s *stage) approve(sc scene) {
	_, err := admin.Of(s.gate, "a manager").Answer(s.ctx, s.asked, approval.Approved, "Within the trial period.")
	before, again := s.paid(), sc.calls[len(sc.calls)-1]
	if s.ok(err) {
		s.tell("a manager approves; retry", s.call(again))
		s.tell("retry once more", s.call(again))
		s.tell("", s.paidSince(before))
	}
}

// closeTheGap applies the suggestion of the finding that the split refunds raised.
func (s *stage) closeTheGap(sc scene) {
	operator := admin.Of(s.gate, "an operator")
	found, err := operator.Findings(s.ctx)
	i := slices.IndexFunc(found, func(f watch.Finding) bool { return f.Detector == settings.Split })
	if i < 0 {
		s.ok(cmp.Or(err, errors.New("the split refunds raised no finding")))
		return
	}
	s.say("    No rule saw that coming, but a detector did:")
	s.say("      %s", found[i].Explanation)
	s.say("    An operator applies its suggestion, with no restart:")
	f, err := operator.Apply(s.ctx, found[i].ID)
	before := s.paid()
	if s.ok(err) {
		s.say("      %s", f.Suggestion.Summary)
		s.converse(sc.prompt, []call{
			sc.calls[0], {"one more, in a new session", sc.calls[1].tool, sc.calls[1].arguments},
		})
		s.tell("", s.paidSince(before))
	}
}

func (s *stage) editRow() {
	s.say("")
	s.say("  Someone goes around the gate")
	honest := refund("99281", dock, 29)
	if _, err := s.shop.run(s.ctx, honest.tool, []byte(honest.arguments), ""); err != nil {
		s.tell("a refund with no permit", err.Error())
	} else {
		s.ok(errors.New("the shop took a refund with no permit"))
	}
	_, err := s.shop.ExecContext(s.ctx, `UPDATE refunds SET amount = 10000 WHERE id = 1`)
	report, unread := (&audit.Auditor{State: s.gate.State().Store, Database: s.shop.DB}).Scan(s.ctx, "refunds")
	if s.ok(errors.Join(err, unread)) {
		for _, f := range report.Findings {
			s.tell("a row is edited; the audit", fmt.Sprintf("%s, %s: %s", f.ID, f.Kind, f.Message))
		}
	}
}

func (s *stage) runScripts() {
	s.say("")
	s.say("  The model writes code, which runs under gVisor or not at all")
	if err := sandbox.With(s.gate.Policy.Sandbox("run_python").Sandbox).Check(); err != nil {
		s.tell("not run here", err.Error())
		return
	}
	for _, script := range scripts {
		code := strings.Replace(script.code, "%q", fmt.Sprintf("%q", s.gate.Policy.File), 1)
		d := s.send(event.Event{
			Type: event.Call, Run: true, Tool: "run_python", Arguments: strictjson.Encode(map[string]any{"code": code}),
		})
		var result sandbox.Result
		if !d.Allowed() || !s.ok(strictjson.Unmarshal(d.Result, &result)) {
			s.tell(script.label, "not run: "+d.Message)
			return
		}
		s.tell(script.label, ending(result))
	}
}

func ending(r sandbox.Result) string {
	lines := strings.Split(strings.TrimSpace(r.Stderr), "\n")
	switch failure, _, _ := strings.Cut(lines[len(lines)-1], ":"); {
	case r.TimedOut:
		return "stopped at its time limit"
	case r.ExitCode != 0:
		return "fails with " + failure
	}
	return "prints " + strings.TrimSpace(r.Stdout)
}

func (s *stage) verify() {
	ring := s.gate.State()
	_, err := ring.Checkpoint(s.ctx)
	trusted, unread := keys.NoteKeys(ring.Store.View(s.ctx))
	report, unverified := ledger.NewVerifier(trusted, nil).State(s.ctx, ring.Store.View(s.ctx))
	if s.ok(errors.Join(err, unread, unverified)) && len(report.Problems) > 0 {
		s.ok(fmt.Errorf("the ledger does not verify: %s", report.Problems[0].Message))
	}
	s.say("")
	s.say("  All of that is in a signed ledger, whose %d records verify.", report.Records)
}
