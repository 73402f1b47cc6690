package model

import (
	"cmp"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// gemini is generateContent. Its calls often have no id, and clients add or drop one, so a result is paired by its
// call's content.
type gemini struct{}

const signatureKey, tokenKey, transcriptKey = "thoughtSignature", "continuationToken", "audioTranscription"

var hostedParts = []string{"executableCode", "codeExecutionResult", "toolCall", "toolResponse"}

func (gemini) authorize(h http.Header, key string) { h.Set("X-Goog-Api-Key", key) }

func (gemini) failure(status int, message string) fields {
	name := map[int]string{
		400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND",
		429: "RESOURCE_EXHAUSTED",
	}[status]
	return fields{"error": fields{"code": status, "message": message, "status": cmp.Or(name, "UNAVAILABLE")}}
}

// admit checks a request, and resumes the reply that it continues. It refuses cachedContent with the unknown fields,
// since a cache holds tools and messages that the gate has not seen.
func (gemini) admit(t *turn, request object) (object, error) {
	if err := t.checkFields(request, "contents", "tools"); err != nil {
		return nil, err
	}
	for _, content := range objects(request.Get("contents")) {
		if err := t.checkMembers(content); err != nil {
			return nil, err
		}
		for _, part := range items(content.Get("parts")) {
			if err := t.checkMembers(camel(open(part)), "functionResponse", "toolResponse"); err != nil {
				return nil, err
			}
		}
	}
	if !has(request, tokenKey) && !has(request, "continuation_token") {
		return request, nil
	}
	request = camel(request)
	return request, t.resumePaused(tokenKey, request.Text(tokenKey))
}

func (gemini) historyTools(request object, _ toolFilter) object { return request }

func (gemini) walker() history.Walker { return history.Gemini }

func (gemini) repairHistory(_ *turn, request object) (object, error) { return request, nil }

func (gemini) tools(list raw, visit func(string, raw) raw) raw {
	return editEach(items(list), func(tool object) (kept object) {
		for _, m := range camel(tool) {
			if m.Name == "functionDeclarations" {
				m.Value = editEach(items(m.Value), func(function object) object {
					return open(visit("", camel(function).JSON()))
				})
			} else if !strictjson.IsAbsent(m.Value) {
				m.Value = visit(m.Name, m.Value)
			}
			if !strictjson.IsAbsent(m.Value) && string(m.Value) != "[]" {
				kept = append(kept, m)
			}
		}
		return kept
	})
}

func (gemini) choose(request object, l *listing) object {
	for _, name := range []string{"toolConfig", "tool_config"} {
		config := camel(open(request.Get(name)))
		if !has(config, "functionCallingConfig") {
			continue
		}
		calling := l.narrow(camel(open(config.Get("functionCallingConfig"))), "allowedFunctionNames")
		if calling == nil {
			calling = with(nil, "mode", "NONE")
		}
		request = with(request, name, with(config, "functionCallingConfig", calling))
	}
	return request
}

func (gemini) whole(t *turn, response object) object {
	return edit(response, "candidates", func(o object) object {
		c := newCandidate(t)
		c.preview(o)
		return c.take(o, true)
	})
}

func (gemini) stream(t *turn) relay {
	return &geminiStream{turn: t, candidates: map[string]*candidate{}}
}

// geminiStream relays a stream of generateContent. It holds a chunk with a finishReason until that is known to be its
// candidate's last, since some providers put one on each.
type geminiStream struct {
	*turn
	candidates map[string]*candidate // by index
	isBlocked  bool                  // the provider refused the prompt, so there is no candidate
}

func (s *geminiStream) candidateOf(o object) *candidate {
	index := indexAt(o, "index")
	if s.candidates[index] == nil {
		s.count()
		s.candidates[index] = newCandidate(s.turn)
	}
	return s.candidates[index]
}

func (s *geminiStream) preview(chunk object) (text string, mayEnd bool) {
	for _, item := range items(chunk.Get("candidates")) {
		more, hasCall := s.candidateOf(open(item)).preview(open(item))
		text, mayEnd = text+more, mayEnd || hasCall
	}
	return text, mayEnd
}

func isBlocked(chunk object) bool { return has(open(chunk.Get("promptFeedback")), "blockReason") }

func (s *geminiStream) take(kind string, chunk object) {
	s.isBlocked = s.isBlocked || isBlocked(chunk)
	if len(items(chunk.Get("candidates"))) == 0 {
		s.send(kind, chunk)
		return
	}
	s.sendEach(chunk, func(o object) object {
		c := s.candidateOf(o)
		s.release(c, false)
		if !has(o, "finishReason") {
			return c.take(o, false)
		}
		c.reason, c.final = o.Get("finishReason"), with(chunk, "candidates", []raw{o.JSON()})
		s.hold(len(c.final.JSON()))
		return nil
	})
}

func (s *geminiStream) sendEach(chunk object, take func(object) object) {
	chunk = edit(chunk, "candidates", take)
	if string(chunk.Get("candidates")) != "[]" { // clients drop a turn from their history if a chunk of it is empty
		s.send("", chunk)
	}
}

func (s *geminiStream) release(c *candidate, isLast bool) {
	if c.final != nil {
		s.sendEach(c.final, func(o object) object { return c.take(o, isLast) })
		s.held, c.final = s.held-len(c.final.JSON()), nil
	}
}

// end sends what is held, and reports whether each candidate had a finishReason, which is all that marks a stream as
// whole.
func (s *geminiStream) end(bool) bool {
	for _, index := range slices.Sorted(maps.Keys(s.candidates)) {
		c := s.candidates[index]
		if c.reason == nil {
			return false
		} else if c.final == nil { // more came after it
			c.final = with(nil, "candidates", []fields{{"index": raw(index), "finishReason": c.reason}})
			s.hold(len(c.final.JSON()))
		}
		s.release(c, true)
	}
	return len(s.candidates) > 0 || s.isBlocked
}

// candidate is one of an answer's alternatives.
type candidate struct {
	*turn
	text          textScreener
	thoughts      textScreener
	audioScreener *audioScreener // nil until it has a transcript to screen
	token         string         // the latest that it can be continued with
	notices       string
	hasCalls      bool
	// Only the first call is signed, and the next request fails unless its first call is.
	signature raw
	parts     []raw

	reason raw    // its finishReason in a stream
	final  object // the chunk that had it, until that is sent
}

func newCandidate(t *turn) *candidate {
	return &candidate{turn: t, text: t.firstScreener(), thoughts: t.reasoningScreener()}
}

func isReplyText(part object) bool { return has(part, "text") && !isThought(part) }

// preview announces the text of a candidate or a chunk of one, and says whether it has a call, which ends a text.
func (c *candidate) preview(o object) (text string, hasCall bool) {
	for _, item := range items(open(o.Get("content")).Get("parts")) {
		part := camel(open(item))
		if has(part, "functionCall") {
			hasCall = true
		} else if isReplyText(part) {
			text += c.text.expect(part.Text("text"))
		}
		if has(part, transcriptKey) && c.audioScreener == nil && c.screens {
			c.audioScreener = newAudioScreener(c.turn)
		}
	}
	return text, hasCall
}

func (c *candidate) take(o object, isLast bool) object {
	o = c.screenTexts(o, "finishMessage")
	content := open(o.Get("content"))
	given := items(content.Get("parts"))
	token, reason := camel(o).Text(tokenKey), o.Text("finishReason")
	c.token = cmp.Or(token, c.token)
	// A client goes on with the text in another request, so what is held must wait for that.
	pauses := isLast && c.token != "" && (reason == "CONTINUATION" || reason == "")
	c.parts = nil
	for i, part := range given {
		c.takePart(camel(open(part)), isLast && !pauses && i == len(given)-1)
	}
	if isLast {
		c.endThought()
	}
	if token != "" || pauses {
		c.addText(c.text.writeWaiting())
		c.notePaused(c.token, &c.text)
	}
	if pauses {
		c.addText(c.text.pause())
	}
	if isLast {
		c.endText()
		c.endAudio()
		c.addNotices()
	}
	switch {
	case len(c.parts) == 0 && len(given) == 0:
		return o
	case len(c.parts) == 0 && !isLast && token == "":
		return nil
	case len(c.parts) == 0:
		c.parts = []raw{encode(fields{"text": ""})}
	}
	content = with(content, "role", cmp.Or(content.Text("role"), "model")).With("parts", strictjson.Join(c.parts))
	return c.withoutTokens(with(o, "content", content), "logprobsResult", nil)
}

func (c *candidate) takePart(part object, isLast bool) {
	if !isThought(part) {
		c.endThought()
	}
	unknown := slices.IndexFunc(part, c.isUnknownCall)
	if unknown >= 0 {
		c.refuse(part, c.refuseKind(part[unknown].Name))
		return
	}
	if c.audioScreener != nil {
		part = c.screenAudioPart(part)
	}
	switch {
	case len(part) == 0:
	case has(part, "functionCall"):
		c.endText()
		c.takeCall(part.Without("text"))
	case isThought(part) && c.screens:
		c.takeThought(part)
	case isReplyText(part):
		write := c.text.write
		if isLast {
			write = c.text.end
		}
		text := write(part.Text("text"))
		if text != "" || len(part) > 1 {
			c.parts = append(c.parts, with(part, "text", text).JSON())
		}
	default:
		c.parts = append(c.parts, part.JSON())
	}
}

func (c *candidate) takeCall(part object) {
	call := open(part.Get("functionCall"))
	if c.isScreenAction(call.Text("name")) {
		c.passCall(part)
		return
	}
	var invalid error
	if has(call, "partialArgs") || string(call.Get("willContinue")) == "true" {
		invalid = errors.New("its arguments come in parts; turn off streamFunctionCallArguments")
	}
	arguments, notice := c.judge("", call.Text("name"), call.Get("args"), invalid)
	if arguments == nil {
		c.refuse(part, notice)
		c.round.refusePart(part, notice)
		return
	}
	c.passCall(with(part, "functionCall", call.With("args", arguments)))
}

func (c *candidate) passCall(part object) {
	if !c.hasCalls && c.signature != nil && !has(part, signatureKey) {
		part = part.With(signatureKey, c.signature)
	}
	c.hasCalls, c.parts = true, append(c.parts, part.JSON())
}

func (c *candidate) refuse(part object, notice string) {
	c.notices += notice
	if c.signature == nil {
		c.signature = part.Get(signatureKey)
	}
}

func (c *candidate) endText() { c.addText(c.text.end("")) }

func (c *candidate) addText(text string) {
	if text != "" {
		c.parts = append(c.parts, encode(fields{"text": text}))
	}
}

// screenAudioPart holds a part's audio, and screens its transcript. That loses its list of words, which spells it out.
func (c *candidate) screenAudioPart(part object) object {
	if strings.HasPrefix(camel(open(part.Get("inlineData"))).Text("mimeType"), "audio/") {
		c.audioScreener.holdAudio(object{}.With("inlineData", part.Get("inlineData")))
		part = part.Without("inlineData")
	}
	transcript := open(part.Get(transcriptKey))
	if transcript == nil {
		return part
	}
	return with(part, transcriptKey,
		with(transcript.Without("words"), "text", c.audioScreener.write(transcript.Text("text"))))
}

func (c *candidate) endAudio() {
	if c.audioScreener == nil {
		return
	}
	if text := c.audioScreener.end(); text != "" {
		c.parts = append(c.parts, encode(fields{transcriptKey: fields{"text": text}}))
	}
	for _, audio := range c.audioScreener.releaseAudio() {
		c.parts = append(c.parts, audio.JSON())
	}
}

func (c *candidate) addNotices() {
	part := fields{"text": c.notices}
	if c.signature != nil && !c.hasCalls {
		part[signatureKey] = c.signature
	}
	if c.notices != "" {
		c.parts = append(c.parts, encode(part))
	}
}
