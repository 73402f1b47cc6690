package identity

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/state/clock"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Logins is a kind of secret that stands for a principal for a while. No kind
// passes for another, or for a token. The state keeps only a hash of each.
type Logins string // its table

// The kinds.
const (
	Cookies Logins = "logins"
	Links   Logins = "login_links"
)

// forgetBatch is how many expired logins each new one clears away.
const forgetBatch = 20

type login struct {
	Who     Principal `json:"who"`
	Expires time.Time `json:"expires"`
	Record  int64     `json:"record,omitempty"` // the last before it
}

func (l Logins) table() store.Table[login] { return store.Table[login]{Name: string(l)} }

// loginName returns the name that a secret is stored under. It starts with the time of expiry, so that the expired come
// first.
func loginName(secret string) string {
	expiry, _, _ := strings.Cut(secret, ".")
	return fmt.Sprintf("%.16s.%x", strings.ToValidUTF8(expiry, ""), hash(secret))
}

// Start returns a new secret.
func (l Logins) Start(
	ctx context.Context, s store.Store, who Principal, life time.Duration,
) (secret string, err error) {
	who.Caller.Claims = nil
	err = s.Update(ctx, store.Written, func(tx store.Tx) error {
		expired, err := tx.Scan(store.Range{
			Table: string(l), Before: fmt.Sprintf("%016x", tx.Now().Unix()), Limit: forgetBatch,
		})
		for _, entry := range expired {
			err = errors.Join(err, l.table().Delete(tx, "", entry.ID))
		}
		expires := tx.Now().Add(life).UTC()
		secret = fmt.Sprintf("%016x.%s", expires.Unix(), rand.Text()+rand.Text())
		last, unknown := tx.LastRecord()
		return errors.Join(err, unknown, l.table().Put(tx, "", loginName(secret), login{who, expires, last}))
	})
	return secret, err
}

// Check returns whom a secret stands for. It reads the token behind it each time, so that a revocation ends it too.
func (l Logins) Check(r store.Reader, secret string) (*Principal, error) {
	kept, found, err := l.table().Get(r, "", loginName(secret))
	mark, unknown := clock.Read(r)
	switch {
	case err != nil || unknown != nil:
		return nil, errors.Join(err, unknown)
	case !found || !mark.Latest(kept.Record).Before(kept.Expires):
		return nil, ErrUnknown
	case !IsToken(kept.Who.ID):
		return &kept.Who, nil
	}
	t, _, err := tokens.Get(r, "", kept.Who.ID)
	if err != nil {
		return nil, err
	}
	return t.principal(mark)
}

// End deletes a secret, and returns whom it stood for, to one caller only.
func (l Logins) End(ctx context.Context, s store.Store, secret string) (who *Principal, err error) {
	if _, err := l.Check(s.View(ctx), secret); err != nil { // a stranger must not take the write lock
		return nil, err
	}
	err = s.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		if who, err = l.Check(tx, secret); err != nil {
			return err
		}
		return l.table().Delete(tx, "", loginName(secret))
	})
	return who, err
}

// SignIns starts and ends sign-ins to the console. It lets that front change nothing else in the state.
type SignIns struct{ store store.Store }

// SignInsOf returns the sign-ins of a state.
func SignInsOf(s store.Store) SignIns { return SignIns{s} }

// Start signs someone in, and returns the secret for their cookie.
func (s SignIns) Start(ctx context.Context, who Principal, life time.Duration) (secret string, err error) {
	return Cookies.Start(ctx, s.store, who, life)
}

// End signs out the holder of a cookie.
func (s SignIns) End(ctx context.Context, secret string) error {
	_, err := Cookies.End(ctx, s.store, secret)
	return err
}

// SpendLink returns whom a link signs in. It works once.
func (s SignIns) SpendLink(ctx context.Context, code string) (*Principal, error) {
	return Links.End(ctx, s.store, code)
}
