package hook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/server/identity"
)

const (
	path = "/v1/hooks/"
	// answerHeader proves that an empty answer is a gate's, and not that of whatever else is at the URL.
	answerHeader = "Tollbar-Hook"
	// refusedHeader has the cause of a refusal that was made from only the start of the event, percent-encoded.
	refusedHeader = "Tollbar-Refused"
	// serverHeader is the URL by which a client reached the server.
	serverHeader = "Tollbar-Server"
	// refusedBytes is how much of a refused request is read, to pick the form of its refusal.
	refusedBytes = 64 << 10
)

// Routes returns the HTTP hooks.
func Routes(s *web.Service) []web.Route {
	handle := func(w http.ResponseWriter, r *web.Request) error {
		h := Handler{
			Gate: s.Gate, Host: r.PathValue("host"), Caller: r.Who.Caller,
			ApproveFlag: Flag("server", serverURL(r.Request)),
		}
		if dialects[h.Host] == nil {
			return web.Fail(http.StatusNotFound, "%v", CheckHost(h.Host))
		}
		var err error
		if h.Session, err = r.NamedSession(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(r.Context(), Deadline) // the wait for room counts too
		defer cancel()
		data, err := r.Body(w, s.Gate.Current().Policy.Sizes.Bytes)
		if failure, isRefused := errors.AsType[*web.Failure](err); isRefused {
			r.Request.Body = io.NopCloser(io.MultiReader(bytes.NewReader(data), r.Request.Body))
			logging.RefusedWith(r.Context(), failure.Status, "")
			refuse(w, r.Request, failure)
			return nil
		}
		send(w, h.Host, InTime(ctx, h.Host, data, func(ctx context.Context) ([]byte, error) {
			return h.Answer(ctx, data), nil
		}))
		return nil
	}
	return []web.Route{{Pattern: "POST " + path + "{host}", Roles: identity.Callers, Handle: handle, Refuse: refuse}}
}

func serverURL(r *http.Request) string {
	scheme := "http://"
	if r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https://"
	}
	return cmp.Or(r.Header.Get(serverHeader), scheme+r.Host)
}

func refuse(w http.ResponseWriter, r *http.Request, failure *web.Failure) {
	start, _ := io.ReadAll(io.LimitReader(r.Body, refusedBytes)) // with none of it, the form is that for a call
	w.Header().Set(refusedHeader, url.PathEscape(failure.Message))
	send(w, r.PathValue("host"), Refusal(r.PathValue("host"), start, failure.Message))
}

func send(w http.ResponseWriter, host string, reply []byte) {
	if dialects[host] != nil {
		w.Header().Set(answerHeader, host)
	}
	web.Send(w, http.StatusOK, web.JSONType, reply)
}

// Forward has a server answer an event. If the server refuses the request, that is an error,
// so that the caller makes the refusal from the whole event.
func Forward(ctx context.Context, server, token, host string, data []byte) ([]byte, error) {
	request, err := outbound.NewPost(ctx, strings.TrimSuffix(server, "/")+path+host, nil, data)
	if err != nil || token == "" || !strings.HasPrefix(server, "http") {
		return nil, errors.New("give --server as a URL, and a token in --token-file or TOLLBAR_TOKEN")
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set(serverHeader,
		request.URL.Scheme+"://"+request.URL.Host+strings.TrimSuffix(request.URL.EscapedPath(), path+host))
	response, err := (&http.Client{CheckRedirect: outbound.NoRedirect}).Do(request)
	if err != nil {
		return nil, fmt.Errorf("the server cannot be reached: %w", outbound.WithoutURL(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || response.Header.Get(answerHeader) != host {
		return nil, fmt.Errorf("the server answered %d, and not as a hook; check that it is `tollbar serve`",
			response.StatusCode)
	}
	if escaped := response.Header.Get(refusedHeader); escaped != "" {
		cause, _ := url.PathUnescape(escaped)
		return nil, errors.New(cmp.Or(cause, escaped))
	}
	return outbound.ReadUpTo(response.Body, 4*len(data)+1<<20)
}
