// Package permit lets a tool's own service refuse a write that did not pass
// the gate. It needs only the gate's public keys, and works with PostgreSQL
// and SQLite over database/sql.
//
// Read the keys with [ParseKeys]. For each request, call [Keys.Verify], and
// then [Permit.Spend] in the transaction that writes.
package permit

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tollbar/tollbar/internal/permits"
)

// ErrRefused is in every error which means that a permit does not allow a write.
var ErrRefused = errors.New("the permit is refused")

func refuse(why error) error { return fmt.Errorf("%w: %w", ErrRefused, why) }

// Keys verifies permits. It is safe for concurrent use.
type Keys struct{ set permits.Keys }

// ParseKeys reads what `tollbar keys jwks` prints. A new or revoked key counts
// only once that has been read again.
func ParseKeys(jwks []byte) (*Keys, error) {
	set, err := permits.ParseJWKS(jwks)
	if err != nil {
		return nil, err
	}
	return &Keys{set}, nil
}

// Permit is the gate's word that it allowed one call. Changing its fields does not change what it allows.
type Permit struct {
	ID        string          // unique to this permit
	Agent     string          // who made the call
	User      string          // for whom
	Tool      string          // what was called
	Arguments json.RawMessage // as they were judged, with every digit
	Record    int64           // the decision's number in the ledger
	Expires   time.Time       // when it can no longer be spent

	token  string
	signed *permits.Claims // what Spend goes by
}

// Verify checks a token's signature, tool and expiry. It does not keep the
// token from being used again: [Permit.Spend] does.
func (k *Keys) Verify(token, tool string) (*Permit, error) {
	c, err := k.set.Open(token)
	if err == nil {
		err = c.CheckUse(tool, time.Now())
	}
	if err != nil {
		return nil, refuse(err)
	}
	return &Permit{
		ID: c.ID, Agent: c.Agent, User: c.User, Tool: c.Tool, Arguments: slices.Clone(c.Arguments),
		Record: c.Record, Expires: time.Unix(c.Expires, 0), token: token, signed: c,
	}, nil
}
