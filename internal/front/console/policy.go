package console

import (
	"net/http"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

type policyPage struct {
	ledger.KeptPolicy
	Digest    string
	IsInForce bool
	Problem   string // why its text cannot be read
}

// readPolicy returns what is known of the policy that has a digest.
func (c *console) readPolicy(r *web.Request, digest string) policyPage {
	g := c.Gate.Current()
	kept, err := g.PolicyText(r.Context(), digest)
	p := policyPage{KeptPolicy: kept, Digest: digest, IsInForce: digest == g.Policy.Digest}
	if err != nil {
		p.Problem = err.Error()
	}
	return p
}

func (c *console) policyText(w http.ResponseWriter, r *web.Request) error {
	p := c.readPolicy(r, r.PathValue("digest"))
	if p.Text == nil && p.Problem == "" {
		return web.Fail(http.StatusNotFound, "the ledger has no text of that policy")
	}
	return c.show(w, r, "policy", p)
}
