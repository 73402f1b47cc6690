package confine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/isolate/confine/helper"
	"github.com/tollbar/tollbar/internal/text/glob"
)

// maxRules bounds the mounts of a run. bubblewrap takes 9,000 arguments, and slows with the square of its mounts.
const maxRules = 1000

// privateFolders are replaced by empty ones.
var privateFolders = []string{"/tmp", "/var/tmp", "/run/user"}

// Layout is the file system as a confined program will see it. Making one changes nothing on disk.
type Layout struct {
	spec    Spec
	program string // this one, which is also the init
	// rules have real paths, and each comes after those above it.
	rules []Rule
	// links are the symbolic links that lead to a protected path, and that the program could otherwise replace.
	links []string
	// absent are the credential files that are to be hidden if they appear.
	absent []string
	// roots are the real paths of what is writable.
	roots []string
	repo  repository
}

// Plan finds what is to be writable, protected and hidden.
func Plan(spec Spec) (*Layout, error) {
	spec.Project, spec.Home, spec.Dir = realPath(spec.Project), realPath(spec.Home), realPath(spec.Dir)
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l := &Layout{spec: spec, program: realPath(program), repo: findRepository(spec.Project)}
	wanted := slices.Concat(l.openRules(), slices.DeleteFunc(slices.Clone(spec.Rules), l.isWritableCache))
	for _, r := range wanted {
		if r.Access == Writable {
			l.roots = append(l.roots, realPath(r.Path))
		}
	}
	found := make(chan []Rule)
	go func() { found <- l.scan() }()
	ofGit, err := l.gitRules()
	wanted = slices.Concat(wanted, ofGit, <-found, l.closedRules())
	if err != nil {
		return nil, err
	}
	for _, r := range wanted {
		if err := l.add(r); err != nil {
			return nil, err
		}
	}
	l.settle()
	l.addMirrors()
	if len(l.rules) > maxRules {
		return nil, fmt.Errorf("%d paths would be protected or hidden, and the limit is %d; list whole folders in "+
			"`protected` and `secret`, or list sample keys in `samples`", len(l.rules), maxRules)
	}
	if r := l.ruleFor(spec.Project); r.Access != Writable {
		return nil, fmt.Errorf("the project %s cannot be made writable, since %s is %s", spec.Project, r.Path, r.Why)
	}
	return l, nil
}

// openRules returns what is writable, and what must stay readable below a private folder.
func (l *Layout) openRules() []Rule {
	rules := []Rule{{Path: l.spec.Project, Access: Writable, Why: "the project"}}
	for _, dir := range privateFolders {
		rules = append(rules,
			Rule{Path: dir, Access: Private, Why: "a private folder, which starts empty and is lost " +
				"at the end. To see what is in the real one, add its path to `readable` or `writable`"})
	}
	if l.repo.common != "" {
		rules = append(rules, Rule{Path: l.repo.common, Access: Writable, Why: "the project's Git repository"})
	}
	for _, path := range l.expand(l.spec.Lists.Writable) {
		rules = append(rules, Rule{Path: path, Access: Writable, IsFolder: true, Why: "in `writable`"})
	}
	programs := filepath.SplitList(getenv(l.spec.Env, "PATH"))
	for _, path := range slices.Concat(l.expand(l.spec.Lists.Readable), programs, []string{l.spec.Home, l.spec.Dir}) {
		if filepath.IsAbs(path) {
			rules = append(rules, Rule{Path: path, Access: Readable, Why: outsideProject})
		}
	}
	return append(rules, l.cacheRules()...)
}

const outsideProject = "outside the project. To change it, add it to `writable`"

// closedRules returns the protected and hidden paths that are known without a search of the project.
func (l *Layout) closedRules() []Rule {
	rules := []Rule{{Path: l.program, Access: Protected, Why: "Tollbar itself"}}
	for _, path := range l.expand(l.spec.Lists.Protected) {
		rules = append(rules, Rule{Path: path, Access: Protected, IsFolder: isInMissingFolder(path), Why: inProtected})
	}
	for _, path := range l.expand(l.spec.Lists.Secret) {
		rules = append(rules, Rule{Path: path, Access: Hidden, IsFolder: isInMissingFolder(path), Why: inSecret})
	}
	return slices.Concat(rules, l.credentialRules(), l.settingsRules())
}

// isInMissingFolder reports whether a path's placeholder must be a folder. Git takes a folder with only a socket for
// an empty one, which `git stash -u` and `git clean` would fail to remove.
func isInMissingFolder(path string) bool { return !realpath.Exists(filepath.Dir(path)) }

const (
	inProtected = "in `protected`. To change it, take it out of that list"
	inSecret    = "in `secret`. To read it, take it out of that list"
)

// absolute returns an entry of a list in full. A folder's contents, as in dir/* or dir/**, stand for the folder.
func (l *Layout) absolute(entry string) string {
	entry = strings.TrimSuffix(strings.TrimSuffix(entry, "/**"), "/*")
	if entry == "~" || strings.HasPrefix(entry, "~/") {
		return filepath.Join(l.spec.Home, entry[1:])
	}
	return from(l.spec.Project, entry)
}

// expand returns the paths that a list names. Here a * stays within a name; scan finds the deeper matches.
func (l *Layout) expand(list []string) (paths []string) {
	literal := strings.NewReplacer(`\`, `\\`, `[`, `\[`)
	for _, entry := range list {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		path := l.absolute(entry)
		if !glob.IsPattern(path) {
			paths = append(paths, path)
			continue
		}
		matches, _ := filepath.Glob(literal.Replace(path)) // what is left of the syntax cannot be malformed
		paths = append(paths, matches...)
	}
	return paths
}

// rootOf returns the outermost writable folder that holds a real path, or "".
func (l *Layout) rootOf(path string) (root string) {
	for _, r := range l.roots {
		if within(path, r) && (root == "" || len(r) < len(root)) {
			root = r
		}
	}
	return root
}

func (l *Layout) isWritable(path string) bool { return l.rootOf(path) != "" }

// privateFolderOf returns the private folder that a real path is below, or "".
func privateFolderOf(path string) string {
	for _, dir := range privateFolders {
		if path != dir && within(path, dir) {
			return dir
		}
	}
	return ""
}

// add resolves a rule's path, and keeps the rule if it changes anything.
func (l *Layout) add(r Rule) error {
	at, err := resolve(r.Path)
	if err != nil {
		// The program could undo whatever is in the way, such as a folder's mode.
		if r.Access >= Writable && l.isWritable(at.path) {
			return fmt.Errorf("%s cannot be confined: %w", r.Path, err)
		}
		return nil
	}
	planted := slices.DeleteFunc(at.links, func(link string) bool { return !l.isWritable(link) })
	isClosed := r.Access >= Protected
	if isClosed {
		l.links = append(l.links, planted...)
	} else if len(planted) > 0 && r.Access == Writable && !l.isSpelledOut(at.path) {
		return fmt.Errorf("%s would be writable, but %s is a symbolic link that an agent could have made; "+
			"if you mean %s, put that in `writable`", r.Path, planted[0], at.path)
	} else if len(planted) > 0 {
		return nil
	}
	if at.isBlocked { // the file must stay, or a folder could take its place
		r.Access, r.Content = Protected, nil
		if !isClosed {
			return nil
		}
	}
	r.Path = at.path
	r.isPlaceholder = at.info == nil || helper.IsPlaceholder(at.path, at.info)
	r.missing = at.info == nil || r.isPlaceholder && !at.info.IsDir()
	if !r.missing {
		r.IsFolder = at.info.IsDir()
	}
	if r.blank == nil && !within(r.Path, l.spec.Project) { // an agent outside may read it, and no Git will list it
		r.blank = append([]byte{}, emptySettings(r.Path)...)
	}
	if r.Access == Protected && r.Content == nil && !l.isWritable(r.Path) && (r.missing || !l.isInCache(r.Path)) {
		r.Access = Readable // it is read-only as it is, and need only stay in sight
	}
	if l.isNeeded(r) {
		l.rules = append(l.rules, r)
	} else if r.Access == Hidden {
		l.absent = append(l.absent, r.Path)
	}
	return nil
}

// isSpelledOut reports whether a real path is writable by a name that has no link in it.
func (l *Layout) isSpelledOut(path string) bool {
	named := append(l.expand(l.spec.Lists.Writable), l.spec.Project)
	return slices.ContainsFunc(named, func(root string) bool { return within(path, root) })
}

func (l *Layout) isNeeded(r Rule) bool {
	switch {
	case r.Content != nil:
		return true
	case r.Access == Writable:
		return l.rootOf(r.Path) == r.Path
	case r.Access == Readable:
		return !r.missing && !l.isWritable(r.Path) && privateFolderOf(r.Path) != ""
	case r.Access == Private && r.missing:
		return r.IsMade || l.isWritable(r.Path)
	case r.Access == Scratch:
		return !r.missing && !l.isWritable(r.Path)
	case r.Access == Hidden && r.missing:
		return l.isWritable(r.Path) && r.Why != isCredential
	}
	return !r.missing || r.Access == Protected
}

// settle sorts the rules, and drops each that another overrides or makes needless.
func (l *Layout) settle() {
	order := func(r Rule) string { return strings.ReplaceAll(r.Path, "/", "\x00") }
	slices.SortStableFunc(l.rules, func(a, b Rule) int {
		return cmp.Or(strings.Compare(order(a), order(b)), cmp.Compare(b.Access, a.Access),
			len(b.Content)-len(a.Content))
	})
	all := slices.CompactFunc(l.rules, func(a, b Rule) bool { return a.Path == b.Path })
	l.rules = nil
	for _, r := range all {
		above := l.ruleFor(r.Path)
		isOverridden := above.Access >= Protected && r.Access <= above.Access
		isRepeated := above.Path != "" && above.Access == r.Access && !r.isMirrored
		if r.Content != nil || r.isMirrored || !isOverridden && !isRepeated {
			l.rules = append(l.rules, r)
		}
	}
	slices.Sort(l.links)
	l.links = slices.DeleteFunc(slices.Compact(l.links), func(link string) bool {
		return l.ruleFor(link).Access != Writable
	})
}

// addMirrors makes room for each new file that is to be seen in a read-only folder.
func (l *Layout) addMirrors() {
	for _, r := range slices.Clone(l.rules) {
		if r.Content == nil || !r.missing || l.isWritable(r.Path) {
			continue
		}
		dir := filepath.Dir(r.Path)
		for !realpath.Exists(dir) {
			dir = filepath.Dir(dir)
		}
		above := l.ruleFor(dir)
		if above.Access != Readable && above.Access != Protected {
			continue
		}
		l.rules = slices.DeleteFunc(l.rules, func(r Rule) bool { return r.Path == dir })
		above.Path, above.IsFolder, above.isMirrored = dir, true, true
		l.rules = append(l.rules, above)
		l.settle()
	}
}

// ruleFor returns the rule that decides a real path.
func (l *Layout) ruleFor(path string) Rule {
	for _, r := range slices.Backward(l.rules) {
		if within(path, r.Path) {
			return r
		}
	}
	return Rule{Access: Readable, Why: outsideProject}
}

// pinned returns the writable folders above protected paths and copied files, deepest first. Renaming one would free
// the path's name.
func (l *Layout) pinned() (dirs []string) {
	paths := slices.Clone(l.links)
	for _, r := range l.rules {
		if r.Access >= Protected || r.Content != nil {
			paths = append(paths, r.Path)
		}
	}
	for _, path := range paths {
		root := l.rootOf(path)
		for dir := filepath.Dir(path); root != "" && len(dir) > len(root); dir = filepath.Dir(dir) {
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	slices.Reverse(dirs)
	return slices.Compact(dirs)
}

// lookPath finds a program that is to run outside. It skips what a confined program could have written, such as
// a virtual environment in the project.
func (l *Layout) lookPath(name string) (string, error) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err == nil && filepath.IsAbs(dir) && !l.isWritable(realPath(dir)) && !l.isWritable(realPath(path)) {
			return path, nil
		}
	}
	return "", errors.New(name + " is not on PATH")
}
