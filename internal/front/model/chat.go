package model

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// openAI is what OpenAI's two formats share.
type openAI struct{}

func (openAI) authorize(h http.Header, key string) { h.Set("Authorization", "Bearer "+key) }

func (openAI) failure(_ int, message string) fields {
	return fields{"error": fields{"message": message, "type": "tollbar_error", "param": nil, "code": nil}}
}

func (openAI) tools(list raw, visit func(string, raw) raw) raw {
	isFunction := func(kind string) bool { return kind == "function" }
	return byType(list, isFunction, func(kind string, tool raw) raw {
		if kind != "namespace" {
			return visit(kind, tool)
		}
		// The gate knows each member of a namespace by its full name.
		namespace := open(tool)
		members := byType(namespace.Get("tools"), isFunction, func(kind string, member raw) raw {
			name := open(member).Text("name")
			shown := visit(kind, with(open(member), "name", history.FullName(namespace.Text("name"), name)).JSON())
			if shown == nil {
				return nil
			}
			return with(open(shown), "name", name).JSON()
		})
		if string(members) == "[]" {
			return nil
		}
		return namespace.With("tools", members).JSON()
	})
}

func (openAI) choose(request object, l *listing) object {
	choice := open(request.Get("tool_choice"))
	if choice == nil {
		return request
	}
	if allowed := open(choice.Get("allowed_tools")); allowed != nil { // as Chat nests it
		allowed = l.narrow(allowed, "tools")
		if allowed != nil {
			return with(request, "tool_choice", with(choice, "allowed_tools", allowed))
		}
	} else if narrowed := l.narrow(choice, "tools"); narrowed != nil && !l.hides(narrowed.JSON()) {
		return with(request, "tool_choice", narrowed)
	}
	return with(request, "tool_choice", "none")
}

// chat is OpenAI's Chat Completions.
type chat struct{ openAI }

func (chat) admit(t *turn, request object) (object, error) {
	if has(request, "functions") {
		return nil, web.Fail(http.StatusBadRequest, "`functions` is not guarded; give them as `tools`")
	}
	if err := t.checkFields(request, "messages", "tools", "web_search_options"); err != nil {
		return nil, err
	}
	request = withoutOutcomes(request)
	for _, message := range objects(request.Get("messages")) {
		err := cmp.Or(t.checkMembers(message), t.checkContent(message),
			t.checkNotReserved("the id of a message's audio", open(message.Get("audio")).Text("id")))
		if err != nil {
			return nil, err
		}
	}
	return t.withoutHosted(request, "web_search_options", "web_search"), nil
}

func (chat) historyTools(request object, _ toolFilter) object { return request }

func (chat) walker() history.Walker { return history.Chat }

func (chat) repairHistory(_ *turn, request object) (object, error) { return request, nil }

func (chat) whole(t *turn, response object) object {
	return edit(response, "choices", func(choice object) object {
		message := open(choice.Get("message"))
		asked := objects(message.Get("tool_calls"))
		message, unknown := t.withoutUnknownCalls(message)
		message = t.screenTexts(message, reasoningKeys...)
		screener := t.firstScreener()
		text := screener.end(textOf(message.Get("content")))
		message = t.screenTexts(message, "refusal")
		audio := open(message.Get("audio"))
		t.reserve(audio.Text("id"))
		if t.screens && audio != nil {
			message = with(message, "audio", screenAudio(audio, t.screenWhole))
		}
		calls, notices := judgeChatCalls(t, asked, unknown, choice.Text("finish_reason"))
		if text+notices != textOf(message.Get("content")) {
			message = with(message, "content", strings.TrimLeft(text+notices, "\n"))
		}
		if calls != nil {
			message = message.With("tool_calls", strictjson.Join(calls))
		} else if notices != "" {
			message = message.Without("tool_calls")
		}
		return finishChat(t, with(choice.Without("delta"), "message", message), calls != nil)
	})
}

// withoutUnknownCalls takes out of a message or a delta what may be a call but is not in `tool_calls`.
// It also returns the kind of one such call, or "".
func (t *turn) withoutUnknownCalls(message object) (rest object, kind string) {
	if has(message, "function_call") {
		kind = "function_call"
	}
	message = message.Without("function_call")
	for name := t.unknownMember(message, "tool_calls"); name != ""; name = t.unknownMember(message, "tool_calls") {
		message, kind = message.Without(name), name
	}
	if part := t.unknownPart(message.Get("content")); part != "" {
		message, kind = with(message, "content", textOf(message.Get("content"))), part
	}
	return message, kind
}

func judgeChatCalls(t *turn, asked []object, unknownKind, reason string) (calls []raw, notices string) {
	if unknownKind != "" {
		notices = t.refuseKind(unknownKind)
	}
	var signature raw // Gemini signs only the first call, and needs that on whichever is first when they come back
	for _, call := range asked {
		var arguments raw
		var notice string
		function, kind := open(call.Get("function")), cmp.Or(call.Text("type"), "function")
		if t.passesChatCall(call) {
			if has(call, "index") {
				call = with(call, "index", len(calls))
			}
			calls = append(calls, call.Without("function").JSON()) // a client that ignores the type would run that
			continue
		}
		if kind == "function" {
			arguments, notice = t.judgeQuoted(call.Text("id"), function,
				reason == "length" || reason == "content_filter")
			if arguments == nil {
				t.round.refuseChatCall(call, notice)
			}
		} else {
			notice = t.refuseKind(kind)
		}
		if signature == nil {
			signature = call.Get("extra_content")
		}
		notices += notice
		if arguments == nil {
			continue
		}
		if calls == nil && signature != nil && !has(call, "extra_content") {
			call = call.With("extra_content", signature)
		}
		if has(call, "index") {
			call = with(call, "index", len(calls))
		}
		calls = append(calls, with(call, "function", with(function, "arguments", string(arguments))).JSON())
	}
	return calls, notices
}

var errCutShort = errors.New("the answer ended before the call's arguments")

// judgeQuoted judges a call whose arguments are JSON in a string, which it decodes once. An empty string is how a call
// with none streams, unless the answer was cut short.
func (t *turn) judgeQuoted(id string, function object, isCutShort bool) (raw, string) {
	arguments := function.Get("arguments")
	if text, isText := strictjson.String(arguments); isText {
		arguments = raw(text)
	}
	var invalid error
	if isCutShort && len(arguments) == 0 {
		invalid = errCutShort
	}
	return t.judge(id, function.Text("name"), arguments, invalid)
}

func finishChat(t *turn, choice object, hasCalls bool) object {
	if reason := choice.Text("finish_reason"); !hasCalls && (reason == "tool_calls" || reason == "function_call") {
		choice = with(choice, "finish_reason", "stop")
	}
	return t.withoutTokens(choice, "logprobs", nil)
}

func (chat) stream(t *turn) relay {
	return &chatStream{turn: t, choices: map[string]*chatChoice{}, screeners: map[string]*chatScreeners{}}
}

type chatStream struct {
	*turn
	choices   map[string]*chatChoice    // those that are not finished, by index
	screeners map[string]*chatScreeners // of all choices
	last      object                    // the latest chunk, which those of our own are made from
}

type chatChoice struct {
	calls       []*chatCall
	unknownKind string // of a call that cannot be judged
}

// chatScreeners screen one choice.
type chatScreeners struct {
	content, refusal textScreener
	audioScreener    *audioScreener
	reasoning        map[string]*textScreener // by key
}

func (s *chatStream) screenersOf(index string) *chatScreeners {
	if s.screeners[index] == nil {
		s.count()
		reasoning := map[string]*textScreener{}
		for _, key := range reasoningKeys {
			reasoning[key] = new(s.reasoningScreener())
		}
		s.screeners[index] = &chatScreeners{
			s.firstScreener(), textScreener{turn: s.turn}, newAudioScreener(s.turn), reasoning,
		}
	}
	return s.screeners[index]
}

// indexAt returns the index that a member holds, or "0" if there is none.
func indexAt(o object, name string) string { return cmp.Or(string(o.Get(name)), "0") }

func (s *chatStream) preview(chunk object) (text string, mayEnd bool) {
	for _, choice := range objects(chunk.Get("choices")) {
		text += s.screenersOf(indexAt(choice, "index")).content.expect(textOf(open(choice.Get("delta")).Get("content")))
		mayEnd = mayEnd || choice.Text("finish_reason") != ""
	}
	return text, mayEnd
}

// screenDelta screens the texts of a delta, and holds its audio.
func (s *chatStream) screenDelta(v *chatScreeners, delta object) object {
	if has(delta, "content") {
		delta = with(delta, "content", v.content.write(textOf(delta.Get("content"))))
	}
	audio := open(delta.Get("audio"))
	s.reserve(audio.Text("id"))
	if s.screens && has(delta, "refusal") {
		delta = with(delta, "refusal", v.refusal.write(delta.Text("refusal")))
	}
	if !s.screens || audio == nil {
		return delta
	}
	if has(audio, "data") || has(audio, "expires_at") { // which marks its end
		v.audioScreener.holdAudio(audio.Without("transcript"))
	}
	audio = with(audio.Without("data").Without("expires_at"), "transcript",
		v.audioScreener.write(audio.Text("transcript")))
	return with(delta, "audio", audio)
}

type chatCall struct {
	call, function object
	arguments      strings.Builder
	custom         object
	input          strings.Builder // of a custom tool
}

func (s *chatStream) take(kind string, chunk object) {
	s.last = chunk
	choices := len(items(chunk.Get("choices")))
	chunk = edit(chunk, "choices", s.takeChoice)
	if choices == 0 || string(chunk.Get("choices")) != "[]" || has(chunk, "usage") {
		s.send(kind, chunk)
	}
}

func (s *chatStream) takeChoice(choice object) object {
	index, delta := indexAt(choice, "index"), open(choice.Get("delta"))
	c := s.choices[index]
	if c == nil {
		s.count()
		c = new(chatChoice)
		s.choices[index] = c
	}
	for _, fragment := range items(delta.Get("tool_calls")) {
		s.hold(len(fragment))
		c.add(open(fragment))
	}
	delta, unknown := s.withoutUnknownCalls(delta)
	c.unknownKind = cmp.Or(c.unknownKind, unknown)
	isHeld := has(delta, "tool_calls") || unknown != ""
	delta = s.screenReasoning(index, delta.Without("tool_calls"))
	delta = s.screenDelta(s.screenersOf(index), delta)
	choice = choice.Without("message")
	if choice.Text("finish_reason") != "" {
		hasCalls := s.finish(index, delta, choice.Text("finish_reason"))
		return finishChat(s.turn, with(choice, "delta", fields{}), hasCalls)
	} else if isHeld && len(delta) == 0 {
		return nil
	}
	return s.withoutTokens(with(choice, "delta", delta), "logprobs", nil)
}

// add joins a fragment to its call. Some providers give every call one index, or none, and tell them apart by id.
func (c *chatChoice) add(fragment object) {
	var to *chatCall
	for _, known := range c.calls {
		if id := fragment.Text("id"); string(known.call.Get("index")) == string(fragment.Get("index")) &&
			(id == "" || id == known.call.Text("id")) {
			to = known
		}
	}
	if to == nil {
		to = new(chatCall)
		c.calls = append(c.calls, to)
	}
	function := open(fragment.Get("function"))
	if text, isText := strictjson.String(function.Get("arguments")); isText {
		to.arguments.WriteString(text)
	} else if has(function, "arguments") {
		to.arguments.Write(function.Get("arguments"))
	}
	if name, more := to.function.Text("name"), function.Text("name"); more != name {
		function = with(function, "name", name+more)
	}
	custom := open(fragment.Get("custom"))
	to.input.WriteString(custom.Text("input"))
	to.custom = merged(to.custom, custom)
	to.call, to.function = merged(to.call, fragment), merged(to.function, function)
}

func merged(o, more object) object {
	for _, m := range more {
		if has(more, m.Name) && string(m.Value) != `""` {
			o = o.With(m.Name, m.Value)
		}
	}
	return o
}

// sendDelta sends a chunk of the gate's own.
func (s *chatStream) sendDelta(index string, delta any) {
	choice := fields{"index": raw(index), "delta": encode(delta), "finish_reason": nil}
	s.send("", with(s.last.Without("usage"), "choices", []fields{choice}))
}

// finish sends what a choice has held back, after the rest of its last delta.
func (s *chatStream) finish(index string, delta object, reason string) (hasCalls bool) {
	c := s.choices[index]
	delete(s.choices, index)
	send := func(delta any) { s.sendDelta(index, delta) }
	v := s.screenersOf(index)
	delta = s.endReasoning(index, delta)
	if text := delta.Text("content") + v.content.end(""); text != "" {
		delta = with(delta, "content", text)
	}
	if text := delta.Text("refusal") + v.refusal.end(""); text != "" {
		delta = with(delta, "refusal", text)
	}
	if len(delta) > 0 {
		send(delta)
	}
	if text := v.audioScreener.end(); text != "" {
		send(fields{"audio": fields{"transcript": text}})
	}
	for _, audio := range v.audioScreener.releaseAudio() {
		send(with(nil, "audio", audio))
	}
	var asked []object
	for _, held := range c.calls {
		if held.custom != nil {
			held.call = with(held.call, "custom", with(held.custom, "input", held.input.String()))
		}
		asked = append(asked,
			with(with(held.call, "index", 0), "function", with(held.function, "arguments", held.arguments.String())))
	}
	calls, notices := judgeChatCalls(s.turn, asked, c.unknownKind, reason)
	if notices != "" {
		send(fields{"content": notices})
	}
	if calls != nil {
		send(fields{"tool_calls": calls})
	}
	return calls != nil
}

func (s *chatStream) end(done bool) bool {
	if !done {
		return len(s.choices) == 0 && len(s.screeners) > 0
	}
	for _, index := range slices.Sorted(maps.Keys(s.choices)) {
		s.finish(index, nil, "")
	}
	return true
}
