package console

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/outside/outbound"
	"github.com/tollbar/tollbar/internal/server/identity"
)

const (
	// flowCookie holds a sign-in's secrets while the browser is away, so that any replica can finish it.
	flowCookie = "tollbar_oidc"
	flowLife   = 10 * time.Minute

	exchangeTime   = 15 * time.Second
	endpointsFresh = 5 * time.Minute
	endpointsPause = time.Second // after a failure, so that strangers cannot flood the issuer
)

// Client is the console as an OIDC issuer knows it. Without an ID, only tokens sign in.
type Client struct {
	ID, Secret string
	Scopes     []string
}

// issuer remembers the latest answer about its endpoints.
type issuer struct {
	sync.Mutex
	identity.Endpoints
	failure error
	until   time.Time
}

func (c *console) hasOIDC() bool { return c.OIDC != nil && c.Client.ID != "" }

// oauth returns the client's settings, with the issuer's endpoints, which it caches.
func (c *console) oauth(r *web.Request) (*oauth2.Config, error) {
	if !c.hasOIDC() {
		return nil, web.Fail(http.StatusNotFound, "this server was started without --oidc-client-id")
	}
	i := &c.issuer
	i.Lock()
	defer i.Unlock()
	if time.Now().After(i.until) {
		i.Endpoints, i.failure = c.OIDC.SignInEndpoints()
		i.until = time.Now().Add(endpointsFresh)
		if i.failure != nil {
			i.until = time.Now().Add(endpointsPause)
		}
	}
	return &oauth2.Config{
		ClientID: c.Client.ID, ClientSecret: c.Client.Secret,
		Scopes:      append([]string{oidc.ScopeOpenID}, c.Client.Scopes...),
		Endpoint:    oauth2.Endpoint{AuthURL: i.Authorize, TokenURL: i.Token},
		RedirectURL: c.BaseURL(r.Request) + Path + "/oidc/callback",
	}, i.failure
}

func (c *console) redirectToIssuer(w http.ResponseWriter, r *web.Request) error {
	return c.startAtIssuer(w, r, r.FormValue("next"))
}

// startAtIssuer has the issuer say who the browser's user is. Next is the page or the link that they want.
func (c *console) startAtIssuer(w http.ResponseWriter, r *web.Request, next string) error {
	config, err := c.oauth(r)
	if err != nil {
		return err
	}
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	flow := url.Values{"state": {state}, "nonce": {nonce}, "verifier": {verifier}, "next": {next}}
	c.setCookie(w, r.Request, flowCookie, flow.Encode(), flowLife)
	address := config.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier))
	http.Redirect(w, r.Request, address, http.StatusSeeOther)
	return nil
}

func (c *console) handleCallback(w http.ResponseWriter, r *web.Request) error {
	config, err := c.oauth(r)
	if err != nil {
		return err
	}
	flow, _ := url.ParseQuery(c.cookieIn(r.Request, flowCookie)) // a damaged one has no state
	next := flow.Get("next")
	code, isLink := strings.CutPrefix(next, ConnectPath)
	deny := func(problem string) error {
		if isLink {
			return c.showProblem(w, r, web.Fail(http.StatusForbidden, "%s; open the link again", problem))
		}
		return c.denySignIn(w, r, next, problem)
	}
	if flow.Get("state") == "" || flow.Get("state") != r.FormValue("state") {
		return deny("that sign-in was not started in this browser, or took too long")
	}
	c.setCookie(w, r.Request, flowCookie, "", -time.Second)
	who, err := c.exchange(r, config, flow)
	if err != nil {
		c.Log.Warn("a sign-in through the issuer failed", "cause", err)
		return deny("the issuer did not confirm who you are; the server's log has the cause")
	}
	if isLink {
		return c.showProblem(w, r, c.connect(w, r, code, who))
	}
	return c.finishSignIn(w, r, who, oidcLoginLife, next)
}

// exchange trades a callback's code for tokens, and returns who they name.
func (c *console) exchange(r *web.Request, config *oauth2.Config, flow url.Values) (*identity.Principal, error) {
	if refusal := r.FormValue("error"); refusal != "" {
		return nil, fmt.Errorf("the issuer said %.100q", refusal)
	}
	client := outbound.NewClient()
	defer client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(oidc.ClientContext(r.Context(), client), exchangeTime)
	defer cancel()
	token, err := config.Exchange(ctx, r.FormValue("code"), oauth2.VerifierOption(flow.Get("verifier")))
	if err != nil {
		return nil, err
	}
	idToken, _ := token.Extra("id_token").(string)
	who, err := c.OIDC.CheckIDToken(ctx, c.Client.ID, idToken)
	if err != nil {
		return nil, err
	} else if who.Caller.Claims["nonce"] != flow.Get("nonce") {
		return nil, errors.New("the ID token is from another sign-in")
	}
	access, err := c.OIDC.Check(ctx, token.AccessToken)
	if err == nil {
		return joinTokens(who, access), nil
	}
	// The access token is opaque, or for another API, so the ID token alone must identify the person.
	isEntras := who.Caller.Claims["tid"] != nil
	if isEntras && who.Caller.Claims["oid"] == nil && c.OIDC.UserClaim == "sub" {
		return nil, errors.New("the ID token has no oid, so this person's own calls cannot be recognised; " +
			"add --oidc-scope profile")
	}
	return who, nil
}

// joinTokens returns who signed in, from the two tokens of one sign-in. The access token names the user, as it does
// for the API. It also gives the roles and grants if it has a role here, since many issuers put them only there.
func joinTokens(id, access *identity.Principal) *identity.Principal {
	who := *id
	isSame := id.Person.Is(access.Person) || subjectOf(id) != "" && subjectOf(id) == subjectOf(access)
	if !isSame {
		who.Person = id.Person.Join(event.Person{Names: access.Person.Names})
		return &who
	}
	if maySignIn(access) {
		who = *access
	}
	who.Caller.User, who.Person = access.Caller.User, id.Person.Join(access.Person)
	return &who
}

func subjectOf(who *identity.Principal) string {
	subject, _ := who.Caller.Claims["sub"].(string)
	return subject
}
