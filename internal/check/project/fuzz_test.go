//go:build linux

package project

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// Whatever a file is called, Git's output is read as naming that file: first as untracked, then as clean, and then as
// changed.
func FuzzGitOutput(f *testing.F) {
	for _, name := range []string{" a -> b ", "\"a\n?? b\\", "-é\xff*"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		// Git refuses the names that some file system could take for .git.
		if strings.Contains(name, "/") || strings.Contains(strings.ToLower(name), "git") {
			return
		}
		t.Setenv("HOME", t.TempDir())
		t.Setenv("XDG_CONFIG_HOME", "")
		root, err := filepath.EvalSymlinks(t.TempDir())
		testkit.Check(t, err)
		path := root + "/" + name
		if os.WriteFile(path, []byte("first"), 0o600) != nil {
			return // no file can have that name
		}
		expect := func(what string, got []string, err error, want ...string) {
			t.Helper()
			if err != nil || !slices.Equal(got, want) {
				t.Fatalf("%s: got %q, want %q: %v", what, got, want, err)
			}
		}
		readStatus := func() (status, error) {
			r, err := openRepository(t.Context(), root, root)
			testkit.Check(t, err)
			defer r.close()
			return r.status()
		}

		testkit.Git(t, root, "init", "--quiet", "--template=")
		s, err := readStatus()
		if err != nil || len(s.clean)+len(s.dirty)+len(s.ignored) > 0 {
			t.Fatalf("an untracked file gives %+v: %v", s, err)
		}

		testkit.Git(t, root, "add", "--all")
		testkit.Git(t, root, "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "maintenance.auto=false",
			"commit", "--quiet", "--message=a")
		s, err = readStatus()
		expect("clean", slices.Collect(maps.Keys(s.clean)), err, path)
		expect("dirty", s.dirty, err)

		testkit.Check(t, os.WriteFile(path, []byte("the second"), 0o600))
		s, err = readStatus()
		expect("clean after a change", slices.Collect(maps.Keys(s.clean)), err)
		expect("dirty after a change", s.dirty, err, path)
	})
}
