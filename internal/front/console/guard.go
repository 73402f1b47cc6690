package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
	"time"
	"unicode/utf16"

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

// protect sets the headers that keep other sites from framing a page, or running anything in it.
func protect(w http.ResponseWriter) {
	h := w.Header()
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin") // under no-referrer, a form's Origin is null
}

// formKey returns the CSRF token that each form must send back. Only who has the cookie can work it out.
func (c *console) formKey(r *http.Request) string {
	sum := sha256.Sum256([]byte("form " + c.cookieIn(r, loginCookie)))
	return hex.EncodeToString(sum[:])
}

// readForm parses a form within the limits of size and time, and refuses one that did not come from this sign-in.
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
		r.Who != nil && subtle.ConstantTimeCompare([]byte(r.PostFormValue("key")), []byte(c.formKey(r.Request))) != 1:
		return web.Fail(http.StatusForbidden,
			"that form did not come from this sign-in, so nothing was changed; load its page again")
	case fieldLength(field(r, "note")) > maxNote:
		return web.Fail(http.StatusBadRequest,
			"a note may have at most %d characters, and an emoji counts as two", maxNote)
	}
	return nil
}

// field reads a form's text. Browsers send each line's end as CR LF.
func field(r *web.Request, name string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(r.PostFormValue(name), "\r\n", "\n"), "\ufffd")
}

// fieldLength counts a field's text as its maxlength does, in UTF-16 code units.
func fieldLength(text string) int { return len(utf16.Encode([]rune(text))) }

func (c *console) unlessFrozen(handle handler) handler {
	return func(w http.ResponseWriter, r *web.Request) error {
		if err := c.CheckNotFrozen(r); err != nil {
			return err
		}
		return handle(w, r)
	}
}
