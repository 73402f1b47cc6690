package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/outside/webhook"
	"github.com/tollbar/tollbar/internal/state/announcement"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	announceEvery = 2 * time.Second
	newsTime      = 24 * time.Hour // for which news is worth announcing, after a finding or a request's expiry
)

// HurryAnnouncements has the webhooks that are due sent now. It does not wait for them.
func (g *Gate) HurryAnnouncements() {
	if g.chores != nil && g.Current().webhooks != nil {
		select {
		case g.chores.announce <- struct{}{}:
		default:
		}
	}
}

// announce sends the webhooks that are due. Once enough is done, it starts no other.
func (g *Gate) announce(ctx, enough context.Context) error {
	sender := announcement.Sender{Store: g.keys.Store, Receivers: g.webhooks, Describe: g.describe}
	return sender.SendDue(ctx, enough)
}

// describe returns the message about a request or a finding. It has no Type if there is nothing left to tell.
func (g *Gate) describe(r store.Reader, topic announcement.Topic) (news announcement.News, err error) {
	if topic.Finding != "" {
		news.Message, err = describeFinding(r, topic.Finding)
		return news, err
	}
	request, err := approval.Get(r, topic.Approval)
	if errors.Is(err, approval.ErrNoRequest) {
		return news, nil
	}
	isStale := r.Now().Sub(request.Expires) > newsTime || request.Status != approval.Pending && !topic.IsFollowed
	if err != nil || isStale {
		return news, err
	}
	change := announcement.Change{Type: "approval.requested", Time: request.Created}
	if topic.Change != nil {
		change = *topic.Change
	}
	switch {
	case topic.IsEdited:
	case topic.Change == nil:
		request = request.AsAsked()
	default:
		request, err = request.After(change)
	}
	news = announcement.News{Message: messageAbout(&request), Expires: request.Expires}
	news.Type, news.Time = change.Type, change.Time
	stored, unread := announcement.RequestsURL(r)
	if base := cmp.Or(g.config.RequestsURL, stored); base != "" {
		news.URL = base + request.ID
	}
	return news, errors.Join(err, unread)
}

func describeFinding(r store.Reader, id string) (webhook.Message, error) {
	f, found, err := findings.Get(r, id)
	if !found || r.Now().Sub(f.Time) > newsTime {
		return webhook.Message{}, err
	}
	about := fmt.Sprintf("A finding of %s severity about %s (%s).", f.Severity, cmp.Or(f.Agent, "an agent"), f.ID)
	lines := []string{about, f.Explanation, "Suggested: " + f.Suggestion.Summary}
	return webhook.Message{Type: "finding.raised", Time: f.Time.UTC(), Data: f, Title: "New finding", Text: lines}, nil
}

// FitsInSlack reports whether a request's message in Slack shows all that an approver must see.
func FitsInSlack(a *approval.Request) bool { return messageAbout(a).ShowsWholeCall() }

// messageAbout returns a message that shows a request.
func messageAbout(a *approval.Request) webhook.Message {
	asked := a.AsAsked() // answers must not change whether the call fits in a message
	m := webhook.Message{Data: a, Command: "tollbar approvals show " + a.ID, Text: asked.Summary(), IsMasked: a.Masked}
	switch {
	case a.Status == approval.Pending:
		m.Title, m.Pending = "Approval needed", a.ID
		m.Status = "Open until " + a.Expires.UTC().Format("2 Jan 2006 15:04 UTC") + "."
		for _, ask := range a.Asks {
			if ask.Progress() != "" {
				m.Status += " " + ask.Rule + ": " + ask.Progress() + "."
			}
		}
	case a.Status == approval.Denied:
		m.Title, m.Status = "Denied", "Denied by "+a.By+"."
	case a.By != "":
		m.Title, m.Status = "Approved", "Approved by "+a.By+"."
	case a.Status == approval.Expired:
		m.Title, m.Status = "Expired", "It was not approved in time. A new call makes a new request."
	default:
		m.Title, m.Status = "Superseded", "The call came back with other asks, or with none."
	}
	if a.Note != "" {
		m.Status += " Note: " + a.Note
	}
	return m
}
