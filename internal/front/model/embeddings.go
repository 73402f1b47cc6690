package model

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// embeddingsPiece is how much of an answer with embeddings is held at once.
const embeddingsPiece = 64 << 10

// untextKeys are the members of a request for embeddings that hold a model's name, or the data or address of media.
var untextKeys = []string{"model", "inlineData", "inline_data", "fileData", "file_data", "bytesBase64Encoded", "gcsUri"}

// guardEmbedding screens all the texts of a request for embeddings, as prompts are screened.
func (t *turn) guardEmbedding(request object) (object, error) {
	if !t.gate.ScreensPrompts() {
		return request, nil
	}
	if err := request.ExactKeys("input"); err != nil {
		return nil, web.Fail(http.StatusBadRequest, "the body cannot be read: %v", err)
	}
	if hasTokens(request.Get("input")) && !t.isUnchecked("input_tokens") {
		return nil, web.Fail(http.StatusBadRequest, "an `input` of token numbers cannot be screened; send text "+
			"(in LangChain, set check_embedding_ctx_length=False), "+
			"or name input_tokens under `unchecked` in the policy")
	}
	user := request.Get("user") // an id, which passes as it does in a chat
	request = request.Without("user")
	var texts []raw
	editTexts(request.JSON(), func(text raw) raw {
		texts = append(texts, text)
		return text
	})
	e := t.event(event.Prompt, "")
	e.Whole = strictjson.Join(texts)
	d := t.gate.PassTexts(t.r.Context(), e)
	screened := items(d.Whole)
	switch {
	case d.Reason == event.Unavailable:
		return nil, web.Fail(http.StatusServiceUnavailable, "%s", d.Message)
	case !d.Allowed():
		return nil, web.Fail(http.StatusForbidden, "%s", d.Explain())
	case len(screened) != len(texts):
		return nil, t.unavailable(errors.New("screening changed the number of texts"))
	}
	request = open(editTexts(request.JSON(), func(raw) raw {
		text := screened[0]
		screened = screened[1:]
		return text
	}))
	if user != nil {
		request = request.With("user", user)
	}
	return request, nil
}

// hasTokens reports whether OpenAI's input is, or holds, a list of numbers.
func hasTokens(input raw) bool {
	return slices.ContainsFunc(items(input), func(item raw) bool { return item[0] != '"' && item[0] != '{' })
}

// editTexts changes each string in a value, in order, but for those under untextKeys.
func editTexts(value raw, change func(raw) raw) raw {
	switch value[0] {
	case '"':
		return change(value)
	case '[':
		list := items(value)
		for i, item := range list {
			list[i] = editTexts(item, change)
		}
		return strictjson.Join(list)
	case '{':
		members := open(value)
		for i, m := range members {
			if !slices.Contains(untextKeys, m.Name) {
				members[i].Value = editTexts(m.Value, change)
			}
		}
		return members.JSON()
	}
	return value
}

// relayEmbeddings passes on an answer of any size, since vectors are many times larger than their texts. A small one
// may be an error, and is read as other answers are.
func (t *turn) relayEmbeddings(response *http.Response) error {
	readPiece := func() ([]byte, error) { return io.ReadAll(io.LimitReader(response.Body, embeddingsPiece)) }
	piece, err := readPiece()
	if err != nil {
		return t.badGateway(err)
	}
	if len(piece) < min(embeddingsPiece, t.sizes.Bytes) {
		response.Body = io.NopCloser(bytes.NewReader(piece))
		return t.relayWhole(response)
	}
	t.w.Header().Set("Content-Type", web.JSONType)
	for len(piece) > 0 && err == nil { // an answer that is cut off is no JSON, so the client fails on it
		if err = web.Write(t.w, piece); err == nil {
			piece, err = readPiece()
		}
	}
	return nil
}
