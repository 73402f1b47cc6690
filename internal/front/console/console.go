// Package console is the web console: pages that the server renders, for
// administrators, auditors and approvers. Every page does a bounded amount of work.
package console

import (
	"log/slog"
	"net/http"
	"strings"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/signinlink"
)

// Path is where the console is mounted.
const Path = "/console"

// Config is what the console needs of the server.
type Config struct {
	OIDC    *identity.OIDC
	Client  Client
	BaseURL func(*http.Request) string
	Log     *slog.Logger
	IsHTTPS bool // browsers reach it under TLS, its own or a proxy's

	// For users' sign-ins to servers.
	Credentials  *oauthclient.Service
	Links        signinlink.Links
	Server       *policy.Server // the one that the command line names, if any
	HasPublicURL bool
}

type console struct {
	*web.Service
	Config
	issuer   issuer
	verifier verifier
	learner  learner
	playing  chan struct{} // has room for one run of the playground
}

type handler = func(http.ResponseWriter, *web.Request) error

// Routes returns the console's routes. They take its cookie, and no token.
func Routes(s *web.Service, config Config) []web.Route {
	c := &console{Service: s, Config: config, playing: make(chan struct{}, 1)}
	const admins, auditor, approver = identity.Admin, identity.Auditor, identity.Approver
	return []web.Route{
		c.route("GET /{$}", func(w http.ResponseWriter, r *web.Request) error { return redirect(w, r, "") }),
		c.route("GET /console/static/{name}", serveStatic),
		c.route("GET /console/static/report.css", serveReportStyle),
		c.route("GET /console/sign-in", c.signInPage),
		c.route("POST /console/sign-in", c.signInWithToken),
		c.route("GET /console/link", c.signInWithLink),
		c.route("GET /console/oidc", c.redirectToIssuer),
		c.route("GET /console/oidc/callback", c.handleCallback),
		c.connectRoute("GET "+ConnectPath+"{code}", c.openLink),
		c.connectRoute("POST "+ConnectPath+"{code}", c.connectWithToken),
		c.connectRoute("GET "+connectCallback, c.finishConnecting),
		c.route("GET "+clientDocument, c.serveClientDocument),
		c.route("POST /console/sign-out", c.signOut, admins, auditor, approver),
		c.route("GET /console", home, admins, auditor, approver),
		c.route("GET /console/", home, admins, auditor, approver),

		c.route("GET /console/approvals", c.inbox, admins, auditor, approver),
		c.route("GET /console/approvals/{id}", c.showing(c.Approval), admins, auditor, approver),
		c.route("POST /console/approvals/{id}/approve", c.answering(approval.Approved), approver),
		c.route("POST /console/approvals/{id}/deny", c.answering(approval.Denied), approver),
		c.route("POST /console/approvals/{id}/reveal", c.showing(c.Reveal), approver),

		c.route("GET /console/decisions", c.decisions, admins, auditor),
		c.route("GET /console/records/{id}", c.record, admins, auditor),
		c.route("GET /console/records/{id}/proof", c.downloadProof, admins, auditor),
		c.route("GET /console/records/{id}/session", c.session, admins, auditor),
		c.route("GET /console/policies/{digest}", c.policyText, admins, auditor),
		c.route("GET /console/findings", c.findings, admins, auditor),
		c.route("GET /console/findings/{id}", c.finding, admins, auditor),
		c.route("POST /console/findings/{id}/apply", c.changing(admin.Operator.Apply), admins),
		c.route("POST /console/findings/{id}/revert", c.unlessFrozen(c.changing(admin.Operator.Revert)), admins),
		c.route("POST /console/findings/{id}/dismiss", c.unlessFrozen(c.changing(admin.Operator.Dismiss)), admins),
		c.route("GET /console/tools", c.tools, admins, auditor),
		c.route("POST /console/tools/accept", c.unlessFrozen(c.accept), admins),
		c.route("GET /console/asks", c.asks, admins, auditor),
		c.route("POST /console/asks/learn", c.startLearning, admins),
		c.route("GET /console/limits", c.limits, admins, auditor),
		c.route("GET /console/report", c.reportPage, admins, auditor),
		c.route("GET /console/report/download", c.downloadReport, admins, auditor),
		c.route("GET /console/ledger", c.ledger, admins, auditor),
		c.route("POST /console/ledger/verify", c.verify, admins),
		c.route("GET /console/freezes", c.freezes, admins, auditor),
		c.route("POST /console/freeze", c.freezing(true), admins),
		c.route("POST /console/unfreeze", c.unlessFrozen(c.freezing(false)), admins),
		c.route("GET /console/playground", c.playground, admins),
		c.route("POST /console/playground", c.play, admins),
	}
}

// route returns a route with the console's guards around its handler. It is public if it has no roles.
func (c *console) route(pattern string, handle handler, roles ...identity.Role) web.Route {
	return web.Route{
		Pattern: pattern, Roles: roles, Public: roles == nil, Identify: c.identify, Refuse: c.refuse,
		Handle: func(w http.ResponseWriter, r *web.Request) error {
			protect(w)
			if r.Method == http.MethodPost {
				if err := c.readForm(w, r); err != nil {
					return err
				}
			} else if c.isUnchanged(r) {
				w.WriteHeader(http.StatusNoContent)
				return nil
			}
			if err := r.Run(); err != nil {
				return err
			}
			return web.WithStatus(handle(w, r))
		},
	}
}

func home(w http.ResponseWriter, r *web.Request) error {
	switch {
	case strings.TrimSuffix(r.URL.Path, "/") != Path:
		return web.Fail(http.StatusNotFound, "there is no such page")
	case r.Who.Has(identity.Readers...):
		return redirect(w, r, "/decisions")
	}
	return redirect(w, r, "/approvals")
}

func redirect(w http.ResponseWriter, r *web.Request, page string) error {
	http.Redirect(w, r.Request, Path+page, http.StatusSeeOther)
	return nil
}
