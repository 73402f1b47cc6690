package model

import "net/http"

// This file joins the rounds of a stream.

// maxRoundBytes bounds what is kept of a streamed round, in case it must be given back.
const maxRoundBytes = 2 << 20

// relayRounds relays a stream and those that follow from its refusals, as one. It reports whether the last ended in
// [DONE].
func (t *turn) relayRounds(response *http.Response) (done bool) {
	for response != nil {
		done = t.relayRound(response)
		_ = response.Body.Close() // it has been read
		response = t.askAgain(true)
		t.round.isHidden = response != nil
		t.sendHeld()
		if response != nil {
			t.beginRound()
		}
	}
	t.rememberRounds() // unless the format's last event has done so
	t.storeNotes()
	return done
}

// send sends a judged event of the current round. After a refusal, it holds the event until the round's end, or until
// something rules out another round.
func (t *turn) send(kind string, value any) {
	data := encode(value)
	if t.stopped == nil && !t.needsRecord() {
		t.write(kind, data)
		return
	}
	event := open(data)
	t.recordEvent(t, event)
	if t.mayGoOn() {
		t.round.size += len(data)
	}
	if t.round.size > maxRoundBytes {
		t.round.isFull, t.round.isLast = true, true
	}
	if t.mayGoOn() && event.Text("type") != "ping" {
		t.round.held = append(t.round.held, queued{kind: kind, event: event})
		return
	}
	if !t.mayGoOn() {
		t.sendHeld()
	}
	t.sendJoined(kind, event)
}

// needsRecord reports whether a stream that has had no refusal yet may have to be given back to the provider.
func (t *turn) needsRecord() bool {
	return t.provider.Retries > 0 && !t.round.isLast
}

func (t *turn) sendHeld() {
	held := t.round.held
	t.round.held = nil
	for _, q := range held {
		t.sendJoined(q.kind, q.event)
	}
}

func (t *turn) sendJoined(kind string, event object) {
	if joined := t.joinEvent(t, event); joined != nil {
		t.write(kind, joined.JSON())
	}
}

// keepID returns an object with the first round's id in one of its members.
func (t *turn) keepID(o object, name string) object {
	if o.Text(name) == "" {
		return o
	}
	if t.answerID == nil {
		t.answerID = o.Get(name)
	}
	if t.earlier == nil {
		return o
	}
	return o.With(name, t.answerID)
}

// renumber gives an event's block or item its index in the joined stream. Until a notice is left out, that is its own.
func (t *turn) renumber(event object, name string) object {
	given := string(event.Get(name))
	if given == "" {
		return event
	}
	r := &t.round
	index, isKnown := r.indexes[given]
	if !isKnown {
		index = t.nextIndex
		if t.earlier == nil && !r.isHidden {
			index = number(event, name)
		}
		if r.indexes == nil {
			r.indexes = map[string]int{}
		}
		r.indexes[given], t.nextIndex = index, max(t.nextIndex, index+1)
	}
	if t.earlier == nil && !r.isHidden {
		return event
	}
	return with(event, name, index)
}
