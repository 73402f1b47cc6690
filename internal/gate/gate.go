// Package gate decides events. Every front hands them to Gate.Handle, and
// pipeline.go shows from top to bottom what happens to a call.
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/hint"
	"github.com/tollbar/tollbar/internal/keys"
	"github.com/tollbar/tollbar/internal/ledger"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/signing"
	"github.com/tollbar/tollbar/internal/source"
	"github.com/tollbar/tollbar/internal/store"
	"github.com/tollbar/tollbar/internal/tooldef"
)

// Config says how to open a gate.
type Config struct {
	State    string // a folder, store.InMemory, or "" for the default
	Postgres source.Opener
	Keys     map[string]signing.Opener // by scheme
	Log      *slog.Logger
	// OneServer says that every tool is one server's, so that a tool which is
	// not in its latest list cannot be called.
	OneServer bool

	// The rest serves replays and policy tests.
	Clock  func() time.Time
	DryRun bool // as if the policy had `mode: dry-run`
	// AssumeRan charges every call and awaits its result, whatever the decision.
	AssumeRan bool
	// Offline opens no HTTP or SQL source. Without a stub, its facts are ErrUnknown.
	Offline bool
	Stubs   map[string]Stub
}

// Stub stands in for a fact's source.
type Stub struct {
	Values map[string]any
	Down   bool
}

// Gate enforces one policy on one state. It is safe for concurrent use.
type Gate struct {
	Policy   *policy.Policy
	Location string // of the state

	config  Config
	store   store.Store
	keys    *keys.Ring
	notary  *notary // nil for a state in memory
	sources map[string]source.Live

	offers      offers
	definitions sync.Map // a digest to its *tooldef.Definition
	contended   [32]sync.Mutex
}

// Open opens the policy's state and sources.
func Open(ctx context.Context, p *policy.Policy, config Config) (*Gate, error) {
	if config.Clock == nil {
		config.Clock = time.Now
	}
	location, err := store.Locate(config.State, p.Name)
	if err != nil {
		return nil, err
	}
	s, err := store.Open(ctx, location, config.Clock)
	if err != nil {
		return nil, err
	}
	config.State = location
	g, err := New(p, s, config)
	if err != nil || location == store.InMemory {
		return g, err
	}
	if g.notary, err = g.startNotary(ctx); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

// Ring returns the keys of a state.
func (c Config) Ring(s store.Store, location string) *keys.Ring {
	ring := &keys.Ring{Store: s, Openers: c.Keys}
	if filepath.IsAbs(location) {
		ring.Dir = filepath.Join(location, keys.Folder)
	}
	return ring
}

// New returns a gate on a store that is already open, and takes that over.
func New(p *policy.Policy, s store.Store, config Config) (*Gate, error) {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	g := &Gate{Policy: p, Location: config.State, config: config, store: s, keys: config.Ring(s, config.State), sources: map[string]source.Live{}}
	for name, fact := range p.Facts {
		if !fact.IsLive() || config.Offline {
			continue
		}
		live, err := g.openSource(fact)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("fact %s: %w", name, err), g.Close())
		}
		g.sources[name] = live
	}
	return g, nil
}

func (g *Gate) openSource(fact *policy.Fact) (source.Live, error) {
	if fact.URL != "" {
		return source.HTTP(fact.URL, fact.Headers, g.Policy.Sizes)
	}
	return source.SQL(fact.Query, fact.Database, g.Policy.Dir, g.config.Postgres, g.Policy.Sizes)
}

// Close signs the last records, and releases the state and the sources. Later events are denied.
func (g *Gate) Close() (err error) {
	if g.notary != nil {
		err = g.notary.stop()
	}
	err = errors.Join(err, g.store.Close(), g.keys.Close())
	for _, live := range g.sources {
		err = errors.Join(err, live.Close())
	}
	return err
}

// Handle decides and records one event. Whatever goes wrong, it answers, and
// the answer is then a deny.
func (g *Gate) Handle(ctx context.Context, e *event.Event) (d event.Decision) {
	defer func() {
		if cause := recover(); cause != nil {
			d = g.unavailable(e, fmt.Errorf("internal error: %v", cause))
		}
	}()
	var err error
	switch {
	case e.Invalid != nil:
		d, err = g.refuse(ctx, e, event.RequestInvalid, invalidMessage(e.Invalid))
	case e.Type == event.Call:
		d, err = g.decide(ctx, e)
	case e.Type == event.Result:
		d, err = g.report(ctx, e)
	case e.Type == event.Prompt, e.Type == event.Reply:
		d, err = g.hear(ctx, e)
	case e.Type == event.Tools:
		d, err = g.offer(ctx, e)
	default:
		d, err = g.refuse(ctx, e, event.RequestInvalid, fmt.Sprintf("There is no event of type %.40q.", e.Type))
	}
	if err != nil {
		return g.unavailable(e, err)
	}
	return d
}

// Unavailable denies and records an event that its front cannot carry out.
func (g *Gate) Unavailable(ctx context.Context, e *event.Event, message string) event.Decision {
	return g.turnAway(ctx, e, event.Unavailable, message)
}

// Continue says whether an allowed call may go on after a pause. It is not
// charged again, but its tool must still be the one that was allowed.
func (g *Gate) Continue(ctx context.Context, e *event.Event) (refusal *event.Decision) {
	switch _, withheld, err := g.definition(g.store.View(ctx), e.Tool); {
	case err != nil:
		return new(g.unavailable(e, err))
	case withheld != "" && !g.isDry(""):
		return new(g.turnAway(ctx, e, event.ToolChanged, fmt.Sprintf(withheldFormat, e.Tool, withheld)))
	}
	return nil
}

// turnAway is refuse for the entry points that have no error to return.
func (g *Gate) turnAway(ctx context.Context, e *event.Event, reason event.Reason, message string) event.Decision {
	d, err := g.refuse(ctx, e, reason, message)
	if err != nil {
		return g.unavailable(e, err)
	}
	return d
}

func invalidMessage(err error) string { return "The request cannot be read: " + err.Error() + "." }

// refuse denies an event without judging it.
func (g *Gate) refuse(ctx context.Context, e *event.Event, reason event.Reason, message string) (event.Decision, error) {
	d := denial(e, reason, message)
	err := g.store.Update(ctx, store.Synced, func(tx store.Tx) error {
		if e.Type == event.Call {
			if err := noteRefused(tx, e); err != nil {
				return err
			}
		}
		return g.record(tx, e, &d, ledger.Header{}, ledger.Body{})
	})
	return d, err
}

// unavailable is the one answer that has no record.
func (g *Gate) unavailable(e *event.Event, cause error) event.Decision {
	g.config.Log.Error("denied without a record", "cause", cause)
	return outage(e, "The gate cannot decide just now.", cause)
}

// outage keeps its cause from the model.
func outage(e *event.Event, message string, cause error) event.Decision {
	d := denial(e, event.Unavailable, message)
	d.Evaluations = []event.Evaluation{{Rule: string(event.Unavailable), Verdict: event.Deny, Rationale: cause.Error()}}
	return d
}

// denial is where every answer starts.
func denial(e *event.Event, reason event.Reason, message string) event.Decision {
	d := event.Decision{Type: e.Type, ID: e.ID, Tool: hint.Clip(e.Tool, tooldef.MaxName), Verdict: event.Deny, Reason: reason, Message: message}
	if e.Type == event.Call {
		d.Grant, d.Evaluations = append([]string{}, e.Caller.Grants...), []event.Evaluation{}
	}
	return d
}

// passing allows an event that is not a call. It sets the two flags, so that
// one test of consistency serves every decision.
func passing(e *event.Event) event.Decision {
	return event.Decision{Type: e.Type, ID: e.ID, ArgumentsValid: true, ToolAllowed: true, Verdict: event.Allow, Reason: event.OK, Detected: []string{}}
}

// record appends a decision to the ledger, and gives it its number.
func (g *Gate) record(tx store.Tx, e *event.Event, d *event.Decision, h ledger.Header, body ledger.Body) (err error) {
	body.User, body.Grants, body.Claims = e.Caller.User, e.Caller.Grants, e.Caller.Claims
	body.Session, body.ID, body.Cwd = e.Session, e.ID, e.Cwd
	body.Message, body.Evaluations, body.Checked, body.Approval = d.Message, d.Evaluations, d.Checked, d.Approval
	h.Type, h.Agent, h.Tool, h.Policy = cmp.Or(h.Type, string(e.Type)), e.Caller.Agent, d.Tool, g.Policy.Digest
	h.Decision, h.Reason, h.Rule, h.DryRun = d.Verdict, d.Reason, d.Rule, d.DryRun
	if !g.Policy.Lists(h.Tool) {
		h.Tool, body.Unlisted = "", h.Tool
	}
	d.Record, err = ledger.Append(tx, h, body)
	return err
}

// isDry reports whether a check in this mode only notes what it would stop.
func (g *Gate) isDry(mode policy.Mode) bool {
	return mode == policy.DryRun || mode == "" && (g.Policy.DryRun || g.config.DryRun)
}
