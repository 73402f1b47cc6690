package gate

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/check/provenance"
	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file makes the notes that the built-in rule reads, before the transactions that store them.

// noteCall works out what the session keeps of the call, should it run.
func (c *call) noteCall() error {
	if !c.policy.UsesOrigins {
		return nil
	}
	c.note = origin.NoteCall(c.event.Tool, c.tool.Effect, c.scope.Args)
	if c.event.Host.SeesNoPrompt && c.inputs.IsOpening() {
		c.note.AddUsers(c.scope.Args, func(value string) bool { // a remembered value must end with its approval
			return c.inputs.Trace(value).Origin == origin.User && !c.inputs.isRemembered(value)
		})
	}
	return nil
}

// noteResult returns what the session keeps of a result that the model will see.
func (r *result) noteResult(tool *policy.Tool, scope *expr.Scope) *origin.Note {
	e := r.event
	read := origin.Result{Tool: scope.Tool, Name: tooldef.OwnName(scope.Tool), Effect: tool.Effect, Value: scope.Result}
	_, isUnread := scope.Result.(error)
	switch {
	case isUnread:
		read.Value = scope.Text
	case e.Text != "" && e.Result != nil && isWrapped(scope.Result, e.Text):
		read.Value = r.unwrap(tool)
	case e.Text != "" && e.Result != nil:
		read.Texts = []string{e.Text}
	}
	read.Texts = append(read.Texts, otherContent(e)...)

	isSound := !isUnread && r.outcome == ledger.Succeeded && !r.call.Shared && scope.Args != nil &&
		len(r.call.Arguments) <= maxEchoBytes
	if isSound {
		read.Trusted = r.trusted
	}
	if isSound && tool.ReturnsRecords {
		read.IsRecords, read.Echo = true, provenance.NewEcho(scope.Args)
	}
	n := origin.NoteResult(read)
	n.Call = r.call.Number
	return n
}

// isWrapped reports whether a structured result is only its text under a key, as MCP frameworks make of a string.
func isWrapped(structured any, text string) bool {
	members, _ := structured.(map[string]any)
	for _, member := range members {
		return len(members) == 1 && member == any(text)
	}
	return false
}

// unwrap reads a wrapped result as its text.
func (r *result) unwrap(tool *policy.Tool) any {
	parsed, err := parseText(r.event.Text, tool.Format, r.gate.Policy.Sizes.Loose())
	if err != nil {
		return r.event.Text
	}
	return parsed
}

// otherContent returns the texts of a result's message that are neither its Result nor its Text, such as an embedded
// resource or an error's words.
func otherContent(e *event.Event) (texts []string) {
	has := func(text string) bool { return bytes.Contains(e.Whole, []byte(text)) }
	if e.Whole == nil || e.Unpack != nil && !has(`"resource`) && !has(`"blob"`) && !has("svg+xml") {
		return nil
	}
	whole, err := strictjson.Default.Loose().Parse(e.Whole)
	if err != nil {
		return []string{string(e.Whole)}
	}
	provenance.Leaves(whole, "", func(field, text string) {
		mayBeFile := field == "blob" || field == "data"
		if mayBeFile {
			texts = append(texts, screen.FileText(text))
		}
		if text != e.Text && (!mayBeFile || !isLongBase64(text)) {
			texts = append(texts, text)
		}
	})
	return texts
}

// isLongBase64 reports whether the text of a file's field is an encoding, and holds no words of its own.
func isLongBase64(text string) bool { return len(text) > 256 && !strings.ContainsAny(text, " .:@") }

// NoteRead notes something that reaches the model and is no allowed call's result, such as an MCP resource. It is all
// text. The event must have been screened.
func (g *Gate) NoteRead(ctx context.Context, e *event.Event) error {
	g = g.Current()
	if !g.Policy.UsesOrigins {
		return nil
	}
	n := origin.NoteResult(origin.Result{Texts: append(otherContent(e), e.Text, string(e.Result))})
	return g.store.Update(ctx, store.Written, func(tx store.Tx) error {
		return g.keepNote(tx, e, n)
	}, func(tx store.Tx) { session.PlanNote(tx, e) })
}

// keepNote stores the note of a result, which may be nil. If the host will send the result again, it adds a memo.
func (g *Gate) keepNote(tx store.Tx, e *event.Event, n *origin.Note) error {
	err := session.NoteRead(tx, e, n, g.Policy.SessionExpiry)
	if err != nil || n == nil || !e.Host.Resends {
		return err
	}
	return session.KeepMemo(tx, &e.Caller, notedMemo(e), json.RawMessage("true"), g.Policy.SessionExpiry)
}
