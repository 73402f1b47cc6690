package gate

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/outside/source"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/signing"
)

// Config says how to open a gate.
type Config struct {
	State    string // a folder, a postgres:// URL, store.InMemory, or "" for the default
	KeyDir   string // "" for the state's default
	Postgres source.Opener
	SQL      expr.SQLParser
	Keys     map[string]signing.Opener // by scheme
	Log      *slog.Logger
	Clock    func() time.Time // nil for this machine's
	// Connect gives what answers for a policy's facts, hook rules, judge and classifiers. If nil, the real ones do.
	Connect func(*policy.Policy) (*outside.Services, error)
	// Observe, if set, is called with each event, and what it returns is called with the answer.
	Observe func(context.Context, *event.Event) func(*event.Decision)

	// RequestsURL, with a request's id after it, is where this process serves the request's page.
	RequestsURL string

	AsIs      bool // OpenState does not convert an older format
	Brief     bool // the process decides one event: as it closes, it does only the chores that are due
	Remote    bool // calls may come from other machines
	Rehearsal bool // the gate only decides: it does no chores, sends no webhook and runs no script

	RemembersAsks bool // see OpenAsRun
}

// connect returns the services for a policy.
func (c *Config) connect(p *policy.Policy) (*outside.Services, error) {
	if c.Connect != nil {
		return c.Connect(p)
	}
	s, err := outside.Offline(p)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.Connect(p, c.Postgres), s.ConnectJudge(p)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}
