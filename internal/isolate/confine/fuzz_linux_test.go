package confine

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// The folder of core.hooksPath is protected whatever it is called, and no other setting's text can add a path.
func FuzzGitSettings(f *testing.F) {
	f.Add("hooks", "a")
	f.Add("a\nb \"c\" ", "\ncore.hookspath\n/other")
	f.Add("\xff#;\\", "")
	f.Fuzz(func(t *testing.T, name, other string) {
		// Git keeps no carriage return in a value that it does not quote.
		if strings.ContainsAny(name, "/\r") || strings.Contains(name+other, "\x00") || len(name+other) > 4096 {
			return
		}
		t.Setenv("HOME", t.TempDir())
		t.Setenv("XDG_CONFIG_HOME", "")
		t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
		project, folder := realPath(t.TempDir()), "my-"+name
		testkit.Git(t, project, "init", "--quiet", "--template=")
		testkit.Git(t, project, "config", "a.note", other)
		testkit.Git(t, project, "config", "core.hooksPath", folder)
		l := &Layout{repo: findRepository(project)}
		rules, err := l.configuredRules()
		testkit.Check(t, err)
		var got []string
		for _, r := range rules {
			if r.Access == Protected {
				got = append(got, r.Path)
			}
		}
		want := []string{filepath.Join(project, ".git", "config"), filepath.Join(project, folder)}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
