package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/source"
	"github.com/tollbar/tollbar/internal/yamldoc"
)

func (a *app) lintCommand() *cobra.Command {
	return a.withJSONFlag(&cobra.Command{
		Use:   "lint",
		Short: "Find the mistakes in a policy",
		Args:  takes(0, 0),
		RunE:  func(*cobra.Command, []string) error { return a.lint() },
	})
}

func (a *app) lint() error {
	p, err := policy.Load(a.policyFile, a.settings.Policy)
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
