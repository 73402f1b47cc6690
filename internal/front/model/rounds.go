package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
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
	return spoken(t.entries(t.shownEarlier()))
}

// earlierReasoning returns the unsigned reasoning that the client gets of the earlier rounds.
func (t *turn) earlierReasoning() string {
	var text strings.Builder
	for _, part := range t.shownEarlier() {
		switch {
		case isThought(part):
			text.WriteString(part.Text("text"))
		case part.Text("type") == "reasoning":
			text.WriteString(textOf(part.Get("summary")) + textOf(part.Get("content")))
		default:
			text.WriteString(cmp.Or(part.Text("reasoning_content"), part.Text("reasoning")))
		}
	}
	return text.String()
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
	if t.gate.IsFrozen(t.r.Context(), &t.caller) { // a call with broken arguments is refused before that is checked
		return nil
	}
	admission.Expect(t.r.Context(), t.sent)
	if err := t.r.Run(); err != nil {
		t.warnNoRound(err)
		return nil
	}
	defer admission.Release(t.r.Context())
	request := open(t.sent)
	if t.earlier == nil {
		t.turnsBefore += len(modelTurns(objects(request.Get(t.historyKey()))))
	}
	shown, made := t.split(&t.round)
	request = t.nextRequest(t, request, made)
	if request == nil {
		return nil
	}
	t.round.shown, t.sent = shown, request.JSON()
	response, err := t.forward(t.sent)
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
		t.readRound(t, answer)
		response := t.askAgain(false) //nolint:bodyclose // readNext closes it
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
	return t.joinWhole(t, answer)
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
