package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const (
	// signInTool stands in for the tools of a server that cannot be listed until its user has signed in.
	signInTool = "sign_in"
	// signInState is the requestState of a result that offers a link. It grants nothing, so it needs no secret.
	signInState = "tollbar-sign-in"
	// signInWait is how long a call waits for a user who has opened a link. Many clients give up after a minute.
	signInWait = 45 * time.Second
)

func signInToolOf(server string) string {
	if server == "" {
		return signInTool
	}
	return server + policy.Separator + signInTool
}

func titleOf(server string) string { return cmp.Or(server, "the server") }

// signInTools returns a tool for each server that has wanted a sign-in, and is still not listed.
func (p *proxy) signInTools(unlisted []string) (tools []json.RawMessage) {
	for _, server := range unlisted {
		if !p.who.hasAsked(server) {
			continue
		}
		tools = append(tools, strictjson.Encode(map[string]any{
			"name": signInToolOf(server),
			"description": "The tools of " + titleOf(server) + " appear once the user has signed in to it. " +
				"Call this to get the link at which they do that.",
			"inputSchema": map[string]any{"type": "object", "properties": map[string]any{}},
			"annotations": map[string]any{"readOnlyHint": true},
		}))
	}
	return tools
}

// signedOutList returns the list of tools of the one server, while it waits for the user to sign in.
func (p *proxy) signedOutList(request *message) []byte {
	tools := p.withSandboxTools(p.signInTools([]string{""}), &request.from.caller)
	return resultLine(request.id, mergedResult(request.params, nil).With("tools", strictjson.Join(tools)).JSON())
}

// isSignInTool reports whether a call is to a stand-in that its server's own tools have replaced.
func (p *proxy) isSignInTool(call *message, tool string) bool {
	server, listed := p.hub.serverFor(call), p.listed.Load()
	if tool != signInToolOf(server) || listed == nil || !p.who.signsInTo(server) {
		return false
	}
	own := listed.tools
	if l := listed.lists[server]; l != nil {
		own = l.items
	}
	return !slices.ContainsFunc(own, func(raw json.RawMessage) bool { return members(raw).Text("name") == signInTool })
}

// checkCredentials answers a call that cannot run for lack of credentials, and otherwise returns nil. It comes before
// the decision, so that nothing is charged and nobody is asked to approve. listErr is that of the server's listing.
func (p *proxy) checkCredentials(ctx context.Context, m *message, e *event.Event, listErr error) []byte {
	server, isNewEra := p.hub.serverFor(m), m.version() != ""
	err := listErr
	if err == nil {
		err = p.who.prepare(ctx, server)
	}
	switch {
	case err == nil && p.isSignInTool(m, e.Tool):
		text := "The user is signed in to " + titleOf(server) + ". List the tools again to see its own."
		return resultLine(m.id, toolResult(text, false, isNewEra))
	case isNewEra && listErr != nil && !isAboutCredentials(err) && p.who.hasAsked(server):
		// The client chose its protocol before the server could say which it speaks.
		d := p.Gate.Unavailable(ctx, e, "The tools of "+titleOf(server)+" cannot be listed. It may speak only an "+
			"older protocol, so if the user has just signed in to it, ask them to connect this client again.")
		return p.refuseCall(m, &d, isNewEra)
	case !isAboutCredentials(err) || p.Gate.IsFrozen(ctx, &e.Caller):
		return nil
	case needsSignIn(err) && p.who.wanted(server) != nil:
		d := p.Gate.Unavailable(ctx, e, mustSignIn(server))
		return p.offerLink(ctx, m, &d)
	case listErr != nil:
		return nil // which says it in the server's words, screened
	}
	d := p.Gate.Unavailable(ctx, e, "The call was not sent to "+titleOf(server)+": "+err.Error()+".")
	return p.refuseCall(m, &d, isNewEra)
}

func mustSignIn(server string) string {
	return "The user must sign in to " + titleOf(server) + " first."
}

// answerSignIn returns the answer to a request if its reply says that the user must sign in, and otherwise nil.
func (p *proxy) answerSignIn(request, reply *message) []byte {
	server := p.hub.serverFor(request)
	if errorCode(reply.failure()) != signInNeeded || p.who.wanted(server) == nil {
		return nil
	}
	switch request.method { // the client must stay, to get the link. The server's own handshake follows the sign-in
	case "initialize":
		return resultLine(request.id, mergeHandshakes(nil, nil, request.params.Text("protocolVersion"), true).JSON())
	case "ping":
		return resultLine(request.id, []byte("{}"))
	}
	d := &event.Decision{Verdict: event.Deny, Reason: event.Unavailable, Tool: request.params.Text("name")}
	d.Message = mustSignIn(server)
	return p.offerLink(context.Background(), request, d)
}

// offerLink refuses a request with the link at which its user signs in: as an elicitation if the client takes URLs,
// and else in the refusal's text.
func (p *proxy) offerLink(ctx context.Context, m *message, d *event.Decision) []byte {
	server, isNewEra, isCall := p.hub.serverFor(m), m.version() != "", m.method == "tools/call"
	link, err := p.who.link(ctx, server)
	if err != nil {
		p.Log.Warn("a sign-in to a server cannot start", "server", server, "cause", err)
		return p.screenedLine(errorLine(m.id, internalError, d.Message+" That cannot start: "+err.Error()))
	}
	d.Message += " Nothing has run. Give them this link to open in their own browser, " +
		"and try again once they have: " + link
	question := strictjson.Object{}.With("mode", quote("url")).With("url", quote(link)).
		With("message", quote("Sign in to "+titleOf(server)+", so that your agent can use it as you."))
	switch {
	case isNewEra && isCall && m.linkAnswer == "" && canOpenURLs(m.meta().Get(metaPrefix+"clientCapabilities")):
		request := strictjson.Object{}.With("method", quote("elicitation/create")).With("params", question.JSON())
		requests := strictjson.Object{}.With(signInTool, request.JSON())
		result := strictjson.Object{}.With("resultType", quote("input_required")).With("inputRequests", requests.JSON())
		return resultLine(m.id, result.With("requestState", quote(signInState)).JSON())
	case !isNewEra && p.opensURLs.Load():
		question = question.With("elicitationId", quote(p.who.elicitation(server, rand.Text())))
		data := strictjson.Object{}.With("elicitations", strictjson.Join([]json.RawMessage{question.JSON()}))
		failure := members(errorObject(urlElicitationRequired, d.Message))
		return envelope(m.id).With("error", failure.With("data", data.JSON()).JSON()).JSON()
	case isCall:
		return p.refuseCall(m, d, isNewEra)
	}
	return errorLine(m.id, internalError, d.Message)
}

func canOpenURLs(capabilities json.RawMessage) bool {
	return !strictjson.IsAbsent(members(members(capabilities).Get("elicitation")).Get("url"))
}

// takeLinkAnswer makes a new call of one that comes back after its user was shown a link, and notes their answer.
func (m *message) takeLinkAnswer() {
	if m.invalid != nil || m.params.Text("requestState") != signInState {
		return
	}
	answer := members(members(m.params.Get("inputResponses")).Get(signInTool))
	m.linkAnswer = cmp.Or(answer.Text("action"), "cancel")
	m.replace(m.params.Without("requestState").Without("inputResponses").JSON(), "params")
}

// awaitSignIn holds a call for a while, until its user has signed in. A client repeats the call as soon as the user
// agrees to open the link.
func (p *proxy) awaitSignIn(ctx context.Context, m *message, x *exchange) {
	waitCtx, stop := context.WithCancel(m.from.waitCtx)
	defer stop()
	defer context.AfterFunc(x.abandoned, stop)()
	server := p.hub.serverFor(m)
	if p.who.wanted(server) == nil { // another replica may have offered the link
		_ = p.ensureListed(ctx, m) // the call meets any failure again
	}
	if w := p.who.wanted(server); w != nil {
		p.who.hurry(w)
		admission.Pause(ctx)
		await(waitCtx, w.announced, signInWait)
	}
}

// announceSignIn tells the client once its user has signed in to a server, unless the session ends first.
func (p *proxy) announceSignIn(w *wantedSignIn) {
	defer close(w.announced)
	if !p.who.awaitSignIn(w, p.server.gone) {
		return
	}
	if w.elicitationID != "" {
		params := strictjson.Object{}.With("elicitationId", quote(w.elicitationID))
		p.client.tell(nil, notificationLine("notifications/elicitation/complete", params))
	}
	if p.hub == nil {
		p.client.tell(nil, toolsChanged)
		return
	}
	for _, feature := range []string{"tools", "prompts", "resources"} {
		p.hub.announce(feature)
	}
}
