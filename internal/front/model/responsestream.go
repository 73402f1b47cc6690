package model

import (
	"crypto/sha256"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
)

func (responses) stream(t *turn) relay {
	return &responseStream{turn: t, passing: map[string]bool{}, voices: map[string]*voice{}, said: map[[sha256.Size]byte]bool{}, judged: map[string][]object{}}
}

// responseStream drops all events of a call but the last, which has the whole of it, and then writes them anew.
type responseStream struct {
	*turn
	passing          map[string]bool            // the items that are no calls, by index
	voices           map[string]*voice          // by item and part
	said             map[[sha256.Size]byte]bool // the texts that passed before any was denied
	judged           map[string][]object        // by their ids, for the last event, which repeats them
	calling          string                     // the index of the call that is held
	behind           []object                   // what came meanwhile, since clients expect items in order
	sequence         int
	finished, denied bool
}

func (s *responseStream) take(_ string, event object) {
	kind, index := event.Text("type"), string(event.Get("output_index"))
	item := open(event.Get("item"))
	if s.calling != "" && index != "" && index != s.calling {
		s.hold(len(event.JSON()))
		s.behind = append(s.behind, event)
		return
	}
	if item != nil && s.passesItem(item.Text("type")) && s.calling == "" {
		s.count()
		s.passing[index] = true
	}
	switch {
	case has(event, "response"):
		s.takeResponse(kind, event)
	case item != nil && !s.passesItem(item.Text("type")):
		if s.calling = index; kind == "response.output_item.done" {
			s.release(event, item)
		}
	case index != "" && !s.passing[index], strings.Contains(kind, "function_call"):
	case item != nil:
		s.emit(with(event, "item", s.screenItem(item, s.sayAgain)))
	case strings.HasPrefix(kind, "response.content_part."):
		s.emit(with(event, "part", s.screenPart(open(event.Get("part")), s.sayAgain)))
	case kind == "response.output_text.delta", kind == "response.output_text.done":
		s.takeText(s.withoutTokens(event, "logprobs", []raw{}), index+"/"+string(event.Get("content_index")))
	default:
		s.finished = s.finished || kind == "error"
		s.emit(event)
	}
}

func (s *responseStream) takeText(event object, place string) {
	v := s.voices[place]
	if v == nil {
		s.count()
		v = &voice{turn: s.turn}
		s.voices[place] = v
	}
	v.denied = s.denied
	sendDelta := func(text string) {
		if s.denied = v.denied; text != "" {
			s.emit(with(with(event.Without("text"), "type", "response.output_text.delta"), "delta", text))
		}
	}
	if has(event, "delta") {
		sendDelta(v.write(event.Text("delta")))
		return
	}
	sendDelta(v.end(""))
	s.emit(with(event, "text", s.sayAgain(event.Text("text"))))
}

// sayAgain is for the events that repeat a text which has been streamed.
func (s *responseStream) sayAgain(text string) string {
	if !s.gate.ScreensReplies() {
		return text
	}
	e, digest := s.event(event.Reply, ""), sha256.Sum256([]byte(text))
	e.Text = text
	switch d := s.gate.Rescreen(s.r.Context(), e); {
	case !d.Allowed():
		s.denied = true
		return d.Notice()
	case s.said[digest]:
		return *d.Text
	case s.denied:
		return ""
	default:
		s.count()
		s.said[digest] = true
		return *d.Text
	}
}

func (s *responseStream) takeResponse(kind string, event object) {
	response := open(event.Get("response"))
	if s.finished = kind == "response.completed" || kind == "response.incomplete" || kind == "response.failed"; !s.finished {
		s.emit(with(event, "response", with(response, "output", []raw{})))
		return
	}
	s.emit(with(event, "response", s.finishResponse(response, s.sayAgain, func(item object) object {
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
		if more["type"], more["output_index"] = "response."+kind, done.Get("output_index"); more["item"] == nil {
			more["item_id"] = item.Text("id")
		}
		s.emit(open(encode(more)))
	}
	begun := with(item, "status", "in_progress")
	if arguments := item.Text("arguments"); item.Text("type") == "function_call" {
		send("output_item.added", fields{"item": with(begun, "arguments", "").JSON()})
		send("function_call_arguments.delta", fields{"delta": arguments})
		send("function_call_arguments.done", fields{"name": item.Text("name"), "arguments": arguments})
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
