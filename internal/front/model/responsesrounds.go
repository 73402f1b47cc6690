package model

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// answeredItems tell of calls that the provider has run itself, so the client owes them no result.
var answeredItems = []string{
	"web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call",
	"mcp_list_tools",
}

func (responses) historyKey() string { return "input" }

func (responses) readRound(t *turn, response object) {
	r := &t.round
	r.id, r.usage = response.Text("id"), open(response.Get("usage"))
	r.isFinished = response.Text("status") == "completed" || !has(response, "status")
	if output := objects(response.Get("output")); output != nil { // some streams do not repeat their items
		r.parts, r.size, r.isFull = nil, 0, false
		r.addItems(output...)
	}
}

func (r *round) addItems(all ...object) {
	r.add(all...)
	for _, item := range all {
		if kind := item.Text("type"); !slices.Contains(plainItems, kind) && !slices.Contains(answeredItems, kind) {
			r.passCall()
		}
	}
}

func (f responses) recordEvent(t *turn, event object) {
	switch event.Text("type") {
	case "response.output_item.done":
		t.round.addItems(open(event.Get("item")))
	case "response.completed":
		f.readRound(t, open(event.Get("response")))
	case "response.incomplete", "response.failed", "error":
		f.readRound(t, open(event.Get("response")))
		t.round.isLast = true
	}
}

func isNoticeItem(item object) bool { return strings.HasPrefix(item.Text("id"), noticePrefix) }

func (responses) split(r *round) (shown, made []object) { return r.replaceNotices(isNoticeItem) }

func (responses) entries(parts []object) []object { return parts }

// nextRequest sends the input again with the round after it, which works whether or not the provider stores anything.
func (responses) nextRequest(t *turn, request object, made []object) object {
	if _, isText := strictjson.String(request.Get("input")); isText {
		request = with(request, "input", []fields{{"role": "user", "content": request.Get("input")}})
	}
	if string(request.Get("store")) == "false" {
		made = withoutLookups(made)
	}
	request = appendTo(request, "input", append(made, t.round.results()...)...)
	return spend(request, number(t.round.usage, "output_tokens"), "max_output_tokens")
}

// withoutLookups takes out the reasoning that a provider would have to look up, and the ids that tie items to it.
func withoutLookups(made []object) []object {
	kept := slices.DeleteFunc(slices.Clone(made), func(item object) bool {
		return item.Text("type") == "reasoning" && !has(item, "encrypted_content") &&
			len(items(item.Get("content"))) == 0
	})
	if len(kept) == len(made) {
		return made
	}
	for i, item := range kept {
		if kind := item.Text("type"); kind == "function_call" || kind == "custom_tool_call" || kind == "message" {
			kept[i] = item.Without("id")
		}
	}
	return kept
}

func (responses) joinWhole(t *turn, response object) object {
	if t.earlier != nil {
		response = response.With("output", list(append(t.shownEarlier(), t.round.said()...)))
	}
	return t.withOutcome(t.withUsage(response, "usage", t.round.usage))
}

func (f responses) joinEvent(t *turn, event object) object {
	r, response := &t.round, open(event.Get("response"))
	isNotice := isNoticeItem(open(event.Get("item"))) || strings.HasPrefix(event.Text("item_id"), noticePrefix)
	switch {
	case r.isHidden && (isNotice || response != nil), t.earlier != nil && response != nil && !endsAnswer(event):
		return nil
	case response != nil && endsAnswer(event) && t.stopped != nil:
		t.rememberRounds()
		if string(response.Get("store")) != "false" {
			t.noteJoinedThread("")
		}
		event = with(event, "response", f.joinWhole(t, t.keepID(response, "id")))
	case response != nil:
		t.keepID(response, "id")
	}
	if t.earlier != nil || r.isHidden {
		event = with(event, "sequence_number", t.nextSequence)
	}
	t.nextSequence = number(event, "sequence_number") + 1
	return t.renumber(event, "output_index")
}

// restore puts each round's calls and their refusals with its own items, since reasoning must be followed by the
// item that it led to. A call's id names that reasoning, so it goes only with items that have kept theirs.
func (responses) restore(rest []object, rounds []pastRound) (restored []object) {
	for _, r := range rounds {
		var own []object
		own, rest = r.takeOwn(rest)
		calls := objects(encode(r.Calls))
		for i, call := range calls {
			if len(own) == 0 || !has(own[0], "id") {
				calls[i] = call.Without("id")
			}
		}
		restored = slices.Concat(restored, r.withCalls(own, calls), objects(encode(r.Results)))
	}
	return append(restored, rest...)
}
