package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/front/web"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	maxForm      = 256 << 10
	maxSignIn    = 8 << 10
	maxNote      = 2000
	formReadTime = 30 * time.Second
)

func protect(w http.ResponseWriter) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin") // under no-referrer, a form's Origin is null
}

// formKey returns the CSRF token that each form must send back. Only who has the cookie can work it out.
func (c *console) formKey(header http.Header) string {
	sum := sha256.Sum256([]byte("form " + c.cookieIn(header, loginCookie)))
	return hex.EncodeToString(sum[:])
}

func (c *console) readForm(w http.ResponseWriter, r *web.Request) error {
	limit := int64(maxForm)
	if r.Who == nil {
		limit = maxSignIn
	}
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(formReadTime)) // a connection that has none can still be closed
	r.Request.Body = http.MaxBytesReader(w, r.Request.Body, limit)
	err := r.ParseForm()
	_ = connection.SetReadDeadline(time.Time{})
	site := r.Header.Get("Sec-Fetch-Site")
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return web.Fail(http.StatusRequestEntityTooLarge, "the form is too large")
	case err != nil:
		return web.Fail(http.StatusBadRequest, "the form cannot be read")
	case site == "cross-site" || site == "same-site",
		r.Who != nil && subtle.ConstantTimeCompare([]byte(r.PostFormValue("key")), []byte(c.formKey(r.Header))) != 1:
		return web.Fail(http.StatusForbidden, "that form did not come from this sign-in, so nothing was changed; load its page again")
	case len([]rune(r.PostFormValue("note"))) > maxNote:
		return web.Fail(http.StatusBadRequest, "a note may have at most %d characters", maxNote)
	}
	return nil
}

// field reads a form's text. Browsers send each line's end as CR LF.
func field(r *web.Request, name string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(r.PostFormValue(name), "\r\n", "\n"), "\ufffd")
}

func (c *console) unlessFrozen(handle handler) handler {
	return func(w http.ResponseWriter, r *web.Request) error {
		if err := c.CheckNotFrozen(r); err != nil {
			return err
		}
		return handle(w, r)
	}
}

// refuse shows a failure, or sends a stranger to sign in.
func (c *console) refuse(w http.ResponseWriter, r *http.Request, failure *web.Failure) {
	protect(w)
	w.Header().Del("WWW-Authenticate")
	request := &web.Request{Request: r}
	if failure.Status == http.StatusUnauthorized {
		page := "/sign-in"
		if r.Method == http.MethodGet && r.URL.Path != Path {
			page += "?" + url.Values{"next": {r.URL.RequestURI()}}.Encode()
		}
		_ = redirect(w, request, page) // it cannot fail
		return
	}
	if failure.Status != http.StatusTooManyRequests && failure.Status != http.StatusServiceUnavailable {
		request.Who, _ = c.identify(r.Context(), r.Header) // without one, the page has no menu
	}
	if c.render(w, request, failure.Status, "failure", failure) != nil {
		http.Error(w, failure.Message, failure.Status)
	}
}
