package model

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/outside/outbound"
)

// This file serves the endpoints that give no turn of the model: lists, counts, embeddings and compaction.

// turnKeys are where the formats have a turn of the model in an answer.
var turnKeys = []string{"choices", "output", "content", "candidates"}

func (t *turn) handleOrdinary() error {
	if t.gate.IsFrozen(t.r.Context(), &t.caller) {
		return web.Fail(http.StatusForbidden, "An operator has stopped this caller.")
	}
	body, err := t.guardOrdinary()
	if err != nil {
		return err
	}
	response, err := t.forward(body)
	if err != nil {
		return t.badGateway(fmt.Errorf("it cannot be reached: %w", outbound.WithoutURL(err)))
	}
	defer response.Body.Close()
	t.copyHeaders(response)
	switch isOK := response.StatusCode == http.StatusOK; {
	case isOK && sse.IsStream(response):
		return t.badGateway(errors.New("it answered with a stream, which this endpoint does not have"))
	case isOK && t.endpoint.action == embedding:
		return t.relayEmbeddings(response)
	}
	return t.relayWhole(response)
}

// guardOrdinary returns the body that the provider may get.
func (t *turn) guardOrdinary() ([]byte, error) {
	if t.endpoint.action == listingModels {
		return nil, nil
	}
	request, err := t.readRequest()
	if err != nil {
		return nil, err
	}
	switch t.endpoint.action {
	case embedding:
		request, err = t.guardEmbedding(request)
	case compacting:
		t.compaction.given = request
		request, err = t.guardRequest(request)
		t.compaction.sent = request
	default:
		request, err = t.guardCount(request)
	}
	return request.JSON(), err
}

// guardCount guards a request for a count of tokens. Gemini's may wrap a whole request, and then reads nothing else.
func (t *turn) guardCount(request object) (object, error) {
	for _, name := range []string{"generateContentRequest", "generate_content_request"} {
		if has(request, name) && t.format == (gemini{}) {
			inner, err := t.guardRequest(open(request.Get(name)))
			return with(nil, name, inner), err
		}
	}
	return t.guardRequest(request)
}

// guardAnswer returns a whole answer as the client may see it.
func (t *turn) guardAnswer(answer object) object {
	switch t.endpoint.action {
	case generating:
		t.collectAnswer(answer.JSON())
		return t.judgeWhole(answer)
	case compacting:
		return t.guardCompaction(answer)
	}
	if slices.ContainsFunc(turnKeys, func(key string) bool { return has(answer, key) }) {
		t.fail(t.badGateway(errors.New("it answered with a turn of the model, which this endpoint does not give")))
	}
	return answer
}
