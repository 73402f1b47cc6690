package approval

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/spelling"
)

// OwnUser is the name among a rule's approvers that lets the caller's own user confirm.
const OwnUser = "user"

// Approver is whoever answers a request.
type Approver struct {
	event.Caller
	Name      string // for the record
	Authority Authority
	// SignedInAs adds to what Caller says of the person. A sign-in to the console keeps no claims.
	SignedInAs event.Person
}

// Authority says in what right an approver answers.
type Authority int

// The authorities.
const (
	AsCaller        Authority = iota // passes on the word of the call's own user
	AsApprover                       // a person, with the grants that they hold
	AsAdministrator                  // has the state itself, and so could do anything
)

// made reports whether the request is certainly p's own. An approver is the same person whichever agent they used.
func (p *Approver) made(a *Request) bool {
	switch {
	case p.Authority != AsApprover:
		return p.Agent == a.Agent && p.User == a.User
	case a.User == "":
		return a.Agent != "" && p.Agent == a.Agent
	}
	return p.person().Is(a.maker())
}

// mayHaveMade reports whether anything suggests that the request is p's own, such as a shared email address.
func (p *Approver) mayHaveMade(a *Request) bool {
	return p.made(a) || p.Authority == AsApprover && p.person().MayBe(a.maker())
}

// person returns what identifies p. An administrator has only the name that they gave. Approvers who act for no user
// cannot be told apart, so they are one person.
func (p *Approver) person() event.Person {
	if p.Authority == AsAdministrator {
		return namedAs(cmp.Or(strings.TrimSpace(p.Name), "no name"))
	}
	return p.Person().Join(p.SignedInAs).Join(namedAs(cmp.Or(p.User, "no user")))
}

func (a *Request) maker() event.Person {
	user := event.Caller{User: a.User}
	return user.Person().Join(a.Person).Join(namedAs(a.User))
}

// namedAs returns a person with a name that all of its spellings share, and with no id.
func namedAs(name string) event.Person {
	folded, _ := spelling.Fold(name).(string) // a text folds to a text
	user := event.Caller{User: folded}
	return event.Person{Names: user.Person().Names}
}

func (p *Approver) mayAnswer(a *Request, ask Ask) bool {
	switch {
	case p.Authority == AsAdministrator:
		return true
	case p.made(a):
		return slices.Contains(ask.Approvers, OwnUser)
	case p.mayHaveMade(a):
		return false
	}
	return p.Authority == AsApprover && (len(ask.Approvers) == 0 || slices.ContainsFunc(ask.Approvers, p.holds))
}

func (p *Approver) holds(grant string) bool {
	return grant != OwnUser && slices.Contains(p.Grants, grant)
}

// MayAnswer reports whether p is an approver of one of a request's asks.
func (p *Approver) MayAnswer(a *Request) bool {
	return slices.ContainsFunc(a.Asks, func(ask Ask) bool { return p.mayAnswer(a, ask) })
}

// CanAnswer reports whether p may answer one of a request's asks, and whether their approval is still needed.
func (p *Approver) CanAnswer(a *Request) (deny, approve bool) {
	deny = p.MayAnswer(a)
	return deny, deny && a.isHelpedBy(p.vote(a, Approved))
}

// Concerns reports whether p made a request, or may answer part of it.
func (p *Approver) Concerns(a *Request) bool { return p.made(a) || p.MayAnswer(a) }

// IsConfirmable reports whether the approval of the caller's own user is still needed.
func (a *Request) IsConfirmable() bool {
	user := Approver{Caller: event.Caller{Agent: a.Agent, User: a.User}}
	_, isNeeded := user.CanAnswer(a)
	return isNeeded
}

// vote returns an answer of p, who may answer the request.
func (p *Approver) vote(a *Request, status Status) *Vote {
	v := &Vote{By: p.Name, Status: status, Person: p.person(), IsAdministrator: p.Authority == AsAdministrator}
	switch {
	case v.IsAdministrator:
		v.Roles = []string{anyRole}
	case p.made(a):
		v.Person, v.Roles = v.Person.Join(a.maker()), []string{OwnUser}
	default:
		v.Roles = p.rolesIn(a, v)
	}
	return v
}

// rolesIn returns the roles in which p can approve another's request. Someone whose remembered approval answers another
// ask of the call keeps the role that they gave it in.
func (p *Approver) rolesIn(a *Request, v *Vote) (roles []string) {
	mayTake := func(role string) bool {
		return !slices.ContainsFunc(a.Recalled, func(earlier Vote) bool {
			return earlier.Role != anyRole && earlier.Role != role && earlier.isBySamePerson(v)
		})
	}
	for _, ask := range a.Asks {
		for _, grant := range ask.Approvers {
			if p.holds(grant) && mayTake(grant) && !slices.Contains(roles, grant) {
				roles = append(roles, grant)
			}
		}
	}
	if len(roles) == 0 {
		return []string{anyRole}
	}
	return roles
}
