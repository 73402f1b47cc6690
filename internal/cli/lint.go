package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/source"
	"github.com/tollbar/tollbar/internal/store"
	"github.com/tollbar/tollbar/internal/yamldoc"
)

func (a *app) lintCommand() *cobra.Command {
	return a.withJSONFlag(&cobra.Command{
		Use:   "lint",
		Short: "Find the mistakes in a policy",
		Args:  takes(0, 0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.lint(cmd.Context()) },
	})
}

// loadWithPins checks a policy that has no definitions file against the pins
// in its state, if it has a state yet.
func (a *app) loadWithPins(ctx context.Context) (*policy.Policy, error) {
	options := a.settings.Policy
	p, err := policy.Load(a.policyFile, options)
	if err != nil || p.DefinitionsFile != "" {
		return p, err
	}
	location, _ := store.Locate(a.settings.Gate.State, p.Name) // a policy can be linted without one
	if !store.Exists(location) {
		return p, nil
	}
	s, err := store.Open(ctx, location, time.Now, a.settings.Gate.Postgres)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if options.Pinned, _, err = (gate.Operator{Store: s}).Pins(ctx); err != nil || len(options.Pinned) == 0 {
		return p, err
	}
	return policy.Load(a.policyFile, options)
}

func (a *app) lint(ctx context.Context) error {
	p, err := a.loadWithPins(ctx)
	problems, hasProblems := errors.AsType[yamldoc.Problems](err)
	if err == nil {
		problems = p.Lint()
	} else if !hasProblems {
		return err
	}
	for _, problem := range problems {
		if !a.json {
			a.printf("%s", problem)
			continue
		}
		id := fmt.Sprintf("%s:%d:%d", problem.File, problem.Line, problem.Column)
		if err := a.printJSON(struct {
			ID string `json:"id"`
			yamldoc.Problem
		}{id, problem}); err != nil {
			return err
		}
	}
	if len(problems) > 0 {
		return errNo
	}
	if p.Definitions == nil {
		a.warnf("note: no tools are pinned yet, so names of tools and arguments were checked only against the policy's own schemas")
	}
	a.noteUnsetVariables(p)
	if !a.json {
		a.printf("%s is sound: %s, %s, %s.", p.File, count(len(p.Rules), "rule"), count(len(p.Limits), "limit"), count(len(p.Facts), "fact"))
	}
	return nil
}

// noteUnsetVariables does not fail, since a policy is linted where its secrets are not.
func (a *app) noteUnsetVariables(p *policy.Policy) {
	for _, name := range slices.Sorted(maps.Keys(p.Facts)) {
		fact := p.Facts[name]
		for _, setting := range slices.AppendSeq([]string{fact.URL, fact.Database}, maps.Values(fact.Headers)) {
			if _, err := source.Expand(setting); err != nil {
				a.warnf("note: fact %s: %v", name, err)
			}
		}
	}
}
