package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/findings/watch"
	"github.com/tollbar/tollbar/internal/front/deadline"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/htmltext"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// Bounds on one run.
const (
	maxPlayText     = 32 << 10 // of the policy, and of the events
	maxPlayEvents   = 50
	maxPlayProblems = 50 // that are listed
)

var playTime = 5 * time.Second

type playgroundPage struct {
	Policy, Events     string
	Agent, User, Grant string
	Outcome            *outcome
}

type outcome struct {
	Problem  string
	Mistakes yamldoc.Problems // that keep the policy from loading
	Warnings yamldoc.Problems
	StopLine int // of the event that the Problem is about, if any
	Steps    []step
	Findings []watch.Finding
}

// playground shows the playground with an example in it, since the server's own policy may hold secrets.
func (c *console) playground(w http.ResponseWriter, r *web.Request) error {
	text, _ := files.ReadFile("example/tollbar.yaml") // they are embedded
	events, _ := files.ReadFile("example/events.jsonl")
	return c.show(w, r, "playground", playgroundPage{
		Policy: string(text), Events: string(events), Agent: "support", User: "cust_402", Grant: "refund",
	})
}

func (c *console) play(w http.ResponseWriter, r *web.Request) error {
	p := playgroundPage{
		Policy: field(r, "policy"), Events: field(r, "events"),
		Agent: field(r, "agent"), User: field(r, "user"), Grant: field(r, "grants"),
	}
	status, o := c.runBounded(r.Context(), p)
	p.Outcome = &o
	return c.render(w, r, status, "playground", p)
}

// runBounded runs the playground's events within a time limit. A run that is late keeps its place until it has stopped,
// so they cannot pile up.
func (c *console) runBounded(ctx context.Context, p playgroundPage) (int, outcome) {
	if len(p.Policy) > maxPlayText || len(p.Events) > maxPlayText || len(p.Agent+p.User+p.Grant) > wire.MaxName {
		const tooLarge = "The policy and the events may each have %d KiB, and the caller %d bytes."
		return http.StatusRequestEntityTooLarge, outcome{Problem: fmt.Sprintf(tooLarge, maxPlayText>>10, wire.MaxName)}
	}
	ctx, cancel := context.WithTimeout(ctx, playTime)
	defer cancel()
	select {
	case c.playing <- struct{}{}:
	case <-ctx.Done():
		return http.StatusTooManyRequests, outcome{Problem: "The playground is busy with another run. Try again."}
	}
	o, err := deadline.Run(ctx, func() (o outcome, err error) {
		defer func() { <-c.playing }()
		err = o.run(ctx, c.Gate, p)
		return o, err
	})
	if ctx.Err() != nil {
		const tooSlow = "The run was stopped after %v. Try fewer events, or simpler rules."
		return http.StatusOK, outcome{Problem: fmt.Sprintf(tooSlow, playTime)}
	}
	if err != nil {
		o.Problem = hint.Clip(err.Error(), 8<<10)
	}
	return http.StatusOK, o
}

// run loads the page's policy, and decides its events on a scratch gate.
func (o *outcome) run(ctx context.Context, live *gate.Gate, p playgroundPage) (err error) {
	end, _ := ctx.Deadline()
	options := policy.Options{Text: append([]byte{}, p.Policy...), Sealed: true, Deadline: end}
	edited, err := policy.Load("policy", options)
	if mistakes, ok := errors.AsType[yamldoc.Problems](err); ok {
		o.Mistakes = shortened(mistakes)
		return nil
	} else if err != nil {
		return err
	}
	o.Warnings = shortened(edited.Warnings)
	g, err := live.OpenScratch(ctx, edited)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	caller := event.Caller{Agent: p.Agent, User: p.User, Grants: strings.Fields(strings.ReplaceAll(p.Grant, ",", " "))}
	decoder := wire.Decoder{Sizes: edited.Sizes, Caller: caller, Session: "playground"}
	lines := wire.NewLines(strings.NewReader(p.Events), maxPlayText)
	lines.Pretty = true
	for ctx.Err() == nil {
		line, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if len(o.Steps) == maxPlayEvents {
			o.StopLine = line.Number
			return fmt.Errorf("only the first %d events were decided", maxPlayEvents)
		}
		if err := o.decide(ctx, g.Gate, decoder.DecodeLine(line), line.Number); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// shortened returns the first of a policy's problems, and says in one more how many it has left out.
func shortened(all yamldoc.Problems) yamldoc.Problems {
	if len(all) <= maxPlayProblems {
		return all
	}
	rest := all[maxPlayProblems]
	rest.Message = "from here on, " + htmltext.Count(len(all)-maxPlayProblems, "more problem")
	return append(all[:maxPlayProblems:maxPlayProblems], rest)
}

// decide adds the step of one event, and the findings that it raises.
func (o *outcome) decide(ctx context.Context, g *gate.Gate, e *event.Event, line int) error {
	d := g.Handle(ctx, e)
	record := ledger.Record{
		Header: ledger.Header{
			Type: string(e.Type), Tool: d.Tool, Decision: d.Verdict, Reason: d.Reason, DryRun: d.DryRun,
		},
		Body: ledger.Body{Message: d.Message, Evaluations: d.Evaluations, Detected: d.Detected},
	}
	if stored, err := ledger.Stored(g.View(ctx), d.Record); err == nil { // some answers have no record
		if record, err = ledger.Open(stored); err != nil {
			return err
		}
	}
	s := step{Record: &record, Line: line, Explained: explainRecord(&record, g.Policy.Text())}
	s.compare(e, &d)
	o.Steps = append(o.Steps, s)
	raised, err := g.Watch(ctx)
	o.Findings = append(o.Findings, raised...)
	return err
}
