package mcp

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/event"
)

// withSandboxTools adds the gate's own tools to a server's, in place of any that have their names.
func (p *proxy) withSandboxTools(tools []json.RawMessage, caller *event.Caller) []json.RawMessage {
	tools = slices.DeleteFunc(tools, func(tool json.RawMessage) bool { return p.policy().Sandbox(members(tool).Text("name")) != nil })
	return append(tools, p.gate.SandboxTools(caller)...)
}

// untilCancelled ends a script when the client gives up on it. The exchange still reads as cancelled afterwards.
func (x *exchange) untilCancelled(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		select {
		case notification := <-x.cancelled:
			select {
			case x.cancelled <- notification:
			default:
			}
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

func sandboxResult(output json.RawMessage, isNewEra bool) json.RawMessage {
	ending := members(output)
	failed := string(ending.Get("exitCode")) != "0" || string(ending.Get("timedOut")) == "true" || string(ending.Get("outOfMemory")) == "true"
	return members(toolResult(string(output), failed, isNewEra)).With("structuredContent", output).JSON()
}

func toolResult(text string, isError, isNewEra bool) json.RawMessage {
	result := map[string]any{"content": []any{map[string]any{"type": "text", "text": text}}, "isError": isError}
	if isNewEra {
		result["resultType"] = "complete"
	}
	return strictjson.Encode(result)
}
