package console

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/admission"
	"github.com/tollbar/tollbar/internal/authoring/learn"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// This file has the part of Asks that runs `learn`, in the background and on the latest records of a period.

// maxLearnTime is how long the work on a proposal may take.
const maxLearnTime = 5 * time.Minute

// maxLearnedRecords is how many of the latest records a proposal reads.
var maxLearnedRecords = 10_000

// learner works out one proposal at a time, and keeps the latest.
type learner struct {
	sync.Mutex
	run learning
}

// learning is one run of learn.
type learning struct {
	By          string
	Started     time.Time
	IsRunning   bool
	Period      period
	First, Last int64 // the records that it reads
	Earlier     int64 // how many of the period's records come before those
	Policy      string
	Advice      *learn.Advice
	Failure     string // why it has no advice
}

func (l *learner) latest() learning {
	l.Lock()
	defer l.Unlock()
	return l.run
}

// start makes a run the latest, and reports whether it did. It does not while another is under way.
func (l *learner) start(run learning) bool {
	l.Lock()
	defer l.Unlock()
	if l.run.IsRunning {
		return false
	}
	l.run = run
	l.run.IsRunning = true
	return true
}

func (l *learner) end(advice *learn.Advice, failure string) {
	l.Lock()
	defer l.Unlock()
	l.run.IsRunning, l.run.Advice, l.run.Failure = false, advice, failure
}

func (c *console) startLearning(w http.ResponseWriter, r *web.Request) (err error) {
	g := c.Gate.Current()
	run := learning{By: r.Who.Name(), Started: time.Now(), Policy: g.Policy.Digest}
	if run.Period, err = parsePeriod(r.URL.Query(), c.View(r).Now()); err != nil {
		return err
	}
	search, err := ledger.NewSearch(r.Context(), c.View(r))
	if err != nil {
		return err
	}
	records, err := search.Find(ledger.Filter{Since: run.Period.Since, Until: run.Period.Until})
	if err != nil {
		return err
	}
	run.Last = records.Last()
	run.First = max(records.First(), run.Last-int64(maxLearnedRecords)+1)
	run.Earlier = records.Before(run.First).Count()
	admission.Release(r.Context()) // the request only waits, and there is one run at a time
	isStarted := c.learner.start(run)
	if isStarted {
		inBackground(func() { c.learner.end(c.advise(g, run)) })
	}
	return redirect(w, r, run.Period.link(&url.URL{Path: "/asks"})+"#proposal")
}

// advise returns learn's advice, or why there is none. It never passes on an error's text, which may quote a secret.
func (c *console) advise(g *gate.Gate, run learning) (advice *learn.Advice, failure string) {
	ctx, cancel := context.WithTimeout(c.Stopping, maxLearnTime)
	defer cancel()
	err := learn.ErrNoCalls
	if run.Last != 0 {
		l := learn.Learner{
			File: g.Policy.File, Options: policy.Options{Definitions: g.Policy.DefinitionsFile},
			Config: g.ScratchConfig(),
			Source: learn.Ledger{Store: g, After: run.First - 1, Last: run.Last},
		}
		advice, err = l.Advise(ctx, g.Policy.Fingerprint)
	}
	switch {
	case err == nil:
		return advice, ""
	case errors.Is(err, learn.ErrNoCalls):
		return nil, "No call ran in these records, so there is nothing to learn from."
	case errors.Is(err, learn.ErrOtherPolicy):
		return nil, "The policy's files are not those of the policy in force. " +
			"Run `tollbar check` on them, and try again."
	case ctx.Err() != nil:
		return nil, "It did not finish in time. Choose a shorter period, or run `tollbar learn --ledger`."
	}
	return nil, "It failed. Run `tollbar learn --ledger` beside the policy to see why."
}
