package gate

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/isolate/sandbox"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/repeat"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// checkSandbox checks that the gate, and only the gate, can run a sandbox tool. A dry run never softens it: whoever
// else ran the code would run it bare.
func (c *call) checkSandbox() error {
	refuse := func(reason event.Reason, message string) {
		c.object(objection{verdict: event.Deny, reason: reason, message: message})
	}
	switch s := c.policy.Sandbox(c.event.Tool); {
	case c.gate.config.Rehearsal:
	case s == nil && c.event.Run:
		refuse(event.RequestInvalid,
			fmt.Sprintf("The gate runs only tools that have a `sandbox`, and %q has none.", c.event.Tool))
	case s != nil && !c.event.Run:
		refuse(event.RequestInvalid,
			fmt.Sprintf("Only the gate may run %q. Its host must send a run event, and not a call.", c.event.Tool))
	case s != nil:
		if err := sandbox.With(s.Sandbox).Check(); err != nil {
			refuse(event.Unavailable, fmt.Sprintf("The code was not run, because there is no sandbox: %v.", err))
		} else if err := s.CheckFiles(); err != nil {
			c.gate.config.Log.Error("a sandbox's files cannot be used", "tool", c.event.Tool, "cause", err)
			refuse(event.Unavailable, "The code was not run, because a file that the policy gives it cannot be used. "+
				"`tollbar lint` says why.")
		}
	}
	return nil
}

// run decides a call of a sandbox tool, and answers with its screened result.
func (g *Gate) run(ctx context.Context, e *event.Event) (event.Decision, error) {
	if !g.runSlots.join() { // before the call is charged
		return g.refuse(ctx, e, event.Unavailable, "No more scripts can wait to run. Try again soon.")
	}
	defer g.runSlots.leave()
	ctx, stop := g.runSlots.untilClosed(ctx)
	defer stop()
	own := *e
	// With a new id and ticket, no event of the host's can pass for its result.
	own.ID, own.Host.Ticket = event.StringID(rand.Text()), new(event.Ticket)
	call, err := g.decide(ctx, &own)
	own.Host.Once, call.ID = nil, e.ID
	if err != nil || !call.Allowed() || g.config.Rehearsal {
		return call, err
	}
	if e.Host.Once != nil { // whoever lost the connection will come back for the result
		ctx, stop = g.runSlots.untilClosed(context.WithoutCancel(ctx))
		defer stop()
	}
	admission.Release(ctx) // a script may run for minutes
	admission.Insist(ctx)  // or its result could be lost
	outcome, reason := g.execute(ctx, &own, call.Arguments)
	ctx = context.WithoutCancel(ctx) // the record should say how it ended
	d, err := g.report(ctx, outcome)
	if err != nil {
		return d, err
	}
	if reason != event.OK {
		d = denial(e, reason, outcome.Text)
	}
	d.ID, d.Record, d.Grant, d.Approval = e.ID, call.Record, call.Grant, call.Approval
	d.ArgumentsValid, d.ToolAllowed, d.Evaluations = call.ArgumentsValid, call.ToolAllowed, append(call.Evaluations,
		d.Evaluations...)
	d.Detected = append(d.Detected, call.Detected...)
	slices.Sort(d.Detected)
	d.Detected = slices.Compact(d.Detected)
	if d.Allowed() && call.DryRun != "" {
		d.DryRun, d.Rule = call.DryRun, call.Rule
	}
	return d, g.replaceAnswer(ctx, e, &d)
}

// execute waits for a slot and runs the script. It returns the result's event, and a reason other than OK if the
// script did not run to an end.
func (g *Gate) execute(ctx context.Context, e *event.Event, arguments json.RawMessage) (*event.Event, event.Reason) {
	outcome := &event.Event{
		Type: event.Result, ID: e.ID, Caller: e.Caller, Session: e.Session, Host: e.Host, Tool: e.Tool, Failed: true,
	}
	select {
	case g.runSlots.taken <- struct{}{}:
		defer func() { <-g.runSlots.taken }()
	case <-ctx.Done():
		outcome.Text = "The run was cancelled before it began."
		return outcome, event.Unavailable
	}
	frozen, err := control.IsFrozen(g.store.View(ctx), &e.Caller) // perhaps while it waited
	if frozen {
		outcome.Text = frozenMessage
		return outcome, event.Frozen
	}
	var result sandbox.Result
	if err == nil {
		result, err = runScript(ctx, g.Policy.Sandbox(e.Tool), arguments)
	}
	switch {
	case err == nil:
		outcome.Result, _ = strictjson.Marshal(result) // strings and numbers always encode
		outcome.Sandbox, _ = strictjson.Marshal(result.Isolation)
		outcome.Failed, outcome.Timeout = result.ExitCode != 0, result.TimedOut
		return outcome, event.OK
	case ctx.Err() != nil:
		outcome.Text, outcome.Timeout = "The run was cancelled.", true
	default:
		g.config.Log.Error("the sandbox failed", "tool", e.Tool, "cause", err)
		outcome.Text = "The sandbox failed. The gate's log says why."
	}
	return outcome, event.Unavailable
}

func runScript(ctx context.Context, s *policy.Sandbox, arguments json.RawMessage) (sandbox.Result, error) {
	args, err := strictjson.Checked.Object(arguments)
	files, unread := s.ReadFiles()
	if err := errors.Join(err, unread); err != nil {
		return sandbox.Result{}, err
	}
	given, _ := strictjson.Checked.Object(args.Get("files")) // there may be none
	for _, file := range given {
		if _, isPolicys := files[file.Name]; !isPolicys {
			files[file.Name] = []byte(given.Text(file.Name))
		}
	}
	return sandbox.With(s.Sandbox).Run(ctx,
		sandbox.Job{Code: args.Text("code"), Stdin: strings.NewReader(args.Text("stdin")), Files: files})
}

// replaceAnswer gives a repeat of the event the result, so that the script runs once.
func (g *Gate) replaceAnswer(ctx context.Context, e *event.Event, d *event.Decision) error {
	if e.Host.Once == nil {
		return nil
	}
	return g.store.Update(ctx, store.Written, func(tx store.Tx) error {
		return repeat.Replace(tx, e, d)
	})
}

// SandboxTools returns the definitions of the tools that the gate would run for a caller.
func (g *Gate) SandboxTools(caller *event.Caller) (shown []json.RawMessage) {
	g = g.Current()
	for _, name := range g.Policy.SandboxTools() {
		if tool := g.Policy.Tool(name, nil); tool.Grants.Admits(caller.Grants) || g.isDry("") {
			shown = append(shown, g.Policy.Sandbox(name).Definition.Hiding(tool.Bound()))
		}
	}
	return shown
}
