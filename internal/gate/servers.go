package gate

import "github.com/tollbar/tollbar/internal/policy"

// MayUse reports whether a caller with these grants could use anything of one of the policy's servers.
// A dry run keeps nobody from a server, since it hides no tool.
func (g *Gate) MayUse(s policy.Server, grants []string) bool {
	g = g.Current()
	return g.isDry("") || g.Policy.Serves(s, grants)
}
