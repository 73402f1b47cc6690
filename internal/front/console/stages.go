package console

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// explained is a record, in the order of the pipeline.
type explained struct {
	Stages []stage
	Checks []check
	Facts  []fact
	Read   *ledger.Read
	// How many values the rules traced to a trusted source, and how many they could not.
	Trusted, Doubted int
}

type stage struct {
	Name    string
	State   string // passed, stopped, asked, noted or skipped
	reasons []event.Reason
}

// check is a rule, a limit or a detector that applied.
type check struct {
	Name, Source string
	Objection    *event.Evaluation
	Charge       *ledger.Charge

	// On a record's page, it is also shown as it was written.
	Written, Link string
	Place         policy.Place
	Counter       string         // a link to it, if it is a limit
	GivenBack     *ledger.Record // what gave its charge back
	id            string
}

type fact struct {
	ledger.Fact
	Origin string
}

// explainRecord lays a record out by the pipeline's stages. It quotes the policy that decided, unless that is nil.
func explainRecord(r *ledger.Record, p *policy.Text) (e explained) {
	if p == nil {
		p = new(policy.Text)
	}
	if r.Type == string(event.Call) && !r.IsErased {
		e.Stages = stagesOf(r)
	}
	objections := slices.Clone(r.Evaluations)
	for _, checked := range r.Checked {
		c := check{Name: checked.ID, Source: p.Checks[checked.ID].Condition, id: checked.ID}
		isIts := func(o event.Evaluation) bool {
			return o.Rule == checked.ID || strings.HasSuffix(checked.ID, "/"+o.Rule)
		}
		if i := slices.IndexFunc(objections, isIts); !checked.Held && i >= 0 {
			c.Objection = new(objections[i])
			objections = slices.Delete(objections, i, i+1)
			if strings.HasPrefix(c.Objection.Rationale, c.Source) {
				c.Source = ""
			}
		} else if !checked.Held {
			c.Objection = &event.Evaluation{Verdict: event.Deny}
		}
		if i := slices.IndexFunc(r.Charges, func(ch ledger.Charge) bool { return ch.Limit == checked.ID }); i >= 0 {
			c.Charge = &r.Charges[i]
		}
		c.Name = strings.TrimPrefix(c.Name, r.Tool+"/")
		e.Checks = append(e.Checks, c)
	}
	for _, o := range objections {
		e.Checks = append(e.Checks, check{Name: o.Rule, Objection: &o})
	}
	e.Read = r.Read
	if r.Read != nil {
		for _, f := range r.Read.Facts {
			e.Facts = append(e.Facts, fact{f, cmp.Or(p.Facts[f.Name], "from a source in an earlier policy")})
		}
		for _, isTrusted := range r.Read.Trusted {
			if isTrusted {
				e.Trusted++
			}
		}
		e.Doubted = len(r.Read.Trusted) - e.Trusted
	}
	return e
}

// quoteChecks gives each check its lines in the policy that decided.
func (e *explained) quoteChecks(p policyPage) {
	for i := 0; i < len(e.Checks) && p.Text != nil; i++ {
		c := &e.Checks[i]
		c.Place = p.Text.Checks[c.id].Place
		c.Written, c.Link = p.Text.Excerpt(c.Place), Path+"/policies/"+p.Digest+"#"+lineID(c.Place)
	}
}

// stagesOf says how a call fared at each stage, by the reason for its decision.
func stagesOf(r *ledger.Record) []stage {
	stages := []stage{
		{Name: "Request", reasons: []event.Reason{event.RequestInvalid, event.Unavailable}},
		{Name: "Caller", reasons: []event.Reason{event.Frozen}},
		{Name: "Allowlist", reasons: []event.Reason{event.ToolNotAllowlisted, event.ToolChanged}},
		{Name: "Schema", reasons: []event.Reason{event.ArgumentsInvalid, event.SchemaMissing}},
		{Name: "Grants", reasons: []event.Reason{event.GrantMissing}},
		{Name: "Screening", reasons: []event.Reason{event.ContentBlocked}},
		{Name: "Rules and limits", reasons: []event.Reason{event.RuleFailed, event.RuleError, event.LimitExceeded}},
	}
	rules := len(stages) - 1
	at := slices.IndexFunc(stages, func(s stage) bool { return slices.Contains(s.reasons, r.Reason) })
	// Two refusals share their reasons with the first stages, but come after the rules.
	if r.Reason == event.Frozen && r.Rule != "" {
		stages, at = append(stages, stage{Name: "Session"}), rules+1
	} else if at == 0 && (len(r.Checked) > 0 || r.Reason == event.Unavailable && r.Arguments != nil) {
		stages, at = append(stages, stage{Name: "Sandbox"}), rules+1
	}
	anyFailed := slices.ContainsFunc(r.Checked, func(c event.Check) bool { return !c.Held })
	for i := range stages {
		s := &stages[i]
		isNoted := func(o event.Evaluation) bool {
			return o.DryRun && (slices.Contains(s.reasons, event.Reason(o.Rule)) || i == rules && anyFailed)
		}
		switch {
		case i == at && r.Decision == event.Deny:
			s.State = "stopped"
		case i == at || i == rules && r.Approval != "":
			s.State = "asked"
		case at >= 0 && i > at:
			s.State = "skipped"
		case slices.ContainsFunc(r.Evaluations, isNoted) || s.Name == "Screening" && len(r.Detected) > 0:
			s.State = "noted"
		default:
			s.State = "passed"
		}
	}
	if r.Approval != "" {
		states := map[event.Verdict]string{event.Allow: "passed", event.Deny: "stopped"}
		stages = append(stages, stage{Name: "Approval", State: cmp.Or(states[r.Decision], "asked")})
	}
	if r.Permit != nil {
		stages = append(stages, stage{Name: "Permit", State: "passed"})
	}
	return stages
}

// lineID returns the id of a line on a policy's page.
func lineID(at policy.Place) string {
	return fmt.Sprintf("f%.4x-%d", sha256.Sum256([]byte(at.File)), at.Line)
}
