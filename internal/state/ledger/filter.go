package ledger

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/glob"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// Filter chooses records. A field that is not set matches every record.
type Filter struct {
	Type, Agent, Session, Decision, Reason, DryRun, Outcome, Policy string

	Tool string // a glob
	// Rule is a rule or limit that the record names or that objected, by its name or by its ID.
	Rule string
	// User is a person in any role: as Caller, Operator or Approver.
	User         string
	Since, Until time.Time // Until itself is left out

	Decided    bool   // only calls, uses of MCP features, and whatever else was denied
	Bodiless   bool   // only records whose bodies are gone
	Requests   bool   // only calls that made a request for approval
	Approved   bool   // only calls whose requests were given every approval that they needed
	Superseded bool   // only calls whose requests were closed by a later call, while still open
	Caller     string // the user whom the record is for
	Operator   string // who did what the record says
	Approver   string // who answered the call's request
	Answer     string // that the call's request was given: approved or denied
	AskedBy    string // the ID of a rule that asked
	Approval   string // a request's ID
	Counter    string // that was released
}

var types = []string{
	"call", "result", "prompt", "reply", "tools", "confirm", "mcp", "approved", "denied", "applied", "reverted",
	"dismissed", Held,
	PolicyLoaded, Voided, Released, Pinned, KeyAdded, KeyRevoked, Erased, Frozen, Unfrozen, TokenCreated,
	TokenRevoked, SetBack,
	RestoreAccepted, Connect, Pruned, Revealed, SignedIn, SignedOut, MarkCleared, Forgotten,
}

// Check fails for a word that no record has, which would look like a clean ledger.
func (f Filter) Check() error {
	for word, known := range map[*string][]string{&f.Type: types, &f.Decision: {"allow", "deny", "ask"}} {
		if *word != "" && !slices.Contains(known, *word) {
			return fmt.Errorf("no record has %q there%s", *word, hint.Choices(*word, known))
		}
	}
	return nil
}

// conditions returns lists of terms. A record must have one term of each list. The tool's glob and the times are apart.
func (f Filter) conditions() (all [][]term) {
	for _, t := range []term{
		{BySession, f.Session}, {byApproval, f.Approval}, {byCounter, f.Counter}, {ByCaller, f.Caller},
		{ByOperator, f.Operator}, {ByApprover, f.Approver}, {ByAnswer, f.Answer}, {ByAskedBy, f.AskedBy},
		{ByRule, f.Rule}, {ByReason, f.Reason}, {ByDryRun, f.DryRun}, {ByOutcome, f.Outcome}, {ByPolicy, f.Policy},
		{ByDecision, f.Decision}, {ByAgent, f.Agent}, {ByType, f.Type},
	} {
		if t.value != "" {
			all = append(all, []term{t})
		}
	}
	if f.User != "" {
		all = append(all, []term{{ByCaller, f.User}, {ByOperator, f.User}, {ByApprover, f.User}})
	}
	if f.Tool != "" && !glob.IsPattern(f.Tool) {
		all = append(all, []term{{ByTool, f.Tool}})
	}
	if f.Bodiless {
		all = append(all, []term{bodilessRecord})
	}
	if f.Requests {
		all = append(all, []term{requestRecord})
	}
	if f.Approved {
		all = append(all, []term{approvedRecord})
	}
	if f.Superseded {
		all = append(all, []term{supersededRecord})
	}
	if f.Decided {
		all = append(all, []term{decidedRecord})
	}
	return all
}

// Where returns those of the set's records that a filter chooses.
func (s Set) Where(f Filter) (Set, error) { return s.where(f) }

func (s Set) where(f Filter, required ...term) (Set, error) {
	conditions := f.conditions()
	for _, t := range required {
		conditions = append(conditions, []term{t})
	}
	err := s.search.load(slices.Concat(conditions...)...)
	for _, terms := range conditions {
		s = s.withAny(terms)
	}
	if err == nil && (!f.Since.IsZero() || !f.Until.IsZero()) {
		s, err = s.during(f.Since, f.Until)
	}
	if err == nil && glob.IsPattern(f.Tool) {
		s, err = s.withTool(f.Tool)
	}
	return s, err
}

// withAny returns the records that have one of some terms, which must be loaded.
func (s Set) withAny(terms []term) Set {
	found := s.search.Of()
	for i, t := range terms {
		records := s.search.loaded[t].among(s.records, t.value)
		if i == 0 {
			found.records = records
		} else {
			found.records.Or(records)
		}
	}
	return found
}

func (s Set) withTool(pattern string) (Set, error) {
	found := s.search.Of()
	err := s.search.load(term{field: ByTool})
	tools := s.search.loaded[term{field: ByTool}]
	var chosen []*bitmap
	for _, layer := range []postings{tools.full, tools.rest} {
		for name, records := range layer {
			if glob.Match(pattern, name) {
				chosen = append(chosen, records)
			}
		}
	}
	for _, records := range chosen {
		found.records.Or(records)
	}
	return s.And(found), err
}

func (s Set) during(since, until time.Time) (Set, error) {
	edges := []int64{nanoseconds(since), math.MaxInt64}
	if !until.IsZero() {
		edges[1] = max(nanoseconds(until), edges[0])
	}
	periods, err := s.search.periods(edges)
	if err != nil {
		return s, err
	}
	return s.And(periods[0]), nil
}

// EachStored visits the records above a number that the filter chooses, in order, until visit returns ErrStop. It also
// visits the damaged ones, since nobody can tell whether they match.
func (f Filter) EachStored(ctx context.Context, view store.View, after int64, visit func(store.Record) error) error {
	search, err := SearchAfter(ctx, view, after)
	if err != nil {
		return err
	}
	found, err := search.FindOrDamaged(f)
	if err != nil {
		return err
	}
	return found.EachStored(visit)
}
