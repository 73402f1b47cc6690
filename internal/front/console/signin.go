package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	loginCookie = "tollbar_console"

	tokenLoginLife = 12 * time.Hour
	// oidcLoginLife is short, since nothing tells the gate when the issuer takes a role away.
	oidcLoginLife = time.Hour
	linkLife      = time.Hour
)

var errRole = errors.New("the console is for administrators, auditors and approvers, and this account is none of them")

// Link returns a path and query that sign a browser in as a token's holder, once, within an hour.
func Link(ctx context.Context, s store.Store, token string) (string, error) {
	who, err := identity.CheckToken(s.View(ctx), token)
	if err != nil {
		return "", err
	} else if !maySignIn(who) {
		return "", errRole
	}
	code, err := identity.Links.Start(ctx, s, *who, linkLife)
	return Path + "/link?code=" + code, err
}

func maySignIn(who *identity.Principal) bool {
	return who.Has(identity.Admin, identity.Auditor, identity.Approver)
}

func (c *console) identify(ctx context.Context, r *http.Request) (*identity.Principal, error) {
	cookie := c.cookieIn(r, loginCookie)
	who, err := identity.Cookies.Check(c.Gate.View(ctx), cookie)
	if errors.Is(err, identity.ErrUnknown) {
		isVisit := cookie == "" && (r.Method == http.MethodGet || r.Method == http.MethodHead)
		return nil, &web.Failure{Status: http.StatusUnauthorized, Message: "sign in", IsRoutine: isVisit}
	}
	return who, err
}

// readerOf returns a digest of who is signed in. The browser keeps a draft only while that stays the same.
func readerOf(who *identity.Principal) string { return store.Digest([]any{"reader", who.ID})[:16] }

type signInPage struct {
	Next, Problem string
	HasOIDC       bool
}

// Unsent says what a form failed to do because its sign-in had ended: "approved" or "changed". It is "" if the visitor
// has sent none.
func (p signInPage) Unsent() string {
	next, err := url.Parse(p.Next)
	switch {
	case err != nil || !next.Query().Has(unsentFlag):
		return ""
	case isRequestPage(next.Path):
		return "approved"
	}
	return "changed"
}

func (c *console) signInPage(w http.ResponseWriter, r *web.Request) error {
	return c.render(w, r, http.StatusOK, "sign-in", signInPage{Next: r.FormValue("next"), HasOIDC: c.hasOIDC()})
}

func (c *console) denySignIn(w http.ResponseWriter, r *web.Request, next, problem string) error {
	logging.RefusedWith(r.Context(), http.StatusForbidden, "")
	return c.render(w, r, http.StatusForbidden, "sign-in", signInPage{next, problem, c.hasOIDC()})
}

func (c *console) signInWithToken(w http.ResponseWriter, r *web.Request) error {
	who, err := identity.CheckToken(c.View(r), strings.TrimSpace(field(r, "token")))
	if errors.Is(err, identity.ErrUnknown) {
		return c.denySignIn(w, r, field(r, "next"), err.Error())
	} else if err != nil {
		return err
	}
	return c.finishSignIn(w, r, who, tokenLoginLife, field(r, "next"))
}

func (c *console) signInWithLink(w http.ResponseWriter, r *web.Request) error {
	if r.Method == http.MethodHead { // a preview must not spend it
		return nil
	}
	who, err := c.SignIns.SpendLink(r.Context(), r.FormValue("code"))
	if errors.Is(err, identity.ErrUnknown) {
		if _, err := c.identify(r.Context(), r.Request); err == nil {
			return redirect(w, r, "")
		}
		return c.denySignIn(w, r, "", "that link has been used, or has expired")
	} else if err != nil {
		return err
	}
	return c.finishSignIn(w, r, who, tokenLoginLife, "")
}

func (c *console) finishSignIn(
	w http.ResponseWriter, r *web.Request, who *identity.Principal, life time.Duration, next string,
) error {
	if !maySignIn(who) {
		return c.denySignIn(w, r, next, errRole.Error())
	}
	if err := c.Gate.LinkIDs(r.Context(), who.Person); err != nil {
		return err
	}
	if err := c.endSignIn(r); err != nil { // or a copy of the cookie that this one replaces would still work
		return err
	}
	secret, err := c.SignIns.Start(r.Context(), *who, life)
	if err != nil {
		return err
	}
	c.Log.Info("signed in to the console", "who", who.ID)
	c.setCookie(w, r.Request, loginCookie, secret, life)
	return redirect(w, r, ownPage(next))
}

// ownPage returns what follows Path in an address, or "" if that is not the console's.
func ownPage(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	page, isOwn := strings.CutPrefix(path.Clean(u.Path), Path+"/")
	if !isOwn || u.Host != "" {
		return ""
	}
	return (&url.URL{Path: "/" + page, RawQuery: u.Query().Encode()}).RequestURI()
}

// endSignIn ends the browser's sign-in, if it has one.
func (c *console) endSignIn(r *web.Request) error {
	err := c.SignIns.End(r.Context(), c.cookieIn(r.Request, loginCookie))
	if errors.Is(err, identity.ErrUnknown) {
		return nil
	}
	return err
}

func (c *console) signOut(w http.ResponseWriter, r *web.Request) error {
	if err := c.endSignIn(r); err != nil {
		return err
	}
	c.setCookie(w, r.Request, loginCookie, "", -time.Second)
	return redirect(w, r, "/sign-in")
}
