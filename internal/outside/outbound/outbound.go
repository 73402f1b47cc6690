// Package outbound keeps the gate's credentials in when it calls a URL.
package outbound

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
)

// NoRedirect is a client's CheckRedirect. A redirect would take the request's headers along.
func NoRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// IsSameOrigin reports whether two URLs have the same scheme, host and port.
func IsSameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && port(a) == port(b)
}

// NewClient returns a client that keeps its connections, and follows no redirect.
func NewClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = 64
	return &http.Client{Transport: transport, CheckRedirect: NoRedirect}
}

// NewPost returns a request with a JSON body.
func NewPost(ctx context.Context, address string, headers map[string]string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL cannot be read")
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	return request, nil
}

// Client is for requests that are too rare to need connections of their own.
var Client = &http.Client{CheckRedirect: NoRedirect}

// Post sends a JSON body. Its errors leave out the URL. The caller closes the response's body.
func Post(
	ctx context.Context, client *http.Client, address string, headers map[string]string, body []byte,
) (*http.Response, error) {
	request, err := NewPost(ctx, address, headers, body)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	return response, WithoutURL(err)
}

// ReadUpTo reads an answer that may not be longer than limit.
func ReadUpTo(r io.Reader, limit int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(text) > limit {
		return nil, fmt.Errorf("its answer is larger than the limit of %d bytes", limit)
	}
	return text, WithoutURL(err)
}

// WithoutURL takes the URL out of an error, since it may hold a token.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
