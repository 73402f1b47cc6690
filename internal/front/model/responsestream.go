package model

import (
	"cmp"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
)

func (responses) stream(t *turn) relay {
	return &responseStream{
		turn: t, passing: map[string]bool{}, judged: map[string][]object{},
		texts: newPartTexts(t.firstScreener()), reasoning: newPartTexts(t.reasoningScreener()),
		audioScreener: newAudioScreener(t),
	}
}

// responseStream relays a stream of Responses. It drops all events of a call but the last, which has the whole of it,
// and then writes them anew.
type responseStream struct {
	*turn
	passing       map[string]bool // the items that are no calls, by index
	texts         *partTexts
	reasoning     *partTexts
	audioScreener *audioScreener
	judged        map[string][]object // by their ids, for the last event, which repeats them
	calling       string              // the index of the call that is held
	behind        []object            // what came meanwhile, since clients expect items in order
	sequence      int
	finished      bool
}

// partKeys says, for the events of a part that has text, under which key the last of them has the whole.
var partKeys = map[string]string{"response.output_text": "text", "response.refusal": "refusal"}

// splitType parts an event's type at its last dot.
func splitType(event object) (subject, stage string) {
	kind := event.Text("type")
	dot := strings.LastIndexByte(kind, '.')
	return kind[:max(dot, 0)], kind[dot+1:]
}

func placeOf(event object) string {
	return indexAt(event, "output_index") + "/" + indexAt(event, "content_index")
}

func (s *responseStream) preview(event object) (text string, mayEnd bool) {
	subject, stage := splitType(event)
	expect := func(place, whole string) string {
		text += s.texts.expectUpTo(place, whole)
		return whole
	}
	switch item := open(event.Get("item")); {
	case endsAnswer(event):
		s.eachText(open(event.Get("response")), expect)
	case item != nil && s.passesItem(item):
		s.screenItem(item, indexAt(event, "output_index"), expect)
	case subject == "response.content_part":
		s.screenPart(open(event.Get("part")), placeOf(event), expect)
	case partKeys[subject] != "" && stage == "delta":
		text = s.texts.expect(placeOf(event), event.Text("delta"))
	case partKeys[subject] != "":
		expect(placeOf(event), event.Text(partKeys[subject]))
	}
	return text, stage == "done"
}

func (s *responseStream) take(_ string, event object) {
	kind, index := event.Text("type"), string(event.Get("output_index"))
	subject, stage := splitType(event)
	item := open(event.Get("item"))
	if s.calling != "" && index != "" && index != s.calling {
		s.hold(len(event.JSON()))
		s.behind = append(s.behind, event)
		return
	}
	passes := item != nil && s.passesItem(item)
	if passes && s.calling == "" {
		s.count()
		s.passing[index] = true
	}
	screenText, screenReasoning := s.texts.start, s.reasoning.start
	if stage == "done" {
		screenText, screenReasoning = s.texts.repeat, s.reasoning.repeat
	}
	switch {
	case has(event, "response"):
		s.takeResponse(kind, event)
	case item != nil && !passes:
		s.calling = index
		if kind == "response.output_item.done" {
			s.release(event, item)
		}
	case index != "" && !s.passing[index], strings.Contains(kind, "function_call"):
	case item != nil:
		item = s.screenReasoningItem(item, cmp.Or(index, "0"), screenReasoning)
		s.emit(with(event, "item", s.screenItem(item, cmp.Or(index, "0"), screenText)))
	case s.screens && isReasoningEvent(event):
		s.takeReasoning(event, screenReasoning)
	case subject == "response.content_part":
		if s.unknownPart(event.Get("part")) == "" {
			s.emit(with(event, "part", s.screenPart(open(event.Get("part")), placeOf(event), screenText)))
		}
	case partKeys[subject] != "" && (stage == "delta" || stage == "done"):
		s.takeText(s.texts, s.withoutTokens(event, "logprobs", []raw{}), placeOf(event), partKeys[subject])
	case s.screens && strings.Contains(subject, "audio"):
		s.takeAudio(event, subject, stage)
	case s.isUncheckedItem(strings.TrimPrefix(subject, "response.")), index != "" && len(s.listing.offeredKinds) > 0:
		s.emit(event)
	case !s.dropsEvent(event):
		s.finished = s.finished || kind == "error"
		s.emit(event)
	}
}

// takeText screens and sends a delta of a part's text, or the event that has the whole under a key.
func (s *responseStream) takeText(texts *partTexts, event object, place, key string) {
	subject, stage := splitType(event)
	sendDelta := func(text string) {
		if text != "" {
			s.emit(with(with(event.Without(key), "type", subject+".delta"), "delta", text))
		}
	}
	if stage == "delta" {
		sendDelta(texts.write(place, event.Text("delta")))
		return
	}
	whole, rest := texts.end(place, event.Text(key))
	sendDelta(rest)
	s.emit(with(event, key, whole))
}

// takeAudio screens the events of a transcript, and holds those of its audio until the response ends.
func (s *responseStream) takeAudio(event object, subject, stage string) {
	switch {
	case !strings.Contains(subject, "transcript"):
		s.audioScreener.holdAudio(event)
	case stage == "delta":
		s.emit(with(event, "delta", s.audioScreener.write(event.Text("delta"))))
	default:
		s.endTranscript(subject)
		if has(event, "transcript") {
			event = with(event, "transcript", s.audioScreener.shown.String())
		}
		s.emit(event)
	}
}

func (s *responseStream) endTranscript(subject string) {
	if rest := s.audioScreener.end(); rest != "" {
		s.emit(with(with(nil, "type", subject+".delta"), "delta", rest))
	}
}

func (s *responseStream) takeResponse(kind string, event object) {
	response := open(event.Get("response"))
	s.finished = kind == "response.completed" || kind == "response.incomplete" || kind == "response.failed"
	if !s.finished {
		s.emit(with(event, "response", with(response, "output", []raw{})))
		return
	}
	s.endTranscript("response.audio.transcript")
	for _, audio := range s.audioScreener.releaseAudio() {
		s.emit(audio)
	}
	response = s.screenReasoningItems(response, s.reasoning)
	s.emit(with(event, "response", s.finishResponse(response, s.texts.repeat, func(item object) object {
		key := item.Text("call_id") + item.Text("type")
		if known := s.judged[key]; len(known) > 0 {
			s.judged[key] = known[1:]
			return known[0]
		}
		return s.judgeItem(item)
	})))
}

func (s *responseStream) release(done, asked object) {
	item, key := s.judgeItem(asked), asked.Text("call_id")+asked.Text("type")
	s.hold(len(done.Get("item")))
	s.judged[key] = append(s.judged[key], item)
	send := func(kind string, more fields) {
		more["type"], more["output_index"] = "response."+kind, done.Get("output_index")
		if more["item"] == nil {
			more["item_id"] = item.Text("id")
		}
		s.emit(open(encode(more)))
	}
	begun := with(item, "status", "in_progress")
	if arguments := item.Text("arguments"); item.Text("type") == "function_call" {
		send("output_item.added", fields{"item": with(begun, "arguments", "").JSON()})
		send("function_call_arguments.delta", fields{"delta": arguments})
		send("function_call_arguments.done", fields{"name": item.Text("name"), "arguments": arguments})
	} else if history.IsPatchCall(item) {
		send("output_item.added", fields{"item": with(begun, "input", "").JSON()})
		send("custom_tool_call_input.delta", fields{"delta": item.Text("input")})
		send("custom_tool_call_input.done", fields{"input": item.Text("input")})
	} else {
		part := open(items(item.Get("content"))[0])
		send("output_item.added", fields{"item": with(begun, "content", []raw{}).JSON()})
		send("content_part.added", fields{"content_index": 0, "part": with(part, "text", "").JSON()})
		send("output_text.delta", fields{"content_index": 0, "delta": part.Text("text"), "logprobs": []raw{}})
		send("output_text.done", fields{"content_index": 0, "text": part.Text("text"), "logprobs": []raw{}})
		send("content_part.done", fields{"content_index": 0, "part": part.JSON()})
	}
	s.emit(with(done, "item", item))
	behind := s.behind
	s.calling, s.behind = "", nil
	for _, event := range behind {
		s.take("", event)
	}
}

func (s *responseStream) emit(event object) {
	s.send(event.Text("type"), with(event, "sequence_number", s.sequence))
	s.sequence++
}

func (s *responseStream) end(bool) bool { return s.finished }
