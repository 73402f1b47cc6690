package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/policy/settings"
)

const (
	shell    = "/bin/sh"
	python   = "/usr/bin/python3"
	nobody   = 65534
	tmpSize  = 16 << 20
	maxOpen  = 256
	maxLinks = 40 // symbolic links in one path
)

// view is the file system that a script sees, by paths inside the sandbox.
type view struct {
	binds map[string]string // to the host's paths
	links map[string]string
	files map[string][]byte
}

// interpreter returns the command that is given the script's path.
func (s *Settings) interpreter() ([]string, error) {
	if s.Language != settings.Python && s.Language != settings.Shell {
		return nil, fmt.Errorf("there is no language %q; use %s or %s", s.Language, settings.Python, settings.Shell)
	}
	if s.Root != "" {
		root, err := os.Stat(s.Root)
		if host, _ := os.Stat("/"); err != nil || os.SameFile(root, host) || s.find(shell) == "" {
			return nil, fmt.Errorf("%s cannot be the root; name a folder that holds a system of its own, with %s",
				s.Root, shell)
		}
	}
	switch {
	case len(s.Interpreter) > 0:
		name := s.Interpreter[0]
		if s.Root == "" && s.find(name, "/usr/bin/"+name, "/bin/"+name) == "" {
			return nil, fmt.Errorf("there is no interpreter %s in /usr/bin; "+
				"install it there, or set `root` to a folder that has it", name)
		}
		return s.Interpreter, nil
	case s.Language == settings.Shell:
		return []string{cmp.Or(s.find("/bin/bash"), shell)}, nil
	}
	path := s.find(python, "/usr/local/bin/python3")
	if path == "" {
		return nil, fmt.Errorf("there is no %s; run `apt install python3`, or set `root` to a folder that has it",
			filepath.Join(s.Root, python))
	}
	return []string{path, "-I", "-B", "-u"}, nil // unbuffered, so that a kill loses no output
}

// find returns the first of some programs that the sandbox would have.
func (s *Settings) find(paths ...string) string {
	for _, path := range paths {
		if dir := filepath.Dir(path); s.Root == "" && dir != "/usr/bin" && dir != "/bin" {
			continue
		}
		if _, err := os.Lstat(filepath.Join(s.Root, path)); err == nil {
			return path
		}
	}
	return ""
}

func (s *Settings) script() string {
	if s.Language == settings.Shell {
		return "/script/main.sh"
	}
	return "/script/main.py"
}

func (s *Settings) view(job Job) (*view, error) {
	v := &view{
		binds: map[string]string{}, links: map[string]string{}, files: map[string][]byte{s.script(): []byte(job.Code)},
	}
	for name, content := range job.Files {
		v.files["/input/"+name] = content
	}
	if s.Root != "" {
		return v, v.showRoot(s.Root)
	}
	libraries := matching("/usr/lib/*-linux-gnu*", "/lib/*-linux-gnu*")
	if len(libraries) == 0 { // this system keeps them among other things
		libraries = []string{"/usr/lib", "/lib"}
	}
	v.show(append(libraries, matching("/usr/lib64", "/lib64", "/lib/ld-*")...)...)
	if s.Language == settings.Shell || len(s.Interpreter) > 0 {
		v.show("/usr/bin", "/bin", "/usr/bin/awk", "/usr/bin/which") // Debian links those two through /etc
	}
	if len(s.Interpreter) > 0 {
		v.show(s.find(s.Interpreter[0], "/usr/bin/"+s.Interpreter[0]))
	}
	if s.Language == settings.Python {
		v.show(append(matching("/usr/lib/python3.*"), python)...)
	}
	v.show(shell, "/usr/share/zoneinfo") // without the zones, a shell takes each for UTC and says nothing
	return v, nil
}

func matching(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, _ := filepath.Glob(pattern) // the patterns are sound
		paths = append(paths, found...)
	}
	return paths
}

// showRoot shows a folder's entries one by one, so that no mount point is made in it.
func (v *view) showRoot(root string) error {
	root, err := filepath.Abs(root)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		inside, path := "/"+entry.Name(), filepath.Join(root, entry.Name())
		if slices.Contains([]string{"/proc", "/sys", "/dev", "/tmp", "/input", "/script"}, inside) {
			continue
		}
		if target, err := os.Readlink(path); err == nil {
			v.links[inside] = target
		} else if entry.IsDir() || entry.Type().IsRegular() {
			v.binds[inside] = path
		}
	}
	return err
}

// show adds those of the host's paths that exist, with the links that lead to them.
// Folders must come before what they hold.
func (v *view) show(paths ...string) {
	for _, path := range paths {
		if _, err := os.Stat(path); err != nil {
			continue
		}
		at, rest := "/", strings.Split(path, "/")
		for links := 0; len(rest) > 0 && links < maxLinks; {
			next := filepath.Join(at, rest[0])
			target, err := os.Readlink(next)
			rest = rest[1:]
			if err != nil {
				at = next
				continue
			}
			links++
			if !v.shows(next) {
				v.links[next] = target
			}
			rest = append(strings.Split(target, "/"), rest...)
			if filepath.IsAbs(target) {
				at = "/"
			}
		}
		if len(rest) == 0 && !v.shows(at) {
			v.binds[at] = at
		}
	}
}

func (v *view) shows(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if v.binds[path] != "" {
			return true
		}
	}
	return false
}
