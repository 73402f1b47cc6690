package gate

import "github.com/tollbar/tollbar/internal/policy"

// MayUse reports whether a caller with these grants could use anything of one of the policy's servers.
// In a dry run only the server's own grants count, since that hides no tool.
func (g *Gate) MayUse(s policy.Server, grants []string) bool {
	g = g.Current()
	return s.Grants.Admits(grants) && (g.isDry("") || g.Policy.Serves(s, grants))
}

// reachesServerOf reports whether a caller has the grants of a tool's server, if it has one. A dry run never softens
// those, since the gate may reach a server with credentials that are not the caller's.
func (g *Gate) reachesServerOf(tool string, grants []string) bool {
	return g.Policy.ServerGrants(tool).Admits(grants)
}
