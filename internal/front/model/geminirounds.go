package model

import (
	"slices"
	"strings"
)

// refusePart notes a refused call, in the part that has its signature.
func (r *round) refusePart(part object, notice string) {
	call := open(part.Get("functionCall"))
	result := fields{"name": call.Text("name"), "response": fields{"error": strings.TrimSpace(notice)}}
	if has(call, "id") {
		result["id"] = call.Get("id")
	}
	part = with(part, "functionCall", call.With("args", asObject(call.Get("args"))))
	r.addRefused(part, fields{"functionResponse": result}, notice)
}

func (gemini) historyKey() string { return "contents" }

func (f gemini) readRound(t *turn, answer object) { f.recordEvent(t, answer) }

func (gemini) recordEvent(t *turn, chunk object) {
	r := &t.round
	if has(chunk, "usageMetadata") {
		r.usage = open(chunk.Get("usageMetadata"))
	}
	candidates := objects(chunk.Get("candidates"))
	r.isLast = r.isLast || len(candidates) > 1 || has(chunk, "error")
	for _, c := range candidates {
		r.isLast = r.isLast || indexAt(c, "index") != "0"
		if has(c, "finishReason") {
			r.isFinished = c.Text("finishReason") == "STOP"
		}
		for _, part := range objects(open(c.Get("content")).Get("parts")) {
			r.addPart(part)
			if has(part, "functionCall") {
				r.passCall()
			}
		}
	}
}

// addPart joins a plain text to the one before it. A signed part stays as it is.
func (r *round) addPart(part object) {
	isPlain := func(p object) bool { return has(p, "text") && len(p.Without("text").Without("thought")) == 0 }
	if last := len(r.parts) - 1; last >= 0 && isPlain(part) && !r.isNoticePart(part) {
		if before := r.parts[last]; isPlain(before.start) && isThought(before.start) == isThought(part) {
			r.grow(before, "text", part.Text("text"))
			return
		}
	}
	r.add(part)
}

func (r *round) isNoticePart(part object) bool {
	return r.refused != nil && part.Text("text") == r.notices()
}

func (gemini) split(r *round) (shown, made []object) {
	shown = slices.DeleteFunc(r.said(), func(part object) bool {
		return r.isNoticePart(part) || len(part) == 1 && string(part.Get("text")) == `""`
	})
	return shown, slices.Concat(shown, r.calls())
}

func contentOf(role string, parts []object) object {
	return with(nil, "role", role).With("parts", list(parts))
}

func (gemini) entries(parts []object) []object { return []object{contentOf("model", parts)} }

func (gemini) nextRequest(t *turn, request object, made []object) object {
	if has(request, tokenKey) { // the start of the turn is with the provider alone
		return nil
	}
	r := &t.round
	request = appendTo(request, "contents", contentOf("model", made), contentOf("user", r.results()))
	written := number(r.usage, "candidatesTokenCount") + number(r.usage, "thoughtsTokenCount")
	for _, name := range []string{"generationConfig", "generation_config"} {
		config := open(request.Get(name))
		if len(config) == 0 {
			continue
		}
		config = spend(config, written, "maxOutputTokens", "max_output_tokens")
		if config == nil {
			return nil
		}
		request = with(request, name, config)
	}
	return request
}

func (f gemini) joinWhole(t *turn, answer object) object {
	if earlier := t.shownEarlier(); earlier != nil {
		answer = edit(answer, "candidates", func(c object) object {
			parts := objects(open(c.Get("content")).Get("parts"))
			return with(c, "content", contentOf("model", slices.Concat(earlier, parts)))
		})
	}
	return f.withOutcome(t, t.withUsage(answer, "usageMetadata", t.round.usage))
}

// withOutcome also gives the outcome as the finishMessage, since Google's libraries drop members that they do not know.
func (gemini) withOutcome(t *turn, answer object) object {
	return t.withOutcome(edit(answer, "candidates", func(c object) object {
		if has(c, "finishMessage") && c.Text("finishReason") != "STOP" { // it says what went wrong
			return c
		}
		return with(c, "finishMessage", string(t.withOutcome(nil).JSON()))
	}))
}

func (f gemini) joinEvent(t *turn, chunk object) object {
	chunk = t.keepID(chunk, "responseId")
	if t.stopped == nil {
		return chunk
	}
	r := &t.round
	if has(chunk, "usageMetadata") {
		chunk = t.withUsage(chunk, "usageMetadata", open(chunk.Get("usageMetadata")))
	}
	isEnding := func(c object) bool { return has(c, "finishReason") }
	if r.isHidden {
		chunk = edit(chunk, "candidates", r.withoutEnding)
		if len(items(chunk.Get("candidates"))) == 0 {
			return nil
		}
	} else if slices.ContainsFunc(objects(chunk.Get("candidates")), isEnding) || isBlocked(chunk) {
		return f.withOutcome(t, chunk)
	}
	return chunk
}

// withoutEnding takes a round's notices and its finishReason out of a candidate. It gives nil if nothing is left.
func (r *round) withoutEnding(c object) object {
	content := open(c.Get("content"))
	parts := slices.DeleteFunc(objects(content.Get("parts")), r.isNoticePart)
	if len(parts) == 0 {
		return nil
	}
	return with(c.Without("finishReason").Without("finishMessage"), "content", content.With("parts", list(parts)))
}

// restore puts the notices before the turn's own parts.
func (gemini) restore(entries []object, rounds []pastRound) []object {
	parts := slices.Insert(objects(entries[0].Get("parts")), 0, with(nil, "text", noticesOf(rounds)))
	return append([]object{entries[0].With("parts", list(parts))}, entries[1:]...)
}
