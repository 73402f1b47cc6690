package hostconfig

import (
	"reflect"
	"testing"
)

// An edit of Codex's settings sets the value, or else leaves the text alone.
func FuzzTOML(f *testing.F) {
	f.Add("# mine\r\n[projects.\"/a b\"]\r\ntrust_level = 'no'\r\n", "/a b")
	f.Add("projects = {a = {x = 1}}", "a")
	f.Add("note = \"\"\"\n[projects.a]\n\"\"\"", "a")
	f.Fuzz(func(t *testing.T, text, project string) {
		values, err := parseTOML(text)
		if err != nil {
			return
		}
		file := &tomlFile{text: text, values: values}
		if file.set([]string{"projects", project}, "trust_level", "trusted") != nil {
			if file.text != text {
				t.Fatalf("a failed edit made it %q", file.text)
			}
			return
		}
		got, err := parseTOML(file.text)
		if err != nil || valueAt(got, "projects", project, "trust_level") != "trusted" {
			t.Fatalf("it is %q (%v)", file.text, err)
		}
		delete(got, "projects")
		delete(values, "projects")
		if !reflect.DeepEqual(got, values) {
			t.Fatalf("another setting has changed: %q", file.text)
		}
	})
}
