package gate

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/sandbox"
	"github.com/tollbar/tollbar/internal/store"
)

// maxWaiting bounds the runs that wait for a place in one process.
const maxWaiting = 128

// places bounds the scripts that run at once.
type places struct {
	taken  chan struct{}
	joined atomic.Int64
}

func newPlaces() *places { return &places{taken: make(chan struct{}, max(4, runtime.GOMAXPROCS(0)))} }

// checkSandbox is never softened by a dry run: whoever else ran the code would run it bare.
func (c *call) checkSandbox() {
	refuse := func(reason event.Reason, message string) {
		c.object(objection{verdict: event.Deny, reason: reason, message: message})
	}
	switch s := c.Policy.Sandbox(c.event.Tool); {
	case c.config.Rehearsal:
	case s == nil && c.event.Run:
		refuse(event.RequestInvalid, fmt.Sprintf("The gate runs only tools that have a `sandbox`, and %q has none.", c.event.Tool))
	case s != nil && !c.event.Run:
		refuse(event.RequestInvalid, fmt.Sprintf("Only the gate may run %q. Its host must send a run event, and not a call.", c.event.Tool))
	case s != nil:
		if err := s.Check(); err != nil {
			refuse(event.Unavailable, fmt.Sprintf("The code was not run, because there is no sandbox: %v.", err))
		}
	}
}

// run decides a call of a sandbox tool, and answers with its screened result.
func (g *Gate) run(ctx context.Context, e *event.Event) (event.Decision, error) {
	defer g.places.joined.Add(-1)
	if g.places.joined.Add(1) > int64(cap(g.places.taken)+maxWaiting) { // before the call is charged
		return g.refuse(ctx, e, event.Unavailable, "Too many scripts are waiting to run. Try again soon.")
	}
	own := *e
	own.ID = event.StringID(rand.Text()) // so that no event of the host's can pass for its result
	call, err := g.decide(ctx, &own)
	if own.Once, call.ID = nil, e.ID; err != nil || !call.Allowed() || g.config.Rehearsal {
		return call, err
	}
	outcome := g.execute(ctx, &own, call.Arguments)
	ctx = context.WithoutCancel(ctx) // the record should say how it ended
	d, err := g.report(ctx, outcome)
	if err != nil {
		return d, err
	}
	if outcome.Sandbox == nil {
		d = denial(e, event.Unavailable, outcome.Text)
	}
	d.ID, d.Record, d.Grant, d.Evaluations = e.ID, call.Record, call.Grant, append(call.Evaluations, d.Evaluations...)
	if d.Allowed() && call.DryRun != "" {
		d.DryRun, d.Rule = call.DryRun, call.Rule
	}
	return d, g.replaceAnswer(ctx, e, &d)
}

// execute returns the result's event. That has no Sandbox if the script did not run to an end.
func (g *Gate) execute(ctx context.Context, e *event.Event, arguments json.RawMessage) *event.Event {
	outcome := &event.Event{Type: event.Result, ID: e.ID, Caller: e.Caller, Session: e.Session, Tool: e.Tool, Failed: true}
	select {
	case g.places.taken <- struct{}{}:
		defer func() { <-g.places.taken }()
	case <-ctx.Done():
		outcome.Text = "The run was cancelled before it began."
		return outcome
	}
	if refusal := g.Continue(ctx, e); refusal != nil {
		outcome.Text = refusal.Message
		return outcome
	}
	s := g.Policy.Sandbox(e.Tool)
	job, err := jobOf(s, arguments)
	var result sandbox.Result
	if err == nil {
		result, err = s.Run(ctx, job)
	}
	if outcome.Timeout = ctx.Err() != nil || result.TimedOut; ctx.Err() != nil {
		outcome.Text = "The run was cancelled."
	} else if err != nil {
		g.config.Log.Error("the sandbox failed", "tool", e.Tool, "cause", err)
		outcome.Text = "The sandbox failed. `tollbar doctor` says why."
	} else {
		outcome.Result, _ = strictjson.Marshal(result) // strings and numbers always encode
		outcome.Failed = result.ExitCode != 0 || result.TimedOut || result.OutOfMemory
		outcome.Sandbox, _ = strictjson.Marshal(result.Isolation)
	}
	return outcome
}

func jobOf(s *policy.Sandbox, arguments json.RawMessage) (job sandbox.Job, err error) {
	args, err := strictjson.Checked.Object(arguments)
	job = sandbox.Job{Code: args.Text("code"), Stdin: strings.NewReader(args.Text("stdin")), Files: map[string][]byte{}}
	given, _ := strictjson.Checked.Object(args.Get("files")) // there may be none
	for _, file := range given {
		job.Files[file.Name] = []byte(given.Text(file.Name))
	}
	for name, path := range s.Files { // last, so that the model replaces none of them
		var unread error
		job.Files[name], unread = os.ReadFile(path)
		err = errors.Join(err, unread)
	}
	return job, err
}

// replaceAnswer gives a repeat of the event the result, so that the script runs once.
func (g *Gate) replaceAnswer(ctx context.Context, e *event.Event, d *event.Decision) error {
	if e.Once == nil {
		return nil
	}
	return g.store.Update(ctx, store.Written, func(tx store.Tx) error {
		if err := repeats.Delete(tx, "", repeatKey(e)); err != nil {
			return err
		}
		return keepAnswer(tx, e, d, nil)
	})
}

// SandboxTools returns the definitions of the tools that the gate would run for a caller.
func (g *Gate) SandboxTools(caller *event.Caller) (shown []json.RawMessage) {
	g = g.Current()
	for _, name := range g.Policy.SandboxTools() {
		if tool := g.Policy.Tool(name, nil); len(missingGrants(tool, caller)) == 0 || g.isDry("") {
			shown = append(shown, g.Policy.Sandbox(name).Definition.Hiding(tool.Bound()))
		}
	}
	return shown
}
