package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/clock"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
)

var tokens = store.Table[storedToken]{Name: "tokens"} // by id

// A token is its id, which starts with this, then a dot, then its secret.
const tokenPrefix = "tb_"

// Token is what is known of an API token. It never has the secret.
type Token struct {
	ID      string    `json:"id"`
	Name    string    `json:"name,omitempty"`
	Roles   []Role    `json:"roles"`
	Agent   string    `json:"agent,omitempty"`
	User    string    `json:"user,omitempty"`
	Grants  []string  `json:"grants,omitempty"`
	Session string    `json:"session,omitempty"`
	Rate    int       `json:"rate,omitempty"`
	Status  string    `json:"status"` // active, expired or revoked
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
}

// storedToken is a token with the hash of its secret. That is random and long, so a plain hash protects it.
type storedToken struct {
	Token
	Hash   []byte `json:"hash"`
	Record int64  `json:"record,omitempty"` // the last before its creation
}

const (
	active  = "active"
	revoked = "revoked"
)

func (t *storedToken) age(mark clock.Mark) {
	// Without this check, one made while the clock was ahead would last that much longer.
	isPostdated := t.Created.Sub(mark.Time) > clock.Slack
	if t.Status == active && (isPostdated || !mark.Credible(t.Record).Before(t.Expires)) {
		t.Status = "expired"
	}
}

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

func (t *Token) check() error {
	p := Principal{Roles: t.Roles}
	known := append(slices.Clone(Roles), User)
	for _, role := range t.Roles {
		if !slices.Contains(known, role) {
			return fmt.Errorf("there is no role %q%s",
				role, hint.Choices(string(role), strings.Fields(strings.Trim(fmt.Sprint(known), "[]"))))
		}
	}
	switch {
	case p.Has(Agent, Host) && p.Has(Approver, Admin, Auditor):
		return errors.New("a token that makes calls may not also approve or administer, or audit; create one for each")
	case p.Has(User) && (p.Has(Callers...) || t.User == ""):
		return errors.New("a token with the role user needs --user, and may not also make calls")
	case p.Has(Approver) && t.User == "":
		return errors.New("an approver's token needs --user: " +
			"it names them in the record, and keeps them from answering their own requests")
	}
	return nil
}

// CreateToken stores a new token. It returns the token's text, which is kept nowhere.
func CreateToken(ctx context.Context, s store.Store, t *Token, life time.Duration, operator string) (string, error) {
	if err := t.check(); err != nil {
		return "", err
	}
	t.ID, t.Status = tokenPrefix+strings.ToLower(rand.Text()[:12]), active
	secret := rand.Text() + rand.Text()
	return t.ID + "." + secret, s.Update(ctx, store.Synced, func(tx store.Tx) error {
		t.Created = tx.Now().UTC()
		t.Expires = t.Created.Add(life)
		last, err := tx.LastRecord()
		return errors.Join(err, storedToken{*t, hash(secret), last}.save(tx, ledger.TokenCreated, operator))
	})
}

func (t storedToken) save(tx store.Tx, kind, operator string) error {
	body := ledger.Body{Token: t.ID, User: t.User, Grants: t.Grants, Operator: operator}
	for _, role := range t.Roles {
		body.Roles = append(body.Roles, string(role))
	}
	_, err := ledger.Append(tx, ledger.Header{Type: kind, Agent: t.Agent}, body)
	return errors.Join(err, tokens.Put(tx, "", t.ID, t))
}

// RevokeToken revokes a token, given its id or its whole text.
func RevokeToken(ctx context.Context, s store.Store, id, operator string) (Token, error) {
	id, _, _ = strings.Cut(strings.TrimSpace(id), ".")
	var t storedToken
	err := s.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		t, _, err = tokens.Get(tx, "", id)
		switch {
		case err != nil, t.Status == revoked:
			return err
		case t.ID == "":
			return store.Refusal(fmt.Sprintf("there is no token %.20q in this state; `tollbar tokens list` shows them",
				id))
		}
		t.Status = revoked
		return t.save(tx, ledger.TokenRevoked, operator)
	})
	return t.Token, err
}

// ListTokens returns every token, oldest first.
func ListTokens(r store.Reader) (all []Token, err error) {
	mark, err := clock.Read(r)
	if err != nil {
		return nil, err
	}
	err = tokens.Each(r, "", "", func(_ string, t storedToken) bool {
		t.age(mark)
		all = append(all, t.Token)
		return true
	})
	slices.SortFunc(all, func(a, b Token) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return all, err
}

// IsToken reports whether a credential has the form of an API token.
func IsToken(credential string) bool { return strings.HasPrefix(credential, tokenPrefix) }

// CheckToken returns whom an API token stands for. It reads the state each time, so that a revocation holds at once.
func CheckToken(r store.Reader, credential string) (*Principal, error) {
	id, secret, _ := strings.Cut(credential, ".")
	t, _, err := tokens.Get(r, "", id)
	if err != nil {
		return nil, err
	}
	if subtle.ConstantTimeCompare(t.Hash, hash(secret)) != 1 {
		return nil, ErrUnknown
	}
	mark, err := clock.Read(r)
	if err != nil {
		return nil, err
	}
	return t.principal(mark)
}

func (t *storedToken) principal(mark clock.Mark) (*Principal, error) {
	t.age(mark)
	if t.Status != active {
		return nil, fmt.Errorf("%w: it is %s", ErrUnknown, t.Status)
	}
	return &Principal{
		ID: t.ID, Roles: t.Roles, Caller: event.Caller{Agent: t.Agent, User: t.User, Grants: t.Grants},
		Session: t.Session, Rate: t.Rate,
	}, nil
}
