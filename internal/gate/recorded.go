package gate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
)

var errNotRecorded = fmt.Errorf("%w: no rule read it at the time, so it is not in the record", outside.ErrUnknown)

// recordedInputs answers a recorded call's expressions with what they read at the time. What only the session's
// results could answer, and the record lacks, is unknown.
type recordedInputs struct {
	*evalInputs
	past        *ledger.Read
	lacksClaims bool           // the record has only some of the caller's claims
	markers     map[int64]bool // as in History
}

// readFrom makes a call's expressions read from its record.
func (c *call) readFrom(r *ledger.Record, markers map[int64]bool) {
	past := cmp.Or(r.Read, new(ledger.Read))
	in := recordedInputs{&c.inputs, past, r.MoreClaims, markers}
	in.read = &ledger.Read{
		Prompt: past.Prompt, Keys: maps.Clone(past.Keys), Called: maps.Clone(past.Called),
		Trusted: maps.Clone(past.Trusted),
	}
	c.inputs.past, c.inputs.untraced = past, map[string]bool{}
	in.originOf = func(string) string { return "was not trusted" }
	c.scope.Inputs, c.scope.OnClaim = in, in.noteClaim
}

func (in recordedInputs) Fact(name, key string) (any, bool, error) {
	for _, read := range in.past.Facts {
		if read.Name == name && read.Key == key {
			return read.Value, read.Found, nil
		}
	}
	if listed, ok := in.past.Keys[name]; ok && !slices.Contains(listed, key) {
		return nil, false, nil
	}
	if in.policy.Facts[name].From != nil {
		return nil, false, sourceError(name, errNotRecorded)
	}
	return in.evalInputs.Fact(name, key)
}

func (in recordedInputs) FactKeys(name string) ([]string, error) {
	_, isRecorded := in.past.Keys[name]
	if fact := in.policy.Facts[name]; isRecorded || fact.From == nil || fact.IsLive() {
		return in.evalInputs.FactKeys(name)
	}
	in.unlistable = sourceError(name, errNotRecorded)
	return nil, in.unlistable
}

func (in recordedInputs) Trusted(value, source string) (bool, error) {
	_, isRecorded := in.past.Trusted[trustKey(value, source)]
	isTrusted, err := in.evalInputs.Trusted(value, source)
	if err == nil && !isTrusted && !isRecorded && source != session.FromUser {
		return false, &factError{"the results that could vouch for it are not in the ledger", errNotRecorded}
	}
	return isTrusted, err
}

func (in recordedInputs) noteClaim(name string) error {
	if _, has := in.event.Caller.Claims[name]; has || !in.lacksClaims || slices.Contains(in.past.AbsentClaims, name) {
		return nil
	}
	return &factError{fmt.Sprintf("the claim %q is not known", name), errNotRecorded}
}
