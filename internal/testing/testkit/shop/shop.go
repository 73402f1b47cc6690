// Package shop gives tests a gate that signs permits, beside the state that it keeps.
package shop

import (
	"encoding/json"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// Policy has a tool for each operation on the table refunds.
const Policy = `
version: 1
tools:
  plain: {schema: true, permit: true}
  refund: {schema: true, permit: {table: refunds, columns: {order_id: args.order, amount: args.amount}}}
  amend: {schema: true, permit: {table: refunds, operation: update, columns: {id: args.id, note: args.note}, unchecked: touched}}
  cancel: {schema: true, permit: {table: refunds, operation: delete, columns: {id: args.id}}}
  other: {schema: true, permit: {table: others, columns: {order_id: args.order, amount: args.amount}}}`

// Shop is a gate whose agent "support" has a key.
type Shop struct {
	*gate.Instance
	*keys.Ring
	// Behind sets the gate's clock back, by a time.Duration. The gate reads it in the background too.
	Behind atomic.Int64

	t testing.TB
}

// Support is the agent that makes the calls.
var Support = keys.Owner{Agent: "support"}

// Open opens a policy's text. A change with no URI gives the agent a key file.
func Open(t testing.TB, text string, config gate.Config, key keys.Change) *Shop {
	t.Helper()
	s := &Shop{t: t}
	p, err := policy.Load(filepath.Join(testkit.Files(t, "p.yaml", text), "p.yaml"), policy.Options{})
	testkit.Check(t, err)
	config.State, config.Clock = t.TempDir(), func() time.Time {
		return time.Now().Add(-time.Duration(s.Behind.Load()))
	}
	s.Ring, err = config.OpenState(t.Context(), config.State)
	testkit.Check(t, err)
	s.Instance, err = gate.New(p, s.Ring, config)
	testkit.Check(t, err)
	t.Cleanup(func() { _ = s.Instance.Close() })
	key.Owner = Support
	_, err = s.Add(t.Context(), key)
	testkit.Check(t, err)
	return s
}

func (s *Shop) handle(e event.Event) event.Decision {
	e.Caller = event.Caller{Agent: Support.Agent, User: "cust_402", Grants: []string{"refund"}}
	return s.Handle(s.t.Context(), &e)
}

// Call makes a call, and reports a result if it is given one.
func (s *Shop) Call(tool, arguments, result string) event.Decision {
	id := event.StringID(tool + arguments + result)
	d := s.handle(event.Event{Type: event.Call, ID: id, Tool: tool, Arguments: json.RawMessage(arguments)})
	if result != "" {
		s.handle(event.Event{Type: event.Result, ID: id, Result: json.RawMessage(result)})
	}
	return d
}

// Permit returns the permit of a call that must be allowed.
func (s *Shop) Permit(tool, arguments string) string {
	s.t.Helper()
	d := s.Call(tool, arguments, "")
	if d.Permit == "" {
		s.t.Fatalf("%s %s: %+v", tool, arguments, d)
	}
	return d.Permit
}

// JWKS returns the agents' keys.
func (s *Shop) JWKS() []byte {
	set, err := keys.JWKS(s.Store.View(s.t.Context()))
	testkit.Check(s.t, err)
	return set
}
