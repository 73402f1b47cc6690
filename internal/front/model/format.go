package model

import (
	"net/http"

	"github.com/tollbar/tollbar/internal/event/history"
)

// format is one provider's way of writing a conversation.
type format interface {
	// authorize gives a request the provider's key.
	authorize(h http.Header, key string)
	failure(status int, message string) fields

	// admit refuses what the gate could not follow, and takes out tools that are not in the list of tools.
	admit(t *turn, request object) (object, error)
	// walker returns what reads a history in this format.
	walker() history.Walker
	// repairHistory makes a history in which calls were refused one that the provider takes.
	repairHistory(t *turn, request object) (object, error)
	// tools visits each declaration, with its kind or "" for a function. Visit gives nil to hide it.
	tools(list raw, visit func(kind string, tool raw) raw) raw
	// historyTools is tools for those that a history declares or refers to. It is needed only if admit found any.
	historyTools(request object, filter toolFilter) object
	// choose takes hidden tools out of the client's choice of tools, and never widens it.
	choose(request object, l *listing) object

	whole(t *turn, response object) object
	stream(t *turn) relay

	joiner
}

// relay takes a provider's events, and sends the client's.
type relay interface {
	take(kind string, event object)
	// preview tells the screeners what text an event adds. It returns that text, and whether taking the event may
	// end one. It comes before take while replies are screened.
	preview(event object) (text string, mayEnd bool)
	// end reports whether the stream was whole. Done says that the provider marked its end.
	end(done bool) bool
}

// piece is a piece of a history, with what the session knows of it.
type piece struct {
	history.Piece
	mark    string // a prompt's, if it is to be reported
	isKnown bool   // the session has had this prompt
}
