// Package slack takes the clicks on the buttons of a request's message in Slack, and makes them answers.
package slack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"time"

	slackapi "github.com/slack-go/slack"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/outside/webhook"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	maxBody  = 256 << 10 // a click repeats its message, as JSON in a form
	readTime = 3 * time.Second
	ackTime  = 2 * time.Second // Slack shows an error unless it has an answer within 3 seconds
	workTime = 30 * time.Second
	// replayTime outlasts a signature, whose timestamp may be 5 minutes from a replica's clock, in either direction.
	replayTime = time.Hour
)

const unavailable = "The gate cannot take your answer just now. Please try again."

var statuses = map[string]approval.Status{webhook.ApproveAction: approval.Approved, webhook.DenyAction: approval.Denied}

// click is what the gate reads of a `block_actions` payload. It leaves out `response_url`, so that no sender chooses
// where the gate posts.
type click struct {
	Type string `json:"type"`
	User struct {
		ID        string `json:"id"`
		Workspace string `json:"team_id"` // the member's own, which in a shared channel may not be the app's
	} `json:"user"`
	Actions []struct {
		ID      string `json:"action_id"`
		Request string `json:"value"`
	} `json:"actions"`

	signed string // all that Slack signed
}

type front struct {
	*web.Service
	log *slog.Logger
}

// Routes returns the app's request URL. It takes no token, since Slack signs what it sends.
func Routes(s *web.Service, log *slog.Logger) []web.Route {
	return []web.Route{{Pattern: "POST /v1/slack/actions", Public: true, Handle: front{s, log}.receive}}
}

// receive acknowledges a click once it has been dealt with, or sooner if that takes too long for Slack.
func (f front) receive(w http.ResponseWriter, r *web.Request) error {
	mustAck := time.After(ackTime)
	settings, err := f.Gate.Current().Policy.Slack()
	if err != nil {
		return err
	}
	if settings == nil {
		return web.Fail(http.StatusNotFound, "the policy has no key `slack`")
	}
	c, err := readClick(w, r, settings.SigningSecret)
	if err != nil {
		return err
	}
	logging.Identify(r.Context(), c.User.ID, event.Caller{User: settings.Approvers[c.User.ID].User})
	done := make(chan error, 1)
	go func() { done <- f.handle(context.WithoutCancel(r.Context()), settings, c) }()
	select {
	case err = <-done:
	case <-mustAck:
	}
	return err
}

// readClick checks a request's signature and timestamp, and only then parses it.
func readClick(w http.ResponseWriter, r *web.Request, secret string) (*click, error) {
	verifier, err := slackapi.NewSecretsVerifier(r.Header, secret)
	if err != nil {
		return nil, web.Fail(http.StatusUnauthorized,
			"this needs Slack's signature, with a timestamp within 5 minutes "+
				"of the server's clock")
	}
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(readTime)) // a connection that has none can still be closed
	body, err := io.ReadAll(io.TeeReader(io.LimitReader(r.Request.Body, maxBody+1), &verifier))
	_ = connection.SetReadDeadline(time.Time{})
	switch {
	case err != nil:
		return nil, web.Fail(http.StatusBadRequest, "the body cannot be read: %v", err)
	case len(body) > maxBody:
		return nil, web.Fail(http.StatusRequestEntityTooLarge, "the body is larger than the limit of %d bytes", maxBody)
	case verifier.Ensure() != nil:
		return nil, web.Fail(http.StatusUnauthorized, "the signature is wrong; check `slack.signing_secret`")
	}
	c := &click{signed: r.Header.Get("X-Slack-Request-Timestamp") + ":" + string(body)}
	form, err := url.ParseQuery(string(body))
	if err == nil {
		err = json.Unmarshal([]byte(form.Get("payload")), c)
	}
	if err != nil || c.Type != "block_actions" || c.User.ID == "" || len(c.Actions) != 1 || c.status() == "" {
		return nil, web.Fail(http.StatusBadRequest, "expected a form whose `payload` is a click on Approve or Deny")
	}
	return c, nil
}

func (c *click) status() approval.Status { return statuses[c.Actions[0].ID] }

// handle acts on a click once. If its answer does not count, it tells the member why. It fails only for a replay.
func (f front) handle(ctx context.Context, settings *policy.Slack, c *click) error {
	ctx, cancel := context.WithTimeout(ctx, workTime)
	defer cancel()
	isNew, err := f.Admin.UseNonce(ctx, c.signed, replayTime)
	if err == nil && !isNew {
		return web.Fail(http.StatusConflict, "this click has been received before")
	}
	if err == nil {
		err = f.answer(ctx, settings, c)
	}
	if err == nil {
		f.Gate.HurryAnnouncements() // which update the message
		return nil
	}
	reason := "Your answer does not count: " + err.Error() + "."
	if errors.Is(err, approval.ErrNotYours) || errors.As(err, new(store.Refusal)) {
		logging.RefusedWith(ctx, http.StatusForbidden, "")
		f.log.Info("an answer from Slack was refused", "member", c.User.ID, "cause", err)
	} else {
		logging.Refused(ctx, event.Unavailable)
		f.log.Error("an answer from Slack was not taken", "member", c.User.ID, "cause", err)
		reason = unavailable
	}
	if err := webhook.TellInPrivate(context.WithoutCancel(ctx), settings.App, c.User.ID, reason); err != nil {
		f.log.Warn("a member of Slack was not told why their answer does not count", "member", c.User.ID, "cause", err)
	}
	return nil
}

// answer answers the request as the approver whom the policy names for the member.
func (f front) answer(ctx context.Context, settings *policy.Slack, c *click) error {
	person, isListed := settings.Approvers[c.User.ID]
	switch {
	case !slices.Contains(settings.Workspaces, c.User.Workspace):
		return fmt.Errorf("%w: the policy's `slack.workspace` is not yours, %s", approval.ErrNotYours, c.User.Workspace)
	case !isListed:
		return fmt.Errorf("%w: the policy's `slack.approvers` lack your member id, %s", approval.ErrNotYours, c.User.ID)
	}
	request, err := f.Admin.Request(ctx, c.Actions[0].Request)
	if err != nil {
		return err
	}
	if c.status() == approval.Approved && !gate.FitsInSlack(&request) {
		return store.Refusal("Slack cannot show all of this request, so approve it in the console or a terminal")
	}
	approver := approval.Approver{
		Caller: event.Caller{User: person.User, Grants: person.Grants}, Name: person.User,
		Authority: approval.AsApprover,
	}
	_, err = f.Admin.AnswerAs(ctx, approver, request.ID, approval.Answer{Status: c.status()})
	return err
}
