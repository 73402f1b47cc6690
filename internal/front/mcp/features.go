package mcp

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/tollbar/tollbar/internal/check/strictjson"
)

// turnedOff names the feature that a message uses if the policy forbids it.
func (p *proxy) turnedOff(m *message) string {
	allowed := p.policy().MCP
	subject := strings.TrimPrefix(strictjson.Fold(m.method), "notifications/")
	if subject == "completion/complete" {
		subject = strings.TrimPrefix(members(members(m.Get("params")).Get("ref")).Text("type"), "ref/")
	}
	switch {
	case !allowed.Resources && strings.HasPrefix(subject, "resource"):
		return "resources"
	case !allowed.Prompts && strings.HasPrefix(subject, "prompt"):
		return "prompts"
	case !allowed.Sampling && strings.HasPrefix(subject, "sampling"):
		return "sampling"
	}
	return ""
}

func withoutCapability(line []byte, name string, path ...string) []byte {
	return checked.Edit(line, func(offered json.RawMessage) json.RawMessage {
		if all := members(offered); all.Get(name) != nil {
			return all.Without(name).JSON()
		}
		return offered
	}, path...)
}

// outgoing returns a client's request as the server is to get it.
func (p *proxy) outgoing(method string, line []byte) []byte {
	switch {
	case p.policy().MCP.Sampling:
		return line
	case method == "initialize":
		return withoutCapability(line, "sampling", "params", "capabilities")
	}
	return withoutCapability(line, "sampling", "params", "_meta", metaPrefix+"clientCapabilities")
}

func (p *proxy) withServerFeaturesOff(line []byte) []byte {
	if !p.policy().MCP.Resources {
		line = withoutCapability(line, "resources", "result", "capabilities")
	}
	if !p.policy().MCP.Prompts {
		line = withoutCapability(line, "prompts", "result", "capabilities")
	}
	return line
}

// checkInputRequests covers the newer protocol, in which a server asks for
// sampling inside a result.
func (p *proxy) checkInputRequests(reply *message) error {
	if p.policy().MCP.Sampling {
		return nil
	}
	result := members(reply.Get("result"))
	err := result.ExactKeys("inputRequests")
	for _, asked := range members(result.Get("inputRequests")) {
		request := members(asked.Value)
		if p.turnedOff(&message{Object: request, method: request.Text("method")}) != "" || request.ExactKeys("method") != nil {
			err = errors.New("the server asks for sampling, which the policy has turned off")
		}
	}
	return err
}
