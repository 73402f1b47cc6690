package approval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// exactTexts holds the unmasked text of each masked request, by its id, for as long as the request is open.
var exactTexts = store.Table[exactText]{Name: "exact_calls", Expires: func(t exactText) time.Time { return t.Expires }}

type exactText struct {
	Expires time.Time       `json:"expires"`
	Call    keys.Ciphertext `json:"call"` // of an exactCall
}

type exactCall struct {
	Arguments json.RawMessage `json:"arguments"`
	Cwd       string          `json:"cwd,omitempty"`
}

// MaskNotice tells an approver that a request is masked, and how to see all of it.
func (a *Request) MaskNotice() string {
	return fmt.Sprintf("Secrets in this call are masked. The console, or `tollbar approvals show %s --exact`, "+
		"shows the exact text.", a.ID)
}

// KeepExact stores the unmasked text of a new request, encrypted.
func (a *Request) KeepExact(tx store.Tx, ring *keys.Ring, arguments json.RawMessage, cwd string) error {
	text, err := strictjson.Marshal(exactCall{arguments, cwd})
	if err != nil {
		return err
	}
	encrypted, err := ring.Encrypt(tx, text)
	return errors.Join(err, exactTexts.Put(tx, "", a.ID, exactText{a.Expires, encrypted}))
}

// Reveal returns an open request with nothing masked, to someone who may answer it. That is recorded first.
func (p Approver) Reveal(ctx context.Context, ring *keys.Ring, id string) (a Request, err error) {
	var exact exactCall
	err = ring.Store.Update(ctx, store.Synced, func(tx store.Tx) (err error) {
		if a, _, err = approvals.Get(tx, "", id); err != nil {
			return err
		}
		stands, err := p.check(tx, &a)
		if err == nil && !stands {
			err = a.closedError(Answer{})
		}
		if err != nil || !a.Masked {
			return err
		}
		if exact, err = readExact(tx, ring, id); err != nil {
			return err
		}
		header := ledger.Header{Type: ledger.Revealed, Agent: a.Agent, Tool: a.Tool, About: a.Record}
		_, err = ledger.Append(tx, header, ledger.Body{User: a.User, Approval: id, Operator: p.Name})
		return err
	})
	if err != nil {
		return Request{}, err
	}
	if a.Masked {
		a.Arguments, a.Cwd, a.Masked = exact.Arguments, exact.Cwd, false
	}
	return a, nil
}

// ExactOrMasked returns the call as it would run, for checks that show it to nobody. If the exact text is gone or
// cannot be read, it returns the masked one.
func (a *Request) ExactOrMasked(r store.Reader, ring *keys.Ring) (arguments json.RawMessage, cwd string) {
	if a.Masked {
		if exact, err := readExact(r, ring, a.ID); err == nil {
			return exact.Arguments, exact.Cwd
		}
	}
	return a.Arguments, a.Cwd
}

func readExact(r store.Reader, ring *keys.Ring, id string) (exact exactCall, err error) {
	stored, found, err := exactTexts.Get(r, "", id)
	if !found {
		return exact, cmp.Or[error](err,
			store.Refusal("the exact text of request "+id+" was deleted when the request was closed"))
	}
	text, err := ring.Decrypt(r, stored.Call)
	if err != nil {
		return exact, store.Refusal(fmt.Sprintf("the exact text cannot be read: %v; use the gates' --key-dir", err))
	}
	return exact, strictjson.Unmarshal(text, &exact)
}
