// Package recording turns recorded conversations into events. It tells each form by its shape: the providers' messages,
// requests and responses, the Vercel AI SDK's messages, OpenTelemetry's traces and Claude Code's transcripts.
package recording

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/text/rawjson"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

type (
	raw    = json.RawMessage
	object = strictjson.Object
	fields = map[string]any
)

var (
	open    = strictjson.Members
	items   = rawjson.Items
	objects = rawjson.Objects
	encode  = rawjson.Encode
	with    = rawjson.With
	has     = rawjson.Has
)

// Limits bounds one line, which may be a whole conversation.
var Limits = strictjson.Options{Bytes: 256 << 20, Depth: 1000, Digits: 10_000, Exponent: 10_000, LooseText: true}

// Reader reads the lines of some files. Its zero value is ready.
type Reader struct {
	// Messages counts the messages and calls that the lines have had, with those that could not be read.
	Messages int

	// These hold the conversations that later lines may add to.
	log      requestLog
	sessions claudeSessions
	traces   traces

	file string
	// loose has the messages of this file that stand one on each line.
	loose        *Conversation
	isTranscript bool // this file is Claude Code's
}

// StartFile says that the next lines are those of another file.
func (r *Reader) StartFile(name string) {
	r.file, r.loose, r.isTranscript, r.log.unanswered = name, nil, false, nil
}

// Read takes a line, and returns the conversations that are whole with it. It reports false for a line in no form that
// it knows, such as an event.
func (r *Reader) Read(place string, line []byte) (whole []*Conversation, isKnown bool) {
	if members, err := Limits.Object(line); err == nil {
		return r.readObject(place, members)
	}
	list, _ := Limits.Array(line) // none if it is no list
	if slices.ContainsFunc(list, func(item raw) bool { return isMessage(open(item)) }) {
		return r.readRequest(place, object{}.With("messages", line)), true
	}
	for i, item := range list {
		itemPlace := fmt.Sprintf("%s[%d]", place, i+1)
		var more []*Conversation
		var isKnown bool
		if messages := objects(item); item[0] == '[' && slices.ContainsFunc(messages, isMessage) {
			more, isKnown = r.readRequest(itemPlace, object{}.With("messages", item)), true
		} else {
			more, isKnown = r.readObject(itemPlace, open(item))
		}
		if !isKnown {
			r.Messages++
			more = []*Conversation{unreadable(itemPlace, errNoConversation)}
		}
		whole = append(whole, more...)
	}
	return whole, len(list) > 0
}

func (r *Reader) readObject(place string, line object) (whole []*Conversation, isKnown bool) {
	var err error
	request := requestIn(line)
	switch {
	case has(line, "resourceSpans"), has(line, "resourceLogs"), has(line, "resourceMetrics"):
		r.Messages += r.traces.add(place, line)
	case isClaudeLine(line), r.isTranscript && has(line, "type") && !has(line, "role"):
		r.isTranscript = true
		if line.Text("type") == "user" || line.Text("type") == "assistant" {
			r.Messages++
		}
		err = r.sessions.add(r.file, place, line)
	case request != nil:
		return r.readRequest(place, request), true
	case isMessage(line), answerIn(line) != nil:
		r.Messages++
		r.readLoose(place, line)
	default:
		return nil, false
	}
	if err != nil {
		r.Messages++
		return []*Conversation{unreadable(place, err)}, true
	}
	return nil, true
}

// readRequest reads a whole history. One that a later request may repeat is held back.
func (r *Reader) readRequest(place string, request object) []*Conversation {
	c := &Conversation{Name: cmp.Or(request.Text("id"), string(request.ID()), place), Place: place}
	c.Caller = request.Get("caller")
	c.addRequest(request)
	r.Messages += c.messages
	if c.err != nil || !isSentRequest(request) {
		return []*Conversation{c}
	}
	r.log.add(c, request)
	return nil
}

// readLoose reads a message or a response that has a line to itself.
func (r *Reader) readLoose(place string, line object) {
	answer := answerIn(line)
	c := r.log.unanswered
	switch {
	case c != nil && answer != nil:
	case answer != nil && r.loose == nil:
		c = r.log.start(place, place, line.Text("previous_response_id"))
	default:
		if r.loose == nil {
			r.loose = r.log.start(r.file, place, "")
		}
		c = r.loose
	}
	if answer == nil {
		answer = []raw{line.JSON()}
	}
	c.addMessages(place, answer)
	if c == r.log.unanswered {
		r.log.index(c)
	}
	r.log.noteAnswer(c, line.Text("id"))
}

// Rest returns the conversations that were held back for later lines, and forgets them.
func (r *Reader) Rest() []*Conversation {
	rest := slices.Concat(r.log.all, r.sessions.conversations(), r.traces.conversations())
	*r = Reader{}
	return rest
}
