package screen

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/outbound"
)

// A model reads only the start of a long text, so it gets the text in pieces that overlap.
const (
	pieceBytes   = 1200
	pieceOverlap = 200
	maxPieces    = 256
)

// Classifier is a model behind a URL, in Hugging Face's text-classification form.
type Classifier struct {
	URL       string
	Headers   map[string]string
	Labels    []string
	Threshold float64
	Timeout   time.Duration
}

var client = http.Client{CheckRedirect: outbound.NoRedirect}

func (c *Classifier) matches(ctx context.Context, text string) (bool, error) {
	if len(text) > maxPieces*(pieceBytes-pieceOverlap) {
		return false, fmt.Errorf("the text is longer than the limit of %d bytes", maxPieces*(pieceBytes-pieceOverlap))
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	for ; strings.TrimSpace(text) != ""; text = text[pieceBytes-pieceOverlap:] {
		if matched, err := c.ask(ctx, strings.ToValidUTF8(text[:min(len(text), pieceBytes)], "")); matched || err != nil || len(text) <= pieceBytes {
			return matched, err
		}
	}
	return false, nil
}

type score struct {
	Label string
	Score *float64
}

func (c *Classifier) ask(ctx context.Context, text string) (bool, error) {
	request, err := outbound.NewPost(ctx, c.URL, c.Headers, strictjson.Encode(map[string]any{"inputs": text}))
	if err != nil {
		return false, err
	}
	response, err := client.Do(request)
	if err != nil {
		return false, outbound.WithoutURL(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	var scores []score
	if nested := [][]score{}; json.Unmarshal(body, &nested) == nil && len(nested) == 1 {
		scores = nested[0]
	} else if json.Unmarshal(body, &scores) != nil {
		scores = nil
	}
	isBroken := func(s score) bool { return s.Label == "" || s.Score == nil }
	if err != nil || response.StatusCode != http.StatusOK || len(scores) == 0 || slices.ContainsFunc(scores, isBroken) {
		return false, fmt.Errorf("it answered %d, with no list of labels and scores", response.StatusCode)
	}
	return slices.ContainsFunc(scores, func(s score) bool {
		return *s.Score >= c.Threshold && slices.ContainsFunc(c.Labels, func(label string) bool { return strings.EqualFold(label, s.Label) })
	}), nil
}
