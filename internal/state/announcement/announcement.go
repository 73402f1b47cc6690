// Package announcement queues the webhooks that tell of requests, their answers and findings, and sends each until it
// is received.
package announcement

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/outside/webhook"
	"github.com/tollbar/tollbar/internal/state/store"
)

// announcements has a row for each subject and webhook. A request's row is written with the request, so a crash loses
// nothing. It stays until the request expires, so whoever answers needs no policy to know who must hear of that.
var announcements = store.Table[announcement]{Name: "announcements", Expires: announcement.wakes}

// requestsURL is where the console shows requests, as the last server to start was told.
const requestsURL store.Single[string] = "requests-url"

// The types of the changes that close a request with no answer. They are news only while it is pending.
const (
	expired    = "approval.expired"
	superseded = "approval.superseded"
)

// Subject is what is announced: the id of either a request for approval or a finding.
type Subject struct {
	Approval string `json:"approval,omitempty"`
	Finding  string `json:"finding,omitempty"`
}

// Change is something that happened to a request after it was made.
type Change struct {
	Type string    `json:"type"`
	Time time.Time `json:"time"`
	// Request is the request just afterwards, without its arguments. An expiry needs none, since nothing follows it.
	Request json.RawMessage `json:"request,omitempty"`
}

type announcement struct {
	Subject
	Webhook string    `json:"hook"`
	Due     time.Time `json:"due"`
	Tries   int       `json:"tries,omitempty"` // of the next message

	// Received counts messages. The first is of the subject, and the rest of changes.
	Received  int               `json:"received,omitempty"`
	Changes   []Change          `json:"changes,omitempty"` // that have not been received, oldest first
	IsSettled bool              `json:"settled,omitempty"` // the request has stopped waiting for an answer
	Post      webhook.SlackPost `json:"post,omitzero"`
}

// wakes returns when a sender should look at the row. It is never the zero time, which a table takes for never.
func (a announcement) wakes() time.Time { return time.Unix(max(a.Due.Unix(), 0), 0) }

// isIdle reports whether all that has happened so far has been received.
func (a announcement) isIdle() bool { return a.Received > 0 && len(a.Changes) == 0 }

// Queue stores an announcement for each of the webhooks, by their ids.
func Queue(tx store.Tx, webhooks []string, about Subject) (err error) {
	a := announcement{Subject: about}
	for _, a.Webhook = range webhooks {
		err = errors.Join(err, announcements.Put(tx, "", a.Approval+a.Finding+"-"+a.Webhook, a))
	}
	return err
}

// Follow queues a change to a request for each webhook that the request was queued for. A change settles the request
// if that no longer waits for an answer.
func Follow(tx store.Tx, request string, change Change, settles bool) error {
	rows, err := rowsOf(tx, request)
	for id, a := range rows {
		if a.IsSettled && change.Type == superseded {
			continue
		}
		if a.isIdle() { // otherwise a sender has the row, or waits to try again
			a.Due = time.Time{}
		}
		a.Changes, a.IsSettled = append(a.Changes, change), settles
		err = errors.Join(err, announcements.Put(tx, "", id, a))
	}
	return err
}

// Drop deletes all that is queued about a request.
func Drop(tx store.Tx, request string) error {
	rows, err := rowsOf(tx, request)
	for id := range rows {
		err = errors.Join(err, announcements.Delete(tx, "", id))
	}
	return err
}

// rowsOf returns a request's rows, by id.
func rowsOf(r store.Reader, request string) (map[string]announcement, error) {
	rows := map[string]announcement{}
	const afterHyphen = string('-' + 1)
	err := announcements.EachBetween(r, "", request+"-", request+afterHyphen, func(id string, a announcement) {
		rows[id] = a
	})
	return rows, err
}

// RequestsURL returns the URL under which a server of this state shows requests, or "".
func RequestsURL(r store.Reader) (string, error) {
	url, _, err := requestsURL.Get(r)
	return url, err
}

// SetRequestsURL stores that URL, so that gates which serve nothing link to it too.
func SetRequestsURL(ctx context.Context, s store.Store, url string) error {
	stored, err := RequestsURL(s.View(ctx))
	if err != nil || stored == url {
		return err
	}
	return s.Update(ctx, store.Written, func(tx store.Tx) error { return requestsURL.Put(tx, url) })
}
