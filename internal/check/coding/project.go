package coding

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/realpath"
)

// Project is the lists as they apply in one project. Its methods take paths in full, with links followed.
type Project struct {
	Root string
	// Lists are the policy's, with the entries of the project's own files. Only Hosts is not joined: use Reaches.
	Lists

	ownHosts [][]string // each file's list must have a host

	credentials, samples, hookSettings endings
	protected, secret                  places
}

// In returns the lists for the project at a root. The ProjectFile there tightens them, and so does each one above it,
// so that starting in a subfolder or a submodule skips none.
func (l *Lists) In(root string) (*Project, error) {
	p := &Project{Root: root, Lists: *l}
	p.credentials, p.samples, p.hookSettings = newEndings(l.Credentials), newEndings(l.Samples),
		newEndings(l.HookSettings)
	p.guard(l, root)
	for dir := root; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if !hasProjectFile(dir) {
			continue
		}
		own, err := readProjectFile(dir)
		if err != nil {
			return nil, err
		}
		p.Ask, p.Deny = slices.Concat(p.Ask, own.Ask), slices.Concat(p.Deny, own.Deny)
		p.Protected, p.Secret = slices.Concat(p.Protected, own.Protected), slices.Concat(p.Secret, own.Secret)
		p.guard(own, dir)
		if own.Hosts != nil {
			p.ownHosts = append(p.ownHosts, own.Hosts)
		}
	}
	return p, nil
}

// hasProjectFile reports whether a folder has a ProjectFile. A socket is only the placeholder by which `tollbar run`
// keeps one from being made.
func hasProjectFile(dir string) bool {
	info, err := os.Lstat(filepath.Join(dir, ProjectFile))
	return err == nil && info.Mode().Type() != fs.ModeSocket
}

// guard adds the protected and the secret files of some lists, whose relative entries start from dir.
func (p *Project) guard(l *Lists, dir string) {
	p.protected = append(p.protected, newGuardedPlaces(l.Protected, dir)...)
	p.secret = append(p.secret, newGuardedPlaces(l.Secret, dir)...)
}

// IsSecret reports whether a file may not be read: it is under `secret`, or it is named like a credential file.
func (p *Project) IsSecret(path string) bool { return p.secret.has(path) || p.isCredential(path) }

func (p *Project) isCredential(path string) bool {
	return p.credentials.has(path) && !p.samples.has(path)
}

// IsListedSecret reports whether a path is under `secret`, whatever it is named like.
func (p *Project) IsListedSecret(path string) bool { return p.secret.has(path) }

// IsSample reports whether a path is under `samples`, and so holds no credentials.
func (p *Project) IsSample(path string) bool { return p.samples.has(path) }

// IsProtected reports whether a file is under `protected`.
func (p *Project) IsProtected(path string) bool { return p.protected.has(path) }

// IsHookSetting reports whether a file says which hooks a host runs, or is a project's own file.
func (p *Project) IsHookSetting(path string) bool {
	return p.hookSettings.has(path) || strings.EqualFold(filepath.Base(path), ProjectFile)
}

// LimitsHosts reports whether the policy or the project lists the only hosts that may be reached.
func (p *Project) LimitsHosts() bool { return len(p.Hosts)+len(p.ownHosts) > 0 }

// Reaches reports whether `hosts` lets a host be reached at a port. It lets every host unless LimitsHosts.
func (p *Project) Reaches(host, port string) bool {
	return listsHost(p.Hosts, host, port) &&
		all(p.ownHosts, func(own []string) bool { return listsHost(own, host, port) })
}

// home returns the user's home folder with links followed, or "".
func home() string {
	dir, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	dir, _ = realpath.Resolve(dir, "")
	return dir
}
