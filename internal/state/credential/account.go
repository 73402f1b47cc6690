// Package credential keeps what the gate holds for its users at upstream servers: their tokens, their unfinished
// sign-ins, and the clients that it has registered. All of it is encrypted.
package credential

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

var accounts = store.Table[Account]{Name: "upstream_accounts"} // by Owner.id

// Owner is a user at a server. The URL is part of it, so a server whose URL changes gets no earlier token.
type Owner struct {
	User   string `json:"user"`
	Server string `json:"server"` // "" for one that a command line names
	URL    string `json:"url"`
}

// group is the same for every URL that a named server has had.
func (o Owner) group() string { return store.Digest([]any{o.User, cmp.Or(o.Server, o.URL)}) }

func (o Owner) id() string { return o.group() + "/" + store.Digest(o.URL) }

// Label names the server in a record or a message. It leaves out the parts of a URL that may hold a secret.
func (o Owner) Label() string {
	u, err := url.Parse(o.URL)
	if o.Server != "" || err != nil {
		return o.Server
	}
	return u.Scheme + "://" + u.Host
}

// Issuer is an authorization server, as it was when a user signed in.
type Issuer struct {
	ID            string `json:"id"`
	TokenURL      string `json:"tokenUrl"`
	RevocationURL string `json:"revocationUrl,omitempty"`
	Network       string `json:"network"` // the addresses that those URLs may lead to
}

// Client is the gate, as an issuer knows it.
type Client struct {
	ID         string `json:"id"`
	Secret     string `json:"secret,omitempty"`
	AuthMethod string `json:"authMethod"`
	Dynamic    bool   `json:"dynamic,omitempty"` // the gate registered it
}

// Authorization is what a user is asked to agree to.
type Authorization struct {
	Issuer      Issuer   `json:"issuer"`
	Client      Client   `json:"client"`
	RedirectURL string   `json:"redirectUrl"`
	Resource    string   `json:"resource,omitempty"`
	Scopes      []string `json:"scopes,omitempty"`
}

// Tokens is what a sign-in or a refresh gave.
type Tokens struct {
	Authorization
	Access  string    `json:"access"`
	Refresh string    `json:"refresh,omitempty"`
	RenewAt time.Time `json:"renewAt,omitzero"` // both are zero if the issuer named no lifetime
	Expires time.Time `json:"expires,omitzero"`
}

// Account is a user's sign-in at a server.
type Account struct {
	ID      string          `json:"id"` // stays the same until the account is deleted, as by a sign-out
	User    string          `json:"user"`
	Version string          `json:"version"` // changes with the tokens
	Sealed  keys.Ciphertext `json:"sealed"`  // of Tokens
	Lease   time.Time       `json:"lease,omitzero"`

	// Refused is set once these tokens have not been enough, and Wanted has the scopes that they lacked.
	Refused bool     `json:"refused,omitempty"`
	Wanted  []string `json:"wanted,omitempty"`

	Tokens Tokens `json:"-"`
}

// ErrUnreadable wraps the cause for which a row cannot be decrypted.
var ErrUnreadable = errors.New("a stored sign-in cannot be decrypted")

// Vault reads and changes the credentials in a state.
type Vault struct{ Ring *keys.Ring }

// Now is the state's clock.
func (v Vault) Now(ctx context.Context) time.Time { return v.Ring.Store.View(ctx).Now() }

// Account returns an owner's account with its tokens, or nil.
func (v Vault) Account(ctx context.Context, o Owner) (*Account, error) {
	a, found, err := accounts.Get(v.Ring.Store.View(ctx), "", o.id())
	if !found {
		return nil, err
	}
	if err := v.unseal(ctx, o.id(), a.Sealed, &a.Tokens); err != nil {
		return nil, err
	}
	return &a, nil
}

// SignIn stores the tokens of a sign-in in place of any earlier ones, and records it.
func (v Vault) SignIn(ctx context.Context, o Owner, tokens Tokens) error {
	sealed, err := v.seal(ctx, o.id(), tokens)
	if err != nil {
		return err
	}
	return v.Ring.Store.Update(ctx, store.Synced, func(tx store.Tx) error {
		earlier, _, err := accounts.Get(tx, "", o.id())
		if err != nil {
			return err
		}
		a := Account{ID: cmp.Or(earlier.ID, rand.Text()), User: o.User, Version: rand.Text(), Sealed: sealed}
		return errors.Join(accounts.Put(tx, "", o.id(), a), o.record(tx, ledger.SignedIn, "The user signed in to %s."))
	})
}

// SignOut deletes a user's accounts and unfinished sign-ins at a server, under any URL that it has had.
// It returns the accounts. One that cannot be decrypted has no tokens.
func (v Vault) SignOut(ctx context.Context, o Owner) ([]Account, error) {
	isTheirs := func(p pendingRow) bool { return p.Group == o.group() }
	if err := pending.DeleteWhere(ctx, v.Ring.Store, isTheirs); err != nil {
		return nil, err
	}
	found := map[string]Account{}
	err := v.Ring.Store.Update(ctx, store.Synced, func(tx store.Tx) error {
		clear(found)
		err := accounts.EachUnder(tx, "", o.group(), func(id string, a Account) { found[id] = a })
		for id := range found {
			err = errors.Join(err, accounts.Delete(tx, "", id))
		}
		if len(found) == 0 || err != nil {
			return err
		}
		return o.record(tx, ledger.SignedOut, "The user signed out of %s.")
	})
	if err != nil {
		return nil, err
	}
	return v.withTokens(ctx, found), nil
}

// withTokens returns accounts that have been deleted, each with its tokens if those can be decrypted.
func (v Vault) withTokens(ctx context.Context, byID map[string]Account) (all []Account) {
	for id, a := range byID {
		_ = v.unseal(ctx, id, a.Sealed, &a.Tokens) // it is gone either way
		all = append(all, a)
	}
	return all
}

// NoteRefused notes that an account's tokens were not enough, and which scopes the next sign-in should add.
func (v Vault) NoteRefused(ctx context.Context, o Owner, a *Account, wanted []string) error {
	if a.Refused && slices.Equal(a.Wanted, wanted) {
		return nil
	}
	_, err := v.change(ctx, o, a, func(tx store.Tx, now Account) error {
		now.Refused, now.Wanted = true, wanted
		return accounts.Put(tx, "", o.id(), now)
	})
	return err
}

// change calls edit in a transaction, and reports true, if an account still has the tokens that were read.
func (v Vault) change(ctx context.Context, o Owner, read *Account, edit func(store.Tx, Account) error) (bool, error) {
	isCurrent := false
	err := v.Ring.Store.Update(ctx, store.Synced, func(tx store.Tx) error {
		now, _, err := accounts.Get(tx, "", o.id())
		isCurrent = now.Version == read.Version
		if !isCurrent || err != nil {
			return err
		}
		return edit(tx, now)
	})
	return isCurrent, err
}

// record appends a record, whose message has the server in place of its %s.
func (o Owner) record(tx store.Tx, kind, format string) error {
	body := ledger.Body{User: o.User, Source: o.Label(), Message: fmt.Sprintf(format, o.Label())}
	_, err := ledger.Append(tx, ledger.Header{Type: kind}, body)
	return err
}
