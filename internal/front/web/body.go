package web

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
)

// discardTime bounds reading the rest of a body that has been refused.
const discardTime = 3 * time.Second

// Body reads a JSON body of up to limit bytes, and waits for room to work on it. No form can send that type, so no
// page can forge the request. With an error, it returns as much as it has read.
func (r *Request) Body(w http.ResponseWriter, limit int) ([]byte, error) {
	kind, parameters, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	charset, encoding := strings.ToLower(parameters["charset"]), r.Header.Get("Content-Encoding")
	isPlain := (charset == "" || charset == "utf-8" || charset == "utf8") && (encoding == "" || encoding == "identity")
	if err != nil || kind != JSONType || !isPlain {
		return nil, Fail(http.StatusUnsupportedMediaType,
			"send the body as plain UTF-8, with Content-Type: application/json")
	}
	if r.ContentLength > int64(limit) {
		return nil, tooLarge(limit)
	}
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(transferTime)) // a connection that has none can still be closed
	done := admission.Idle(r.Context(), func() { _ = connection.SetReadDeadline(time.Now()) })
	body, err := r.readBody(limit)
	isEvicted := done()
	_, isRefused := errors.AsType[*admission.Refusal](err)
	switch {
	case isEvicted:
		return body, Fail(http.StatusRequestTimeout,
			"the body came too slowly while another token needed its room; send it again")
	case isRefused: // many clients read no answer until they have sent everything
		_ = connection.SetReadDeadline(time.Now().Add(discardTime))
		_, _ = io.CopyN(io.Discard, r.Request.Body, int64(limit))
		return body, Busy(err)
	case err != nil:
		return body, Fail(http.StatusBadRequest, "the body cannot be read: %v", err)
	case len(body) > limit:
		return body, tooLarge(limit)
	}
	_ = connection.SetReadDeadline(time.Time{})
	admission.Expect(r.Context(), body)
	return body, r.Run()
}

func tooLarge(limit int) error {
	return Fail(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d bytes", limit)
}

// readBody reads up to one byte more than limit. It reads the start before it reserves space, since a hook needs that
// to word its refusal.
func (r *Request) readBody(limit int) ([]byte, error) {
	from := io.LimitReader(r.Request.Body, int64(limit)+1)
	if r.ContentLength <= admission.SmallBuffer { // or unknown
		return io.ReadAll(admission.Reader(r.Context(), from))
	}
	var start bytes.Buffer
	if _, err := io.CopyN(&start, from, admission.SmallBuffer); err != nil {
		return start.Bytes(), err
	}
	if err := admission.Reserve(r.Context(), int(r.ContentLength)); err != nil {
		return start.Bytes(), err
	}
	body := make([]byte, r.ContentLength)
	n, err := io.ReadFull(io.MultiReader(&start, from), body)
	return body[:n], err
}

// Run waits until the request may compute. It fails as Busy does.
func (r *Request) Run() error {
	if err := admission.Run(r.Context()); err != nil {
		return Busy(err)
	}
	return nil
}

// Busy returns the answer to a request that was not admitted: 429 if its token holds its whole share, and else 503.
func Busy(cause error) *Failure {
	if refusal, ok := errors.AsType[*admission.Refusal](cause); ok && refusal.IsOwn {
		return Fail(http.StatusTooManyRequests, "%v", cause)
	}
	return Fail(http.StatusServiceUnavailable, "%v", cause)
}
