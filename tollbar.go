// Package tollbar decides an AI agent's tool calls in code: allow, deny, or
// ask a person.
//
// Start with [Open]. Then either guard a tool function with [Wrap], or call
// [Gate.Check] before each tool runs and [Gate.Report] after it.
//
// Later versions may add fields to the structs of this module, so name the
// fields in a literal.
package tollbar

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/tollbar/tollbar/internal/check/screen"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/logging"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/setup"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Gate enforces one policy. It is safe for concurrent use, and any number of
// processes may share its state.
type Gate struct {
	gate    *gate.Instance
	session string
}

// An Option changes how [Open] works. Packages postgres, pkcs11 and gcpkms
// each have one more. The zero value changes nothing.
type Option setup.Option

// WithState keeps the state in a folder, at a postgres:// URL (which needs
// postgres.Enable), or with "memory" for the life of the Gate. The default is
// a folder of the user's, named after the policy.
func WithState(location string) Option {
	return Option(setup.NewOption(func(s *setup.Settings) { s.Gate.State = location }))
}

// WithKeyDir keeps the key files in a folder. Programs that share a state in
// PostgreSQL must all have the same files.
func WithKeyDir(dir string) Option {
	return Option(setup.NewOption(func(s *setup.Settings) { s.Gate.KeyDir = dir }))
}

// WithDefinitions reads the pinned tools from a file, in place of the one
// that the policy names.
func WithDefinitions(file string) Option {
	return Option(setup.NewOption(func(s *setup.Settings) { s.Policy.Definitions = file }))
}

// WithDecisionLog gives a logger one line for each decision, with its record,
// caller and rule. A line has no argument, result or message. The logger is
// called before the decision is returned, so its handler should not block.
func WithDecisionLog(logger *slog.Logger) Option {
	return Option(setup.NewOption(func(s *setup.Settings) {
		if logger != nil {
			s.Gate.Observe = logging.New(logging.Library, logger.Handler()).Observe
		}
	}))
}

// WithLogger tells a logger what no decision shows, such as a checkpoint that
// could not be copied, or a clock that has jumped. By default nothing is logged.
func WithLogger(logger *slog.Logger) Option {
	return Option(setup.NewOption(func(s *setup.Settings) {
		if logger != nil {
			s.Gate.Log = screen.MaskedLog(logger.Handler())
		}
	}))
}

// Open loads a policy file and opens its state. If the policy has mistakes,
// the error lists all of them.
func Open(policyFile string, options ...Option) (*Gate, error) {
	settings := setup.Apply(options...)
	p, err := policy.Load(policyFile, settings.Policy)
	if err != nil {
		return nil, err
	}
	g, err := gate.Open(context.Background(), p, settings.Gate)
	if err != nil {
		return nil, err
	}
	return &Gate{g, rand.Text()}, nil
}

// Close signs a last checkpoint, and releases the state. Later calls are denied.
func (g *Gate) Close() error { return g.gate.Close() }

// Caller is who acts. Take it from your own sign-in, never from the model.
type Caller struct {
	Agent  string         // the program that acts, whose key signs its permits
	User   string         // the person that it acts for
	Grants []string       // what a tool's `grants` are checked against
	Claims map[string]any // caller.claims in rules: anything that encoding/json can encode
	// Session names the conversation, which is where facts are kept. If it is
	// empty, the caller has one session for the life of the Gate.
	Session string
}

// Call is a tool call as the model made it.
type Call struct {
	Caller    Caller          // from the host, not the model
	Tool      string          // its name in the policy
	Arguments json.RawMessage // a JSON object, or nothing
	Cwd       string          // where the tool would run, if that matters
}

// Check decides and records a call. It has no error to forget: whatever goes
// wrong is a deny. Run the tool only if [Decision.Allowed], and only with
// [Decision.Arguments].
func (g *Gate) Check(ctx context.Context, call Call) Decision {
	e := g.event(event.Call, call.Caller)
	e.ID, e.Tool, e.Arguments, e.Cwd = event.StringID(rand.Text()), call.Tool, call.Arguments, call.Cwd
	d := newDecision(g.gate.Handle(ctx, e))
	d.pending = &event.Event{Type: event.Result, ID: e.ID, Caller: e.Caller, Session: e.Session}
	return d
}

// Run decides a call of a tool that has a `sandbox`, and if that is allowed, runs its
// code there. Show the model only the [Decision.Result] of an allowed decision: an
// object with stdout, stderr, exitCode, timedOut, outOfMemory and outputCut.
func (g *Gate) Run(ctx context.Context, call Call) Decision {
	e := g.event(event.Call, call.Caller)
	e.Run, e.Tool, e.Arguments, e.Cwd = true, call.Tool, call.Arguments, call.Cwd
	return newDecision(g.gate.Handle(ctx, e))
}

// Report tells the gate how an allowed call ended, once, so that later rules
// can rely on the result. Result is anything that encoding/json can encode; a
// string is read as the tool's text.
//
// If toolErr is not nil, the call gives no fact, and is given back to limits
// that have `release: on-error`. A timeout or a cancellation gives back
// nothing, since the tool may have done its work.
//
// Show the model only the [Decision.Result] or [Decision.Text] of an allowed decision.
func (g *Gate) Report(ctx context.Context, call Decision, result any, toolErr error) Decision {
	e := event.Event{Type: event.Result, Invalid: errors.New("the decision did not come from Check")}
	if call.pending != nil {
		e = *call.pending
	}
	if toolErr != nil {
		e.Text, e.Failed, e.Timeout = toolErr.Error(), true, isTimeout(toolErr)
	} else if encoded, err := strictjson.Marshal(result); err != nil {
		e.Invalid = fmt.Errorf("in the result, %w", err)
	} else {
		e.Result = encoded
	}
	// The tool has run, and the record should say so even if its caller has given up.
	return newDecision(g.gate.Handle(context.WithoutCancel(ctx), &e))
}

func isTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) ||
		errors.As(err, &timeout) && timeout.Timeout()
}

// Prompt tells the gate what the user wrote, which rules read as
// session.prompt and trusted(). Give the model only the [Decision.Text] of an allowed one.
func (g *Gate) Prompt(ctx context.Context, caller Caller, text string) Decision {
	return g.say(ctx, event.Prompt, caller, text)
}

// Reply screens what the model wrote. Show the user only the [Decision.Text] of an allowed one.
func (g *Gate) Reply(ctx context.Context, caller Caller, text string) Decision {
	return g.say(ctx, event.Reply, caller, text)
}

func (g *Gate) say(ctx context.Context, kind event.Type, caller Caller, text string) Decision {
	e := g.event(kind, caller)
	e.Text = text
	return newDecision(g.gate.Handle(ctx, e))
}

func (g *Gate) event(kind event.Type, c Caller) *event.Event {
	e := &event.Event{
		Type: kind, Session: c.Session, Caller: event.Caller{Agent: c.Agent, User: c.User, Grants: c.Grants},
	}
	if e.Session == "" {
		e.Session = g.session
	}
	if c.Claims != nil {
		encoded, err := strictjson.Marshal(c.Claims)
		if err == nil {
			err = strictjson.Unmarshal(encoded, &e.Caller.Claims)
		}
		if err != nil {
			e.Invalid = fmt.Errorf("in the caller's claims, %w", err)
		}
	}
	return e
}
