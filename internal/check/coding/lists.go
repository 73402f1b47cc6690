// Package coding finds what is of concern in a coding agent's call, by the plain lists of the coding preset. It knows
// the hosts' tools, and which files, commands and hosts a call touches. The preset's rules give each concern a verdict.
package coding

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// Lists holds the lists under a policy's `vars`, as they are written.
type Lists struct {
	// Commands, as words with globs.
	Allow, Ask, Deny []string
	// Paths. A relative one starts from the project's root.
	Readable, Writable, Protected, Secret []string
	// Hosts, if it is not empty, has the only hosts that may be reached.
	Hosts []string

	// The ends of paths, which match in any folder.
	Credentials  []string // may not be read
	Samples      []string // are no credentials, whatever Credentials says
	HookSettings []string // may not be changed

	Temporary  []string // folders for scratch files
	Toolchains []string // folders of installed programs and libraries, which may be read
}

// list describes one of the Lists.
type list struct {
	name     string
	entries  *[]string
	check    func(entry string) error
	tightens bool // an entry can only forbid more
}

func (l *Lists) all() []list {
	return []list{
		{"allow", &l.Allow, checkAllowed, false},
		{"ask", &l.Ask, checkCommand, true},
		{"deny", &l.Deny, checkCommand, true},
		{"readable", &l.Readable, checkPath, false},
		{"writable", &l.Writable, checkPath, false},
		{"protected", &l.Protected, checkPath, true},
		{"secret", &l.Secret, checkPath, true},
		{"hosts", &l.Hosts, checkHost, true},
		{"credentials", &l.Credentials, checkPath, false},
		{"samples", &l.Samples, checkPath, false},
		{"hook_settings", &l.HookSettings, checkPath, false},
		{"temporary", &l.Temporary, checkPath, false},
		{"toolchains", &l.Toolchains, checkPath, false},
	}
}

// ListNames returns the names that the lists have under `vars`.
func ListNames() (names []string) {
	for _, list := range new(Lists).all() {
		names = append(names, list.name)
	}
	return names
}

// ReadLists reads the lists from a policy's `vars`, and reports each mistake at its node.
func ReadLists(vars *yamldoc.Node) *Lists {
	l := new(Lists)
	for _, list := range l.all() {
		list.read(vars.Get(list.name))
	}
	return l
}

func (l list) read(n *yamldoc.Node) {
	if n == nil || n.IsNull() {
		return
	}
	if !n.IsList() {
		n.Fail("`%s` is a list; write its entries between [ and ]", l.name)
		return
	}
	for _, item := range n.List() {
		if !item.IsText() {
			item.Fail("an entry of `%s` is one text; put it in quotes", l.name)
			continue
		}
		entry := item.Value().(string)
		if err := l.check(entry); err != nil {
			item.Fail("in `%s`, %v", l.name, err)
			continue
		}
		*l.entries = append(*l.entries, entry)
	}
}

// ProjectFile is the file in a project's root by which the project tightens the policy.
const ProjectFile = ".tollbar.yaml"

// readProjectFile returns the lists of a project's own file. It may come from a stranger's repository,
// so it can hold only lists that forbid, and no variable is expanded in it.
func readProjectFile(root string) (*Lists, error) {
	own := new(Lists)
	file := filepath.Join(root, ProjectFile)
	// An error could quote what a link leads to.
	if info, err := os.Lstat(file); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("the user must make %s a plain file, and no link or folder", file)
	}
	doc, err := yamldoc.Read(file)
	if err != nil {
		return nil, fmt.Errorf("the user must correct the project's file: %w", err)
	}
	lists := own.all()
	for _, f := range doc.Root.Fields(yamldoc.Keys{"version", "vars"})["vars"].Pairs() {
		i := slices.IndexFunc(lists, func(l list) bool { return l.name == f.Name && l.tightens })
		if i < 0 {
			f.Key.Fail("a project can only tighten the policy, with `ask`, `deny`, `protected`, `secret` and `hosts`; "+
				"take `%s` out, or move it to the policy", f.Name)
			continue
		}
		lists[i].read(f.Value)
	}
	if err := doc.Err(); err != nil {
		return nil, fmt.Errorf("the user must correct the project's file: %w", err)
	}
	return own, nil
}
