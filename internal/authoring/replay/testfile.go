package replay

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/event/wire"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

var (
	fileKeys   = yamldoc.Keys{"policy", "caller", "tests"}
	testKeys   = yamldoc.Keys{"name", "caller", "now", "mode", "steps"}
	expectKeys = yamldoc.Keys{
		"decision", "reason", "rule", "message", "dryRun", "argumentsValid", "toolAllowed", "arguments", "text",
		"detected", "shown",
	}

	actions = []string{
		"call", "prompt", "reply", "tools", "advance", "session", "approve", "deny", "facts", "down", "hook", "judge",
	}
	stepKeys = slices.Concat(actions, stepSettings["call"], []string{"remember"})
	// stepSettings holds the other keys that each action takes.
	stepSettings = map[string][]string{
		"call":    {"arguments", "cwd", "repeat", "result", "error", "timeout", "caller", "expect"},
		"approve": {"remember", "expect"},
		"deny":    {"expect"},
		"prompt":  {"caller", "expect"},
		"reply":   {"caller", "expect"},
	}
)

// TestFile is a *.test.yaml.
type TestFile struct {
	Path   string
	Policy string // "" if it names none
	Tests  []Test
}

// Test is steps on one empty state.
type Test struct {
	Name  string
	Line  int
	now   time.Time
	mode  policy.Mode // "" for that of the policy
	steps []step
}

type step struct {
	action  string
	line    int
	event   event.Event
	outcome *event.Event // reported if the call is allowed
	repeat  int
	expect  map[string]any
	shown   map[string]string // by the request of its call

	advance  time.Duration
	session  string
	answer   answerStep
	facts    map[string]any
	down     []string
	verdicts map[string]event.Verdict
}

// FindTests returns the test files under a folder, or else the one file that root names.
func FindTests(root string) (files []string, err error) {
	// The separator makes the walk follow a root that is a link to a folder.
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root += string(filepath.Separator)
	}
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules"):
			return filepath.SkipDir
		case !entry.IsDir() &&
			(path == root || strings.HasSuffix(path, ".test.yaml") || strings.HasSuffix(path, ".test.yml")):
			files = append(files, filepath.Clean(path))
		}
		return nil
	})
	return files, err
}

// ReadTests reads a test file. Its mistakes are reported together.
func ReadTests(path string) (*TestFile, error) {
	doc, err := yamldoc.Read(path)
	if err != nil {
		return nil, err
	}
	return testsIn(path, doc)
}

// ParseTests is ReadTests for a text that is not yet in its file.
func ParseTests(path string, text []byte) (*TestFile, error) {
	return testsIn(path, yamldoc.Parse(path, text))
}

func testsIn(path string, doc *yamldoc.Doc) (*TestFile, error) {
	top := doc.Root.Fields(fileKeys)
	file := &TestFile{Path: path, Policy: top["policy"].Text()}
	if file.Policy != "" && !filepath.IsAbs(file.Policy) {
		file.Policy = filepath.Join(filepath.Dir(path), file.Policy)
	}
	caller := readCaller(top["caller"], event.Caller{})
	for _, n := range top["tests"].List() {
		file.Tests = append(file.Tests, readTest(n, caller))
	}
	if doc.Err() == nil && len(file.Tests) == 0 {
		return nil, fmt.Errorf("%s: it has no `tests`; write one, or remove the file", path)
	}
	return file, doc.Err()
}

func readTest(n *yamldoc.Node, caller event.Caller) Test {
	fields := n.Fields(testKeys)
	t := Test{Name: fields["name"].Text(), Line: n.Line(), now: time.Now()}
	t.mode = policy.Mode(fields["mode"].Choice(string(policy.DryRun), string(policy.Enforce)))
	if fields["name"] == nil {
		n.Fail("a test needs a `name`")
	}
	if text := fields["now"].Text(); text != "" {
		var err error
		if t.now, err = ParseTime(text); err != nil {
			fields["now"].Fail("%v", err)
		}
	}
	caller = readCaller(fields["caller"], caller)
	for _, item := range fields["steps"].List() {
		t.steps = append(t.steps, readStep(item, caller))
	}
	if !slices.ContainsFunc(t.steps, func(s step) bool { return s.expect != nil || s.action == "" }) {
		n.Fail("this test checks nothing; give it `steps` with a `call`")
	}
	return t
}

func readCaller(n *yamldoc.Node, inherited event.Caller) event.Caller {
	if n == nil {
		return inherited
	}
	caller, err := wire.DecodeCaller(strictjson.Encode(n.Value()), strictjson.Default)
	if err != nil {
		n.Fail("%v", err)
	}
	return caller
}

func readStep(n *yamldoc.Node, caller event.Caller) step {
	fields := n.Fields(stepKeys)
	given := slices.DeleteFunc(slices.Clone(actions), func(action string) bool { return fields[action] == nil })
	if len(given) != 1 {
		n.Fail("a step needs exactly one of %s", strings.Join(actions, ", "))
		return step{}
	}
	s := step{action: given[0], line: n.Line(), repeat: fields["repeat"].Count(1, 100_000)}
	for key, value := range fields {
		if key != s.action && !slices.Contains(stepSettings[s.action], key) {
			value.Fail("`%s` does not go with `%s`; remove it, or give it a step of its own", key, s.action)
		}
	}
	s.event = event.Event{Type: event.Type(s.action), Caller: readCaller(fields["caller"], caller)}
	switch value := fields[s.action]; s.action {
	case "call":
		s.event.Tool, s.event.Arguments, s.event.Cwd = value.Text(), encode(fields["arguments"]), fields["cwd"].Text()
		if fields["result"] != nil || fields["error"] != nil || fields["timeout"] != nil {
			s.outcome = &event.Event{
				Type: event.Result, Caller: s.event.Caller, Result: encode(fields["result"]),
				Failed: fields["error"].Bool(false), Timeout: fields["timeout"].Bool(false),
			}
		}
		s.expect, s.shown = readExpectation(fields["expect"]), readShown(fields["expect"].Get("shown"))
	case "prompt", "reply":
		s.event.Text, s.expect = value.Text(), readExpectation(fields["expect"])
		if shown := fields["expect"].Get("shown"); shown != nil {
			shown.Fail("only a call makes a request that shows values")
		}
	case "tools":
		s.event.Tools = encode(value)
	case "advance":
		s.advance = value.Duration(0)
	case "session":
		s.session = value.Text()
	case "approve", "deny":
		s.answer = readAnswer(s.action, fields)
	case "facts":
		s.facts = map[string]any{}
		for _, f := range value.Pairs() {
			s.facts[f.Name] = f.Value.Value()
		}
	case "down":
		s.down = value.Texts()
	case "hook", "judge":
		choices := []string{"allow", "deny", string(Down)}
		s.verdicts = map[string]event.Verdict{}
		if s.action == "hook" {
			choices = append(choices, "ask")
		}
		for _, f := range value.Pairs() {
			s.verdicts[f.Name] = event.Verdict(f.Value.Choice(choices...))
		}
	}
	return s
}

func encode(n *yamldoc.Node) json.RawMessage {
	if n == nil {
		return nil
	}
	return strictjson.Encode(n.Value())
}

// readExpectation returns the fields that a decision must have. With none
// given, it must be an allow.
func readExpectation(n *yamldoc.Node) map[string]any {
	verdicts := []string{string(event.Allow), string(event.Deny), string(event.Ask)}
	if n == nil {
		return map[string]any{"decision": verdicts[0]}
	}
	if !n.IsMap() {
		return map[string]any{"decision": n.Choice(verdicts...)}
	}
	fields, expect := n.Fields(expectKeys), map[string]any{}
	for key, value := range fields {
		expect[key] = value.Value()
	}
	delete(expect, "shown") // it is about the request, and not the decision
	if len(expect) == 1 && expect["message"] == "" {
		fields["message"].Fail("an empty text is part of every message; say what to expect")
	}
	fields["decision"].Choice(verdicts...)
	if len(fields) == 0 {
		n.Fail("say what to expect, such as {decision: deny, rule: own-order}")
	}
	return expect
}
