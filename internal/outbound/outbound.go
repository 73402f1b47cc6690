// Package outbound keeps the gate's credentials in when it calls a URL.
package outbound

import (
	"errors"
	"net/http"
	"net/url"
)

// NoRedirect is a client's CheckRedirect. A redirect would take the request's headers along.
func NoRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// WithoutURL takes the URL out of an error, since it may hold a token.
func WithoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}
