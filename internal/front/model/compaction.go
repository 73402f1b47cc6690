package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// A compaction answers with a shorter history, which the client sends in place of its own. Its calls are past ones, so
// they are not judged again.

// compaction is the request for one, as the client gave it and as the provider was sent it.
type compaction struct{ given, sent object }

// fromClient returns the ids of the client's messages, calls and outputs, as they were sent. It leaves out the refused
// calls that the gate put back.
func (c compaction) fromClient() map[string]bool {
	given := map[string]bool{}
	for _, item := range objects(c.given.Get("input")) {
		given[itemID(item)] = true
	}
	ids := map[string]bool{instructionID(c.sent.Text("instructions")): true}
	for _, item := range objects(c.sent.Get("input")) {
		switch {
		case isInstruction(item):
			ids[instructionID(textOf(item.Get("content")))] = true
		case !given[itemID(item)]:
		case item.Text("type") == "function_call":
			ids[callID(item)] = true
		case has(item, "call_id"):
			ids[itemID(item)] = true
		}
	}
	for _, p := range history.Walker(history.Responses).Pieces(c.sent) {
		if p.Kind == history.Prompt {
			ids[promptID(p.Text)] = true
		}
	}
	return ids
}

func isInstruction(item object) bool {
	return itemType(item) == "message" && isConfiguration(item)
}

// guardCompaction returns a compacted history that the next request may have, and that vouches for nothing new.
func (t *turn) guardCompaction(answer object) object {
	sent := t.compaction.fromClient()
	var dropped []string // the ids of calls
	answer = edit(answer.Without("output_text"), "output", func(item object) object {
		kind, text := itemType(item), textOf(item.Get("content"))
		switch {
		case item.Text("role") == "user" && !t.wasSent(sent, promptID(text), item),
			// The gate keeps none that are stored.
			isInstruction(item) && !sent[instructionID(text)] && t.continues == "":
			item = asModels(item)
		case kind == "function_call" && !t.wasSent(sent, callID(item), item), !t.mayBeInHistory(sent, item):
			dropped = append(dropped, item.Text("call_id"))
			return nil
		case strings.HasSuffix(kind, "_output") && slices.Contains(dropped, item.Text("call_id")):
			return nil
		case kind == "compaction":
			t.note(compactionNote(item), thread{Session: t.session})
		}
		if item.Text("role") == "assistant" {
			t.collectAnswer(item.JSON())
			screenText := func(_, text string) string { return t.screenWhole(text) }
			item = t.screenItem(with(item, "type", "message"), "", screenText)
			item = t.screenTexts(item, "content")
		}
		t.grant(item.Text("id"))
		return item
	})
	if id := answer.Text("id"); id != "" {
		t.noteThread(id)
	}
	return answer
}

// wasSent reports whether a message or a call came from the client: in this request, or in the stored conversation
// that it continues.
func (t *turn) wasSent(sent map[string]bool, id string, item object) bool {
	if sent[id] || id == promptID("") { // media alone vouches for nothing
		return true
	}
	if itemType(item) == "function_call" {
		id = item.Text("id")
	}
	return t.continues != "" && t.checkGranted("", id) == nil
}

// mayBeInHistory reports whether an item of a compaction is of a kind that a request may have. One that a client could
// run must be of a tool that may pass.
func (t *turn) mayBeInHistory(sent map[string]bool, item object) bool {
	kind := itemType(item)
	return kind == "function_call" || kind == "message" && t.checkContent(item) == nil || t.passesItem(item) ||
		has(item, "call_id") && sent[itemID(item)]
}

// asModels turns a message that the client never sent into the model's. It is a summary, and may hold what tools
// returned.
func asModels(message object) object {
	part := fields{"type": "output_text", "text": textOf(message.Get("content")), "annotations": []raw{}}
	return with(with(message.Without("id"), "role", "assistant"), "content", []fields{part})
}

func promptID(text string) string { return "prompt " + strictjson.Digest(text) }

func instructionID(text string) string { return "instruction " + strictjson.Digest(text) }

// itemID identifies a call or an output. It leaves out a function's arguments, from which the gate may have taken some.
func itemID(item object) string {
	kind, detail := itemType(item), item.Text("input")
	if kind == "function_call" {
		detail = item.Text("name")
	}
	return "item " + strictjson.Digest([]any{kind, item.Text("call_id"), detail})
}

func callID(call object) string {
	name := history.FullName(call.Text("namespace"), call.Text("name"))
	return "call " + strictjson.Digest([]any{call.Text("call_id"), name, call.Text("arguments")})
}

func compactionNote(item object) string {
	return "compaction " + strictjson.Digest(item.Text("encrypted_content"))
}

// continueCompacted takes up the session in which the caller got a compaction item, if it got that through the gate.
func (t *turn) continueCompacted(item object) error {
	var previous thread
	found, err := t.loadNote(compactionNote(item), &previous)
	if found {
		t.session = cmp.Or(t.session, previous.Session)
	}
	return err
}
