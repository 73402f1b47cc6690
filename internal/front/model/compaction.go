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

// guardCompaction returns a compacted history that the next request may have, and that vouches for nothing new.
func (t *turn) guardCompaction(answer object) object {
	sent := map[string]bool{}
	history.Responses(t.compacted, func(p *history.Piece) {
		switch p.Kind {
		case history.Prompt:
			sent[promptID(p.Text)] = true
		case history.Call:
			sent[callID(p)] = true
		}
	})
	var dropped []string // the ids of calls
	answer = edit(answer.Without("output_text"), "output", func(item object) object {
		kind := itemType(item)
		switch {
		case item.Text("role") == "user" && !t.wasSent(sent, promptID(textOf(item.Get("content"))), item):
			item = asModels(item)
		case kind == "function_call" && !t.wasSent(sent, callIDOf(item), item), !t.mayBeInHistory(item):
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
func (t *turn) mayBeInHistory(item object) bool {
	kind := itemType(item)
	return kind == "function_call" || kind == "message" && t.checkContent(item) == nil || t.passesItem(item) ||
		slices.ContainsFunc(objects(t.compacted.Get("input")), func(given object) bool {
			return has(item, "call_id") && given.Text("call_id") == item.Text("call_id") && itemType(given) == kind
		})
}

// asModels turns a user's message that the user never sent into the model's. It is a summary, and may hold what tools
// returned.
func asModels(message object) object {
	part := fields{"type": "output_text", "text": textOf(message.Get("content")), "annotations": []raw{}}
	return with(with(message.Without("id"), "role", "assistant"), "content", []fields{part})
}

func promptID(text string) string { return "prompt " + strictjson.Digest(text) }

func callID(p *history.Piece) string {
	return "call " + strictjson.Digest([]any{p.ID, p.Tool, string(p.Value)})
}

func callIDOf(item object) (id string) {
	history.Responses(object{}.With("input", item.JSON()), func(p *history.Piece) { id = callID(p) })
	return id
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
