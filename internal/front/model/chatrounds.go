package model

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// roundSeparator parts the texts of two rounds in Chat, which has one text for all.
const roundSeparator = "\n\n"

var (
	// chatTexts are the members of a message that arrive in pieces.
	chatTexts = append([]string{"content", "refusal"}, reasoningKeys...)
	// signedLists hold the signed reasoning of a message, and signedTexts are the texts of their entries.
	signedLists = []string{"reasoning_details", "thinking_blocks"}
	signedTexts = []string{"text", "summary", "thinking"}
)

// refuseChatCall notes a refused call. Some servers parse a history's arguments, so broken ones become empty.
func (r *round) refuseChatCall(call object, notice string) {
	function := open(call.Get("function"))
	if !json.Valid([]byte(function.Text("arguments"))) {
		call = with(call, "function", with(function, "arguments", "{}"))
	}
	result := fields{"role": "tool", "tool_call_id": call.Text("id"), "content": strings.TrimSpace(notice)}
	r.addRefused(with(call.Without("index"), "type", "function"), result, notice)
}

func (chat) historyKey() string { return "messages" }

func (chat) readRound(t *turn, answer object) {
	r := &t.round
	r.usage = open(answer.Get("usage"))
	for _, choice := range objects(answer.Get("choices")) {
		message := open(choice.Get("message"))
		r.add(message)
		if len(items(message.Get("tool_calls"))) > 0 {
			r.passCall()
		}
		r.isFinished = choice.Text("finish_reason") == "stop"
		r.isLast = r.isLast || len(r.parts) > 1 || has(message, "audio")
	}
}

func (chat) recordEvent(t *turn, chunk object) {
	r := &t.round
	if has(chunk, "usage") {
		r.usage = open(chunk.Get("usage"))
	}
	r.isLast = r.isLast || has(chunk, "error")
	if r.parts == nil {
		r.add(with(nil, "role", "assistant"))
	}
	message := r.parts[0]
	for _, choice := range objects(chunk.Get("choices")) {
		delta := open(choice.Get("delta"))
		r.isLast = r.isLast || indexAt(choice, "index") != "0" || has(delta, "audio")
		r.isFinished = r.isFinished || choice.Text("finish_reason") == "stop"
		for _, key := range chatTexts {
			r.grow(message, key, delta.Text(key))
		}
		for _, key := range signedLists {
			for _, fragment := range objects(delta.Get(key)) {
				r.addFragment(key, fragment)
			}
		}
		if has(delta, "tool_calls") {
			r.passCall()
			message.start = message.start.With("tool_calls", delta.Get("tool_calls"))
		}
	}
}

// addFragment adds a piece of signed reasoning to the last entry of its list, unless that is another or is complete.
func (r *round) addFragment(key string, fragment object) {
	if r.fragments == nil {
		r.fragments = map[string][]*growing{}
	}
	entries := r.fragments[key]
	var last *growing
	if len(entries) > 0 {
		last = entries[len(entries)-1]
	}
	if last == nil || last.start.Text("signature")+last.start.Text("data") != "" ||
		last.start.Text("type") != fragment.Text("type") || indexAt(last.start, "index") != indexAt(fragment, "index") {
		r.fragments[key] = r.appendPart(entries, fragment)
		return
	}
	for _, name := range signedTexts {
		r.grow(last, name, fragment.Text(name))
		fragment = fragment.Without(name)
	}
	last.start = merged(last.start, fragment)
}

func (chat) split(r *round) (shown, made []object) {
	said := r.said()[0]
	text := strings.TrimPrefix(strings.TrimSuffix("\n"+said.Text("content"), r.notices()), "\n")
	message := with(nil, "role", "assistant")
	for _, key := range slices.Concat(reasoningKeys, signedLists) {
		if has(said, key) {
			message = message.With(key, said.Get(key))
		} else if entries := r.fragments[key]; entries != nil {
			message = message.With(key, list(grown(entries)))
		}
	}
	if text != "" {
		message = with(message, "content", text)
	} else {
		message = with(message, "content", nil)
	}
	return []object{message}, []object{message.With("tool_calls", list(r.calls()))}
}

func (chat) entries(parts []object) []object { return parts }

func (chat) nextRequest(t *turn, request object, made []object) object {
	request = appendTo(request, "messages", append(made, t.round.results()...)...)
	return spend(request, number(t.round.usage, "completion_tokens"), "max_tokens", "max_completion_tokens")
}

// joinWhole joins the rounds' texts. Of their reasoning, the message has only the last round's, which its calls need.
func (chat) joinWhole(t *turn, answer object) object {
	answer = edit(answer, "choices", func(choice object) object {
		message := open(choice.Get("message"))
		var texts []string
		for _, said := range append(t.shownEarlier(), message) {
			if text := textOf(said.Get("content")); text != "" {
				texts = append(texts, text)
			}
		}
		if t.earlierText() == "" {
			return choice
		}
		return with(choice, "message", with(message, "content", strings.Join(texts, roundSeparator)))
	})
	return t.withOutcome(t.withUsage(answer, "usage", t.round.usage))
}

func (chat) joinEvent(t *turn, chunk object) object {
	chunk = t.keepID(chunk, "id")
	if t.stopped == nil {
		return chunk
	}
	r, isEnd := &t.round, false
	chunk = edit(chunk, "choices", func(choice object) object {
		delta := open(choice.Get("delta"))
		// A stream may have no finish_reason, so the notices carry the outcome too.
		if choice.Text("finish_reason") != "" || r.refused != nil && delta.Text("content") == r.notices() {
			isEnd = true
		}
		if isEnd && r.isHidden {
			return nil
		}
		if t.earlier != nil {
			delta = t.continueDelta(delta)
		}
		// OpenAI's Python library keeps only the deltas for the final message, and would join two copies.
		if choice.Text("finish_reason") != "" && !r.hasOutcome && t.endsStopped() {
			delta, r.hasOutcome = t.withOutcome(delta), true
		}
		return with(choice, "delta", delta)
	})
	hasChoices := len(items(chunk.Get("choices"))) > 0
	if r.isHidden && !hasChoices {
		return nil
	}
	if has(chunk, "usage") {
		chunk = t.withUsage(chunk, "usage", open(chunk.Get("usage")))
	}
	if isEnd || has(chunk, "usage") && !hasChoices {
		return t.withOutcome(chunk)
	}
	return chunk
}

// withoutOutcomes takes the outcome out of the messages that a client has kept from streams, since a provider may
// refuse a member that it does not know.
func withoutOutcomes(request object) object {
	if !bytes.Contains(request.Get("messages"), []byte(`"`+outcomeKey+`"`)) {
		return request
	}
	return edit(request, "messages", func(message object) object { return message.Without(outcomeKey) })
}

// continueDelta makes a delta of a later round go on with the message. Clients join every text in a delta to what they
// have, even a role, and join entries that have one index.
func (t *turn) continueDelta(delta object) object {
	delta = delta.Without("role")
	if text := delta.Text("content"); text != "" && !t.round.hasText {
		t.round.hasText = true
		if t.earlierText() != "" {
			delta = with(delta, "content", roundSeparator+text)
		}
	}
	for _, key := range signedLists {
		delta = edit(delta, key, func(fragment object) object {
			if !has(fragment, "index") {
				return fragment
			}
			return with(fragment, "index", number(fragment, "index")+t.signedEarlier(key))
		})
	}
	return delta
}

// signedEarlier returns how many indexes the earlier rounds took in a list of signed reasoning.
func (t *turn) signedEarlier(key string) (count int) {
	for _, r := range t.earlier {
		if entries := r.fragments[key]; entries != nil {
			count += number(entries[len(entries)-1].start, "index") + 1
		}
	}
	return count
}

// restore puts the notices before the message's own text.
func (chat) restore(entries []object, rounds []pastRound) []object {
	first := entries[0]
	if parts := objects(first.Get("content")); parts != nil {
		notices := open(encode(fields{"type": "text", "text": noticesOf(rounds)}))
		first = first.With("content", list(slices.Insert(parts, 0, notices)))
	} else {
		first = with(first, "content", noticesOf(rounds)+first.Text("content"))
	}
	return append([]object{first}, entries[1:]...)
}
