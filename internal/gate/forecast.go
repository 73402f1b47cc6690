package gate

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/limit"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Forecaster says what a gate would decide. It reads the state, and nothing that it does reaches that state.
// It is for one goroutine.
type Forecaster struct {
	*Instance
	mode *forecasting
}

// Forecast is a decision with all that led to it. Its texts are masked.
type Forecast struct {
	Decision   event.Decision
	Arguments  json.RawMessage
	Tool       *policy.Tool // nil if the call was stopped before the allowlist
	Objections []Objection
	Read       *ledger.Read
	Mask       func(string) string // for a text that quotes the call
}

// Objection is one reason not to run a call.
type Objection struct {
	event.Evaluation
	Reason  event.Reason
	Message string
	Check   *policy.Check // nil for a stage
	Cause   *expr.Cause   // of a rule that has been put into words
}

// OpenForecaster opens a Forecaster on the policy's state, or on an empty one if there is none.
func OpenForecaster(ctx context.Context, p *policy.Policy, config Config) (f *Forecaster, err error) {
	config.Rehearsal = true
	if config.State, err = store.Locate(config.State, p.Name); err != nil {
		return nil, err
	}
	ring := &keys.Ring{Dir: config.KeyDir}
	if ring.Dir == "" {
		if ring.Dir, err = store.KeyDir(config.State); err != nil {
			return nil, err
		}
	}
	if filepath.IsAbs(config.State) {
		ring.Home = config.State
	}
	if ring.Store, err = store.OpenOverlay(ctx, config.State, time.Now, config.Postgres); err != nil {
		return nil, err
	}
	f = &Forecaster{mode: new(forecasting)}
	if f.Instance, err = New(p, ring, config); err != nil {
		return nil, err
	}
	f.calls = f.mode
	if err := f.keyOwnDigest(ctx); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	if f.limits, err = limit.Adopt(ctx, f.store, p.Limits); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Foresee decides a call. It does not count toward the next one.
func (f *Forecaster) Foresee(ctx context.Context, e *event.Event) (*Forecast, error) {
	d, err := f.decide(ctx, e)
	if !errors.Is(err, errForeseen) {
		return nil, errors.Join(errors.New("the call cannot be decided"), err)
	}
	c := f.mode.last
	if c.request == nil || c.request.Record == d.Record { // this very call made it
		d.Approval = ""
	}
	d.Record = 0
	return c.forecast(d), nil
}

// Review judges a recorded call again, by what it read at the time. It leaves out limits and the session's holds.
func (f *Forecaster) Review(ctx context.Context, r *ledger.Record) (*Forecast, error) {
	c := f.newCall(ctx, eventOf(r))
	c.readFrom(r, nil)
	c.scope.Now = r.Time
	if err := c.judge(); err != nil {
		return nil, err
	}
	if err := c.prepare(); err != nil {
		return nil, err
	}
	return c.forecast(c.decision()), nil
}

func (c *call) forecast(d event.Decision) *Forecast {
	f := &Forecast{
		Decision: d, Arguments: c.record.denied.Arguments, Tool: c.tool, Read: c.record.body.Read,
		Mask: c.record.mask.Text,
	}
	for _, o := range c.objections {
		f.Objections = append(f.Objections, Objection{o.evaluation(), o.reason, o.message, o.check, o.cause})
	}
	return f
}

// errForeseen undoes the transaction of a forecast, and keeps a permit from being signed.
var errForeseen = errors.New("the decision is only a forecast")

// forecasting is the mode that decides as live does, and then takes it all back.
type forecasting struct{ last *call }

func (*forecasting) judge(c *call) error { return c.judge() }

func (m *forecasting) settle(c *call, tx store.Tx, current *session.Session) (event.Decision, error) {
	d, err := live{}.settle(c, tx, current)
	if err != nil {
		return d, err
	}
	m.last = c
	return d, errForeseen
}

func (*forecasting) committed(context.Context, *Gate) {}
