package model

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/outside/outbound"
)

// This file lets a model go on after a refusal. Each answer of the provider's is a round, which is judged and screened
// as if it were the only one. If all its calls are refused, the provider gets the refusals as their results, and the
// client gets the rounds joined into one answer, without those calls or their notices.

// joiner is a format's way to continue a round, and to join rounds.
type joiner interface {
	// readRound reads a judged answer into the current round, and recordEvent adds a judged event to it.
	readRound(t *turn, answer object)
	recordEvent(t *turn, event object)
	// split returns a refused round's parts without the notices, and with the refused calls in their place.
	split(r *round) (shown, made []object)
	// entries returns a turn of the model as a history holds it.
	entries(parts []object) []object
	// nextRequest returns the request that goes on from the current round, or nil if none can.
	nextRequest(t *turn, request object, made []object) object
	// joinWhole returns the last round's answer, with the earlier rounds and the outcome added.
	joinWhole(t *turn, answer object) object
	// joinEvent returns an event of the current round as a part of the one stream, or nil to leave it out.
	joinEvent(t *turn, event object) object

	// historyKey names the member of a request that holds the history.
	historyKey() string
	// restore puts the refused calls of earlier rounds back into a turn of a history.
	restore(entries []object, rounds []pastRound) []object
}

// rounds is what a turn knows of its rounds.
type rounds struct {
	sent    raw // the current round's request
	round   round
	earlier []round
	stopped []stoppedCall // of all rounds

	answerID raw // of the first round, which a stream has told the client
	// Where the joined stream has got to.
	nextIndex, nextSequence int

	turnsBefore  int    // the model's turns in the client's history
	storedAs     string // the provider's id for the answer that the request continues, if the client's differs
	isRemembered bool
}

// round is one answer of the provider's, as it was judged.
type round struct {
	id, container string
	parts         []*growing          // blocks, items or parts; in Chat, the message
	byIndex       map[string]*growing // in a stream
	fragments     map[string][]*growing
	usage         object
	size          int  // of the parts
	isFull        bool // they are too large, so no more is recorded

	stops      int // how many of its calls were stopped
	refused    []refusedCall
	hasCalls   bool // some arrive
	isFinished bool // the model ended it by itself
	isLast     bool // something in it rules out another round

	held     []queued       // the events from the first refusal on, until it is known whether another round follows
	indexes  map[string]int // the client's index for each of the provider's
	hasText  bool           // the client has had some of its text
	isHidden bool           // another round follows
	shown    []object       // then, the parts that the client gets
}

// refusedCall is a call that the provider can be given back.
type refusedCall struct {
	call, result object
	notice       string
}

// noteDecision records how a call of the current round was decided. Only a refusal that the model can do something
// about earns it another round. While a request waits for a person, the model must not look for a way round it.
func (t *turn) noteDecision(d *event.Decision) {
	if d.Allowed() {
		t.round.passCall()
		return
	}
	t.round.stops++
	t.stopped = append(t.stopped, stoppedCallOf(d))
	if d.Verdict != event.Deny || d.Reason == event.Frozen || d.Reason == event.Unavailable {
		t.round.isLast = true
	}
}

// passCall notes a call that the client gets, and must answer before the model can go on.
func (r *round) passCall() { r.hasCalls, r.isLast = true, true }

func (r *round) addRefused(call object, result fields, notice string) {
	r.refused = append(r.refused, refusedCall{call, open(encode(result)), notice})
}

func (r *round) notices() string {
	var all strings.Builder
	for _, refused := range r.refused {
		all.WriteString(refused.notice)
	}
	return all.String()
}

func (r *round) calls() (calls []object) {
	for _, refused := range r.refused {
		calls = append(calls, refused.call)
	}
	return calls
}

func (r *round) results() (results []object) {
	for _, refused := range r.refused {
		results = append(results, refused.result)
	}
	return results
}

func (r *round) add(parts ...object) {
	for _, part := range parts {
		r.parts = r.appendPart(r.parts, part)
	}
}

func (r *round) appendPart(to []*growing, part object) []*growing {
	if r.isFull {
		return to
	}
	r.size += len(part.JSON())
	return append(to, &growing{start: part})
}

func (r *round) grow(part *growing, key, piece string) {
	if !r.isFull {
		r.size += len(piece)
		part.grow(key, piece)
	}
}

func (r *round) said() []object { return grown(r.parts) }

// replaceNotices is split for the formats in which each notice is a part of its own.
func (r *round) replaceNotices(isNotice func(object) bool) (shown, made []object) {
	calls := r.calls()
	for _, part := range r.said() {
		if !isNotice(part) {
			shown, made = append(shown, part), append(made, part)
		} else if len(calls) > 0 {
			made, calls = append(made, calls[0]), calls[1:]
		}
	}
	return shown, append(made, calls...)
}

// shownEarlier returns what the client gets of the earlier rounds.
func (t *turn) shownEarlier() (parts []object) {
	for _, r := range t.earlier {
		parts = append(parts, r.shown...)
	}
	return parts
}

// earlierText returns the text that the client gets of the earlier rounds.
func (t *turn) earlierText() string {
	if t.earlier == nil {
		return ""
	}
	return spoken(t.joiner().entries(t.shownEarlier()))
}

// joiner returns the format's, or nil if its answers have no calls.
func (t *turn) joiner() joiner {
	j, _ := t.format.(joiner)
	return j
}

// mayGoOn reports whether another round may follow, for all that is known of this one so far.
func (t *turn) mayGoOn() bool {
	r := &t.round
	return !r.isLast && r.stops > 0 && r.stops == len(r.refused) && len(t.earlier) < t.provider.Retries
}

// askAgain gives the round's refusals to the provider. It returns nil if the answer ends with this round, as it does
// when the provider fails: the client then gets the refusal.
func (t *turn) askAgain(streams bool) *http.Response {
	if !t.mayGoOn() || !t.round.isFinished || t.broken != nil {
		return nil
	}
	admission.Expect(t.r.Context(), t.sent)
	if err := t.r.Run(); err != nil {
		t.warnNoRound(err)
		return nil
	}
	defer admission.Release(t.r.Context())
	j, request := t.joiner(), open(t.sent)
	if t.earlier == nil {
		t.turnsBefore += len(modelTurns(objects(request.Get(j.historyKey()))))
	}
	shown, made := j.split(&t.round)
	request = j.nextRequest(t, request, made)
	if request == nil {
		return nil
	}
	t.round.shown, t.sent = shown, request.JSON()
	response, err := t.forward(t.endpoint.path, t.sent)
	if err != nil {
		t.warnNoRound(outbound.WithoutURL(err))
		return nil
	}
	if response.StatusCode != http.StatusOK || sse.IsStream(response) != streams {
		_ = response.Body.Close() // nothing of it is used
		t.warnNoRound(fmt.Errorf("it answered %d, as %q", response.StatusCode, response.Header.Get("Content-Type")))
		return nil
	}
	return response
}

func (t *turn) warnNoRound(cause error) {
	if t.r.Context().Err() == nil {
		t.log.Warn("a model could not go on after a refusal", "name", t.provider.Name, "cause", cause)
	}
}

func (t *turn) beginRound() {
	t.earlier = append(t.earlier, t.round)
	t.round, t.unsentResults, t.held = round{}, nil, 0
}

// judgeWhole judges an answer and those that follow from its refusals, and returns them as one.
func (t *turn) judgeWhole(answer object) object {
	for {
		answer = t.whole(t, answer)
		t.noteAnswer()
		if t.stopped == nil {
			return answer
		}
		t.joiner().readRound(t, answer)
		response := t.askAgain(false)
		if response == nil {
			break
		}
		next, err := t.readNext(response)
		if err != nil {
			t.warnNoRound(err)
			break
		}
		t.beginRound()
		answer = next
	}
	t.rememberRounds()
	t.outcome().setHeaders(t.w.Header())
	return t.joiner().joinWhole(t, answer)
}

func (t *turn) readNext(response *http.Response) (object, error) {
	defer response.Body.Close()
	body, err := outbound.ReadUpTo(admission.Reader(t.r.Context(), response.Body), t.sizes.Bytes)
	if err != nil {
		return nil, err
	}
	admission.Expect(t.r.Context(), body)
	if err := t.r.Run(); err != nil {
		return nil, err
	}
	answer, err := t.read(body)
	if err != nil {
		return nil, err
	}
	if has(answer, "error") {
		return nil, errors.New("it answered with an error")
	}
	t.collectAnswer(body)
	return answer, nil
}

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
	t.joiner().recordEvent(t, event)
	if t.round.size > t.sizes.Bytes {
		t.round.isFull, t.round.isLast = true, true
	}
	if t.mayGoOn() && event.Text("type") != "ping" {
		t.hold(len(data))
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
	return t.provider.Retries > 0 && !t.round.isLast && t.joiner() != nil
}

func (t *turn) sendHeld() {
	held := t.round.held
	t.round.held = nil
	for _, q := range held {
		t.sendJoined(q.kind, q.event)
	}
}

func (t *turn) sendJoined(kind string, event object) {
	if joined := t.joiner().joinEvent(t, event); joined != nil {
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

// appendTo adds entries to the list in a member.
func appendTo(o object, name string, entries ...object) object {
	return o.With(name, list(slices.Concat(objects(o.Get(name)), entries)))
}
