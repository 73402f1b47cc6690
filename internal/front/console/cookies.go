package console

import (
	"net/http"
	"time"
)

// cookieScope returns a cookie's whole name and its path. Under TLS the name starts with __Host-, so that no other host
// of the domain can set it. Browsers take such a cookie only for the path /.
func (c *console) cookieScope(name string) (wholeName, path string) {
	if c.IsHTTPS {
		return "__Host-" + name, "/"
	}
	return name, Path
}

// cookieIn returns the value of one of the console's cookies, or "".
func (c *console) cookieIn(header http.Header, name string) string {
	name, _ = c.cookieScope(name)
	cookie, err := (&http.Request{Header: header}).Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie sets a cookie for the console. It is Lax, so that a link in a message opens its page. No GET changes
// anything.
func (c *console) setCookie(w http.ResponseWriter, name, value string, life time.Duration) {
	name, path := c.cookieScope(name)
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: path, MaxAge: int(life / time.Second),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: c.IsHTTPS,
	})
}
