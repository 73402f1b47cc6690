// Package identity says who is behind a request, from an API token or an OIDC JWT.
package identity

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Role is a set of routes. No role includes another, but for Host.
type Role string

// The roles.
const (
	Agent    Role = "agent"    // sends events as itself
	Host     Role = "host"     // an agent that says which user it acts for
	Approver Role = "approver" // answers requests
	Admin    Role = "admin"    // reads records and freezes callers
	Auditor  Role = "auditor"  // reads records and reports, and changes nothing
	Monitor  Role = "monitor"  // reads metrics
	User     Role = "user"     // connects its user's accounts at servers
)

// Roles lists those that have routes. An issuer can assign only these.
var Roles = []Role{Agent, Host, Approver, Admin, Auditor, Monitor}

// Readers are the roles that may read all records, requests and reports.
var Readers = []Role{Admin, Auditor}

// Callers are the roles that may send events.
var Callers = []Role{Agent, Host}

var (
	// ErrUnknown marks a credential that is not valid, as opposed to one that could not be checked.
	ErrUnknown = errors.New("the token is not valid")
	// ErrNotYou marks an event that claims more than its token has.
	ErrNotYou = errors.New("the token does not speak for this caller")
)

// Principal is whoever holds a valid credential.
type Principal struct {
	ID      string // the same for every credential of one holder
	Roles   []Role
	Caller  event.Caller
	Person  event.Person `json:",omitzero"` // what a JWT calls its user; a sign-in keeps this, and no claims
	Session string       // that of an event which names none, if the token was given one
	Rate    int          // requests a second, or 0 for the server's default
}

// Name returns the name that records give p.
func (p *Principal) Name() string { return cmp.Or(p.Caller.User, p.ID) }

// Has reports whether p has one of the roles.
func (p *Principal) Has(roles ...Role) bool {
	return slices.ContainsFunc(p.Roles, func(role Role) bool { return slices.Contains(roles, role) })
}

// Vouch returns the caller of an event that claims one. A claim may repeat the
// token or give up grants. A host's may also name a user and their claims, and
// has only the grants that it lists.
func (p *Principal) Vouch(claimed event.Caller) (event.Caller, error) {
	c, isHost := p.Caller, p.Has(Host)
	refuse := func(format string, args ...any) (event.Caller, error) {
		return p.Caller, fmt.Errorf("%w: "+format, append([]any{ErrNotYou}, args...)...)
	}
	if claimed.Agent != "" && claimed.Agent != c.Agent {
		return refuse("its agent is %q", c.Agent)
	}
	for _, grant := range claimed.Grants {
		if !slices.Contains(c.Grants, grant) {
			return refuse("it lacks the grant %.60q", grant)
		}
	}
	if claimed.Grants != nil || isHost {
		c.Grants = claimed.Grants
	}
	switch {
	case isHost && (claimed.User != "" || claimed.Claims != nil):
		c.User, c.Claims = cmp.Or(claimed.User, c.User), claimed.Claims
	case claimed.User != "" && claimed.User != c.User:
		return refuse("its user is %q, and only a host's token may act for others", c.User)
	case len(claimed.Claims) > 0 && strictjson.Digest(claimed.Claims) != strictjson.Digest(c.Claims):
		return refuse("only a host's token may give claims")
	}
	return c, nil
}
