// Package model stands between an agent and its model's API. Prompts and results
// go to the gate on their way in, and calls and replies on their way out.
package model

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/cache"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/front/sse"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/server/identity"
)

// callerHeader is a host's way to say whom it acts for, as `caller` is in an event.
const callerHeader = "Tollbar-Caller"

// Only these cross the proxy. Others could carry a credential, or choose whose account pays.
var (
	requestHeaders  = []string{"Anthropic-Version", "Anthropic-Beta", "Openai-Beta", "User-Agent", "X-Goog-Api-Client"}
	responseHeaders = []string{"Retry-After", "Retry-After-Ms", "Request-Id", "X-Request-Id", "X-Should-Retry"}
	queryKeys       = []string{
		"alt", "beta", "api-version",
		"limit", "after", "after_id", "before_id", "pageSize", "pageToken", "client_version", // for a list of models
	}
)

type proxy struct {
	*web.Service
	log      *slog.Logger
	client   *http.Client
	listings *cache.Cache[string, *listing]
}

// Routes returns the proxy's.
func Routes(s *web.Service, log *slog.Logger) []web.Route {
	p := &proxy{Service: s, log: log, client: outbound.NewClient()}
	p.listings = newListings()
	return []web.Route{{
		Pattern: "/models/{name}/{path...}", Roles: identity.Callers,
		KeyHeaders: []string{"X-Api-Key", "X-Goog-Api-Key", "Api-Key"}, Handle: p.handle, Refuse: refuse,
	}}
}

func refuse(w http.ResponseWriter, r *http.Request, failure *web.Failure) {
	f := endpointOf(r).format
	_ = web.JSON(w, failure.Status, cmp.Or[format](f, chat{}).failure(failure.Status, "Tollbar: "+failure.Message)) // it always encodes
}

func (p *proxy) handle(w http.ResponseWriter, r *web.Request) error {
	t, path, err := p.begin(w, r)
	if err != nil {
		return err
	}
	if t.endpoint.action != generating {
		return t.handleOrdinary()
	}
	request, err := t.readRequest()
	if err != nil {
		return err
	}
	defer t.noteFailure()
	if request, err = t.guardRequest(request); err != nil {
		return err
	}
	t.sent = request.JSON()
	response, err := t.forward(path, t.sent)
	if err != nil {
		return t.badGateway(fmt.Errorf("it cannot be reached: %w", outbound.WithoutURL(err)))
	}
	defer response.Body.Close()
	t.copyHeaders(response)
	if sse.IsStream(response) && response.StatusCode == http.StatusOK {
		t.relayStream(response)
		return nil
	}
	return t.relayWhole(response)
}

func (t *turn) readRequest() (object, error) {
	body, err := t.r.Body(t.w, t.sizes.Bytes)
	if err != nil {
		return nil, err
	}
	request, err := t.sizes.Object(body)
	if err != nil {
		return nil, web.Fail(http.StatusBadRequest, "the body cannot be read: %v", err)
	}
	return request, nil
}

func (t *turn) copyHeaders(response *http.Response) {
	for _, name := range responseHeaders {
		if value := response.Header.Get(name); value != "" {
			t.w.Header().Set(name, value)
		}
	}
}

func (p *proxy) begin(w http.ResponseWriter, r *web.Request) (t *turn, path string, err error) {
	g := p.Gate.Current()
	t = &turn{proxy: p, gate: g, sizes: g.Policy.Sizes.Loose(), w: w, r: r, caller: r.Who.Caller, screens: g.ScreensReplies()}
	models, err := g.Policy.Models()
	if err != nil {
		return nil, "", err
	}
	t.provider = models[r.PathValue("name")]
	if t.provider.URL == "" {
		return nil, "", web.Fail(http.StatusNotFound, "the policy has no %.60q under `models`", r.PathValue("name"))
	}
	t.endpoint = endpointOf(r.Request)
	if !t.endpoint.serves(r.Request) {
		return nil, "", web.Fail(http.StatusNotFound, "only these pass: POST to chat/completions, responses, v1/messages, "+
			":generateContent and :streamGenerateContent?alt=sse; counts of tokens, embeddings and compaction; and GET of models")
	}
	t.format, path = t.endpoint.format, t.endpoint.path
	if claim := r.Header.Get(callerHeader); claim != "" {
		var claimed event.Caller
		if claimed, err = wire.DecodeCaller(raw(claim), g.Policy.Sizes); err == nil {
			t.caller, err = r.Who.Vouch(claimed)
		}
		if err != nil {
			return nil, "", web.Fail(http.StatusForbidden, "%s: %v", callerHeader, err)
		}
	}
	t.session, err = r.NamedSession()
	return t, path, err
}

func (t *turn) forward(path string, body []byte) (*http.Response, error) {
	address, _ := url.Parse(t.provider.URL) // the policy has checked it
	query := address.Query()
	for name, values := range t.r.URL.Query() {
		if slices.Contains(queryKeys, name) && !query.Has(name) {
			query[name] = values
		}
	}
	address.RawQuery = query.Encode()
	request, err := outbound.NewPost(t.r.Context(), joinPath(address, path).String(), t.provider.Headers, body)
	if err != nil {
		return nil, err
	}
	request.Method = t.endpoint.method()
	for _, name := range requestHeaders {
		if values := t.r.Header[name]; values != nil && request.Header[name] == nil {
			request.Header[name] = values
		}
	}
	if t.provider.Key != "" {
		authorizeFor(t.format, request, t.provider.Key)
	}
	admission.Release(t.r.Context())
	return t.client.Do(request)
}

func (t *turn) badGateway(cause error) *web.Failure {
	if t.r.Context().Err() == nil {
		t.log.Warn("a model's API failed", "name", t.provider.Name, "cause", cause)
	}
	return web.Fail(http.StatusBadGateway, "the model's API gave no answer that can be passed on; the gate's log has the cause")
}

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
	if has(o, "error") || has(open(o.Get("response")), "error") || o.Text("type") == "error" || o.Text("type") == "response.failed" {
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
