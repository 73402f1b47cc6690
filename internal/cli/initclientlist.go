package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/authoring/clientconfig"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/mcp"
	"github.com/tollbar/tollbar/internal/oauthclient"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// listTools asks all the servers at once. One that fails gets a Problem, and stays as it is.
func (c *clientRun) listTools(ctx context.Context) error {
	ctx, stop := untilSignalled(ctx)
	defer stop()
	defer c.noteSlowServer().Stop()
	// The gate's own state is not made yet, and nobody is signed in, so an empty one stands in for it.
	empty, err := store.Open(ctx, store.InMemory, time.Now, nil)
	if err != nil {
		return err
	}
	defer empty.Close()
	credentials := oauthclient.New(&keys.Ring{Store: empty}, slog.New(slog.DiscardHandler))
	var all sync.WaitGroup
	for _, s := range c.taken() {
		all.Go(func() { s.Problem = c.listToolsOf(ctx, s, credentials) })
	}
	all.Wait()
	if ctx.Err() != nil {
		return errors.New("interrupted; nothing was changed")
	}
	return nil
}

// listToolsOf sets a server's Tools, or returns why it cannot. What the server says is shown only then, and masked.
// A server that asks for a sign-in gets Auth, and has no tools yet.
func (c *clientRun) listToolsOf(
	ctx context.Context, s *clientconfig.Server, credentials *oauthclient.Service,
) (problem string) {
	var said lastOutput
	server := s.Resolved()
	server.Inherited, server.Stderr = c.existing.SharedEnvironment(), &said
	if s.IsRemote() && server.Auth == nil && !server.HasHeader("Authorization") {
		server.Auth = &policy.Auth{Kind: policy.OAuth, Implied: true}
	}
	if server.Auth != nil && server.Auth.ClientSecret != "" {
		// A policy gives a secret only to an issuer that it names, so today's is pinned, as the tools are.
		issuer, err := oauthclient.IssuerOf(ctx, server)
		if err != nil {
			return "the issuer of its client secret cannot be found: " + s.Mask(err.Error())
		}
		s.Auth.Issuer, server.Auth.Issuer = issuer, issuer
	}
	tools, err := mcp.ListTools(ctx, server, credentials, event.Caller{}, version(), slog.New(slog.DiscardHandler))
	if _, needsSignIn := errors.AsType[*oauthclient.SignInError](err); needsSignIn && server.Auth != nil {
		s.Auth = cmp.Or(s.Auth, &policy.Auth{Kind: policy.OAuth})
		return ""
	}
	var listing tooldef.Listing
	if err == nil {
		listing, err = tooldef.ParseListing(strictjson.Join(tools))
	}
	if err == nil {
		s.Tools = listing.Set()
		for _, cause := range listing.LeftOut {
			c.warnf("left out %s", s.Mask(cause.Error()))
		}
		if len(s.Tools) == 0 {
			return "it offers no tool that the gate could guard; remove it from the settings if you do not trust it"
		}
		return ""
	}
	lines := []string{s.Mask(err.Error())}
	for _, line := range lastLines(s.Mask(said.String()), 5) {
		lines = append(lines, "it said: "+hint.Clip(line, 200))
	}
	if missing := s.Missing(); len(missing) > 0 {
		lines = append(lines,
			"only its client knows some of its values; for this command, set "+strings.Join(missing, ", "))
	} else if s.IsRemote() {
		lines = append(lines, "see that it is up, and that its `url` and `headers` are right")
	}
	return strings.Join(lines, "\n")
}

// lastOutput keeps the end of what a program writes.
type lastOutput struct{ text []byte }

func (o *lastOutput) String() string { return string(o.text) }

func (o *lastOutput) Write(data []byte) (int, error) {
	const most = 64 << 10
	o.text = append(o.text, data...)
	o.text = o.text[max(len(o.text)-most, 0):]
	return len(data), nil
}

// lastLines returns the last lines that are not empty, and not those of a stack trace.
func lastLines(text string, most int) (lines []string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "at ") {
			lines = append(lines, line)
		}
	}
	return lines[max(len(lines)-most, 0):]
}
