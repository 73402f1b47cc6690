package hook

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// toolName is a tool as a host names it.
type toolName struct {
	asSent string
	// For an MCP tool. Some hosts leave out the server, and some join the two so that only a list of servers can part
	// them.
	server, tool  string
	joined, joint string
}

func (n toolName) isMCP() bool { return n.tool != "" || n.joined != "" }

// claudeName reads mcp__SERVER__TOOL.
func claudeName(name string) toolName {
	rest, isMCP := strings.CutPrefix(name, "mcp__")
	if server, tool, found := strings.Cut(rest, "__"); isMCP && found {
		return toolName{asSent: name, server: server, tool: tool}
	}
	return toolName{asSent: name}
}

// in returns the name that a policy knows the tool by. If the policy has no such server, that is the host's.
func (n toolName) in(p *policy.Policy) (string, error) {
	if n.server != "" && n.tool != "" {
		return n.server + policy.Separator + n.tool, nil
	}
	var fitting []string
	for _, server := range p.ServerNames() {
		if tool, found := strings.CutPrefix(n.joined, server+n.joint); found {
			fitting = append(fitting, server+policy.Separator+tool)
		} else if name := server + policy.Separator + n.tool; n.tool != "" && isNamedWithServer(p, name) {
			fitting = append(fitting, name)
		}
	}
	if exact := slices.DeleteFunc(slices.Clone(fitting),
		func(name string) bool { return !slices.Contains(p.Patterns(), name) }); len(exact) > 0 {
		fitting = exact
	}
	switch len(fitting) {
	case 0:
		return n.asSent, nil
	case 1:
		return fitting[0], n.checkServer(p, fitting[0])
	}
	return n.asSent, fmt.Errorf("this host does not say which of %s it means; list only one by its full name",
		strings.Join(fitting, " and "))
}

// checkServer fails if the host named no server, and only a glob for one server gives the tool its name.
// That glob would let in the tools of every other server too.
func (n toolName) checkServer(p *policy.Policy, name string) error {
	isForAnyServer := slices.ContainsFunc(p.Patterns(), func(pattern string) bool {
		return strings.HasPrefix(pattern, "*") && glob.Match(pattern, name)
	})
	if n.tool == "" || isForAnyServer || slices.Contains(p.Patterns(), name) || p.Definitions[name] != nil {
		return nil
	}
	return fmt.Errorf("this host does not say which server's tool it means; if that is %s, list it by that full name",
		name)
}

func isNamedWithServer(p *policy.Policy, name string) bool {
	return slices.ContainsFunc(p.Patterns(), func(pattern string) bool {
		return strings.Contains(pattern, policy.Separator) && glob.Match(pattern, name)
	})
}
