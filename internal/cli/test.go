package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tollbar/tollbar/internal/authoring/replay"
	"github.com/tollbar/tollbar/internal/policy"
)

// testResult is one test, as --json prints it.
type testResult struct {
	ID      string          `json:"id"`
	File    string          `json:"file"`
	Name    string          `json:"name"`
	Passed  bool            `json:"passed"`
	Failure *replay.Failure `json:"failure,omitempty"`
}

// testRun is one run of `tollbar test`.
type testRun struct {
	*app
	live, judge bool
	// The policy for every file, and that for a file that names none.
	forced, fallback string

	testers    []*replay.Tester
	results    []testResult
	emptyPaths []string // the paths that have no test file
	// The judge's verdicts, and those that a test did not expect.
	verdicts, disagreed int
}

func (a *app) testCommand() *cobra.Command {
	run := &testRun{app: a}
	var junit string
	cmd := &cobra.Command{
		Use:   "test [PATH...]",
		Short: "Run the *.test.yaml files of a policy",
		Long: `Run the *.test.yaml files at or under each PATH, or else under the policy's folder. See
docs/testing.md.

Each file is tested against the policy that it names, or the tollbar.yaml beside it. With
--policy, every file is tested against that policy instead.`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if a.policyFile != defaultPolicy {
				run.fallback = a.policyFile
			}
			if cmd.Flags().Changed("policy") {
				run.forced = a.policyFile
			}
			if len(paths) == 0 {
				paths = []string{filepath.Dir(a.policyFile)}
			}
			err := run.all(cmd.Context(), paths)
			if junit != "" {
				err = errors.Join(err, writeJUnit(junit, run.results, err))
			}
			if err != nil {
				return err
			}
			return run.summarize()
		},
	}
	cmd.Flags().StringVar(&junit, "junit", "", "also write JUnit XML to `FILE`")
	cmd.Flags().BoolVar(&run.live, "live", false,
		"use the real classifiers, hook rules and fact sources, unless stubbed")
	cmd.Flags().BoolVar(&run.judge, "judge", false,
		"ask the real judge too, and exit 1 unless it agrees with the tests")
	return a.withJSONFlag(cmd)
}

// all runs the test files under some paths. It goes on past one that cannot be run, so that every mistake shows at
// once.
func (r *testRun) all(ctx context.Context, paths []string) error {
	var failures []error
	said := map[string]bool{}
	note := func(err error) {
		if err != nil && !said[err.Error()] {
			said[err.Error()], failures = true, append(failures, err)
		}
	}
	var files []string
	for _, root := range paths {
		found, err := replay.FindTests(root)
		note(err)
		if len(found) == 0 {
			r.emptyPaths = append(r.emptyPaths, root)
		}
		files = append(files, found...)
	}
	slices.Sort(files)
	for _, path := range slices.Compact(files) {
		note(r.file(ctx, path))
	}
	return errors.Join(failures...)
}

func (r *testRun) file(ctx context.Context, path string) error {
	file, err := replay.ReadTests(path)
	if err != nil {
		return err
	}
	tester, err := r.tester(cmp.Or(r.forced, file.Policy, r.fallback, filepath.Join(filepath.Dir(path), defaultPolicy)))
	if err != nil {
		return err
	}
	if r.judge {
		tester.Compare = func(line int, c replay.Comparison) { r.compare(path, line, c) }
	}
	for _, test := range file.Tests {
		failure, err := tester.Run(ctx, test)
		if err != nil {
			return err
		}
		result := testResult{fmt.Sprintf("%s:%d", path, test.Line), path, test.Name, failure == nil, failure}
		r.results = append(r.results, result)
		if err := r.report(result); err != nil {
			return err
		}
	}
	return nil
}

func (r *testRun) tester(path string) (*replay.Tester, error) {
	for _, t := range r.testers {
		if t.Policy.File == filepath.Clean(path) {
			return t, nil
		}
	}
	p, err := policy.Load(filepath.Clean(path), r.settings.Policy)
	if err != nil {
		return nil, err
	}
	t := &replay.Tester{Policy: p, Config: r.settings.Gate, Live: r.live}
	r.testers = append(r.testers, t)
	return t, nil
}

func (r *testRun) compare(path string, line int, c replay.Comparison) {
	r.verdicts++
	if c.Got != c.Want {
		r.disagreed++
		r.say("judge %s:%d: %s: expected %s, got %s: %s", path, line, c.Rule, c.Want, c.Got, c.Rationale)
	}
}

// say prints a line that is no test's result. Under --json, that goes to standard error.
func (r *testRun) say(format string, args ...any) {
	if r.json {
		r.warnf(format, args...)
	} else {
		r.printf(format, args...)
	}
}

func (r *testRun) report(result testResult) error {
	switch {
	case r.json:
		return r.printJSON(result)
	case result.Passed:
		r.printf("ok    %s", result.Name)
	default:
		r.printf("FAIL  %s", result.Name)
		r.printf("      %s:%d: %s", result.File, result.Failure.Line, result.Failure.Message)
		for _, detail := range result.Failure.Details {
			r.printf("        %s", detail)
		}
	}
	return nil
}

func (r *testRun) summarize() error {
	if len(r.emptyPaths) > 0 {
		r.warnf("tollbar: there are no tests in %s; write a file named *.test.yaml", strings.Join(r.emptyPaths, ", "))
	}
	if len(r.results) == 0 {
		return errNo
	}
	for _, t := range r.testers {
		for _, gap := range t.Gaps() {
			how := "no test exercises %s"
			if gap.Reached {
				how = "no test sees %s stop a call"
			}
			r.say("note  %s:%d: "+how, gap.Check.File, gap.Check.Line, gap.Check.ID)
		}
	}
	failed := countFailed(r.results)
	r.say("%s: %d passed, %d failed", count(len(r.results), "test"), len(r.results)-failed, failed)
	if r.judge {
		r.say("The judge agreed on %d of %s.", r.verdicts-r.disagreed, count(r.verdicts, "verdict"))
	}
	if failed > 0 || len(r.emptyPaths) > 0 || r.disagreed > 0 || r.judge && r.verdicts == 0 {
		return errNo
	}
	return nil
}

func countFailed(results []testResult) (failed int) {
	for _, result := range results {
		if !result.Passed {
			failed++
		}
	}
	return failed
}
