package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/clientconfig"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const serverExample = "-- npx -y @modelcontextprotocol/server-filesystem ./files"

// withServerFlags lets a command name one MCP server. Its command comes only
// after --, where no flag of its own can be taken for ours.
func (a *app) withServerFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
			return fmt.Errorf("give the server's command after --, as in: %s %s", cmd.CommandPath(), serverExample)
		}
		return nil
	}
	cmd.Flags().StringVar(&a.serverURL, "url", "", "the `URL` of an MCP server, in place of a command")
	cmd.Flags().StringArrayVar(&a.serverHeaders, "header", nil,
		"a `HEADER` to send to --url, such as 'Authorization: Bearer ${TOKEN}' (repeatable)")
	return cmd
}

// namedServer returns the server that the command line names, or nil.
func (a *app) namedServer(command []string) (*policy.Server, error) {
	s := policy.Server{URL: a.serverURL, Headers: map[string]string{}}
	switch {
	case len(command) > 0 && s.URL != "", s.URL == "" && a.serverHeaders != nil:
		return nil, errors.New("give either a command after --, or --url with any --header")
	case len(command) > 0:
		s.Command = command
	case s.URL == "":
		return nil, nil
	}
	for _, header := range a.serverHeaders {
		name, value, ok := strings.Cut(header, ":")
		if !ok || name == "" || strings.ContainsAny(name, " \t") {
			return nil, errors.New("write a --header as 'Name: value'")
		}
		s.Headers[name] = strings.TrimSpace(value)
	}
	if s.URL != "" && !s.HasHeader("Authorization") {
		s.Auth = &policy.Auth{Kind: policy.OAuth, Implied: true}
	}
	s, err := s.Expanded()
	if err != nil {
		return nil, fmt.Errorf("--url or --header: %w", err)
	}
	return &s, nil
}

// servers returns the server that the command line names, or else those of a policy, if one is given.
// It is for commands that stand in for the user's own client, so a named server keeps the user's environment.
func (a *app) servers(p *policy.Policy, command []string) ([]policy.Server, error) {
	named, err := a.namedServer(command)
	switch {
	case named != nil:
		named.Inherited = p.SharedEnvironment()
		return []policy.Server{*named}, nil
	case err != nil || p == nil:
		return nil, err
	}
	return a.policyServers(p, nil)
}

// policyServers returns the policy's servers that have these names, or with nil all of them. One that was taken from a
// client keeps the environment that the client gave us. With no names, no client has started us, so that server's
// variables are read from the client's settings.
func (a *app) policyServers(p *policy.Policy, only []string) (all []policy.Server, err error) {
	for _, name := range only {
		if p.AddressOf(name) == "" {
			return nil, fmt.Errorf("the policy has no server %q; add it under `servers`, or take it out of --only",
				name)
		}
	}
	for _, written := range p.WrittenServers() {
		if only != nil && !slices.Contains(only, written.Name) {
			continue
		}
		isUsed := true
		if written.Client != "" && only == nil {
			isUsed, err = clientconfig.SetVariables(p.File, written)
			if err != nil {
				return nil, err
			}
		}
		s, err := written.Expanded()
		if err != nil && !isUsed {
			a.warnf("note: the server %s is left out, since %s no longer has its variables", s.Name, s.Client)
			continue
		} else if err != nil {
			return nil, fmt.Errorf("servers.%s: %w", s.Name, err)
		}
		if s.Client != "" {
			s.Inherited = p.SharedEnvironment()
		}
		all = append(all, s)
	}
	return all, nil
}

// noteSlowServer says after a while that a server has not answered, unless the timer is stopped.
func (a *app) noteSlowServer() *time.Timer {
	return time.AfterFunc(5*time.Second, func() {
		a.warnf("Waiting for the server. It cannot ask you anything on this terminal.")
	})
}

// listServers returns the tools of some servers. With mayAsk, a user at a terminal is offered any sign-in they need.
func (a *app) listServers(ctx context.Context, servers []policy.Server, mayAsk bool) (tooldef.Set, error) {
	ctx, stop := untilSignalled(ctx)
	defer stop()
	var all []json.RawMessage
	for _, s := range servers {
		tools, err := a.toolsOfServer(ctx, s, mayAsk && isTerminal(a.stdin) && !a.json)
		if err != nil && s.Name != "" {
			return nil, fmt.Errorf("the server %s: %w", s.Name, err)
		} else if err != nil {
			return nil, err
		}
		all = append(all, tools...)
	}
	listing, err := tooldef.ParseListing(strictjson.Join(all))
	for _, cause := range listing.LeftOut {
		a.warnf("left out %v", cause)
	}
	return listing.Set(), err
}
