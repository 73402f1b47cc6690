package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
)

// Field is something that records can be found and counted by. Its text is part of the stored index.
type Field string

// The fields that a record has by itself.
const (
	ByType     Field = "type"
	ByAgent    Field = "agent"
	ByTool     Field = "tool"
	ByDecision Field = "decision"
	ByReason   Field = "reason"
	ByDryRun   Field = "dry-run"
	ByOutcome  Field = "outcome"
	ByPolicy   Field = "policy"
	ByCaller   Field = "caller"
	BySession  Field = "session"
	ByOperator Field = "operator"
	ByRule     Field = "rule"     // each rule that the record names or that objected, by its name and by its ID
	ByObjector Field = "objector" // each rule or limit that objected, by its ID
	ByAskedBy  Field = "asked-by" // those of them that made the decision an ask
	ByExpiry   Field = "expiry"   // for how long the request that a call made is open, as time.Duration writes it

	byApproval     Field = "approval"
	byCounter      Field = "released"
	byAbout        Field = "about"         // the group of the record that it follows from
	byWholeSession Field = "whole-session" // the agent, the caller and the session together
	byKind         Field = "kind"
)

// The fields that a call gets from the records of its answers.
const (
	ByAnswer   Field = "answer" // approved or denied
	ByApprover Field = "approver"
)

// term is a field with one value.
type term struct {
	field Field
	value string
}

var (
	anyRecord        = term{byKind, "any"}
	decidedRecord    = term{byKind, "decided"}
	bodilessRecord   = term{byKind, "bodiless"}
	requestRecord    = term{byKind, "request"}    // a call that made a request for approval
	approvedRecord   = term{byKind, "approved"}   // one whose request was given every approval that it needed
	supersededRecord = term{byKind, "superseded"} // one whose request a later record closed
	damagedRecord    = term{byKind, "damaged"}
)

// id names the term's row in a segment.
func (t term) id() string {
	sum := sha256.Sum256([]byte(t.value))
	return string(t.field) + "/" + hex.EncodeToString(sum[:16])
}

// aboutGroup is how many neighbouring calls share a term, so that the index needs no row for each result.
const aboutGroup = 8

func aboutTerm(call int64) term { return term{byAbout, rowID((call - 1) / aboutGroup)} }

// lateTerm is the term of the records that are about one in a call's segment, and are in a later segment themselves.
func lateTerm(call int64) term { return term{byKind, "late " + rowID(segmentOf(call))} }

func sessionTerm(r *Record) term {
	return term{byWholeSession, strconv.Quote(r.Agent) + strconv.Quote(r.User) + strconv.Quote(r.Session)}
}

// ownTerms returns the terms that a record has by itself. Some may have no value, and some may repeat.
func ownTerms(r *Record) []term {
	all := []term{
		{ByType, r.Type}, {ByAgent, r.Agent}, {ByTool, r.Tool}, {ByDecision, string(r.Decision)},
		{ByReason, string(r.Reason)}, {ByDryRun, string(r.DryRun)}, {ByOutcome, r.Outcome}, {ByPolicy, r.Policy},
		{ByCaller, r.User}, {BySession, r.Session}, {ByOperator, r.Operator}, {ByRule, r.Rule},
		{byApproval, r.Approval},
	}
	if r.Type == string(event.Call) || r.Type == string(event.MCP) || r.Decision == event.Deny {
		all = append(all, decidedRecord)
	}
	if r.IsErased {
		all = append(all, bodilessRecord)
	} else if r.Decision != "" || r.Type == Held {
		all = append(all, sessionTerm(r))
	}
	if r.Decision == event.Ask && r.Approval != "" && !r.AsksAgain {
		all = append(all, requestRecord)
	}
	if r.ExpiresIn != 0 {
		all = append(all, term{ByExpiry, (time.Duration(r.ExpiresIn) * time.Second).String()})
	}
	if r.About != 0 {
		all = append(all, aboutTerm(r.About))
	}
	if r.About != 0 && segmentOf(r.About) != segmentOf(r.Number) {
		all = append(all, lateTerm(r.About))
	}
	for _, charge := range r.Released {
		all = append(all, term{byCounter, charge.Counter})
	}
	return append(all, ruleTerms(r)...)
}

// ruleTerms returns the terms of the rules that objected, also in a dry run or where a person then approved.
func ruleTerms(r *Record) (all []term) {
	asked := map[string]bool{} // by a rule's name
	for _, e := range r.Evaluations {
		if e.Verdict != event.Allow {
			all = append(all, term{ByRule, e.Rule})
		}
		if e.Verdict == event.Ask && !e.DryRun && r.Decision == event.Ask {
			asked[e.Rule] = true
		}
	}
	for _, check := range r.Checked {
		if check.Held {
			continue
		}
		name := check.ID[strings.LastIndex(check.ID, "/")+1:]
		all = append(all, term{ByRule, check.ID}, term{ByRule, name}, term{ByObjector, check.ID})
		if asked[name] || asked[check.ID] {
			all = append(all, term{ByAskedBy, check.ID})
		}
	}
	return all
}

// answerTerms returns the terms that an answer gives to the call that it is about.
func answerTerms(r *Record) []term {
	if r.About == 0 || r.Type != "approved" && r.Type != "denied" {
		return nil
	}
	all := []term{{ByAnswer, r.Type}, {ByApprover, r.Operator}}
	if r.Type == "approved" && !r.Partial {
		all = append(all, approvedRecord)
	}
	return all
}
