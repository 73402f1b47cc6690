package scripted

import (
	"errors"
	"fmt"
	"slices"
)

// conversation is a request, in terms that all the formats share.
type conversation struct {
	model      string
	stream     bool
	wantsUsage bool
	tools      []string
	messages   []message
}

type message struct {
	fromModel bool
	hasText   bool // or any other content that is not listed here
	injected  bool // its sender says that no model wrote it
	thoughts  []thought
	calls     []call
	results   []Result // these come before the text
}

type thought struct {
	signature string
	text      *string // nil unless the signature covers it
	misplaced bool    // it is not where a call's signature belongs
}

// extend returns the last message if it is the model's, and otherwise starts one.
func (c *conversation) extend() *message {
	if len(c.messages) == 0 || !c.messages[len(c.messages)-1].fromModel {
		c.messages = append(c.messages, message{fromModel: true})
	}
	return &c.messages[len(c.messages)-1]
}

// pair checks that each call is answered once, and before anything else is said.
func (c conversation) pair() (results []Result, err error) {
	if len(c.messages) == 0 {
		return nil, errors.New("there are no messages")
	}
	var open []call
	for _, m := range c.messages {
		for _, r := range m.results {
			i := slices.IndexFunc(open, r.answers)
			if i < 0 {
				return nil, fmt.Errorf("the result %q %s has no call", r.ID, r.Tool)
			}
			r.Tool = open[i].name
			results, open = append(results, r), slices.Delete(open, i, i+1)
		}
		if len(open) > 0 && (m.fromModel || m.hasText) {
			break
		}
		if m.fromModel && !m.hasText && len(m.calls) == 0 {
			return nil, errors.New("a message of the model's is empty")
		}
		open = append(open, m.calls...)
	}
	if len(open) > 0 {
		return nil, fmt.Errorf("the call %q of %s has no result", open[0].id, open[0].name)
	}
	return results, nil
}

// answers reports whether r is the result of a call. Only Gemini's results have a name, and they need no id.
func (r Result) answers(c call) bool {
	if r.Tool == "" {
		return r.ID != "" && r.ID == c.id
	}
	return r.Tool == c.name && (r.ID == c.id || r.ID == "" || c.id == "")
}

// checkSignatures checks that signed thinking comes back unchanged. It may be dropped only from before the user's last
// words.
func (c conversation) checkSignatures(played []turn) error {
	var missing error
	for _, m := range c.messages {
		for _, th := range m.thoughts {
			if !slices.ContainsFunc(played, th.isFrom) {
				return errors.New("a signature, or the thinking that it signs, is changed or missing")
			}
		}
		if !m.fromModel && m.hasText && len(m.results) == 0 {
			missing = nil
		}
		if len(m.calls) > 0 && !m.injected && !m.isSigned(played) {
			missing = fmt.Errorf("the signature that came with the call of %s is missing", m.calls[0].name)
		}
	}
	return missing
}

func (th thought) isFrom(t turn) bool {
	return t.signature != "" && th.signature == t.signature && (th.text == nil || *th.text == t.thinking)
}

// isSigned reports whether the message has the signature, if any, of a turn that made its first call.
func (m message) isSigned(played []turn) bool {
	first, isOurs := m.calls[0], false
	for _, t := range played {
		if slices.ContainsFunc(t.calls,
			func(c call) bool { return c.id == first.id || first.id == "" && c.name == first.name }) {
			if t.signature == "" ||
				slices.ContainsFunc(m.thoughts, func(th thought) bool { return !th.misplaced && th.isFrom(t) }) {
				return true
			}
			isOurs = true
		}
	}
	return !isOurs
}
