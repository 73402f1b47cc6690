package mcp

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// maxToolName is the longest name that many clients and models' APIs take.
const maxToolName = 64

// shortened matches a name as clientName shortens it, and captures what is left of the full one.
var shortened = lazy.Regexp(`(?s)^(.{51})_[0-9a-f]{12}$`)

// clientName returns the name that a client is shown for SERVER__TOOL. One that is too long ends in a digest of the
// whole. So does one that only looks shortened, so that no tool can take another's name.
func clientName(name string) string {
	letters := []rune(name)
	if len(letters) <= maxToolName && !shortened().MatchString(name) {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s_%x", string(letters[:51]), digest[:6])
}

func withClientNames(tools []json.RawMessage) (renamed []json.RawMessage) {
	for _, raw := range tools {
		tool := members(raw)
		if short := clientName(tool.Text("name")); short != tool.Text("name") {
			raw = tool.With("name", quote(short)).JSON()
		}
		renamed = append(renamed, raw)
	}
	return renamed
}

// withFullName returns a call under the name that the policy knows. It lists the tool's server if it must.
func (p *proxy) withFullName(ctx context.Context, call *message) (*message, error) {
	short := call.params.Text("name")
	match := shortened().FindStringSubmatch(short)
	isReadable := call.invalid == nil // any other call goes on, to be denied and recorded
	if p.hub == nil || match == nil || !isReadable || p.policy().Sandbox(short) != nil {
		return call, nil
	}
	var failure error
	for _, m := range p.hub.members() {
		prefix := m.Name + policy.Separator
		if !strings.HasPrefix(match[1], prefix) && !strings.HasPrefix(prefix, match[1]) {
			continue
		}
		if m.fullName(short) == "" {
			if err := p.ensureMember(ctx, m, call); err != nil {
				failure = err
			}
		}
		if name := m.fullName(short); name != "" {
			renamed := *call // the transport still reads the original
			renamed.replace(quote(name), "params", "name")
			return &renamed, nil
		}
	}
	return call, failure
}

// fullName returns the member's tool that a client knows by a shortened name, or "".
func (m *member) fullName(short string) string {
	if name := signInToolOf(m.Name); clientName(name) == short {
		return name
	}
	if l := m.tools.Load(); l != nil {
		for _, raw := range l.items {
			if name := m.Name + policy.Separator + members(raw).Text("name"); clientName(name) == short {
				return name
			}
		}
	}
	return ""
}
