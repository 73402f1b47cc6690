package yamledit

import (
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// A file keeps its bytes until it is edited, and after an edit that fails. One that succeeds has added the key.
func FuzzAdd(f *testing.F) {
	f.Add("tools:\n  a: {} # one\n\n# two\nname: n\n", "pay")
	f.Add("\ufeff{\"tools\": {\"a\": [1, \"]\"],}}\r\n", "a b")
	f.Add("%YAML 1.2\n---\ntools: ~\n...\n", "true")
	f.Add("x: &x {}\ntools: *x", "é")
	f.Fuzz(func(t *testing.T, text, key string) {
		if !utf8.ValidString(text + key) {
			return
		}
		file, err := New("f.yaml", []byte(text))
		testkit.Check(t, err)
		if file.Add([]string{"tools"}, Scalar(key)+":\n  ask: true") != nil {
			if got, _ := file.Bytes(); string(got) != text {
				t.Fatalf("a failed edit made it %q", got)
			}
			return
		}
		file.Comment([]string{"tools", key}, text)
		written, err := file.Bytes()
		testkit.Check(t, err)
		again, err := New("f.yaml", written)
		testkit.Check(t, err)
		doc := yamldoc.Parse("f.yaml", again.Text())
		testkit.Check(t, doc.Err())
		tools := doc.Root.Value().(map[string]any)["tools"].(map[string]any)
		if !reflect.DeepEqual(tools[key], map[string]any{"ask": true}) {
			t.Fatalf("it is %q", written)
		}
	})
}
