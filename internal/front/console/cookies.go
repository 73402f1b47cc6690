package console

import (
	"net/http"
	"net/url"
	"time"
)

// cookieScope returns a cookie's whole name and its path. Browsers do not keep cookies apart by port, so the name ends
// with the port in the console's address, if that has one. Under TLS it starts with __Host-, so that no other host of
// the domain can set it. Browsers take such a cookie only for the path /.
func (c *console) cookieScope(r *http.Request, name string) (wholeName, path string) {
	base, err := url.Parse(c.BaseURL(r))
	if err == nil && base.Port() != "" {
		name += "_" + base.Port()
	}
	if c.IsHTTPS {
		return "__Host-" + name, "/"
	}
	return name, Path
}

// cookieIn returns the value of one of the console's cookies, or "".
func (c *console) cookieIn(r *http.Request, name string) string {
	name, _ = c.cookieScope(r, name)
	cookie, err := r.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// setCookie sets a cookie for the console. It is Lax, so that a link in a message opens its page. No GET changes
// anything.
func (c *console) setCookie(w http.ResponseWriter, r *http.Request, name, value string, life time.Duration) {
	name, path := c.cookieScope(r, name)
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: path, MaxAge: int(life / time.Second),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: c.IsHTTPS,
	})
}
