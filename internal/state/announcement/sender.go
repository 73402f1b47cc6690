package announcement

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/outside/webhook"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/state/store"
)

const maxBackoff = 5 * time.Minute

// Topic says which message about a subject is wanted.
type Topic struct {
	Subject
	Change     *Change // nil for the first message
	IsFollowed bool    // a change is queued, so the first message is needed even though the request is not pending
	IsEdited   bool    // the receiver has one message for the subject, which shows it as it is now
}

// News is a message, and what the sender must know of its subject.
type News struct {
	webhook.Message           // with no Type if there is nothing left to tell
	Expires         time.Time // of a request. Changes may follow until then
}

// Sender sends the announcements that are for its receivers.
type Sender struct {
	Store     store.Store
	Receivers []settings.Webhook
	Describe  func(store.Reader, Topic) (News, error)
}

// delivery is one try at one message.
type delivery struct {
	News
	row      announcement // as the try found it
	receiver settings.Webhook
}

// SendDue sends what is due. Once enough is done, it starts no other.
func (s Sender) SendDue(ctx, enough context.Context) (failures error) {
	if s.Receivers == nil {
		return nil
	}
	down := map[string]bool{}
	err := announcements.EachDue(ctx, s.Store, s.Store.View(ctx).Now(), func(ids []string) error {
		for _, id := range ids {
			_, hook, _ := strings.Cut(id, "-")
			for hasMore := true; hasMore && enough.Err() == nil && !down[hook]; {
				var failure error
				hasMore, failure = s.sendNext(ctx, id)
				failures, down[hook] = errors.Join(failures, failure), failure != nil
			}
		}
		return nil
	})
	return errors.Join(err, failures)
}

// sendNext makes one try at a row's oldest message, and reports whether another is due after it.
func (s Sender) sendNext(ctx context.Context, id string) (hasMore bool, err error) {
	var d *delivery
	err = s.Store.Update(ctx, store.Written, func(tx store.Tx) (err error) {
		d, err = s.claim(tx, id)
		return err
	})
	if err != nil || d == nil {
		return false, err
	}
	sending, cancel := context.WithTimeout(ctx, webhook.Timeout)
	defer cancel()
	post, err := webhook.Send(sending, d.receiver, d.Message, d.row.Post)
	if err != nil {
		return false, fmt.Errorf("%s is not announced yet: %w", d.row.Approval+d.row.Finding, err)
	}
	err = s.Store.Update(ctx, store.Written, func(tx store.Tx) (err error) {
		hasMore, err = d.noteReceived(tx, id, post)
		return err
	})
	return hasMore, err
}

// claim returns a row's next message, or nil if this sender has none to send. It moves the time of the next try past
// the end of this one, which keeps other replicas off the row, and so keeps its messages in order.
func (s Sender) claim(tx store.Tx, id string) (*delivery, error) {
	a, found, err := announcements.Get(tx, "", id)
	if !found || a.Due.After(tx.Now()) {
		return nil, err
	}
	if a.isIdle() { // it has slept until its request expired
		if a.IsSettled {
			return nil, announcements.Delete(tx, "", id)
		}
		a.Changes, a.IsSettled = []Change{{Type: expired, Time: a.Due}}, true
	}
	hook := slices.IndexFunc(s.Receivers, func(h settings.Webhook) bool { return h.ID == a.Webhook })
	topic := Topic{Subject: a.Subject, IsFollowed: len(a.Changes) > 0}
	topic.IsEdited = hook >= 0 && s.Receivers[hook].IsSlackApp()
	messageID := id
	if a.Received > 0 {
		topic.Change, messageID = &a.Changes[0], fmt.Sprint(id, "-", a.Received)
	}
	news, err := s.Describe(tx, topic)
	switch {
	case err != nil:
		return nil, err
	case news.Type == "":
		return nil, announcements.Delete(tx, "", id)
	case hook < 0:
		return nil, nil // it is for a gate with another policy
	}
	news.ID = messageID
	a.Due = tx.Now().Add(min((webhook.Timeout+time.Second)<<min(a.Tries, 10), maxBackoff))
	a.Tries++
	return &delivery{news, a, s.Receivers[hook]}, announcements.Put(tx, "", id, a)
}

// noteReceived takes the message off its row, and reports whether another is due.
func (d *delivery) noteReceived(tx store.Tx, id string, post webhook.SlackPost) (hasMore bool, err error) {
	a, found, err := announcements.Get(tx, "", id)
	if !found || a.Received != d.row.Received { // it was erased, or a replica has overtaken this one
		return false, err
	}
	if a.Finding != "" {
		return false, announcements.Delete(tx, "", id)
	}
	if a.Received > 0 {
		a.Changes = a.Changes[1:]
	}
	a.Received++
	a.Tries, a.Due, a.Post = 0, time.Time{}, post
	if a.isIdle() {
		a.Due = d.Expires
	}
	return !a.Due.After(tx.Now()), announcements.Put(tx, "", id, a)
}
