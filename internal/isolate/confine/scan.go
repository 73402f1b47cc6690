package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/tollbar/tollbar/internal/text/glob"
)

// installedFolders hold other people's packages. They are large, and their keys are samples. They are known by name
// alone, since a program could add a marker file to any folder.
var installedFolders = []string{"node_modules", "site-packages", "__pycache__"}

// nameSet matches a name against many globs, most of which it rules out by one byte.
type nameSet struct {
	byFirst, byLast [256][]string
	others          []string
}

func (s *nameSet) add(pattern string) {
	first, last := pattern[0], pattern[len(pattern)-1]
	switch {
	case !glob.IsPattern(pattern[:1]):
		s.byFirst[first] = append(s.byFirst[first], pattern)
	case !glob.IsPattern(pattern[len(pattern)-1:]):
		s.byLast[last] = append(s.byLast[last], pattern)
	default:
		s.others = append(s.others, pattern)
	}
}

func (s *nameSet) has(name string) bool {
	return glob.MatchAny(s.byFirst[name[0]], name) || glob.MatchAny(s.byLast[name[len(name)-1]], name) ||
		glob.MatchAny(s.others, name)
}

// scanner searches folders, in parallel, for the paths that are known by their names.
type scanner struct {
	*Layout
	// names has the last part of each entry of the lists. Only a path with such a name is worth matching in full.
	names nameSet

	slots   chan struct{}
	running sync.WaitGroup
	mu      sync.Mutex
	found   []Rule
}

// scan finds the project's credential files, hook settings and repositories, and what the lists match in it.
func (l *Layout) scan() []Rule {
	s := &scanner{Layout: l, slots: make(chan struct{}, runtime.GOMAXPROCS(0))}
	lists := l.spec.Lists
	for _, entry := range slices.Concat(lists.Protected, lists.Secret, lists.Credentials, lists.HookSettings) {
		s.names.add(strings.ToLower(filepath.Base(strings.TrimSuffix(entry, "/**"))))
	}
	s.search(l.spec.Project)
	for _, entry := range slices.Concat(lists.Protected, lists.Secret) {
		if base, _, isDeep := strings.Cut(l.absolute(entry), "/**/"); isDeep && !within(base, l.spec.Project) {
			for _, dir := range l.expand([]string{base}) {
				s.search(realPath(dir))
			}
		}
	}
	// These may be other checkouts, and may be too large to search.
	nearby := slices.Concat([]string{l.spec.Home}, l.expand(lists.Writable), l.expand(lists.Readable))
	if l.repo.common != "" && l.repo.common != l.repo.dir {
		nearby = append(nearby, filepath.Dir(l.repo.common)) // the main work tree
	}
	for _, dir := range nearby {
		entries, _ := os.ReadDir(dir) // a file has none
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); !l.isHosts(path) {
				s.visit(path, entry)
			}
		}
	}
	s.running.Wait()
	return s.found
}

func (s *scanner) keep(rules ...Rule) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found = append(s.found, rules...)
}

func (s *scanner) search(dir string) {
	entries, err := os.ReadDir(dir)
	if os.IsPermission(err) { // its owner could open it again, inside
		s.keep(Rule{
			Path: dir, Access: Hidden, Why: "a folder that could not be searched for credentials. Make it readable",
		})
	}
	for _, entry := range entries {
		path := dir + "/" + entry.Name()
		if !s.visit(path, entry) {
			continue
		}
		select {
		case s.slots <- struct{}{}:
			s.running.Go(func() {
				s.search(path)
				<-s.slots
			})
		default:
			s.search(path)
		}
	}
}

// visit keeps the rules for one entry, and reports whether it is a folder to search.
func (s *scanner) visit(path string, entry fs.DirEntry) bool {
	name, lists := entry.Name(), s.spec.Lists
	mayBeListed := s.names.has(strings.ToLower(name))
	switch {
	case mayBeListed && lists.IsListedSecret(path):
		s.keep(Rule{Path: path, Access: Hidden, Why: inSecret})
		return false
	case (isNamedLikeCredentials(name) || mayBeListed && lists.IsSecret(path)) && s.holdsCredentials(path):
		s.keep(Rule{Path: path, Access: Hidden, Why: isCredential})
		return false
	case name == ".git":
		if filepath.Dir(path) != s.spec.Project {
			s.keep(repositoryRules(path)...)
		}
		return false
	case mayBeListed && lists.IsProtected(path):
		s.keep(Rule{Path: path, Access: Protected, Why: inProtected})
	case isSettings(path, name), mayBeListed && lists.IsHookSetting(path):
		s.keep(Rule{Path: path, Access: Protected, Why: isHookSettings})
	}
	return entry.IsDir() && !slices.Contains(installedFolders, name)
}
