package learn

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/authoring/replay"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// project is a policy in a folder of its own.
type project struct {
	t    *testing.T
	file string
}

func newProject(t *testing.T, text string, files ...string) project {
	dir := testkit.Files(t, append(files, "tollbar.yaml", "version: 1\n"+text)...)
	return project{t, filepath.Join(dir, "tollbar.yaml")}
}

func (p project) load() *policy.Policy {
	loaded, err := policy.Load(p.file, policy.Options{})
	testkit.Check(p.t, err)
	return loaded
}

func (p project) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(filepath.Dir(p.file), name)) // "" if it was not written
	return string(text)
}

const testsFile = "tollbar.learned.test.yaml"

// ran returns the events of a call and its result, which lack their session.
func ran(tool, args, result string) string {
	return fmt.Sprintf(`"tool":%q,"arguments":%s`+"\n"+`"type":"result","result":%s`+"\n", tool, args, result)
}

func said(text string) string { return fmt.Sprintf(`"type":"prompt","text":%q`+"\n", text) }

// sessions returns some sessions with the same events, in which each # is the session's number.
func sessions(prefix string, n int, events ...string) string {
	var lines strings.Builder
	for i := 1; i <= n; i++ {
		for line := range strings.Lines(strings.ReplaceAll(strings.Join(events, ""), "#", fmt.Sprint(i))) {
			fmt.Fprintf(&lines, `{"session":"%s%d",%s}`+"\n", prefix, i, strings.TrimSpace(line))
		}
	}
	return lines.String()
}

func (p project) recordings(files ...string) Recordings {
	return func(ctx context.Context, r *replay.Replayer) error {
		r.Decoder = wire.Decoder{Sizes: r.Policy.Sizes}
		r.Unreadable = func(place string, err error) { p.t.Errorf("%s: %v", place, err) }
		for _, text := range files {
			testkit.Check(p.t, r.Read(ctx, "traffic", strings.NewReader(text)))
			testkit.Check(p.t, r.Finish(ctx))
		}
		return nil
	}
}

// ledgerOf sends a host's events through a gate, and returns its ledger.
func (p project) ledgerOf(host event.Host, events string) Ledger {
	g, err := gate.Open(p.t.Context(), p.load(), gate.Config{State: p.t.TempDir()})
	testkit.Check(p.t, err)
	p.t.Cleanup(func() { g.Close() })
	decoder := wire.Decoder{Sizes: g.Policy.Sizes}
	for line := range strings.Lines(events) {
		e := decoder.Decode([]byte(line))
		e.Host = host
		g.Handle(p.t.Context(), e)
	}
	return Ledger{Store: g.State().Store}
}

func (p project) propose(source Source) *Proposal {
	p.t.Helper()
	l := Learner{File: p.file, Config: gate.Config{Connect: outside.Offline}, Source: source}
	proposal, err := l.Propose(p.t.Context())
	testkit.Check(p.t, err)
	return proposal
}

// learn writes a proposal. It checks that the learned tests pass, and that nothing is then left to learn.
func (p project) learn(source Source) *Proposal {
	p.t.Helper()
	proposal := p.propose(source)
	_, err := proposal.Write()
	testkit.Check(p.t, err)
	if again := p.propose(source); again.Diff != "" {
		p.t.Errorf("a second run proposes more:\n%s", again.Diff)
	}
	if p.read(testsFile) == "" {
		return proposal
	}
	file, err := replay.ReadTests(filepath.Join(filepath.Dir(p.file), testsFile))
	testkit.Check(p.t, err)
	for _, test := range file.Tests {
		failure, err := (&replay.Tester{Policy: p.load()}).Run(p.t.Context(), test)
		if failure != nil || err != nil {
			p.t.Errorf("%s: %v %v", test.Name, failure, err)
		}
	}
	return proposal
}

// expect checks what the policy, enforced, says of the last call of one session.
func (p project) expect(want event.Verdict, events ...string) {
	p.t.Helper()
	var last replay.Call
	r := &replay.Replayer{Policy: p.load(), Decided: func(c replay.Call) error {
		last = c
		return nil
	}}
	r.Policy.DryRun = false
	testkit.Check(p.t, p.recordings(sessions("new", 1, events...))(p.t.Context(), r))
	if last.Verdict != want {
		p.t.Errorf("%.300s\ngot %s (%s %v), want %s", events[len(events)-1], last.Verdict, last.Message, last.Evaluations, want)
	}
}

// lacks checks that no file has some text.
func (p project) lacks(texts ...string) {
	p.t.Helper()
	written := p.read("tollbar.yaml") + p.read(testsFile)
	for _, text := range texts {
		if strings.Contains(written, text) {
			p.t.Errorf("%q was written:\n%s", text, written)
		}
	}
}

func notes(p *Proposal) string { return strings.Join(p.Notes, "\n") }
