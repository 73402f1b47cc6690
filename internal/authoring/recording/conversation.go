package recording

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var errNoConversation = errors.New("it is no conversation")

// Conversation is one session's worth of a recording.
type Conversation struct {
	Name   string
	Place  string // where it starts
	Caller raw    // as it was recorded, if it was
	Host   string // the coding agent whose hook would have reported it, if any

	steps    []step
	messages int
	err      error // why none of it can be replayed
	isSaved  bool  // its history ends with the model's turn, as that of a request does not
	// suspicion is the first sign of a call in another form. It counts only if no call was read.
	suspicion error
}

// step is a piece of a history, a list of tools, or a call that cannot be judged.
type step struct {
	history.Piece
	tools      raw
	unread     error
	place, cwd string
}

func (s step) is(kind history.Kind) bool { return s.Kind == kind && s.tools == nil && s.unread == nil }

// Entry is an event, and where it was recorded.
type Entry struct {
	*event.Event
	Place string
	// IsAttachment marks a text that the model read, which is neither the user's words nor a call's result.
	IsAttachment bool
}

func unreadable(place string, err error) *Conversation {
	return &Conversation{Name: place, Place: place, err: err}
}

func invalid(err error) *event.Event {
	return &event.Event{Type: event.Call, Invalid: fmt.Errorf("%w; %w", err, ErrUnknownForm)}
}

// addMessages adds the messages that stand at a place.
func (c *Conversation) addMessages(place string, messages []raw) {
	for _, message := range messages {
		c.messages++
		steps, err := readMessage(message)
		if err != nil {
			c.err = cmp.Or(c.err, fmt.Errorf("in message %d, %w", c.messages, err))
		}
		for _, s := range steps {
			s.place = place
			c.steps = append(c.steps, s)
		}
	}
}

// missedCall returns a sign of calls that were not read, in a conversation where none was.
func (c *Conversation) missedCall() error {
	if slices.ContainsFunc(c.steps, func(s step) bool { return s.is(history.Call) || s.unread != nil }) {
		return nil
	}
	for _, s := range c.steps {
		switch {
		case c.Host != "": // it has no other way to call a tool
		case s.is(history.Turn) && writesCall(s.Text):
			return errors.New("the assistant's calls are written as text")
		case s.is(history.Turn) && s.Message == nil:
			return errors.New(`a message of the assistant has no "content" and no "tool_calls"`)
		case s.is(history.Result):
			return errors.New("there is a tool's result, and no call")
		}
	}
	return c.suspicion
}

// Entries returns the conversation's events, which lack their caller and session. What cannot be read is an invalid
// call.
func (c *Conversation) Entries() (entries []Entry) {
	if err := cmp.Or(c.err, c.missedCall()); err != nil {
		return []Entry{{Event: invalid(err), Place: c.Place}}
	}
	var calls openCalls
	for i, s := range c.steps {
		e := &event.Event{Text: s.Text}
		switch {
		case s.unread != nil:
			e = invalid(s.unread)
		case s.tools != nil:
			e.Type, e.Tools = event.Tools, s.tools
		case s.Kind == history.Call:
			e = calls.open(s)
		case s.Kind == history.Result && s.Outcome != history.Running:
			e = calls.close(s, i)
		case s.Text == "":
			continue
		case s.Kind == history.Prompt:
			e.Type, e.Host.CannotRewrite = event.Prompt, c.Host != ""
		case s.Kind == history.Turn:
			e.Type = event.Reply
		default:
			e.Type = event.Result
		}
		e.Host.Hook, e.Cwd = c.Host, s.cwd
		entries = append(entries, Entry{e, cmp.Or(s.place, c.Place), s.is(history.Attachment)})
	}
	return entries
}

// openCalls holds the calls of the model's latest turn that have no result yet.
type openCalls struct {
	waiting    []*event.Event
	hasResults bool // so the next call starts another turn
}

func (o *openCalls) open(s step) *event.Event {
	if o.hasResults {
		*o = openCalls{}
	}
	call := &event.Event{Type: event.Call, ID: idOf(s), Tool: s.Tool}
	if len(s.Value) > 0 {
		call.Arguments = s.Value
	}
	o.waiting = append(o.waiting, call)
	return call
}

// close returns the event of a result, which is step n. One with no id answers the first call that still waits, of its
// tool if it names one.
func (o *openCalls) close(s step, n int) *event.Event {
	o.hasResults = true
	result := &event.Event{Type: event.Result, ID: idOf(s), Result: resultOf(s.Value)}
	result.Failed, result.Timeout = s.Outcome == history.Failed, s.Outcome == history.Unclear
	i := slices.IndexFunc(o.waiting, func(call *event.Event) bool {
		return result.ID != nil && string(call.ID) == string(result.ID)
	})
	if i < 0 && s.ID == "" {
		i = slices.IndexFunc(o.waiting, func(call *event.Event) bool { return s.Tool == "" || call.Tool == s.Tool })
	}
	if i < 0 {
		return result
	}
	call := o.waiting[i]
	if call.ID == nil && len(o.waiting) > 1 { // the gate cannot tell open calls apart without one
		call.ID = event.StringID(fmt.Sprint("unnamed-", n))
	}
	result.ID = call.ID
	o.waiting = slices.Delete(o.waiting, i, i+1)
	return result
}

func idOf(s step) raw {
	if id := cmp.Or(s.ID, s.Link); id != "" {
		return event.StringID(id)
	}
	return nil
}

// resultOf returns the text of a result that is a list of parts. Anything else is the tool's own JSON.
func resultOf(content raw) raw {
	if strictjson.IsAbsent(content) {
		return raw(`""`)
	}
	parts := objects(content)
	isData := func(part object) bool { return !isText(part) && !isInert(part) }
	if content[0] != '[' || !slices.ContainsFunc(parts, isText) || slices.ContainsFunc(parts, isData) {
		return content
	}
	return encode(history.TextOf(content))
}
