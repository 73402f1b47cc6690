package oauthclient

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/credential"
)

// ErrSignedOut ends the stream of a server whose user has signed out.
var ErrSignedOut = errors.New("its user has signed out")

// endAtSignOut has a stream of a server's own messages pass nothing on once its user has signed out. Servers check a
// token only when such a stream opens. Any other response is left alone, so that a call which has run gets its result.
// Over HTTP+SSE results come on that stream too, and are lost with it.
func (s *Service) endAtSignOut(
	ctx context.Context, server policy.Server, opener *credential.Account, response *http.Response,
) {
	r := response.Request
	if r == nil || r.Method != http.MethodGet && r.Header.Get("Mcp-Method") != "subscriptions/listen" {
		return
	}
	response.Body = &checkedReader{ReadCloser: response.Body, check: func() error {
		a, err := s.account(ctx, server, opener.User)
		if a == nil || a.ID != opener.ID { // a sign-in after the sign-out may be to another account
			return cmp.Or(err, ErrSignedOut)
		}
		return nil
	}}
}

// IsSignedOut reports whether a response is a stream whose user has signed out since it opened.
func IsSignedOut(response *http.Response) bool {
	stream, isChecked := response.Body.(*checkedReader)
	return isChecked && errors.Is(stream.check(), ErrSignedOut)
}

// checkedReader passes on what has arrived only if a check then holds.
type checkedReader struct {
	io.ReadCloser
	check func() error
}

func (r *checkedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if n == 0 {
		return 0, err
	}
	if failure := r.check(); failure != nil {
		return 0, failure
	}
	return n, err
}
