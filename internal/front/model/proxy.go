// Package model stands between an agent and its model's API. Prompts and results
// go to the gate on their way in, and calls and replies on their way out.
package model

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"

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

// Routes returns the proxy's one route.
func Routes(s *web.Service, log *slog.Logger) []web.Route {
	p := &proxy{Service: s, log: log, client: outbound.NewClient(), listings: newListings()}
	return []web.Route{{
		Pattern: "/models/{name}/{path...}", Roles: identity.Callers,
		KeyHeaders: []string{"X-Api-Key", "X-Goog-Api-Key", "Api-Key"}, Handle: p.handle, Refuse: refuse,
	}}
}

func refuse(w http.ResponseWriter, r *http.Request, failure *web.Failure) {
	f := endpointOf(r).format
	// A failure always encodes.
	_ = web.JSON(w, failure.Status, cmp.Or[format](f, chat{}).failure(failure.Status, "Tollbar: "+failure.Message))
}

func (p *proxy) handle(w http.ResponseWriter, r *web.Request) error {
	t, err := p.begin(w, r)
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
	response, err := t.forward(t.sent)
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

// begin finds a request's provider, endpoint, caller and named session.
func (p *proxy) begin(w http.ResponseWriter, r *web.Request) (*turn, error) {
	g := p.Gate.Current()
	t := &turn{
		proxy: p, gate: g, sizes: g.Policy.Sizes.Loose(), w: w, r: r, caller: r.Who.Caller, screens: g.ScreensReplies(),
	}
	models, err := g.Policy.Models()
	if err != nil {
		return nil, err
	}
	t.provider = models[r.PathValue("name")]
	if t.provider.URL == "" {
		return nil, web.Fail(http.StatusNotFound, "the policy has no %.60q under `models`", r.PathValue("name"))
	}
	t.endpoint = endpointOf(r.Request)
	if !t.endpoint.serves(r.Request) {
		return nil, web.Fail(http.StatusNotFound, "only these pass: POST to chat/completions, responses, v1/messages, "+
			":generateContent and :streamGenerateContent?alt=sse; counts of tokens, embeddings and compaction; "+
			"and GET of models")
	}
	t.format = t.endpoint.format
	if claim := r.Header.Get(callerHeader); claim != "" {
		var claimed event.Caller
		if claimed, err = wire.DecodeCaller(raw(claim), g.Policy.Sizes); err == nil {
			t.caller, err = r.Who.Vouch(claimed)
		}
		if err != nil {
			return nil, web.Fail(http.StatusForbidden, "%s: %v", callerHeader, err)
		}
	}
	t.session, err = r.NamedSession()
	return t, err
}

// forward sends a body to the provider, with the provider's key. The request gives up its slot meanwhile.
func (t *turn) forward(body []byte) (*http.Response, error) {
	address, _ := url.Parse(t.provider.URL) // the policy has checked it
	query := address.Query()
	for name, values := range t.r.URL.Query() {
		if slices.Contains(queryKeys, name) && !query.Has(name) {
			query[name] = values
		}
	}
	address.RawQuery = query.Encode()
	address = joinPath(address, t.endpoint.path)
	request, err := outbound.NewPost(t.r.Context(), address.String(), t.provider.Headers, body)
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
	return web.Fail(http.StatusBadGateway,
		"the model's API gave no answer that can be passed on; the gate's log has the cause")
}
