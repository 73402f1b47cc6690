package gate

import (
	"context"
	"slices"

	"github.com/tollbar/tollbar/internal/check/origin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/lazymap"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// evalInputs answers a call's expressions, and notes what they read: for the
// record, and to see at commit whether it still holds.
type evalInputs struct {
	policy *policy.Policy
	facts  outside.Facts
	keys   *keys.Ring // opens the exact prompt

	ctx      context.Context
	event    *event.Event
	state    store.Reader
	originOf func(value string) string // says where an untrusted value came from

	claimsRead map[string]any
	session    *session.Session // as it was before anything of it was read
	project    projectState
	read       *ledger.Read
	trust      session.Trust
	doubted    []string // the values that the current rule found untrusted
	history    *origin.History
	past       *ledger.Read    // of a recorded call, which has no history
	untraced   map[string]bool // the values that its record does not trace
	recalls    int             // lookups of facts that come from results
	looked     map[factKey]lookup
	fetched    map[factKey]lookup // live facts, which a second attempt keeps

	mayRecall        *bool    // whether any approval is remembered for the caller, once that is known
	rememberedValues []string // the subjects of the values that count as the user's by an approval

	unlistable error // kept here, since CEL passes on only the text of a loop's error

	// stateErr is a failure of the state inside an expression, which CEL would pass on as a mere error of the rule.
	stateErr error
}

// noted returns what has been read so far, to add to.
func (w *evalInputs) noted() *ledger.Read {
	if w.read == nil {
		w.read = new(ledger.Read)
	}
	return w.read
}

// check keeps a failure of the state, and returns it.
func (w *evalInputs) check(err error) error {
	if err != nil {
		w.stateErr = err
	}
	return err
}

// watchSession loads the session, so that the commit can tell whether it has changed. It must come before any read of
// the session's state.
func (w *evalInputs) watchSession() (err error) {
	if w.session == nil {
		w.session, err = session.Load(w.state, w.event)
	}
	return w.check(err)
}

// checkFresh returns session.ErrStale if what was read of the session no longer holds.
func (w *evalInputs) checkFresh(tx store.Tx, current *session.Session) error {
	if w.session == nil {
		return nil
	}
	for pattern, count := range w.noted().Called {
		if now, err := current.CallsOf(tx, pattern); err != nil {
			return err
		} else if now != count {
			return session.ErrStale
		}
	}
	if w.project.searchesCredentials && current.CredentialMatches != w.session.CredentialMatches {
		return session.ErrStale
	}
	if current.Version != w.session.Version {
		return session.ErrStale
	}
	return nil
}

func (w *evalInputs) SessionID() string { return session.ID(w.event) }

func (w *evalInputs) Prompt() (string, error) {
	if w.noted().Prompt == nil {
		if err := w.watchSession(); err != nil {
			return "", err
		}
		prompt, err := session.ReadPrompt(w.state, w.keys, w.event)
		if w.check(err) != nil {
			return "", err
		}
		w.read.Prompt = &prompt
	}
	return *w.read.Prompt, nil
}

func (w *evalInputs) Called(pattern string) (int64, error) {
	if err := w.watchSession(); err != nil {
		return 0, err
	}
	if count, isRead := w.noted().Called[pattern]; isRead {
		return count, nil
	}
	count, err := w.session.CallsOf(w.state, pattern)
	return lazymap.Set(&w.read.Called, pattern, count), w.check(err)
}

// noteClaim notes that a rule reads one of the caller's claims. A record keeps only those.
func (w *evalInputs) noteClaim(name string) error {
	value, has := w.event.Caller.Claims[name]
	switch {
	case has:
		lazymap.Set(&w.claimsRead, name, value)
	case !slices.Contains(w.noted().AbsentClaims, name):
		w.read.AbsentClaims = append(w.read.AbsentClaims, name)
	}
	return nil
}
