package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// anthropic is Anthropic's Messages.
type anthropic struct{}

const noticeStart = "[Tollbar stopped a call"

var (
	// The client runs tools of these types, and their calls look like any other.
	anthropicFunctions = lazy.Regexp(`^(custom|(bash|text_editor|computer|memory|wait)_\d+)$`)
	plainBlocks        = []string{"thinking", "redacted_thinking", "compaction", "fallback"}
	hostedBlocks       = []string{
		"server_tool_use", "mcp_tool_use", "*_tool_result", "container_upload", "mcp_tool_listing",
	}
	// cutShort has the reasons to stop that leave an answer unfinished.
	cutShort = []string{"max_tokens", "refusal", "model_context_window_exceeded", "server_timeout"}
)

func (anthropic) authorize(h http.Header, key string) { h.Set("X-Api-Key", key) }

func (anthropic) failure(status int, message string) fields {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "api_error"
	}
	return fields{"type": "error", "error": fields{"type": kind, "message": message}}
}

func (anthropic) tools(list raw, visit func(string, raw) raw) raw {
	return byType(list, anthropicFunctions().MatchString, visit)
}

func (anthropic) choose(request object, l *listing) object {
	if choice := request.Get("tool_choice"); open(choice) != nil && l.hides(choice) {
		return with(request, "tool_choice", fields{"type": "none"})
	}
	return request
}

func isEmptyText(block raw) bool {
	return open(block).Text("type") == "text" && open(block).Text("text") == ""
}

func (anthropic) walker() history.Walker { return history.Anthropic }

// repairHistory drops the texts that screening has emptied, which the API refuses. It also moves a notice
// ahead of the calls that passed, since nothing may stand between them and their results.
func (anthropic) repairHistory(t *turn, request object) (object, error) {
	request, err := withContainer(t, addUnsentResults(t, request))
	if err != nil {
		return nil, err
	}
	if !t.screens && !bytes.Contains(request.Get("messages"), []byte(noticeStart)) {
		return request, nil
	}
	return edit(request, "messages", func(message object) object {
		blocks := items(message.Get("content"))
		if message.Text("role") == "assistant" && slices.ContainsFunc(blocks, isEmptyText) {
			blocks = slices.DeleteFunc(blocks, isEmptyText)
			message = message.With("content", strictjson.Join(blocks))
		}
		first := slices.IndexFunc(blocks, func(block raw) bool { return open(block).Text("type") == "tool_use" })
		if first < 0 {
			return message
		}
		var notices, others []raw
		for _, block := range blocks[first:] {
			if strings.Contains(open(block).Text("text"), noticeStart) {
				notices = append(notices, block)
			} else {
				others = append(others, block)
			}
		}
		return message.With("content", strictjson.Join(slices.Concat(blocks[:first], notices, others)))
	}), nil
}

func (anthropic) whole(t *turn, response object) object {
	s := &anthropicStream{turn: t, text: t.firstScreener()}
	response = s.message(response)
	s.noteMessage()
	return response
}

func (anthropic) stream(t *turn) relay {
	return &anthropicStream{turn: t, text: t.firstScreener(), blocks: map[string]*block{}}
}

// anthropicStream relays a stream of Messages. It puts a text in the place of each refused call, so that no block
// moves.
type anthropicStream struct {
	*turn
	blocks map[string]*block // those that are open, by index
	text   textScreener      // adjacent blocks are one text
	// The end of a text, or of a call that may be unfinished, waits for what follows it.
	waiting           *block
	hasCalls, stopped bool
	id                string // the message's
	previewedReplay   bool   // the last event that was previewed is a replayed one
}

// block is an open content block: a text, a call or a connector's text that is held, or one that passes as it is.
type block struct {
	isText      bool
	isReplaying bool // its text so far repeats that of the answer which this one resumes
	start, stop object
	arguments   strings.Builder
	deltas      []object // the events of a connector's text
}

func (s *anthropicStream) message(message object) object {
	rest, shown := objects(message.Get("content")), ""
	isText := func(block object) bool { return block.Text("type") == "text" }
	inText := false
	s.id = message.Text("id")
	s.noteStored(message)
	for _, block := range rest {
		if isText(block) {
			s.text.expect(block.Text("text"))
		}
	}
	for _, block := range objects(message.Get("incomplete_content")) {
		s.text.expect(block.Text("text"))
	}
	message = s.fixStopReason(edit(message, "content", func(content object) object {
		if kind := content.Text("type"); kind != "text" {
			rest = rest[1:]
			if s.passesBlock(kind) {
				return content
			}
			if kind == connectorKind {
				return s.screenConnector(content)
			}
			isCutShort := len(rest) == 0 && isEmptyCall(content) &&
				slices.Contains(cutShort, message.Text("stop_reason"))
			return s.judgeBlock(content, content.Get("input"), isCutShort)
		}
		if !inText {
			var joined strings.Builder
			for i := 0; i < len(rest) && isText(rest[i]); i++ {
				joined.WriteString(rest[i].Text("text"))
			}
			shown = s.text.end(joined.String())
		}
		// A block keeps its own text up to the first change, so that citations stay in place.
		rest = rest[1:]
		text := content.Text("text")
		inText = len(rest) > 0 && isText(rest[0])
		if !inText || !strings.HasPrefix(shown, text) {
			text = shown
		}
		shown = shown[len(text):]
		return with(content, "text", text)
	}))
	return edit(message, "incomplete_content", s.screenIncomplete)
}

// screenIncomplete screens a block that the answer stopped in, or drops it if it may be a call.
func (s *anthropicStream) screenIncomplete(block object) object {
	switch block.Text("type") {
	case "incomplete_text":
		return with(block, "text", s.text.end(block.Text("text")))
	case "incomplete_thinking":
		return block
	}
	return nil
}

// noteMessage notes that the caller may continue a thread from this message. All its calls must have been judged.
func (s *anthropicStream) noteMessage() {
	if s.isThread && s.id != "" {
		s.noteThread("message " + s.id)
	}
}

func isEmptyCall(content object) bool { return len(open(content.Get("input"))) == 0 }

func (s *anthropicStream) fixStopReason(o object) object {
	if o.Text("stop_reason") == "tool_use" && !s.hasCalls {
		return with(o, "stop_reason", "end_turn")
	}
	return o
}

// judgeBlock returns the call to pass on, or a text in its place.
func (s *anthropicStream) judgeBlock(content object, input raw, isCutShort bool) object {
	kind, id, toolset := content.Text("type"), content.Text("id"), content.Text("toolset_name")
	var judged raw
	var notice string
	switch {
	case kind != "tool_use":
		return history.TextBlock(s.refuseKind(kind))
	case isCutShort:
		_, notice = s.judge(id, history.QualifiedName(content), input, errCutShort)
	case toolset == "":
		judged, notice = s.judge(id, content.Text("name"), input, nil)
	case s.listing.offers(toolset+"_toolset") && json.Valid(input):
		judged = input
	default:
		_, notice = s.judge(id, history.QualifiedName(content), nil, errInToolset)
	}
	if judged != nil {
		s.hasCalls = true
		return content.With("input", judged)
	}
	result := fields{"type": "tool_result", "tool_use_id": id, "is_error": true, "content": strings.TrimSpace(notice)}
	if toolset != "" {
		result["toolset_name"] = toolset
	}
	s.unsentResults = append(s.unsentResults, encode(result))
	s.round.addRefused(content.With("input", asObject(input)), result, notice)
	return history.TextBlock(notice)
}

var errInToolset = errors.New("the member of a toolset cannot be judged; " +
	"to let it pass, name the toolset under `unchecked`")

func (s *anthropicStream) preview(event object) (text string, mayEnd bool) {
	endsReplay := s.previewedReplay && !isReplayed(event)
	s.previewedReplay = isReplayed(event)
	block := open(event.Get("content_block"))
	if block != nil && block.Text("type") != "text" {
		return "", true
	}
	return s.text.expect(block.Text("text") + open(event.Get("delta")).Text("text")), endsReplay
}

func isReplayed(event object) bool { return string(event.Get("replayed")) == "true" }

// endReplay sends what is held of a block's replayed text under that mark, since clients drop what they have shown.
func (s *anthropicStream) endReplay(b *block, index raw) {
	b.isReplaying = false
	if text := s.text.end(""); text != "" {
		delta := fields{"type": "text_delta", "text": text}
		s.send("content_block_delta",
			fields{"type": "content_block_delta", "index": index, "delta": delta, "replayed": true})
	}
}

func (s *anthropicStream) take(kind string, event object) {
	index := string(event.Get("index"))
	b, delta := s.blocks[index], open(event.Get("delta"))
	if b != nil && b.isReplaying && !isReplayed(event) {
		s.endReplay(b, event.Get("index"))
	}
	switch event.Text("type") {
	case "message_start":
		if s.earlier != nil {
			s.takeUnpacked(kind, event)
			return
		}
		event = with(event, "message", s.message(open(event.Get("message"))))
	case "message_delta":
		s.settle(false, delta.Text("stop_reason"))
		s.noteStored(delta)
		event = with(event, "delta", s.fixStopReason(delta))
	case "message_stop":
		s.settle(false, "")
		s.noteMessage()
		s.stopped = len(s.blocks) == 0
	case "error":
		s.waiting, s.stopped = nil, true
	case "content_block_start":
		s.settle(open(event.Get("content_block")).Text("type") == "text", "")
		event = s.start(index, event)
	case "content_block_delta":
		switch {
		case b == nil:
			return
		case b.isConnector():
			s.hold(len(event.JSON()))
			b.deltas = append(b.deltas, event)
			return
		case b.start != nil:
			s.hold(len(event.Get("delta")))
			b.arguments.WriteString(delta.Text("partial_json"))
			return
		case b.isText && has(delta, "text"):
			b.isReplaying = isReplayed(event)
			text := s.text.write(delta.Text("text"))
			event = with(event, "delta", with(delta, "text", text))
			if text == "" {
				return
			}
		}
	case "content_block_stop":
		delete(s.blocks, index)
		if b == nil {
			return
		}
		s.settle(false, "")
		b.stop, s.waiting = event, b
		if !b.isText && !b.lacksArguments() && !b.isLeftOut() {
			s.settle(false, "")
		}
		return
	default:
		// A client may go by the kind alone.
		if has(event, "content_block") || has(event, "message") || s.dropsEvent(event) {
			return
		}
	}
	if event != nil {
		s.send(kind, event)
	}
}

func (s *anthropicStream) start(index string, event object) object {
	b, content := new(block), open(event.Get("content_block"))
	s.blocks[index] = b
	s.count()
	switch {
	case content.Text("type") == "text":
		b.isText = true
		return with(event, "content_block", with(content, "text", s.text.write(content.Text("text"))))
	case s.passesBlock(content.Text("type")):
		return event
	}
	s.hold(len(event.Get("content_block")))
	b.start = event
	return nil
}

func (b *block) lacksArguments() bool {
	return b.start != nil && b.arguments.Len() == 0 && isEmptyCall(open(b.start.Get("content_block")))
}

// isLeftOut reports whether a block is a call that the answer stopped in, which is no part of the message.
func (b *block) isLeftOut() bool { return b.start != nil && string(b.stop.Get("incomplete")) == "true" }

// settle ends the block that waits, now that what follows it is known.
func (s *anthropicStream) settle(textFollows bool, stopReason string) {
	b := s.waiting
	s.waiting = nil
	if b == nil {
		return
	}
	if b.isLeftOut() && stopReason != "" { // a resumed answer has it whole, and a client would join that to a notice
		return
	}
	defer s.send("content_block_stop", b.stop)
	if b.isText && !textFollows {
		s.sendDelta(b, "text_delta", "text", s.text.end(""))
	}
	if b.start == nil {
		return
	}
	if b.isConnector() {
		s.sendConnector(b)
		return
	}
	content := open(b.start.Get("content_block"))
	input := content.Get("input")
	if b.arguments.Len() > 0 {
		input = raw(b.arguments.String())
	}
	unsentResults := s.unsentResults
	content = s.judgeBlock(content, input, b.isLeftOut() || slices.Contains(cutShort, stopReason))
	if b.isLeftOut() { // so the provider waits for no result
		s.unsentResults, s.round.isLast = unsentResults, true
	}
	if content.Text("type") == "text" {
		s.sendText(b, content.Text("text"))
		return
	}
	s.send("content_block_start", with(b.start, "content_block", with(content, "input", fields{})))
	s.sendDelta(b, "input_json_delta", "partial_json", string(content.Get("input")))
}

// sendText sends a text in the place of a block that was held.
func (s *anthropicStream) sendText(b *block, text string) {
	s.send("content_block_start", with(b.start, "content_block", history.TextBlock("")))
	s.sendDelta(b, "text_delta", "text", text)
}

// sendDelta sends the last piece of a block that has ended, unless it is empty.
func (s *anthropicStream) sendDelta(b *block, kind, name, text string) {
	if text != "" {
		delta := fields{"type": kind, name: text}
		s.send("content_block_delta",
			fields{"type": "content_block_delta", "index": b.stop.Get("index"), "delta": delta})
	}
}

func (s *anthropicStream) end(bool) bool { return s.stopped }
