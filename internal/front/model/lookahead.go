package model

import (
	"slices"

	"github.com/tollbar/tollbar/internal/check/screen"
)

// lookahead buffers a relay's events while replies are screened. It delays an event that ends a text until enough of
// the next text has come to tell whether a match spans the two.
type lookahead struct {
	*turn
	relay   relay
	queue   []queued
	size    int  // of the events in the queue
	hasText bool // some has been passed on
}

type queued struct {
	kind   string
	event  object
	text   string
	mayEnd bool
	size   int
}

// endsAnswer reports whether an event is the last of its stream, in the formats that have such an event.
func endsAnswer(event object) bool {
	last := []string{"message_stop", "response.completed", "response.incomplete", "response.failed", "error"}
	return slices.Contains(last, event.Text("type"))
}

func (l *lookahead) take(kind string, event object, size int) {
	if !l.screens || event.Text("type") == "ping" {
		l.relay.take(kind, event)
		return
	}
	text, mayEnd := l.relay.preview(event)
	l.queue = append(l.queue, queued{kind, event, text, mayEnd, size})
	l.size += size
	switch {
	case endsAnswer(event), l.size > l.sizes.Bytes:
		l.flush()
	case len(l.queue) == 1, text != "":
		for len(l.queue) > 0 && !l.mustWait() {
			l.pass()
		}
	}
}

// mustWait reports whether the first event in the queue needs more text behind it.
func (l *lookahead) mustWait() bool {
	first := l.queue[0]
	if !first.mayEnd || !l.hasText && first.text == "" {
		return false
	}
	if l.gate.ClassifiesReplies() {
		return true
	}
	var next []byte
	for _, later := range l.queue[1:] {
		if later.text == "" {
			continue
		}
		next = append(next, later.text...)
		if _, isEnough := screen.Lookahead(next); isEnough {
			return false
		}
	}
	return true
}

func (l *lookahead) pass() {
	first := l.queue[0]
	l.queue, l.size = l.queue[1:], l.size-first.size
	l.hasText = l.hasText || first.text != ""
	l.relay.take(first.kind, first.event)
}

func (l *lookahead) flush() {
	for len(l.queue) > 0 {
		l.pass()
	}
}
