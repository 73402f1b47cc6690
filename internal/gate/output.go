package gate

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// checkOutput checks a result against its tool's output schema. A redaction is the gate's doing, so a result passes if
// it fitted as the tool sent it. The error is about the redacted result, since it may quote that.
func (r *result) checkOutput(tool *policy.Tool, structured, parsed any) error {
	misfit := fitOutput(tool, r.event, structured, parsed)
	if misfit == nil || bytes.Equal(r.sent.Result, r.event.Result) && r.sent.Text == r.event.Text {
		return misfit
	}
	unredacted, scope := &result{gate: r.gate, event: r.sent}, new(expr.Scope)
	structured, err := unredacted.read(tool, scope)
	if err != nil || fitOutput(tool, r.sent, structured, scope.Result) != nil {
		return misfit
	}
	return nil
}

func fitOutput(tool *policy.Tool, e *event.Event, structured, parsed any) error {
	if tool.Output == nil {
		return nil
	}
	if e.Result == nil && !e.Host.IsObserver() {
		return errors.New("it has no structured content")
	}
	if unread, ok := parsed.(error); ok && (e.Result == nil || tool.Output.Validate(structured) != nil) {
		return unread
	}
	if e.Result == nil { // these hosts drop structured content
		if _, isText := parsed.(string); isText {
			return nil
		}
		return tool.Output.Validate(parsed)
	}
	err := tool.Output.Validate(structured)
	if _, isText := structured.(string); err != nil && isText {
		return tool.Output.Validate(parsed)
	}
	return err
}

// presentOutput returns a definition with the output schema that a client is listed. MCP clients check results against
// it too: they drop one that does not fit, and may drop the whole list over a schema that they cannot compile.
func (g *Gate) presentOutput(shown json.RawMessage, offered *tooldef.Definition, tool *policy.Tool) json.RawMessage {
	if offered.Output() == nil || g.isDry("") {
		return shown
	}
	if tool.Output == nil {
		return tooldef.WithoutOutput(shown)
	}
	shown = tooldef.WithStandardOutput(shown)
	redacts, redactsNumbers := false, false
	for detector, action := range g.screen.Places[screen.Result] {
		if action == screen.Redact {
			redacts = true
			redactsNumbers = redactsNumbers ||
				detector != screen.Secrets && detector != screen.URLs && detector != screen.Injection
		}
	}
	if !redacts {
		return shown
	}
	return tooldef.AdmitRedactions(shown, tooldef.Redaction{OfAnyNumber: redactsNumbers, Changes: g.redactsInResult})
}

// redactsInResult reports whether screening changes a value that a result has in a member of that name.
func (g *Gate) redactsInResult(member string, value json.RawMessage) bool {
	sample := strictjson.Object{}.With(member, value).JSON()
	return !bytes.Equal(g.screen.At(screen.Result, false).JSON(sample), sample)
}
