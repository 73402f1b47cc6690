package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/policy/settings"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

func (a *app) lintCommand() *cobra.Command {
	var prints bool
	cmd := &cobra.Command{
		Use:   "lint",
		Short: "Find the mistakes in a policy",
		Long: `Print every mistake in a policy, and exit 1 if there are any. Lint also reports what loads but
is probably wrong, such as an entry that matches no pinned tool, or a rule that reads an
argument which its tool lacks.`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if prints {
				return a.printPolicy(cmd.Context())
			}
			return a.lint(cmd.Context())
		},
	}
	cmd.Flags().BoolVar(&prints, "print", false, "print the policy as one file, with where each part is written")
	return a.withJSONFlag(cmd)
}

// printPolicy prints the composed policy. All else goes to standard error, so that the output can be saved.
func (a *app) printPolicy(ctx context.Context) error {
	p, problems, err := a.loadWithPins(ctx)
	if mistakes, ok := errors.AsType[yamldoc.Problems](err); ok {
		return a.warnOf(mistakes)
	} else if err != nil {
		return err
	}
	text, hidden, err := policy.Print(a.policyFile, a.settings.Policy)
	if err != nil {
		return err
	}
	if a.json {
		err = a.printResult(map[string]string{"id": p.File, "policy": string(text)}, "")
	} else {
		_, err = a.stdout.Write(text)
	}
	a.printNotes(p)
	for _, note := range hidden {
		a.warnf("note: %s", note)
	}
	if err != nil || len(problems) == 0 {
		return err
	}
	return a.warnOf(problems)
}

// warnOf prints each problem on a line of standard error, and fails the command.
func (a *app) warnOf(problems yamldoc.Problems) error {
	for _, problem := range problems {
		a.warnf("%s", problem)
	}
	return errNo
}

func (a *app) printNotes(p *policy.Policy) {
	for _, note := range p.Notes {
		a.warnf("note: %s", note)
	}
}

// loadWithPins checks a policy that has no definitions file against the pins in its state, if it has a state yet.
// Agents may have different tools of one name, so it loads the policy with each of them.
func (a *app) loadWithPins(ctx context.Context) (p *policy.Policy, problems yamldoc.Problems, err error) {
	options := a.settings.Policy
	p, err = a.loadPolicy()
	if err != nil {
		return nil, nil, err
	}
	var sets []tooldef.Set
	if p.DefinitionsFile == "" {
		if sets, err = a.pinnedSets(ctx, p); err != nil {
			return nil, nil, err
		}
	}
	if len(sets) == 0 {
		return p, p.Lint(), nil
	}
	for _, set := range sets {
		options.Pinned = set
		if p, err = policy.Load(a.policyFile, options); err != nil {
			return nil, nil, err
		}
		problems = append(problems, p.Lint()...)
	}
	return p, problems.Sorted(), nil
}

func (a *app) pinnedSets(ctx context.Context, p *policy.Policy) ([]tooldef.Set, error) {
	location, _ := store.Locate(a.settings.Gate.State, p.Name) // a policy can be linted without one
	if !store.Exists(location) {
		return nil, nil
	}
	s, err := store.OpenAsIs(ctx, location, time.Now, a.settings.Gate.Postgres)
	if errors.Is(err, store.ErrOlder) {
		a.warnf("tollbar: warning: the policy is not checked against the pins: %v", err)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer s.Close()
	pins, err := control.ReadPins(s.View(ctx))
	return pins.Sets(), err
}

func (a *app) lint(ctx context.Context) error {
	p, problems, err := a.loadWithPins(ctx)
	if mistakes, ok := errors.AsType[yamldoc.Problems](err); ok {
		problems = mistakes
	} else if err != nil {
		return err
	}
	for _, problem := range problems {
		id := fmt.Sprintf("%s:%d:%d", problem.File, problem.Line, problem.Column)
		err := a.printResult(struct {
			ID string `json:"id"`
			yamldoc.Problem
		}{id, problem}, "%s", problem)
		if err != nil {
			return err
		}
	}
	if len(problems) > 0 {
		return errNo
	}
	if p.Definitions == nil {
		a.warnf("note: no tools are pinned yet, " +
			"so names of tools and arguments were checked only against the policy's own schemas")
	}
	a.printNotes(p)
	a.noteUnsetVariables(p)
	a.noteWhatAGateNeeds(p)
	a.printVerdict(p)
	return nil
}

// printVerdict sums up a policy that has no mistakes. Lacking a name is none, since a base file needs no name and
// --state can stand in for one, but no gate starts on such a policy as it is.
func (a *app) printVerdict(p *policy.Policy) {
	const nameAdvice = "no `name` to keep its state under. Add one, or start the gate with --state."
	lacksName := p.Name == "" && a.settings.Gate.State == ""
	switch {
	case lacksName && a.json:
		a.warnf("note: the policy has %s", nameAdvice)
	case lacksName:
		a.printf("%s has no mistakes, but it has %s", p.File, nameAdvice)
	case !a.json:
		a.printf("%s is sound: %s, %s, %s.", p.File,
			count(len(p.Rules), "rule"), count(len(p.Limits), "limit"), count(len(p.Facts), "fact"))
	}
}

// noteWhatAGateNeeds names what a policy lacks before it can decide calls. That is no mistake, since a server may
// supply it.
func (a *app) noteWhatAGateNeeds(p *policy.Policy) {
	if p.Definitions != nil || p.Coding != nil { // Lint has checked the pinned tools, and a hook needs no schema
		return
	}
	unusable := slices.DeleteFunc(p.Patterns(), func(name string) bool { return p.Tool(name, nil).Unusable == nil })
	if len(unusable) > 0 {
		a.warnf("note: these have no schema, so except behind a hook their calls are denied until they are pinned "+
			"or given a `schema`: %s", hint.Clip(strings.Join(unusable, ", "), 200))
	}
}

// noteUnsetVariables warns of the variables that facts need and that are not set. That is no failure, since a policy is
// linted where its secrets are not.
func (a *app) noteUnsetVariables(p *policy.Policy) {
	for _, name := range slices.Sorted(maps.Keys(p.Facts)) {
		fact := p.Facts[name]
		for _, setting := range slices.AppendSeq([]string{fact.URL, fact.Database}, maps.Values(fact.Headers)) {
			if _, err := settings.Expand(setting); err != nil {
				a.warnf("note: fact %s: %v", name, err)
			}
		}
	}
}
