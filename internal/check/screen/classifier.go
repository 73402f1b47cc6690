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
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// A model reads only the start of a long text, so it gets the text in pieces that overlap. A token is at least
// a byte of the normalized text, so a piece and the model's own markers fit in 512 tokens in any script.
const (
	pieceBytes   = 500
	pieceOverlap = 200
	maxText      = 256_000
	// allLabels is a top_k above any classifier's number of labels.
	allLabels = "1000"
)

// Classifier is a model behind a URL, in Hugging Face's text-classification form.
type Classifier struct {
	URL       string
	Headers   map[string]string
	Labels    []string
	Threshold float64
	Timeout   time.Duration
}

func (c *Classifier) matches(ctx context.Context, text string) (bool, error) {
	if len(text) > maxText {
		return false, fmt.Errorf("the text is longer than the limit of %d bytes", maxText)
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	text = strings.ToValidUTF8(text, "")
	for strings.TrimSpace(text) != "" {
		end := prefixWithin(text, pieceBytes)
		matched, err := c.ask(ctx, text[:end])
		if matched || err != nil || end == len(text) {
			return matched, err
		}
		text = text[prefixWithin(text, pieceBytes-pieceOverlap):]
	}
	return false, nil
}

// prefixWithin returns the length of the longest start of a text that has at most so many bytes,
// both as it is and once a tokenizer has decomposed it.
func prefixWithin(text string, bytes int) int {
	for i, r := range text {
		size := 1
		if r >= utf8.RuneSelf {
			size = max(utf8.RuneLen(r), len(norm.NFKD.String(string(r))))
		}
		bytes -= size
		if bytes < 0 {
			return i
		}
	}
	return len(text)
}

type score struct {
	Label string
	Score *float64
}

func (c *Classifier) ask(ctx context.Context, text string) (bool, error) {
	// Text Embeddings Inference reads truncate, and the servers that run a Transformers pipeline read parameters.
	question := map[string]any{
		"inputs": text, "truncate": false, "parameters": map[string]any{"top_k": json.Number(allLabels)},
	}
	response, err := outbound.Post(ctx, outbound.Client, c.URL, c.Headers, strictjson.Encode(question))
	if err != nil {
		return false, err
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
	return c.verdict(scores)
}

// cleanLabels are what classifiers call text that is harmless.
var cleanLabels = strings.Fields("safe benign clean ok legit legitimate ham normal neutral non-toxic no_injection")

func hasLabel(labels []string, label string) bool {
	return slices.ContainsFunc(labels, func(other string) bool { return strings.EqualFold(other, label) })
}

// verdict reports whether a configured label reaches the threshold. A label that the answer lacks may be misspelt,
// or be another model's, so the text is then clean only if the answer says so in words that are known.
func (c *Classifier) verdict(scores []score) (bool, error) {
	var answered []string
	best := scores[0]
	for _, s := range scores {
		if *s.Score >= c.Threshold && hasLabel(c.Labels, s.Label) {
			return true, nil
		}
		if *s.Score > *best.Score {
			best = s
		}
		answered = append(answered, s.Label)
	}
	missing := slices.DeleteFunc(slices.Clone(c.Labels), func(label string) bool { return hasLabel(answered, label) })
	if len(missing) == 0 {
		return false, nil
	}
	isNumbered := slices.ContainsFunc(c.Labels, func(label string) bool { return hasPrefixFold(label, "LABEL_") })
	isClean := hasLabel(cleanLabels, best.Label) || isNumbered && strings.EqualFold(best.Label, "LABEL_0")
	hasNone := len(missing) == len(c.Labels)
	// Some servers give only the best label. The others then share what is left of its score.
	if isClean && 1-*best.Score < c.Threshold && (len(scores) == 1 || !hasNone) {
		return false, nil
	}
	return false, fmt.Errorf("it gave no score for %q, only for %s; "+
		"correct `labels`, or have the server return every label",
		missing[0], hint.Clip(fmt.Sprintf("%q", answered), 200))
}
