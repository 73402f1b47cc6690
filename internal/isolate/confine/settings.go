package confine

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/coding"
	"github.com/tollbar/tollbar/internal/isolate/confine/helper"
)

const isHookSettings = "where the gate's or an agent's settings are kept. Only you can change it, from outside"

// projectSettings are where each host looks in a project for hooks, plugins and servers to start. All hosts' are
// protected, since the user may start any of them later. A folder's name ends in a slash.
var projectSettings = []string{
	".claude/", ".codex/", ".cursor/", ".gemini/", ".agents/", ".opencode/", ".github/hooks/", ".github/copilot/",
	".mcp.json", "opencode.json", "opencode.jsonc", "tollbar.yaml", coding.ProjectFile,
}

// homeSettings are the same below the home folder. They matter if `writable` has a folder above them.
var homeSettings = []string{
	".claude/", ".claude.json", ".codex/", ".cursor/", ".gemini/", ".copilot/", ".config/opencode/",
	".opencode/", ".agents/",
}

// isSettings reports whether a path, which ends in name, is one of projectSettings. Policies in other folders are
// left out, since they govern nothing until someone starts there.
func isSettings(path, name string) bool {
	if name[0] != '.' && !strings.HasPrefix(name, "opencode.") && name != "hooks" && name != "copilot" {
		return false // most names, and quickly
	}
	return slices.ContainsFunc(projectSettings, func(s string) bool {
		return strings.HasSuffix(path, "/"+strings.TrimSuffix(s, "/"))
	})
}

// settingsRules protects the hosts' settings, whether or not they exist, in the project's folder and in each below it
// down to where the program starts.
func (l *Layout) settingsRules() (rules []Rule) {
	protect := func(path, name string) {
		rules = append(rules, Rule{
			Path: path, Access: Protected, Why: isHookSettings, IsFolder: strings.HasSuffix(name, "/"),
		})
	}
	dirs := []string{l.spec.Project}
	for dir := l.spec.Dir; dir != l.spec.Project && within(dir, l.spec.Project); dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
	}
	for _, dir := range dirs {
		for _, name := range projectSettings {
			protect(filepath.Join(dir, name), name)
		}
	}
	for _, name := range homeSettings {
		for _, path := range l.homePaths(name) {
			if !l.isHosts(path) && l.isWritable(realPath(path)) {
				protect(path, name)
			}
		}
	}
	return rules
}

// isHosts reports whether a path is one that the agent being started works in, and so has rules of its own.
func (l *Layout) isHosts(path string) bool {
	return slices.ContainsFunc(l.spec.Rules, func(r Rule) bool { return r.Path == path && r.Access < Protected })
}

// emptySettings returns what the program reads in place of a protected file that does not exist. Hosts stop at
// settings that they cannot parse. Git stops at a .git that is an empty file, so for that it is nil.
func emptySettings(path string) []byte {
	name := filepath.Base(path)
	isJSON := strings.HasSuffix(name, ".json") || strings.HasSuffix(name, ".jsonc")
	switch {
	case name == ".git":
		return nil
	case isJSON && strings.Contains(name, "mcp"):
		return []byte(helper.NoServers)
	case isJSON:
		return []byte(helper.EmptyObject)
	}
	return []byte{}
}
