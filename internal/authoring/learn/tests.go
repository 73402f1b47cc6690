package learn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/authoring/replay"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// testMaker returns guesses at a test of a change. The first that passes is written.
type testMaker func(*round) []test

// test is a test as it is written. Its values are all made up.
type test struct {
	name  string
	tools []string // that it calls
	steps []string // in YAML's flow form
}

// addTests adds a test of each change to the file of learned tests, and then writes the diff.
func (l *Learner) addTests(ctx context.Context, p *Proposal, r *round, made []change) error {
	path := strings.TrimSuffix(l.File, filepath.Ext(l.File)) + ".learned.test.yaml"
	tester := &replay.Tester{Policy: r.policy, Config: l.Config}
	var blocks []string
	for _, c := range made {
		if c.test == nil {
			continue
		}
		block, err := r.firstToPass(ctx, tester, c.test(r))
		if err != nil {
			return err
		}
		if block != "" {
			blocks = append(blocks, block)
		}
	}
	if len(blocks) > 0 {
		file, err := withTests(path, filepath.Base(l.File), blocks)
		if err != nil {
			return err
		}
		p.files = append(p.files, file)
	}
	p.writeDiff()
	return nil
}

// withTests returns a file of tests, which need not exist yet, with those of the blocks whose names it lacks.
func withTests(path, policyName string, blocks []string) (editedFile, error) {
	f := editedFile{path: path}
	var err error
	f.File, err = yamledit.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		const header = "# `tollbar learn` adds the tests of its changes here. The values are made up.\n" +
			"policy: %s\ntests:\n"
		f.File, err = yamledit.New(path, fmt.Appendf(nil, header, yamledit.Scalar(policyName)))
	} else if err == nil {
		f.before = f.Text()
	}
	for _, block := range blocks {
		nameLine, _, _ := strings.Cut(block, "\n")
		if err == nil && !bytes.Contains(f.before, []byte(nameLine+"\n")) {
			err = f.Add([]string{"tests"}, block)
		}
	}
	return f, err
}

// firstToPass returns the text of the first test that passes, or "". A guess fails if its arguments do not fit a schema
// or one of the user's rules.
func (r *round) firstToPass(ctx context.Context, tester *replay.Tester, guesses []test) (string, error) {
	for _, t := range guesses {
		block := r.render(t)
		file, err := replay.ParseTests("a learned test", []byte("tests:\n"+block))
		if err != nil {
			continue // a name from a definition may not be fit for a test
		}
		failure, err := tester.Run(ctx, file.Tests[0])
		if err != nil {
			return "", err
		}
		if failure == nil {
			return block, nil
		}
	}
	return "", nil
}

// render writes a test that holds whether or not the policy is in a dry run.
func (r *round) render(t test) string {
	var grants []string
	var listed []any
	for _, name := range slices.Compact(t.tools) {
		grants = append(grants, r.tool(name).Grants.Example()...)
		if r.policy.Tool(name, r.policy.Definitions[name]).Unusable != nil { // a test has no pins from the state
			listed = append(listed, map[string]any{"name": name, "inputSchema": r.tools[name].inputSchema()})
		}
	}
	caller := "user: tester"
	if len(grants) > 0 {
		caller += ", grants: " + yamledit.FlowList(grants)
	}
	if len(listed) > 0 {
		t.steps = slices.Insert(t.steps, 0, "{tools: "+encode(listed)+"}")
	}
	const format = "- name: %s\n  mode: enforce\n  caller: {%s}\n  steps:\n    - %s"
	return fmt.Sprintf(format, yamledit.Scalar(t.name), caller, strings.Join(t.steps, "\n    - "))
}

// encode writes a value as JSON, which is also YAML.
func encode(value any) string { return hint.Printable(string(strictjson.Encode(value))) }
