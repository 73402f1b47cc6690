// Package signinlink keeps the links by which users sign in to a policy's servers. A link is no credential: it only
// says whose sign-in to which server is wanted, and the browser that opens it must prove to be that person.
package signinlink

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Life is how long a link lasts after it was last offered.
const Life = 15 * time.Minute

// links has at most one row for each user and server.
var links = store.Table[Link]{Name: "sign_in_links", Expires: func(l Link) time.Time { return l.Expires }}

// ErrUnknown marks a link that does not work.
var ErrUnknown = errors.New("this link has been used, or has expired")

// Link is one user's link to one server.
type Link struct {
	Server string       `json:"server"`
	User   string       `json:"user"`
	Person event.Person `json:"person"`
	// HasJWT says that the user came with a JWT, so its issuer can vouch for them.
	HasJWT bool `json:"hasJwt,omitempty"`
	// Metadata and Scopes are from the server's challenge.
	Metadata string   `json:"metadata,omitempty"`
	Scopes   []string `json:"scopes,omitempty"`

	Code    string    `json:"code"` // the row's id, a hyphen, and a random part
	Expires time.Time `json:"expires"`
}

// Links lets a front use the links of a state, and change nothing else.
type Links struct{ store store.Store }

// Of returns the links of a state.
func Of(s store.Store) Links { return Links{s} }

// Offer stores a link, and returns its code. While the user has an open link to that server, the code stays the same.
func (l Links) Offer(ctx context.Context, link Link) (string, error) {
	id := store.Digest([]any{link.Server, link.User})[:24]
	err := l.store.Update(ctx, store.Written, func(tx store.Tx) error {
		open, _, err := links.Get(tx, "", id)
		if err != nil {
			return err
		}
		link.Code, link.Expires = open.Code, tx.Now().Add(Life).UTC()
		if !tx.Now().Before(open.Expires) {
			link.Code = id + "-" + strings.ToLower(rand.Text())
		}
		return links.Put(tx, "", id, link)
	})
	return link.Code, err
}

// Find returns the link that has a code.
func (l Links) Find(ctx context.Context, code string) (Link, error) {
	return find(l.store.View(ctx), code)
}

func find(r store.Reader, code string) (Link, error) {
	link, _, err := links.Get(r, "", idOf(code))
	if err == nil && (link.Code != code || !r.Now().Before(link.Expires)) {
		return Link{}, ErrUnknown
	}
	return link, err
}

func idOf(code string) string {
	id, _, _ := strings.Cut(code, "-")
	return id
}

// Spend ends a link. Of those who try at once, one succeeds.
func (l Links) Spend(ctx context.Context, code string) error {
	return l.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		if _, err := find(tx, code); err != nil {
			return err
		}
		return links.Delete(tx, "", idOf(code))
	})
}

// Sweep deletes the links that have expired.
func Sweep(ctx context.Context, s store.Store) error { return links.Sweep(ctx, s, nil) }

// EraseUser deletes a user's links.
func EraseUser(ctx context.Context, s store.Store, user string) error {
	return links.DeleteWhere(ctx, s, func(l Link) bool { return l.User == user })
}
