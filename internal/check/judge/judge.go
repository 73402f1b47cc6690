// Package judge asks a model whether a call keeps rules that are written in plain language.
package judge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/text/hint"
)

const (
	maxAnswer   = 1 << 20
	maxTries    = 3
	firstPause  = 250 * time.Millisecond
	shortestKey = 8
)

// Settings say how to reach an endpoint of OpenAI's Chat Completions form.
type Settings struct {
	URL, Model, Key string
	Headers         map[string]string
	Options         map[string]any // more members of each request, such as temperature
	Timeout         time.Duration  // for one call, with its turn in the queue and its retries
	Concurrency     int
}

// Judge asks one model about calls. It is safe for concurrent use.
type Judge struct {
	Settings
	client *http.Client
	slots  chan struct{}
	// accepted replaces Options, once the server has refused those and taken these.
	accepted atomic.Pointer[options]
}

// Ruling is the answer about one call. It has Verdicts only if all of it is valid.
type Ruling struct {
	Model        string    `json:"model"`
	InputTokens  int64     `json:"inputTokens"`
	OutputTokens int64     `json:"outputTokens"`
	Verdicts     []Verdict `json:"verdicts,omitempty"`
}

// New returns a judge. It makes no request yet.
func New(s Settings) *Judge {
	return &Judge{Settings: s, client: outbound.NewClient(), slots: make(chan struct{}, s.Concurrency)}
}

// Close drops the idle connections.
func (j *Judge) Close() { j.client.CloseIdleConnections() }

// Ask puts all of a call's constraints in one request. The verdicts are in their order.
func (j *Judge) Ask(ctx context.Context, constraints []Constraint, evidence json.RawMessage) (Ruling, error) {
	q := newQuestion(constraints, evidence)
	c, err := j.complete(ctx, q)
	ruling := Ruling{
		Model: hint.Clip(cmp.Or(c.Model, j.Model), 200), InputTokens: c.Usage.Input, OutputTokens: c.Usage.Output,
	}
	var verdicts []Verdict
	if err == nil {
		verdicts, err = c.verdicts(constraints)
	}
	if err == nil {
		err = j.checkReadWhole(ctx, q, &ruling)
	}
	if err != nil {
		return ruling, fmt.Errorf("the judge failed: %w", err)
	}
	ruling.Verdicts = verdicts
	return ruling, nil
}

func (j *Judge) complete(ctx context.Context, q question) (c completion, err error) {
	text, err := j.sendWithOptions(ctx, q)
	if err == nil && json.Unmarshal(text, &c) != nil {
		err = errors.New("its answer is no chat completion; check the judge's url")
	}
	return c, err
}

// send posts a request once a slot is free, and tries again only where there was no answer. Asking until one is valid
// would give a fooled judge more chances.
func (j *Judge) send(ctx context.Context, body []byte) ([]byte, error) {
	select {
	case j.slots <- struct{}{}:
		defer func() { <-j.slots }()
	case <-ctx.Done():
		return nil, errors.New("too many calls were waiting for it; raise its concurrency or its timeout")
	}
	for try := 1; ; try++ {
		text, again, err := j.post(ctx, body, firstPause<<(try-1))
		if ctx.Err() != nil {
			return nil, errors.New("it did not answer in time")
		}
		if deadline, has := ctx.Deadline(); err == nil || again == 0 || try == maxTries ||
			has && time.Until(deadline) < again {
			return text, err
		}
		select {
		case <-time.After(again):
		case <-ctx.Done():
		}
	}
}

// post makes one request. again is how long to wait before another, or 0 if that would not help.
func (j *Judge) post(
	ctx context.Context, body []byte, pause time.Duration,
) (text []byte, again time.Duration, err error) {
	address, query, _ := strings.Cut(j.URL, "?")
	address = strings.TrimSuffix(strings.TrimSuffix(address, "/"), "/chat/completions") + "/chat/completions"
	request, err := outbound.NewPost(ctx, strings.TrimSuffix(address+"?"+query, "?"), j.Headers, body)
	if err != nil {
		return nil, 0, err
	}
	if j.Key != "" {
		request.Header.Set("Authorization", "Bearer "+j.Key)
	}
	response, err := j.client.Do(request)
	if err != nil {
		return nil, pause, outbound.WithoutURL(err)
	}
	defer response.Body.Close()
	text, err = outbound.ReadUpTo(response.Body, maxAnswer)
	switch status := response.StatusCode; {
	case status == http.StatusOK:
		return text, 0, err
	case status == http.StatusUnauthorized, status == http.StatusForbidden: // the body may quote the key
		return nil, 0, fmt.Errorf("it answered %d; check the judge's key", status)
	case status == http.StatusTooManyRequests, status == http.StatusRequestTimeout, status >= 500:
		again = max(pause, retryAfter(response.Header.Get("Retry-After")))
	}
	return nil, again, &statusError{response.StatusCode, j.quote(string(text))}
}

// statusError is an answer other than 200, with the start of its body.
type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return fmt.Sprintf("it answered %d: %s", e.status, e.text) }

// quote shortens an error's body for the record, and takes out the key and any header that may be one.
func (j *Judge) quote(text string) string {
	for _, value := range j.Headers {
		if key := value[strings.LastIndexByte(value, ' ')+1:]; len(key) >= shortestKey {
			text = strings.ReplaceAll(text, key, "[key]")
		}
	}
	if j.Key != "" {
		text = strings.ReplaceAll(text, j.Key, "[key]")
	}
	return hint.Clip(strings.Join(strings.Fields(text), " "), 300)
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 24*60*60) * float64(time.Second))
	}
	if moment, err := http.ParseTime(header); err == nil {
		return time.Until(moment)
	}
	return 0
}
