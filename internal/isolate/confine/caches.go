package confine

import (
	"path/filepath"
	"slices"
)

// cache is a folder that a toolchain must be able to write.
type cache struct {
	variable string
	// home is its place below the home folder, or "" if that is within another cache.
	home string
}

var caches = []cache{
	{"XDG_CACHE_HOME", ".cache"}, // Go's builds, pip, uv, Yarn, Deno, Composer and many more
	{"GOPATH", "go"},
	{"npm_config_cache", ".npm"},
	{"CARGO_HOME", ".cargo"},
	{"GRADLE_USER_HOME", ".gradle"},
	{"NUGET_PACKAGES", ".nuget/packages"},
	{"BUN_INSTALL_CACHE_DIR", ".bun/install/cache"},
	{"YARN_GLOBAL_FOLDER", ".yarn/berry"},
	{"PNPM_HOME", ".local/share/pnpm"},
	{"", ".m2"},
	{"GOCACHE", ""},
	{"GOMODCACHE", ""},
	{"PIP_CACHE_DIR", ""},
	{"UV_CACHE_DIR", ""},
	{"YARN_CACHE_FOLDER", ""},
	{"NPM_CONFIG_CACHE", ""},
	{"CARGO_TARGET_DIR", ""},
	{"CCACHE_DIR", ""},
}

// pathOf returns where a cache is, or "".
func (l *Layout) pathOf(c cache) string {
	set := filepath.SplitList(getenv(l.spec.Env, c.variable))
	switch {
	case len(set) > 0 && filepath.IsAbs(set[0]):
		return set[0]
	case len(set) > 0 || c.home == "":
		return ""
	}
	return filepath.Join(l.spec.Home, c.home)
}

// cacheRules lets the program use what is in each cache, and add to it for this run only. Whatever it could store
// there, a build outside would later run.
func (l *Layout) cacheRules() (rules []Rule) {
	for _, c := range caches {
		path := l.pathOf(c)
		// GOPATH is sometimes the home folder itself.
		if path != "" && !within(l.spec.Home, realPath(path)) {
			rules = append(rules, Rule{Path: path, Access: Scratch,
				Why: "a cache, whose changes are lost at the end. To keep them, add it to `writable`"})
		}
	}
	return rules
}

// isWritableCache reports whether a rule would keep what is written to the user's cache.
// Hosts unpack their own code there.
func (l *Layout) isWritableCache(r Rule) bool {
	dir := l.pathOf(caches[0])
	return r.Access == Writable && dir != "" && within(r.Path, dir)
}

// cacheVariables moves each cache that the program could not write into its temporary folder.
func (l *Layout) cacheVariables() (env []string) {
	for _, c := range caches {
		path := l.pathOf(c)
		if path == "" || c.variable == "" {
			continue
		}
		if !slices.Contains([]Access{Scratch, Writable}, l.ruleFor(realPath(path)).Access) {
			env = append(env, c.variable+"=/tmp/.cache/"+c.variable)
		}
	}
	return env
}

// isInCache reports whether a real path is below a cache, as a program from `go install` is.
func (l *Layout) isInCache(path string) bool {
	return slices.ContainsFunc(l.rules, func(r Rule) bool { return r.Access == Scratch && within(path, r.Path) })
}
