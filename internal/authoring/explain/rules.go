package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/mark"
)

// ofCheck returns what would remove the objection of a rule or a limit.
func (a adviser) ofCheck(o gate.Objection) []Change {
	place := policy.Place{File: o.Check.File, Line: o.Check.Line}
	limit := limitByID(a.policy, o.Check.ID)
	switch {
	case o.Verdict == event.Allow, o.Verdict == event.Unknown:
		return nil
	case place.Line == 0:
		return a.ofBuiltIn(o)
	case place.File == gate.SuggestionFile:
		return []Change{
			{Text: "this is the applied suggestion of a finding; " +
				"dismiss that to take it back", Run: "tollbar findings list"},
		}
	case limit != nil && o.Reason != event.RuleError:
		return a.ofLimit(limit, o.Rationale)
	case o.Reason == event.RuleError:
		return []Change{
			{Place: place, Text: "a check that cannot be made denies; " +
				"give it what it lacks, or have it test for that first"},
		}
	case strings.Contains(o.Rationale, "`ask: true`"):
		return []Change{{Place: place, Text: "stop asking for every call of the tool", Write: "ask: false"}}
	}
	if o.Cause != nil && o.Cause.IsConcern && o.Cause.Remedy.Text != "" {
		remedy := o.Cause.Remedy
		if remedy.Var == "samples" {
			remedy.Text += ", but only if it holds no real secret: the model could then read it"
		}
		return []Change{{Place: a.policy.PlaceOfVar(remedy.Var), Text: remedy.Text}}
	}
	changes := a.ofMarks(o.Rationale)
	if o.Cause != nil && o.Cause.Remedy.Text != "" {
		changes = append(changes, a.ofRemedy(o.Cause.Remedy))
	}
	if o.Verdict == event.Deny && o.Check.Else == event.Deny {
		changes = append(changes,
			Change{Place: place, Text: "have the rule ask a person in place of denying", Write: "else: ask"})
	}
	if changes == nil {
		changes = []Change{{Place: place, Text: "change the rule, or narrow it with `when`"}}
	}
	return a.withoutPresets(changes, o.Check.Name)
}

// ofMarks returns what would end the marks that a rationale names.
func (a adviser) ofMarks(rationale string) (changes []Change) {
	if a.read == nil {
		return nil
	}
	for _, read := range a.read.Marked {
		if read.SetBy == 0 || !strings.Contains(rationale, fmt.Sprintf("the mark %q", read.Name)) {
			continue
		}
		text := fmt.Sprintf("the call in record %d set the mark %s until %s; wait, or clear it",
			read.SetBy, read.Name, localTime(read.Until))
		change := Change{Place: a.policy.PlaceOfMark(read.Name), Text: text, Run: "tollbar marks list"}
		if m, stands, _ := mark.Standing(a.state, read.Digest); stands { // otherwise the list has to do
			change.Run = "tollbar marks clear " + m.ID
		}
		changes = append(changes, change)
	}
	return changes
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func (a adviser) ofRemedy(r expr.Remedy) Change {
	fact := a.policy.Facts[r.Fact]
	switch {
	case r.Var != "":
		return Change{Place: a.policy.PlaceOfVar(r.Var), Text: r.Text}
	case fact == nil:
		return Change{Place: a.policy.PlaceIn(r.In, r.Offset), Text: r.Text}
	case fact.File != nil:
		return Change{Place: policy.Place{File: fact.File.Path}, Text: r.Text}
	case fact.From != nil:
		return Change{
			Text: fmt.Sprintf("facts.%s comes from the results of %s in the same session",
				r.Fact, strings.Join(fact.From, " or ")),
		}
	}
	return Change{Text: r.Text + ", at its source"}
}

// withoutPresets replaces the changes to a preset, which nobody can edit, by one to the policy's own file.
func (a adviser) withoutPresets(changes []Change, rule string) (editable []Change) {
	for _, c := range changes {
		if !strings.HasPrefix(c.File, "preset:") {
			editable = append(editable, c)
		}
	}
	if len(editable) == len(changes) {
		return changes
	}
	text := fmt.Sprintf("write a rule named %s, which replaces the preset's; `tollbar lint --print` shows that one",
		yamlWord(rule))
	return append(editable, Change{Place: policy.Place{File: a.policy.File}, Text: text})
}

// ofBuiltIn returns what would remove the objection of a rule that no policy writes.
func (a adviser) ofBuiltIn(o gate.Objection) []Change {
	switch {
	case o.Check.ID == origin.Rule:
		return a.ofOrigin()
	case strings.HasPrefix(o.Check.ID, "fd_"):
		return ofFinding(o.Rule)
	}
	return nil
}
