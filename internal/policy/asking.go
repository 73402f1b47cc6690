package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

const (
	maxQuorum    = 10
	maxShown     = 20 // values of one check
	maxShownName = 100
)

// askingKeys say how a rule, a limit or a tool with `ask: true` asks.
var askingKeys = []string{"approvers", "quorum", "expiry", "show"}

// Asking is how a check asks for approval.
type Asking struct {
	Approvers []string
	Quorum    int           // different people; zero means one
	Expiry    time.Duration // zero leaves it to `approval_expiry`
	Show      []NamedValue
}

// NamedValue is a value that approvers are shown.
type NamedValue struct {
	Name  string
	Value *expr.Expr
}

// readAsking reads the askingKeys among a check's fields.
func (p site) readAsking(fields map[string]*yamldoc.Node, e *entry) Asking {
	a := Asking{
		Approvers: fields["approvers"].Texts(),
		Quorum:    fields["quorum"].Count(0, maxQuorum),
		Expiry:    fields["expiry"].Duration(0),
	}
	approvers := a.Approvers
	if len(approvers) == 0 {
		approvers = p.Approvers
	}
	if a.Quorum > 1 && slices.Equal(approvers, []string{"user"}) {
		fields["quorum"].Fail("the only approver is `user`, who is one person; add a grant to `approvers`")
	}
	pairs := fields["show"].Pairs()
	if len(pairs) > maxShown {
		fields["show"].Fail("`show` may have at most %d values", maxShown)
	}
	for _, f := range pairs {
		if strings.TrimSpace(f.Name) == "" || len(f.Name) > maxShownName {
			f.Key.Fail("a shown value needs a name, of at most %d bytes", maxShownName)
		}
		value := p.compile(f.Value, expr.Any)
		if slices.ContainsFunc(withLets(letsOf(p.applying(e)), value),
			func(part *expr.Expr) bool { return part.ReadsNow }) {
			p.warn(f.Value, 0, "this reads `now`, and a value that changes ends an approval; show a fixed time")
		}
		a.Show = append(a.Show, NamedValue{f.Name, value})
	}
	return a
}
