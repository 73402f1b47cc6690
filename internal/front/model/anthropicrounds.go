package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// leastBudget is the lowest budget for thinking that Anthropic takes.
const leastBudget = 1024

// iterationCounts are those that each entry of a usage's iterations must have.
var iterationCounts = []string{
	"input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens",
}

// asObject returns a call's arguments as a history can hold them.
func asObject(arguments raw) raw {
	if !json.Valid(arguments) || open(arguments) == nil {
		return raw("{}")
	}
	return arguments
}

func (anthropic) historyKey() string { return "messages" }

func (anthropic) readRound(t *turn, message object) {
	r := &t.round
	r.id, r.usage = message.Text("id"), open(message.Get("usage"))
	r.readEnding(message)
	for _, block := range objects(message.Get("content")) {
		r.addBlock(block)
	}
}

// readEnding reads a message, or the delta that ends one.
func (r *round) readEnding(ending object) {
	r.isFinished = ending.Text("stop_reason") == "end_turn"
	r.container = cmp.Or(open(ending.Get("container")).Text("id"), r.container)
}

func (r *round) addBlock(block object) {
	r.add(block)
	if block.Text("type") == "tool_use" {
		r.passCall()
	}
}

func (f anthropic) recordEvent(t *turn, event object) {
	r, index, delta := &t.round, string(event.Get("index")), open(event.Get("delta"))
	switch event.Text("type") {
	case "message_start":
		f.readRound(t, open(event.Get("message")))
		r.isLast = r.isLast || r.parts != nil
	case "content_block_start":
		r.addBlock(open(event.Get("content_block")))
		if r.byIndex == nil {
			r.byIndex = map[string]*growing{}
		}
		r.byIndex[index] = r.parts[len(r.parts)-1]
	case "content_block_delta":
		for _, m := range delta {
			if block := r.byIndex[index]; block != nil && m.Name != "type" {
				r.grow(block, m.Name, delta.Text(m.Name))
			}
		}
	case "message_delta":
		r.readEnding(delta)
		r.usage = merged(r.usage, open(event.Get("usage")))
	case "error":
		r.isLast = true
	}
}

func (r *round) isNoticeBlock(block object) bool {
	text := block.Text("text")
	return slices.ContainsFunc(r.refused, func(refused refusedCall) bool { return refused.notice == text })
}

func (anthropic) split(r *round) (shown, made []object) {
	shown, made = r.replaceNotices(r.isNoticeBlock)
	made = slices.DeleteFunc(made, func(block object) bool { return isEmptyText(block.JSON()) })
	for i, block := range made {
		if has(block, "partial_json") { // a hosted tool's call
			made[i] = block.Without("partial_json").With("input", asObject(raw(block.Text("partial_json"))))
		}
	}
	return shown, made
}

func messageOf(role string, blocks []object) object {
	return with(nil, "role", role).With("content", list(blocks))
}

func (anthropic) entries(blocks []object) []object { return []object{messageOf("assistant", blocks)} }

func (anthropic) nextRequest(t *turn, request object, made []object) object {
	r := &t.round
	if has(request, "resumption") { // the start of the turn is with the provider alone
		return nil
	}
	results := messageOf("user", r.results())
	if t.isThread {
		thread := with(with(open(request.Get("thread")), "type", "continue"), "previous_message_id", r.id)
		request = with(request, "thread", thread).With("messages", list([]object{results}))
	} else {
		request = appendTo(request, "messages", messageOf("assistant", made), results)
	}
	if r.container != "" && !has(request, "container") {
		request = with(request, "container", r.container)
	}
	request = spend(request, number(r.usage, "output_tokens"), "max_tokens")
	thinking, limit := open(request.Get("thinking")), number(request, "max_tokens")
	switch {
	case limit == 0 || number(thinking, "budget_tokens") < limit:
		return request
	case limit <= leastBudget:
		return nil
	}
	return with(request, "thinking", with(thinking, "budget_tokens", limit-1))
}

// withIterations is withUsage, and also lists each round's usage as Anthropic does that of its own loops. A client can
// then tell the size of the context from the last.
func (t *turn) withIterations(o object) object {
	if t.earlier == nil {
		return o
	}
	o = t.withUsage(o, "usage", t.round.usage)
	var iterations []object
	for _, r := range append(slices.Clone(t.earlier), t.round) {
		if own := objects(r.usage.Get("iterations")); own != nil {
			iterations = append(iterations, own...)
			continue
		}
		iteration := with(nil, "type", "message")
		for _, name := range iterationCounts {
			iteration = with(iteration, name, number(r.usage, name))
		}
		iterations = append(iterations, iteration)
	}
	return with(o, "usage", open(o.Get("usage")).With("iterations", list(iterations)))
}

func (anthropic) joinWhole(t *turn, message object) object {
	if t.earlier != nil {
		message = message.With("content", list(append(t.shownEarlier(), objects(message.Get("content"))...)))
	}
	return t.withOutcome(t.withIterations(message))
}

// takeUnpacked relays a later round's message_start. The client has had its one, so any content and ending in this go
// as the events that usually carry them.
func (s *anthropicStream) takeUnpacked(kind string, event object) {
	message := open(event.Get("message"))
	s.send(kind, with(event, "message", s.message(message.With("content", raw("[]")).Without("stop_reason"))))
	take := func(kind string, members fields) { s.take(kind, with(open(encode(members)), "type", kind)) }
	for index, block := range items(message.Get("content")) {
		take("content_block_start", fields{"index": index, "content_block": block})
		take("content_block_stop", fields{"index": index})
	}
	if !has(message, "stop_reason") {
		return
	}
	delta := slices.DeleteFunc(slices.Clone(message), func(m strictjson.Member) bool {
		return !strings.HasPrefix(m.Name, "stop_") && m.Name != "container"
	})
	take("message_delta", fields{"delta": delta.JSON()})
}

// withEnding adds the outcome to a message_delta. Anthropic's libraries copy only the members that they know from that
// to the final message, so the outcome of a stopped answer is also given as the details of why it stopped.
func (t *turn) withEnding(event object) object {
	if delta := open(event.Get("delta")); t.endsStopped() && !has(delta, "stop_details") {
		details := with(open(encode(t.outcome())), "type", outcomeKey)
		event = with(event, "delta", with(delta, "stop_details", details))
	}
	return t.withOutcome(event)
}

func (anthropic) joinEvent(t *turn, event object) object {
	r, kind := &t.round, event.Text("type")
	if block := r.byIndex[string(event.Get("index"))]; r.isHidden && block != nil && r.isNoticeBlock(block.object()) {
		return nil
	}
	switch {
	case kind == "message_start" && t.earlier == nil:
		message := t.keepID(open(event.Get("message")), "id")
		if has(message, "stop_reason") { // no message_delta need follow
			return with(event, "message", t.withOutcome(message))
		}
	case kind == "message_start", strings.HasPrefix(kind, "message_") && r.isHidden:
		return nil
	case kind == "message_delta":
		t.rememberRounds()
		return t.withEnding(t.withIterations(event))
	case kind == "message_stop" && t.isThread:
		t.noteJoinedThread("message ")
	}
	return t.renumber(event, "index")
}

// restore parts the turn into the messages that the provider wrote, each followed by its refusals.
func (anthropic) restore(entries []object, rounds []pastRound) (restored []object) {
	var rest []object
	for _, message := range entries {
		if text := message.Text("content"); text != "" {
			rest = append(rest, history.TextBlock(text))
		}
		rest = append(rest, objects(message.Get("content"))...)
	}
	for _, r := range rounds {
		var own []object
		own, rest = r.takeOwn(rest)
		made := messageOf("assistant", r.withCalls(own, objects(encode(r.Calls))))
		restored = append(restored, made, messageOf("user", objects(encode(r.Results))))
	}
	if len(rest) == 0 { // the last round said nothing, and the API refuses an empty message
		return restored
	}
	return append(restored, entries[len(entries)-1].With("content", list(rest)))
}
