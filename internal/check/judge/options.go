package judge

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// OpenAI's and Azure's newer models refuse max_tokens, and some refuse a temperature. Other servers know only
// max_tokens. A deployment's name does not tell which model it is, so the gate goes by the server's refusal.

// options are the members that a policy adds to each request.
type options map[string]any

// maxAdjustments is how often a question is sent again with other options: for the bound, temperature and top_p.
const maxAdjustments = 3

var (
	// boundNames gives each name of the bound on an answer's tokens its other name.
	boundNames = map[string]string{"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
	// unsupported matches an error about a parameter itself, and not one about a bound that is too large.
	unsupported = lazy.Regexp(`(?i)unsupported|not support|unrecogni[sz]ed|unknown|extra.(forbidden|input)`)
)

// sendWithOptions sends a question, and sends it again while the server refuses an option that can be adjusted.
func (j *Judge) sendWithOptions(ctx context.Context, q question) ([]byte, error) {
	current := options(j.Options)
	if accepted := j.accepted.Load(); accepted != nil {
		current = *accepted
	}
	for adjustments := 0; ; adjustments++ {
		body := q.request(j.Model)
		maps.Copy(body, current)
		text, err := j.send(ctx, strictjson.Encode(body))
		if err == nil && adjustments > 0 {
			j.accepted.Store(&current)
		}
		adjusted := current.adjustedFor(err)
		if adjusted == nil || adjustments == maxAdjustments {
			return text, err
		}
		current = adjusted
	}
}

// adjustedFor returns the options with the bound renamed, or with a sampling option left out, if err refuses that one.
// Otherwise it returns nil.
func (o options) adjustedFor(err error) options {
	refusal, ok := errors.AsType[*statusError](err)
	if !ok || refusal.status != http.StatusBadRequest && refusal.status != http.StatusUnprocessableEntity {
		return nil
	}
	if !unsupported().MatchString(refusal.text) {
		return nil
	}
	for _, name := range []string{"max_tokens", "max_completion_tokens", "temperature", "top_p"} {
		value, isSet := o[name]
		if !isSet || !strings.Contains(refusal.text, name) {
			continue
		}
		adjusted := maps.Clone(o)
		delete(adjusted, name)
		if other := boundNames[name]; other != "" && o[other] == nil {
			adjusted[other] = value
		}
		return adjusted
	}
	return nil
}
