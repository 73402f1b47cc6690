package console

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// maxVerifyTime is how long a verification that the console starts may take.
const maxVerifyTime = 30 * time.Minute

// verifier runs one verification at a time. The state keeps the result.
type verifier struct {
	sync.Mutex
	latest verification
}

type verification struct {
	IsRunning   bool
	Done, Total int64
	Failure     string         // why it has no report, or why the state did not keep it
	Unkept      *ledger.Report // the report, if the state did not keep it
}

func (v *verifier) change(change func(*verification)) {
	v.Lock()
	defer v.Unlock()
	change(&v.latest)
}

// start begins a verification of so many records, and reports whether it did. It does not while another is under way.
func (v *verifier) start(total int64) bool {
	v.Lock()
	defer v.Unlock()
	if v.latest.IsRunning {
		return false
	}
	v.latest = verification{IsRunning: true, Total: total}
	return true
}

type ledgerPage struct {
	Records, Unsigned int64
	Checkpoint        ledger.Checkpoint
	Problem           string
	Every             time.Duration
	Policy            string
	Run               verification // this replica's latest
	Last              *ledger.Verification
}

func (c *console) ledger(w http.ResponseWriter, r *web.Request) (err error) {
	policy := c.Gate.Current().Policy
	p := ledgerPage{Every: policy.Ledger.CheckpointEvery, Policy: policy.Digest}
	if p.Checkpoint, err = ledger.Latest(c.View(r)); err != nil {
		p.Problem = err.Error()
	}
	if p.Records, err = c.View(r).LastRecord(); err != nil {
		return err
	}
	p.Unsigned = max(p.Records-p.Checkpoint.Size, 0)
	// In this order, a run that ends meanwhile shows as running, and never as a result that is out of date.
	c.verifier.change(func(v *verification) { p.Run = *v })
	if p.Last, err = ledger.LastVerification(c.View(r)); err != nil {
		p.Problem = err.Error()
	}
	return c.show(w, r, "ledger", p)
}

func (c *console) verify(w http.ResponseWriter, r *web.Request) error {
	total, err := c.View(r).LastRecord()
	if err != nil {
		return err
	}
	admission.Release(r.Context()) // the request only waits, and there is one verification at a time
	operator := c.Operator(r)
	isStarted := c.verifier.start(total)
	if isStarted {
		inBackground(func() { c.verifier.run(c.Stopping, c.Gate, operator) })
	}
	return redirect(w, r, "/ledger")
}

func (v *verifier) run(ctx context.Context, g *gate.Gate, operator admin.Operator) {
	ctx, cancel := context.WithTimeout(ctx, maxVerifyTime)
	defer cancel()
	run := ledger.Verification{Started: g.View(ctx).Now().UTC()}
	pass, err := g.Verifier(ctx)
	if err == nil {
		pass.Progress = func(done int64) { v.change(func(v *verification) { v.Done = done }) }
		run.Report, err = pass.State(ctx, g.View(ctx))
	}
	var unkept *ledger.Report
	if err == nil {
		err = operator.Remember(ctx, run)
		if err != nil {
			unkept = &run.Report
		}
	}
	v.change(func(v *verification) {
		v.IsRunning, v.Unkept = false, unkept
		if err != nil {
			v.Failure = err.Error()
		}
	})
}
