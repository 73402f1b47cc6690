package clientconfig

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/jsonedit"
)

// Putting a file's servers behind a gate leaves a file that can be read, and undoing that gives back each entry.
func FuzzInstallAndUndo(f *testing.F) {
	f.Add(`{"mcpServers": {"a": {"command": "npx", "args": ["x"], "env": {"KEY": "${input:k}"}}, /* b */ "b": 1,}}`)
	f.Add("{\"servers\": {\n\t// one\n\t\"a b\": {\"url\": \"https://a.example/mcp\", \"headers\": {\"X\": \"y\"}}\n}}")
	f.Fuzz(func(t *testing.T, text string) {
		dir := testkit.Files(t, "mcp.json", text)
		t.Setenv("HOME", dir)
		path := filepath.Join(dir, "mcp.json")
		before, err := Open(path)
		if err != nil {
			return
		}
		if _, err := before.Servers(); err != nil {
			return
		}
		install(t, path)
		installed, _ := open(t, path)
		if len(installed.moves) == 0 {
			return
		}
		undo(t, path)
		after, _ := open(t, path)
		for _, m := range installed.moves {
			entry := append(slices.Clone(m.Section), m.Name)
			was, is := jsonedit.Member(before.Root, entry...), jsonedit.Member(after.Root, entry...)
			if is == nil || !bytes.Equal(jsonedit.Standard(was), jsonedit.Standard(is)) {
				t.Fatalf("%q is not back in %s", m.Name, after.Bytes())
			}
		}
	})
}
