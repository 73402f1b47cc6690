package model

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var (
	// In every format, the model's words stand under these keys, and its calls' arguments under those.
	textKeys = []string{
		"text", "content", "delta", "thinking", "reasoning", "reasoning_content", "summary", "refusal", "transcript",
		"code", "partial_json", connectorKind,
	}
	argumentKeys = []string{"arguments", "args", "input", "action", "operation"}
	// Its words may also stand under these, which no stream has in pieces: a name that it made up, a search, a link,
	// and Gemini's quote of a malformed call.
	wholeKeys = []string{"name", "namespace", "queries", "url", "finishMessage"}
	// These say which text a piece in a stream belongs to.
	placeKeys = []string{"index", "output_index", "content_index", "summary_index", "thought"}
	// These repeat the request.
	echoKeys = []string{"instructions", "tools", "format", "metadata"}

	noticeLine = lazy.Regexp(`(?m)^\[Tollbar (stopped|withheld) .*\]$`)
)

// modelText collects what the model wrote, from answers, events or messages of any format.
type modelText struct {
	skipCalls bool                        // their arguments are added apart
	joined    map[string]*strings.Builder // by place
	apart     strings.Builder
	size      int
}

// take adds all that the model wrote in some JSON.
func (a *modelText) take(message raw) { a.walk("", "", parsed(message), false) }

// add adds one whole text.
func (a *modelText) add(text string) {
	a.apart.WriteString(text + "\n")
	a.size += len(text) + 1
}

// walk joins the pieces that have one place. A client may not join those of a list, so each also counts alone.
func (a *modelText) walk(place, key string, value any, inList bool) {
	isArguments := slices.Contains(argumentKeys, key)
	if isArguments && a.skipCalls || slices.Contains(echoKeys, key) {
		return
	}
	switch v := value.(type) {
	case string:
		if slices.Contains(wholeKeys, key) {
			a.add(v)
		}
		if isArguments || slices.Contains(textKeys, key) {
			a.join(place+key, v)
			if inList {
				a.add(v)
			}
		}
	case []any:
		for _, item := range v {
			a.walk(place, key, item, inList || len(v) > 1)
		}
	case map[string]any:
		if isArguments {
			a.add(string(strictjson.Encode(v)))
			return
		}
		if kind, _ := v["type"].(string); strings.HasSuffix(kind, "audio.delta") {
			return
		}
		for _, name := range placeKeys {
			if v[name] != nil {
				place += fmt.Sprint(v[name], "/")
			}
		}
		for name, inner := range v {
			a.walk(place, name, inner, inList)
		}
	}
}

func (a *modelText) join(place, piece string) {
	if a.joined == nil {
		a.joined = map[string]*strings.Builder{}
	}
	if a.joined[place] == nil {
		a.joined[place] = new(strings.Builder)
		a.size += len(place)
	}
	a.joined[place].WriteString(piece)
	a.size += len(piece)
}

// drain returns all the texts, and forgets them.
func (a *modelText) drain() string {
	for _, text := range a.joined {
		a.add(text.String())
	}
	all := a.apart.String()
	*a = modelText{skipCalls: a.skipCalls}
	return all
}

// collectAnswer collects what the model wrote in an answer or an event, with any call that will be refused.
func (t *turn) collectAnswer(data raw) {
	if t.gate.Policy.TracesValues() {
		t.written.take(data)
	}
	if t.written.size > t.sizes.Bytes {
		t.noteAnswer()
	}
}

// noteAnswer tells the gate what the model has written. It must come before the client has the answer's end,
// and happens even if the client has left, since that may quote what it got.
func (t *turn) noteAnswer() {
	if t.written.size == 0 {
		return
	}
	t.fail(t.gate.NoteModelText(context.WithoutCancel(t.r.Context()), t.event(event.Reply, ""), t.written.drain()))
}

// noteHistory tells the gate what the model wrote in some pieces of a history, which it may not have seen.
func (t *turn) noteHistory(pieces []piece) error {
	if !t.gate.Policy.TracesValues() {
		return nil
	}
	written := modelText{skipCalls: true}
	for _, p := range pieces {
		switch p.Kind {
		case history.Turn:
			written.take(p.Message.JSON())
			written.add(written.drain()) // so that the next turn's text is not joined to it
		case history.Call:
			written.add(string(t.withoutBound(p.Tool, p.Value)))
		}
	}
	return t.gate.NoteModelText(t.r.Context(), t.event(event.Reply, ""),
		noticeLine().ReplaceAllString(written.drain(), ""))
}
