package approval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// This file counts approvals. A person approves in one role, which is one of their grants, and counts for each ask that
// names that role or names none. So two asks for different grants need two people, and two for one grant need one.

// anyRole is the role of an approver who holds no grant that the request names.
const anyRole = ""

// Vote is an answer that a request has been given.
type Vote struct {
	By     string    `json:"by"`
	Status Status    `json:"status"` // Approved or Denied
	Note   string    `json:"note,omitempty"`
	Time   time.Time `json:"time"`
	// IsVoid marks an answer that no longer counts: a later one has replaced it, or its approver was frozen.
	IsVoid bool `json:"void,omitempty"`
	// IsAdministrator marks an answer given on the state itself. It counts for every ask, under the name it gives.
	IsAdministrator bool `json:"administrator,omitempty"`

	Person event.Person       `json:"person,omitzero"`
	Roles  []string           `json:"roles,omitempty"` // that it could count in
	Role   string             `json:"role,omitempty"`  // that it counts in, which a later approval may change
	Term   *ledger.Remembered `json:"term,omitempty"`  // for how long its approver has it remembered
}

// String says who answered what, with their note.
func (v Vote) String() string {
	text := string(v.Status) + " by " + v.By
	if v.IsVoid {
		text += " (no longer counts)"
	}
	if v.Note != "" {
		text += ": " + v.Note
	}
	return text
}

func (v *Vote) counts() bool { return v.Status == Approved && !v.IsVoid }

// isBySamePerson reports whether anything suggests that one person gave both answers.
func (v *Vote) isBySamePerson(other *Vote) bool { return v.Person.MayBe(other.Person) }

// serves reports whether the approval counts for an ask, if it is given in a role.
func (v *Vote) serves(role string, ask Ask) bool {
	return v.IsAdministrator || slices.Contains(ask.Approvers, role) || len(ask.Approvers) == 0 && role != OwnUser
}

// Needs returns how many different people must approve the ask.
func (ask Ask) Needs() int { return max(ask.Quorum, 1) }

// Who says whom the ask needs, such as "finance" or "2 people of finance or audit".
func (ask Ask) Who() string {
	groups := strings.Join(ask.Approvers, " or ")
	switch {
	case ask.Needs() == 1:
		return cmp.Or(groups, "any approver")
	case groups == "":
		return fmt.Sprintf("%d approvers", ask.Quorum)
	}
	return fmt.Sprintf("%d people of %s", ask.Quorum, groups)
}

// Progress says who has approved the ask, such as "approved by ana (1 of 2)". It is "" if nobody has.
func (ask Ask) Progress() string {
	names := cmp.Or(strings.Join(ask.ApprovedBy, ", "), ask.By)
	switch {
	case names == "":
		return ""
	case ask.Needs() == 1:
		return "approved by " + names
	}
	return fmt.Sprintf("approved by %s (%d of %d)", names, len(ask.ApprovedBy), ask.Quorum)
}

// isFromFormat1 reports that the ask was approved before requests kept their votes.
func (ask Ask) isFromFormat1() bool { return ask.By != "" && len(ask.ApprovedBy) == 0 }

// assignment gives each vote a role.
type assignment struct {
	roles   []string // in the order of the votes
	missing []int    // the approvals that each ask still needs
}

func (s assignment) totalMissing() (total int) {
	for _, n := range s.missing {
		total += n
	}
	return total
}

// with returns the assignment with one more vote, in a role.
func (s assignment) with(v *Vote, role string, asks []Ask) assignment {
	next := assignment{append(slices.Clip(s.roles), role), slices.Clone(s.missing)}
	for i, ask := range asks {
		if v.counts() && v.serves(role, ask) {
			next.missing[i] = max(next.missing[i]-1, 0)
		}
	}
	return next
}

// assign returns the roles that leave the fewest approvals missing. It tries every choice, so the order of the votes
// does not matter. Choices that leave the same approvals missing are followed only once.
func assign(asks []Ask, votes []Vote) assignment {
	start := assignment{missing: make([]int, len(asks))}
	for i, ask := range asks {
		if !ask.isFromFormat1() {
			start.missing[i] = ask.Needs()
		}
	}
	choices := []assignment{start}
	for _, v := range votes {
		var next []assignment
		seen := map[string]bool{}
		for _, choice := range choices {
			for _, role := range v.Roles {
				extended := choice.with(&v, role, asks)
				outcome := fmt.Sprint(extended.missing)
				if !seen[outcome] {
					next, seen[outcome] = append(next, extended), true
				}
			}
		}
		choices = next
	}
	return slices.MinFunc(choices, func(a, b assignment) int { return a.totalMissing() - b.totalMissing() })
}

// approvalBy returns the approval that the person of a vote has already given, or nil.
func (a *Request) approvalBy(v *Vote) *Vote {
	for i := range a.Votes {
		if earlier := &a.Votes[i]; earlier.counts() && earlier.isBySamePerson(v) {
			return earlier
		}
	}
	return nil
}

// isHelpedBy reports whether an approval is from a new person, and leaves fewer approvals missing.
func (a *Request) isHelpedBy(v *Vote) bool {
	if len(v.Roles) == 0 || a.approvalBy(v) != nil {
		return false
	}
	return assign(a.Asks, append(slices.Clip(a.Votes), *v)).totalMissing() < assign(a.Asks, a.Votes).totalMissing()
}

// count sets the request's status and each ask's progress from the votes.
func (a *Request) count() {
	best := assign(a.Asks, a.Votes)
	for i, role := range best.roles {
		a.Votes[i].Role = role
	}
	for i := range a.Asks {
		if !a.Asks[i].isFromFormat1() {
			a.Asks[i].take(a.Votes)
		}
	}
	a.Status, a.By = Pending, ""
	if best.totalMissing() == 0 {
		a.Status, a.By = Approved, strings.Join(a.approvers(), ", ")
	}
}

// take notes the votes that count for the ask.
func (ask *Ask) take(votes []Vote) {
	ask.By, ask.ApprovedBy, ask.Remembered = "", nil, nil
	for _, v := range votes {
		if !v.counts() || !v.serves(v.Role, *ask) {
			continue
		}
		ask.ApprovedBy = append(ask.ApprovedBy, v.By)
		if v.Term != nil && ask.Rememberable {
			ask.Remembered = new(*v.Term)
			ask.Remembered.Rule = ask.Rule
		}
	}
	if len(ask.ApprovedBy) >= ask.Needs() {
		ask.By = strings.Join(ask.ApprovedBy, ", ")
	}
}

// approvers returns the names of those whose approvals count, in the order of the asks.
func (a *Request) approvers() (names []string) {
	for _, ask := range a.Asks {
		ofAsk := ask.ApprovedBy
		if ask.isFromFormat1() {
			ofAsk = []string{ask.By}
		}
		for _, name := range ofAsk {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}
