package model

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/outside/outbound"
)

// This file reads a provider's answer, whole or as a stream, and passes it on to the client.

// withoutKeys masks the provider's credentials in an error of its own, which may quote what it was sent.
func (t *turn) withoutKeys(text []byte) []byte {
	const shortest = 8 // less is a scheme, or a stand-in that a local server ignores
	for _, value := range append(slices.Collect(maps.Values(t.provider.Headers)), t.provider.Key) {
		for word := range strings.FieldsSeq(value) {
			if len(word) >= shortest {
				text = bytes.ReplaceAll(text, []byte(word), []byte("[key]"))
			}
		}
	}
	return text
}

// cleanError takes out of a provider's error its keys, and the model's output that Groq puts there.
// That is neither judged nor screened, and clients recover calls and replies from it.
func (t *turn) cleanError(body []byte) []byte {
	const output = "failed_generation"
	whole, _ := t.sizes.Object(body) // an error need not be JSON
	if failure := open(whole.Get("error")); has(failure, output) {
		body = with(whole, "error", failure.Without(output)).JSON()
	}
	return t.withoutKeys(body)
}

// read parses an answer or an event. Either may be an error, whatever the status, and is then cleaned.
func (t *turn) read(data []byte) (object, error) {
	o, err := t.sizes.Object(data)
	if has(o, "error") || has(open(o.Get("response")), "error") || o.Text("type") == "error" ||
		o.Text("type") == "response.failed" {
		return t.sizes.Object(t.cleanError(data))
	}
	return o, err
}

func (t *turn) relayWhole(response *http.Response) error {
	body, err := outbound.ReadUpTo(admission.Reader(t.r.Context(), response.Body), t.sizes.Bytes)
	switch status := response.StatusCode; {
	case errors.As(err, new(*admission.Refusal)):
		return web.Busy(err)
	case err != nil:
		return t.badGateway(err)
	case status == http.StatusUnauthorized: // its text may quote the key
		return t.badGateway(errors.New("it refuses the key"))
	case status >= http.StatusBadRequest:
		body = t.cleanError(body)
	case status != http.StatusOK:
		return t.badGateway(fmt.Errorf("it answered %d", status))
	default:
		admission.Expect(t.r.Context(), body)
		if err := t.r.Run(); err != nil {
			return err
		}
		answer, err := t.read(body)
		if err != nil {
			return t.badGateway(fmt.Errorf("its answer cannot be read: %w", err))
		}
		body = t.guardAnswer(answer).JSON()
		t.noteAnswer()
		t.give(open(body))
		t.noteGiven()
		t.storeNotes()
		if t.broken != nil {
			return t.broken
		}
	}
	web.Send(t.w, response.StatusCode, web.JSONType, body)
	return nil
}

// relayRound relays one stream of the provider's, and reports whether it ended in [DONE].
func (t *turn) relayRound(response *http.Response) (done bool) {
	relay := t.stream(t)
	delayed := lookahead{turn: t, relay: relay}
	err := new(sse.Place).Read(response.Body, t.sizes.Bytes, func(kind string, data []byte) bool {
		done = string(data) == "[DONE]"
		if done {
			return false
		}
		event, err := t.read(data)
		t.fail(err)
		if t.broken != nil {
			return false
		}
		t.collectAnswer(data)
		if endsAnswer(event) {
			t.noteAnswer()
		}
		delayed.take(kind, event, len(data))
		return t.broken == nil
	})
	t.noteAnswer()
	t.fail(err)
	if t.broken == nil {
		delayed.flush()
	}
	if t.broken == nil && !relay.end(done) {
		t.fail(errors.New("its stream was cut off"))
	}
	return done
}

func (t *turn) relayStream(response *http.Response) {
	t.broken = sse.Start(t.w)
	done := t.relayRounds(response)
	t.noteGiven()
	if t.broken != nil {
		failure := t.badGateway(t.broken)
		kind, data := "", encode(t.failure(failure.Status, "Tollbar: "+failure.Message))
		if open(data).Text("type") == "error" {
			kind = "error"
		}
		_ = sse.Write(t.w, kind, data) // the client may be why it failed
	} else if done {
		_ = sse.Write(t.w, "", []byte("[DONE]"))
	}
}
