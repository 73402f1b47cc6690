package model

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// This file makes the keys by which a turn of the model is known again. It reads the turn once as the client is given
// it, and once as a history brings it back. Clients keep different parts of a turn, so each part has a key of its own.

const (
	// A shorter text, or a shorter id of a call, is too common to tell a conversation by itself.
	minTextBytes, minCallID = 20, 16
	// maxEndBytes is how much of the end of a turn's text is kept, and keyBytes how much of that is in its key.
	maxEndBytes, keyBytes = 16 << 10, 512
)

// keyArguments bounds the arguments that are in a call's key. Others count as none.
var keyArguments = strictjson.Options{Bytes: 64 << 10, Depth: 100, Digits: 400, Exponent: 400, LooseText: true}

// turnParts is what a client may keep of one turn of the model.
type turnParts struct {
	end   []byte // of its text
	size  int    // of all its text
	calls []history.Piece
	ids   []string // of items, and the like: what a client sends back unchanged
}

func (p *turnParts) addText(text string) {
	p.end, p.size = append(p.end, text...), p.size+len(text)
	if len(p.end) > 2*maxEndBytes {
		p.end = slices.Clone(p.end[len(p.end)-maxEndBytes:])
	}
}

// addPart reads a message, a delta, a block, an item or a part of any format, but for its calls.
func (p *turnParts) addPart(part object) {
	kind := part.Text("type")
	ids := []string{part.Text("encrypted_content"), plainToken.Replace(camel(part).Text(signatureKey))}
	switch kind {
	case "compaction", "compaction_delta":
		ids = append(ids, part.Text("content"))
	case "message", "reasoning", "item_reference", "function_call", "custom_tool_call":
		ids = append(ids, part.Text("id"))
	}
	p.ids = append(p.ids, slices.DeleteFunc(ids, func(id string) bool { return id == "" })...)
	if isThought(part) || !slices.Contains([]string{"", "message", "text", "text_delta", "output_text"}, kind) {
		return
	}
	p.addText(part.Text("text") + part.Text("content"))
	for _, inner := range append(objects(part.Get("content")), objects(part.Get("parts"))...) {
		p.addPart(inner)
	}
}

func (p *turnParts) addPiece(piece *history.Piece) {
	switch piece.Kind {
	case history.Call:
		p.calls = append(p.calls, *piece)
	case history.Turn:
		p.addPart(piece.Message)
	}
}

func shortDigest(parts ...any) string { return strictjson.Digest(parts)[:24] }

// withoutSpace drops the white space of a text, which clients trim, and put between its parts.
func withoutSpace(text string) string { return strings.Join(strings.Fields(text), "") }

// keys returns those of the turn's parts. A weak one is that of a short text.
func (p *turnParts) keys() (strong, weak []string) {
	for _, call := range p.calls {
		arguments, _ := keyArguments.Parse(call.Value)
		if members, _ := arguments.(map[string]any); len(members) == 0 {
			arguments = nil
		}
		strong = append(strong, shortDigest("call", call.ID, call.Tool, arguments))
	}
	for _, id := range p.ids {
		strong = append(strong, shortDigest("id", id))
	}
	text := withoutSpace(string(p.end))
	key := shortDigest("text", text[max(len(text)-keyBytes, 0):])
	if len(text) >= minTextBytes {
		return append(strong, key), nil
	} else if text != "" {
		weak = []string{key}
	}
	return strong, weak
}

// keysAfter returns all that tells the turn where it follows an input, which is "" at the start of a history. The input
// parts two conversations in which the model said the same. A short text counts by itself only at the start.
func (p *turnParts) keysAfter(input string) []string {
	strong, weak := p.keys()
	all := slices.Clone(strong)
	for _, call := range p.calls {
		if id := cmp.Or(call.ID, call.Link); len(id) >= minCallID { // a client may have changed the arguments
			all = append(all, shortDigest("call id", id))
		}
	}
	if input == "" {
		return append(all, weak...)
	}
	for _, key := range append(strong, weak...) {
		all = append(all, shortDigest(key, input))
	}
	return all
}

// tools returns a digest of the names of the tools that the turn calls.
func (p *turnParts) tools() string {
	var names []string
	for _, call := range p.calls {
		names = append(names, call.Tool)
	}
	return shortDigest(strictjson.List(names))
}

// pastTurn is a run of the model's pieces in a history.
type pastTurn struct{ from, to int }

// pastTurns returns the model's turns in a history, the latest first.
func pastTurns(pieces []piece) (turns []pastTurn) {
	for i, p := range slices.Backward(pieces) {
		switch {
		case p.Kind != history.Turn && p.Kind != history.Call:
		case len(turns) > 0 && turns[len(turns)-1].from == i+1:
			turns[len(turns)-1].from = i
		default:
			turns = append(turns, pastTurn{i, i + 1})
		}
	}
	return turns
}

func partsOf(pieces []piece) *turnParts {
	parts := new(turnParts)
	for i := range pieces {
		parts.addPiece(&pieces[i].Piece)
	}
	return parts
}

// digestOf returns a digest of some pieces, or "" for none. It leaves out what clients move, such as `cache_control`.
func digestOf(pieces []piece) string {
	digest := ""
	for i, p := range pieces {
		value, text := p.Value, p.Text
		switch p.Kind {
		case history.Turn:
			text = string(partsOf(pieces[i : i+1]).end)
		case history.Result, history.Attachment:
			value, text = history.Unpack(p.Value)
		}
		digest = shortDigest(digest, strconv.Itoa(int(p.Kind)), p.ID, p.Tool, string(value), text)
	}
	return digest
}

// lastInput returns a digest of the last of some pieces, or "" for none.
func lastInput(pieces []piece) string { return digestOf(pieces[max(len(pieces)-1, 0):]) }

// givenTurns collects what a client is given, by the index of the choice or the candidate.
type givenTurns map[string]*turnParts

func (g givenTurns) of(index string) *turnParts {
	if g[index] == nil {
		g[index] = new(turnParts)
	}
	return g[index]
}

// size grows with all that is added.
func (g givenTurns) size() (size int) {
	for _, parts := range g {
		size += 1 + parts.size + len(parts.calls) + len(parts.ids)
	}
	return size
}

// take reads a whole answer, or an event of a stream, and reports whether a client may take that for a turn's end.
// The gate sends each call whole.
func (g givenTurns) take(walk history.Walker, data object) (mayEnd bool) {
	add := func(index, key string, entry object) { walk(object{}.With(key, entry.JSON()), g.of(index).addPiece) }
	for _, choice := range objects(data.Get("choices")) {
		message := open(choice.Get("message"))
		if message == nil {
			message = open(choice.Get("delta"))
		}
		add(indexAt(choice, "index"), "messages", with(message, "role", "assistant"))
		mayEnd = mayEnd || choice.Text("finish_reason") != ""
	}
	for _, candidate := range objects(data.Get("candidates")) {
		add(indexAt(candidate, "index"), "contents", with(open(candidate.Get("content")), "role", "model"))
		mayEnd = mayEnd || has(candidate, "finishReason")
	}
	output := data.Get("output")
	if len(g) == 0 && endsAnswer(data) { // a stream of Responses may have its items only here
		output = open(data.Get("response")).Get("output")
	}
	for _, item := range objects(output) {
		g.addItem(item)
	}
	switch delta := open(data.Get("delta")); data.Text("type") {
	case "response.output_item.done":
		g.addItem(open(data.Get("item")))
	case "message":
		add("0", "messages", with(data, "role", "assistant"))
	case "content_block_start":
		add("0", "messages", with(nil, "role", "assistant").With("content", data.Get("content_block")))
	case "content_block_delta":
		parts := g.of("0")
		parts.addPart(delta)
		if has(delta, "partial_json") && len(parts.calls) > 0 {
			parts.calls[len(parts.calls)-1].Value = raw(delta.Text("partial_json"))
		}
	}
	return mayEnd || endsAnswer(data)
}

// addItem reads an item of Responses. A call may come back as a reference to its item.
func (g givenTurns) addItem(item object) {
	history.Responses(object{}.With("input", item.JSON()), g.of("0").addPiece)
	if item.Text("type") == "function_call" || history.IsPatchCall(item) {
		g.of("0").addPart(item)
	}
}
