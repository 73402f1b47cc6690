package server

import (
	"context"
	"os"
	"time"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

const pollEvery = 500 * time.Millisecond

// reloader keeps a server's policy in step with its files.
type reloader struct {
	*Server
	load        func() (*policy.Policy, error)
	lastFailure string // which is logged once

	certificateStamp string // of the files that were last tried
}

// FollowPolicy reloads the policy and the certificate until ctx ends: on a hangup, and when their files change.
// A policy's files must first stay the same for a while, since half of a policy may well load, and lack its rules.
func (s *Server) FollowPolicy(ctx context.Context, hangups <-chan os.Signal, load func() (*policy.Policy, error)) {
	r := &reloader{Server: s, load: load}
	var loaded, seen string // empty at first, to catch a change since the gate opened
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			r.certificateStamp = ""
			loaded, seen, r.lastFailure = "", r.stamp(), ""
		case <-time.After(pollEvery):
		}
		r.followCertificate()
		before := seen
		seen = r.stamp()
		if seen == before && seen != loaded && r.reload(ctx, seen) {
			loaded = seen
		}
	}
}

// followCertificate loads the certificate if its files have changed. One that does not match its key is not used.
func (r *reloader) followCertificate() {
	if r.Certificate == nil {
		return
	}
	stamp := textfile.Stamp(r.Certificate.CertFile, r.Certificate.KeyFile)
	if stamp == r.certificateStamp {
		return
	}
	r.certificateStamp = stamp
	if err := r.Certificate.Load(); err != nil {
		r.Log.Error("the old certificate stays", "cause", err)
	}
}

func (r *reloader) stamp() string { return r.gate.Current().Policy.Stamp() }

// reload loads the policy and puts it in force. It reports whether it is done with these files. After a failure it is
// not: what was missing may come, in a file that the old policy does not name.
func (r *reloader) reload(ctx context.Context, stamp string) (done bool) {
	p, err := r.load()
	switch {
	case r.stamp() != stamp:
		return false
	case err != nil:
	case p.Fingerprint == r.gate.Current().Policy.Fingerprint:
		return true
	default:
		err = r.CheckPolicy(p)
	}
	if err == nil {
		err = r.gate.Reload(ctx, p)
	}
	if err != nil {
		if failure := stamp + err.Error(); failure != r.lastFailure {
			r.lastFailure = failure
			r.telemetry.reloads.WithLabelValues("failed").Inc()
			r.Log.Error("the old policy stays", "cause", err)
		}
		return false
	}
	r.telemetry.reloads.WithLabelValues("loaded").Inc()
	r.Log.Info("loaded the policy", "digest", r.gate.Current().Policy.Digest[:12])
	for _, warning := range p.Warnings.Sorted() {
		r.Log.Warn(warning.String())
	}
	r.PolicyChanged()
	return true
}

// CheckPolicy fails if a policy's models, its Slack app, or the MCP servers that would be served, lack a variable.
func (c *Config) CheckPolicy(p *policy.Policy) error {
	if c.MCP.Server == nil {
		if _, err := p.Servers(); err != nil {
			return err
		}
	}
	if _, err := p.Slack(); err != nil {
		return err
	}
	_, err := p.Models()
	return err
}
