package console

import (
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/signinlink"
)

// ConnectPath starts the address of a link by which a user signs in to a server. The link's code follows.
// These pages need no role, and give no access to the console.
const ConnectPath = Path + "/connect/"

const (
	connectCallback = ConnectPath + "callback"
	clientDocument  = ConnectPath + "client.json"

	// browserCookie binds a sign-in at a server to the browser that has proved who its user is. Without it, that
	// user could pass the server's page on to someone else, and get their account.
	browserCookie = "tollbar_connect"
	browserLife   = time.Hour

	// An agent may be able to read a token that makes calls, and could then connect an account of its own choice.
	notAPersonsToken = "this needs a token with the role user, approver or admin, which cannot also make calls"
)

type connectPage struct {
	Server, User, Problem string
	// Form is the link's path, if the page asks who the user is.
	Form    string
	HasOIDC bool
}

// connectRoute returns a public route that shows its failures on the link's page.
func (c *console) connectRoute(pattern string, handle handler) web.Route {
	return c.route(pattern, func(w http.ResponseWriter, r *web.Request) error {
		return c.showProblem(w, r, handle(w, r))
	})
}

func (c *console) showProblem(w http.ResponseWriter, r *web.Request, err error) error {
	if errors.Is(err, signinlink.ErrUnknown) {
		err = web.Fail(http.StatusGone, "%v; ask your agent to try again, and it will get a new one", err)
	}
	if failure, ok := errors.AsType[*web.Failure](err); ok {
		return c.render(w, r, failure.Status, "connect", connectPage{Problem: failure.Message})
	}
	return err
}

// openLink has the browser prove who its user is: at the issuer if that knows them, or else with a token.
func (c *console) openLink(w http.ResponseWriter, r *web.Request) error {
	link, err := c.Links.Find(r.Context(), r.PathValue("code"))
	if err != nil {
		return err
	}
	if c.needsIssuer(link) {
		return c.startAtIssuer(w, r, ConnectPath+link.Code)
	}
	return c.askForToken(w, r, http.StatusOK, link, "")
}

// needsIssuer reports whether only the issuer may say who opens a link. A token will then not do, since any JWT
// of the user's may be the agent's.
func (c *console) needsIssuer(link signinlink.Link) bool { return link.HasJWT && c.hasOIDC() }

func (c *console) askForToken(
	w http.ResponseWriter, r *web.Request, status int, link signinlink.Link, problem string,
) error {
	// A browser holds each redirect after a form to form-action, and this form leads on to the server's issuer.
	w.Header().Set("Content-Security-Policy", strings.Replace(contentPolicy, "form-action 'self'; ", "", 1))
	page := connectPage{Server: link.Server, User: link.User, Problem: problem, HasOIDC: c.hasOIDC()}
	page.Form = ConnectPath + link.Code
	return c.render(w, r, status, "connect", page)
}

func (c *console) connectWithToken(w http.ResponseWriter, r *web.Request) error {
	link, err := c.Links.Find(r.Context(), r.PathValue("code"))
	if err != nil {
		return err
	}
	if c.needsIssuer(link) {
		return c.startAtIssuer(w, r, ConnectPath+link.Code)
	}
	var who *identity.Principal
	token := strings.TrimSpace(field(r, "token"))
	if c.OIDC != nil && !identity.IsToken(token) {
		who, err = c.OIDC.Check(r.Context(), token)
	} else {
		who, err = identity.CheckToken(c.View(r), token)
	}
	if errors.Is(err, identity.ErrUnknown) {
		logging.RefusedWith(r.Context(), http.StatusForbidden, "")
		return c.askForToken(w, r, http.StatusForbidden, link, identity.ErrUnknown.Error())
	} else if err != nil {
		return err
	}
	if who.Has(identity.Callers...) || !who.Has(identity.User, identity.Approver, identity.Admin) {
		logging.RefusedWith(r.Context(), http.StatusForbidden, "")
		return c.askForToken(w, r, http.StatusForbidden, link, notAPersonsToken)
	}
	return c.connect(w, r, link.Code, who)
}

// connect spends a link and sends the browser to the server's issuer, if the link was made for who has opened it.
func (c *console) connect(w http.ResponseWriter, r *web.Request, code string, who *identity.Principal) error {
	link, err := c.Links.Find(r.Context(), code)
	if err != nil {
		return err
	}
	if !link.Person.Is(who.Person.Join(who.Caller.Person())) {
		c.Log.Warn("refused a link to someone it was not made for", "server", link.Server, "who", who.ID)
		return web.Fail(http.StatusForbidden, "this link was made for someone else, so nothing was connected; "+
			"use only the links that your own agent gives you")
	}
	if c.Gate.IsFrozen(r.Context(), &event.Caller{User: link.User}) {
		return web.Fail(http.StatusForbidden, "you are frozen, or the state cannot be read")
	}
	server, err := c.serverNamed(link.Server)
	if err != nil {
		return err
	}
	binding := c.cookieIn(r.Request, browserCookie) // kept, so that one browser can have several sign-ins open
	if binding == "" {
		binding = rand.Text()
	}
	address, err := c.Credentials.Begin(r.Context(), oauthclient.SignIn{
		Server: server, User: link.User, Challenge: oauthclient.Challenge{Metadata: link.Metadata, Scopes: link.Scopes},
		RedirectURL: c.BaseURL(r.Request) + connectCallback, ClientURL: c.clientURL(r), Binding: binding,
	})
	if err != nil {
		c.Log.Warn("a sign-in to a server cannot start", "server", link.Server, "cause", err)
		return web.Fail(http.StatusBadGateway, "the sign-in cannot start: %v", err)
	}
	if err := c.Links.Spend(r.Context(), code); err != nil {
		return err
	}
	c.setCookie(w, r.Request, browserCookie, binding, browserLife)
	http.Redirect(w, r.Request, address, http.StatusSeeOther)
	return nil
}

func (c *console) serverNamed(name string) (policy.Server, error) {
	if c.Server != nil && name == "" {
		return *c.Server, nil
	}
	for _, s := range c.Gate.Current().Policy.WrittenServers() {
		if s.Name == name {
			return s.Expanded()
		}
	}
	return policy.Server{}, web.Fail(http.StatusGone, "the policy no longer has this server")
}

// finishConnecting takes the answer of a server's issuer.
func (c *console) finishConnecting(w http.ResponseWriter, r *web.Request) error {
	binding := c.cookieIn(r.Request, browserCookie)
	if binding == "" { // which is that of a sign-in on the gate's own machine
		return web.Fail(http.StatusForbidden, "%v", oauthclient.ErrUnknownSignIn)
	}
	done, err := c.Credentials.Finish(r.Context(), r.URL.Query(), binding)
	if errors.Is(err, oauthclient.ErrUnknownSignIn) {
		return web.Fail(http.StatusForbidden, "%v", err)
	} else if err != nil && done.User != "" {
		c.Log.Warn("a sign-in to a server failed", "server", done.Server, "cause", err)
		return web.Fail(http.StatusBadGateway, "you are not signed in: %v; ask your agent for a new link", err)
	} else if err != nil {
		return err
	}
	c.Log.Info("a user signed in to a server", "server", done.Server)
	return c.show(w, r, "connect", connectPage{Server: done.Server, User: done.User})
}

// clientURL returns the address of the gate's client metadata document, or "" if no issuer could fetch it.
func (c *console) clientURL(r *web.Request) string {
	base, err := url.Parse(c.BaseURL(r.Request))
	if err != nil || !c.HasPublicURL || base.Scheme != "https" || identity.IsLoopback(base.Hostname()) {
		return ""
	}
	return base.String() + clientDocument
}

func (c *console) serveClientDocument(w http.ResponseWriter, r *web.Request) error {
	base := c.BaseURL(r.Request)
	web.Send(w, http.StatusOK, web.JSONType, oauthclient.ClientMetadata(base+clientDocument, base+connectCallback))
	return nil
}
