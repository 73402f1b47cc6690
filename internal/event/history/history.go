// Package history finds the prompts, calls and results in a conversation, as each provider writes one. The model
// proxy and replays both read a history with it.
package history

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Walker visits the pieces of a request's history in order, and writes back what visit changes.
type Walker func(request object, visit func(*Piece)) object

// Piece is a part of a history that the gate cares about.
type Piece struct {
	Kind     Kind
	ID, Tool string
	Text     string   // a prompt's
	Texts    []string // those of the prompt's blocks, which Text joins
	Value    raw      // a call's arguments, or a result
	Message  object   // the whole of a turn of the model
	Outcome  Outcome
	Link     string // an id that only the client vouches for, which pairs a result with its call
	Answers  raw    // the arguments of the call that a result with no id belongs to
}

// Kind says what a piece is.
type Kind int

// The kinds of piece.
const (
	Prompt Kind = iota
	Result
	Attachment // what is screened as a result, and answers no call
	Turn       // of the model
	Call
)

// Pieces returns the pieces of a request's history.
func (walk Walker) Pieces(request object) (pieces []Piece) {
	walk(request, func(p *Piece) { pieces = append(pieces, *p) })
	return pieces
}

// visitPrompt visits the text in a member of a message, if it has any.
func visitPrompt(message object, name string, visit func(*Piece)) object {
	texts := textsOf(message.Get(name))
	text := strings.Join(texts, "\n")
	p := Piece{Kind: Prompt, Text: text, Texts: texts}
	if text != "" {
		visit(&p)
	}
	if p.Text == text {
		return message
	}
	return message.With(name, withText(message.Get(name), p.Text))
}

// visitValue visits a call or a result that stands in a member.
func visitValue(o object, name string, p Piece, visit func(*Piece)) object {
	p.Value = o.Get(name)
	visit(&p)
	if p.Value == nil {
		return o
	}
	return o.With(name, p.Value)
}

// PairResults gives a result that has no id the arguments of the call that it answers.
func PairResults(pieces []Piece) {
	waiting := map[string][]Piece{}
	for i, p := range pieces {
		switch calls := waiting[p.Tool]; {
		case p.Kind == Prompt && i+1 < len(pieces) && pieces[i+1].Kind == Turn:
			for tool, unanswered := range waiting { // only a call that is still running outlasts a prompt
				waiting[tool] = slices.DeleteFunc(unanswered, func(call Piece) bool { return call.Outcome != Running })
			}
		case p.Kind == Call:
			waiting[p.Tool] = append(calls, p)
		case p.Kind == Result && p.ID == "" && len(calls) > 0:
			n := max(slices.IndexFunc(calls, func(call Piece) bool { return call.Link == p.Link }), 0)
			pieces[i].Answers = calls[n].Value
			if strictjson.IsAbsent(calls[n].Value) { // some clients leave out empty arguments
				pieces[i].Answers = raw("{}")
			}
			if p.Outcome == Running {
				calls[n].Outcome = Running
				continue
			}
			copy(calls[1:], calls[:n])
			waiting[p.Tool] = calls[1:]
		}
	}
}
