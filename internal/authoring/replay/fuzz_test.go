package replay

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

func field(value any, name string) any {
	members, _ := value.(map[string]any)
	return members[name]
}

func list(value any, name string) []any {
	items, _ := field(value, name).([]any)
	return items
}

// A test file that is accepted loses no step and no digit, and each of its tests expects something.
func FuzzTestFile(f *testing.F) {
	f.Add([]byte("caller: {user: ann}\ntests:\n  - name: a\n    now: 2026-01-02\n    steps:\n      - {call: pay, arguments: &a {n: 1.50}, repeat: 2, result: {}}\n" +
		"      - advance: 1d\n      - approve: true\n      - {call: pay, arguments: *a, expect: {decision: deny, rule: r}}\n"))
	f.Add([]byte("tests: [{name: a, steps: [{session: s}]}, {steps: [{call: a, prompt: b}]}]"))
	f.Add([]byte("["))
	path := filepath.Join(f.TempDir(), "a.test.yaml")
	f.Fuzz(func(t *testing.T, text []byte) {
		testkit.Check(t, os.WriteFile(path, text, 0o600))
		file, err := ReadTests(path)
		if err != nil {
			if !strings.HasPrefix(err.Error(), path+":") {
				t.Fatalf("the problem has no place: %v", err)
			}
			return
		}
		data, _ := yamldoc.ReadData(path)
		for i, written := range list(data, "tests") {
			steps := file.Tests[i].steps
			if len(steps) != len(list(written, "steps")) || !slices.ContainsFunc(steps, func(s step) bool { return len(s.expect) > 0 }) {
				t.Fatalf("%v became %+v", written, steps)
			}
			for j, step := range list(written, "steps") {
				if want := field(step, "arguments"); want != nil && string(steps[j].event.Arguments) != string(strictjson.Encode(want)) {
					t.Fatalf("%v became %s", want, steps[j].event.Arguments)
				}
			}
		}
	})
}
