package confinement

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/isolate/confine"
)

// Explain says what the program may do with a variable, a host or a path. A word that could be a host or a file that
// does not exist gets both answers, unless such a file would simply be writable.
func (p *Plan) Explain(subject string) string {
	name := strings.TrimPrefix(subject, "$")
	if _, isSet := os.LookupEnv(name); isSet || name != subject {
		if slices.Contains(p.removedVariables(), name) {
			return fmt.Sprintf("%s is removed from the environment. To pass it on, add --keep-env %s.", name, name)
		}
		return name + " is passed on, if it is set."
	}
	path := subject
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path+"/", "~/") {
		path = home + path[1:]
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(p.dir, path)
	}
	_, missing := os.Lstat(path)
	isAllowed, noHost := p.Hosts.Allows(subject)
	isURL := strings.Contains(subject, "://")
	mayBeHost := strings.ContainsAny(subject[1:], ".:") && !strings.Contains(subject, "/") &&
		subject[0] != '.' && missing != nil
	if noHost != nil || !isURL && !mayBeHost {
		return p.Layout.Explain(path)
	}
	ofHost := subject + " may be reached, unless its name resolves to a private address."
	if !isAllowed {
		ofHost = subject + " cannot be reached. To allow it, add the host to `hosts`, " +
			"with its port if it is on this machine."
	}
	if isURL || strings.Contains(subject, ":") || p.Layout.AccessTo(path) == confine.Writable {
		return ofHost
	}
	return ofHost + " As a file, " + p.Layout.Explain(path)
}

// Describe returns a line for each path, host and removed variable.
func (p *Plan) Describe() []string {
	lines := p.Layout.Describe()
	for _, host := range p.Hosts {
		lines = append(lines, fmt.Sprintf("%-9s  %s", "host", host))
	}
	for _, name := range p.removedVariables() {
		lines = append(lines, fmt.Sprintf("%-9s  $%s", "removed", name))
	}
	return lines
}

func (p *Plan) removedVariables() (names []string) {
	for _, pair := range os.Environ() {
		if !slices.ContainsFunc(p.env, func(kept string) bool { return nameOf(kept) == nameOf(pair) }) {
			names = append(names, nameOf(pair))
		}
	}
	slices.Sort(names)
	return names
}
