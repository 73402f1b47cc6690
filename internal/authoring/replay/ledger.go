package replay

import (
	"context"
	"errors"
	"time"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// Again is a recorded call, with the decision that a policy would make now.
type Again struct {
	Call
	Was      Was       `json:"was"`
	IsErased bool      `json:"erased,omitempty"`
	Time     time.Time `json:"-"` // of the record
}

// Was is the decision in a record.
type Was struct {
	Verdict event.Verdict `json:"decision"`
	Reason  event.Reason  `json:"reason"`
	Rule    string        `json:"rule,omitempty"`
	DryRun  event.Verdict `json:"dryRun,omitempty"`
}

// Differs reports whether the call would end otherwise. Another reason for the same end is no difference.
func (a *Again) Differs() bool { return a.Verdict != a.Was.Verdict || a.DryRun != a.Was.DryRun }

// Records is some of a state's records.
type Records struct {
	State       store.View
	After, Last int64 // those above After, up to Last unless that is 0
}

// Each visits the records in order.
func (rs Records) Each(ctx context.Context, visit func(*ledger.Record) error) error {
	return ledger.Each(ctx, rs.State, rs.After, func(r *ledger.Record) error {
		if rs.Last != 0 && r.Number > rs.Last {
			return ledger.ErrStop
		}
		return visit(r)
	})
}

// Ledger decides each call in some records again. It only reads their state.
func Ledger(
	ctx context.Context, rs Records, p *policy.Policy, config gate.Config, decided func(*Again) error,
) (err error) {
	pins, err := control.ReadPins(rs.State)
	if err != nil {
		return err
	}
	history, err := gate.OpenHistory(ctx, p, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, history.Close()) }()
	if err := admin.Of(history.Instance, "").Pin(ctx, pins.Changes()); err != nil {
		return err
	}
	return rs.Each(ctx, func(r *ledger.Record) error {
		d, err := history.Relive(ctx, r)
		raised, unwatched := history.Notice(ctx, r)
		err = errors.Join(err, unwatched)
		if d == nil || err != nil {
			return err
		}
		d.Record = r.Number
		if r.ID != nil {
			d.ID = r.ID
		}
		return decided(&Again{
			Call{r.Session, *d, raised}, Was{r.Decision, r.Reason, r.Rule, r.DryRun}, r.IsErased, r.Time,
		})
	})
}
