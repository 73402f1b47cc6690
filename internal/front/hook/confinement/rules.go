package confinement

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/tollbar/tollbar/internal/front/hook/hostconfig"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/isolate/confine"
	"github.com/tollbar/tollbar/internal/state/store"
)

// gateRules protects the policy and the program, and hides the state, with those of the user's other policies.
func gateRules(g *gate.Instance) (rules []confine.Rule) {
	protected, secret := g.OwnFiles()
	if sibling, err := store.Locate("", "any"); err == nil {
		secret = append(secret, filepath.Dir(sibling))
	}
	add := func(paths []string, r confine.Rule) {
		for _, path := range paths {
			r.Path, _ = filepath.Abs(path) // there is a working folder
			rules = append(rules, r)
		}
	}
	add(protected, confine.Rule{
		Access: confine.Protected, Why: "part of the policy or the gate. Only you can change it, from outside",
	})
	add(secret, confine.Rule{
		Access: confine.Hidden, IsFolder: true, Why: "where the gate keeps its state or keys. " +
			"Use `tollbar` from outside",
	})
	return rules
}

// hostRules opens an agent's working folders, closes its settings, and puts the hook in.
func hostRules(launch *hostconfig.Launch) (rules []confine.Rule) {
	for _, path := range launch.Writable {
		r := confine.Rule{
			Path: filepath.Clean(path), Access: confine.Writable, IsFolder: true,
			Why: "a working folder of " + launch.Host,
		}
		if !strings.HasSuffix(path, "/") {
			// Such a file has settings among its notes, as ~/.claude.json has servers to start.
			r.Access, r.IsFolder, r.Why = confine.Scratch, false, "a copy, whose changes are lost at the end"
			r.Content, _ = os.ReadFile(path)
			if r.Content == nil {
				r.Content = []byte("{}\n")
			}
		}
		rules = append(rules, r)
	}
	for _, path := range launch.Kept {
		rules = append(rules, confine.Rule{
			Path: path, Access: confine.Writable, Why: "a working file of " + launch.Host,
		})
	}
	if launch.TokenFile != "" {
		r := confine.Rule{Path: launch.TokenFile, Access: confine.Scratch, Sync: launch.SyncTokens}
		r.Why = "a copy, of whose changes only renewed tokens are kept"
		r.Content, _ = os.ReadFile(r.Path) // without it, the file stays read-only
		if r.Content != nil {
			rules = append(rules, r)
		}
	}
	for _, path := range launch.Private {
		rules = append(rules, confine.Rule{Path: path, Access: confine.Private, IsFolder: true, IsMade: true,
			Why: "an empty folder, since " + launch.Host + " runs what is in the real one"})
	}
	settings := "among the settings of " + launch.Host + ". Only you can change it, from outside"
	for _, path := range launch.ReadOnly {
		isFolder := strings.HasSuffix(path, "/")
		rules = append(rules, confine.Rule{
			Path: filepath.Clean(path), Access: confine.Protected, IsFolder: isFolder, Why: settings,
		})
	}
	for path, content := range launch.Files {
		rules = append(rules, confine.Rule{Path: path, Access: confine.Protected, Content: content, Why: settings})
	}
	return rules
}

// programRules keeps in sight a program that is installed in a temporary folder, with the packages beside it.
func programRules(command []string) (rules []confine.Rule) {
	for i, word := range command {
		target, _ := filepath.EvalSymlinks(word) // only a path has one
		for _, path := range []string{word, target} {
			if before, _, found := strings.Cut(path, "/node_modules/"); found {
				path = before + "/node_modules"
			} else if i > 0 {
				continue
			} else if word != target && path == word {
				path = filepath.Dir(path) // which has the link
			}
			if filepath.IsAbs(path) {
				rules = append(rules, confine.Rule{Path: path, Access: confine.Readable, Why: "part of the program"})
			}
		}
	}
	return rules
}
