package coding

import (
	"cmp"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/realpath"
)

// These stand in a cause for what is unknown until the command runs.
const (
	unknownHost = "?"
	unknownFile = "/?"
)

// riskyEffects holds the effects that are concerns by themselves, each with its words.
var riskyEffects = map[string]string{
	"discards-history":       "drops commits, branches or stashes",
	"publishes":              "publishes something",
	"uploads":                "sends files to another machine",
	"changes-remote":         "changes something in a service or on another machine",
	"changes-infrastructure": "deploys, or changes infrastructure",
	"destroys-data":          "destroys stored data",
	"changes-data":           "changes stored data",
	"changes-system":         "changes this machine beyond the project",
	"stops-processes":        "ends processes that may be the user's",
	"reveals-secrets":        "prints credentials",
	"starts-agent":           "starts another agent",
}

// checkEffects raises the concerns that the tables' knowledge of a command gives.
func (r *review) checkEffects(c *command) {
	for _, e := range c.causes {
		switch {
		case e.effect == "reaches-host":
			r.checkReached(c, e)
		case e.effect == "deletes", e.effect == "discards-work":
			r.checkLosses(c, e)
		case c.isAllowed, isLocalRequest(e):
		case e.effect == "changes-data" && among(c.program, "sqlite3 duckdb"): // an edit of a file, and judged as one
		case e.effect == "unknown" && c.unknown == "":
			r.add(unknownPart, toAllow(c), "what %s does is unknown until it runs", quoted(e.word))
		case riskyEffects[e.effect] != "":
			r.add(e.effect, toAllow(c), "%s %s", quoted(e.word), riskyEffects[e.effect])
		}
	}
}

// isLocalRequest reports whether an effect only sends something to a server on this machine, as a test of one does.
func isLocalRequest(e cause) bool {
	isLoopback := func(host string) bool {
		ip, err := netip.ParseAddr(host)
		return host == "localhost" || err == nil && (ip.IsLoopback() || ip.IsUnspecified())
	}
	return len(e.hosts) > 0 && all(e.hosts, isLoopback) && !strings.Contains(strings.ToUpper(e.word), "DELETE")
}

// checkReached checks the hosts that a command reaches, at each port that its words give them.
func (r *review) checkReached(c *command, e cause) {
	words := strings.ToLower(strings.Join(c.args, " "))
	for _, host := range e.hosts {
		for _, rest := range strings.Split(words, host)[1:] {
			rest, hasPort := strings.CutPrefix(strings.TrimPrefix(rest, "]"), ":")
			port := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))]
			if !hasPort || port == "" {
				port = "443"
			}
			r.checkHost(c.name, host, port)
		}
		if !strings.Contains(words, host) {
			r.checkHost(c.name, host, "443")
		}
	}
}

func (r *review) checkHost(by, host, port string) {
	switch {
	case !r.LimitsHosts():
	case host == unknownHost:
		r.add(unlistedHost, Remedy{}, "it is not plain which host %s would reach, and only those under `hosts` may be",
			quoted(by))
	case !r.Reaches(host, port):
		r.add(unlistedHost, addTo("hosts", host), "%s is not listed under `hosts`", quoted(host))
	}
}

// checkLosses checks each path that a command deletes or reverts.
func (r *review) checkLosses(c *command, e cause) {
	how := removes
	if e.effect == "discards-work" || !among(c.program, movers) {
		how = clears
	}
	for _, path := range e.paths {
		if path != unknownFile {
			r.uses = append(r.uses, use{path: path, how: how, by: c})
		}
		if !c.isAllowed {
			r.checkLoss(e.word, path, e.part, toAllow(c))
		} else if e.part == project.Untracked {
			r.checkUnsavedGate(e.word, path)
		}
	}
}

// checkUnsavedGate guards the policy and the project's file against a command that takes away what is not committed.
func (r *review) checkUnsavedGate(word, folder string) {
	own, _ := r.gateFiles()
	for _, file := range append(own, filepath.Join(r.root, ProjectFile)) {
		if realpath.Within(file, folder) && !r.isDisposable(file, project.Everything) {
			r.add(gateFile, Remedy{}, "%s may take away %s, which is not committed", quoted(word), r.shown(file))
		}
	}
}

func (r *review) checkLoss(word, path string, part project.Part, remedy Remedy) {
	switch {
	case r.count(lostWork) > 0: // one is enough, and each look at the files costs
	case path == unknownFile:
		r.add(lostWork, remedy, "%s deletes or reverts files that are unknown until it runs", quoted(word))
	case !r.isDisposable(path, part):
		r.add(lostWork, remedy, "%s may lose the user's work in %s", quoted(word), r.shown(path))
	}
}

func (r *review) isDisposable(path string, part project.Part) bool {
	isDisposable, err := r.Disposable(project.Query{Path: path, Dir: r.Cwd, Part: part})
	r.err = cmp.Or(r.err, err)
	return isDisposable
}

// checkUnnamedChanges guards protected files against the commands that change files which they do not name.
func (r *review) checkUnnamedChanges(c *command) {
	args := c.args
	if c.program == "git" {
		args = gitCommand(args)
	}
	isGit := func(subcommands string) bool {
		return c.program == "git" && len(args) > 0 && among(args[0], subcommands)
	}
	isDry := slices.ContainsFunc(args, func(arg string) bool {
		return among(arg, "--check --stat --numstat --dry-run --cached")
	})
	switch {
	case (isGit("apply am") || c.program == "patch") && !c.isAllowed && (!isDry || slices.Contains(args, "--apply")):
		if found := r.protected.findIn(r.root); found != nil {
			r.add(unknownPart, toAllow(c), "a patch may change %s, which is protected", r.shown(found[0]))
		}
	case isGit("stash") && (len(args) == 1 || isOption(args[1]) || among(args[1], "push save")) &&
		!slices.Contains(args, "--"):
		r.checkStash(c, args)
	}
}

// checkStash checks a stash of the whole work tree, which reverts each file that has changes.
func (r *review) checkStash(c *command, args []string) {
	isGiven := func(option string) bool { return hasOption(args, option) }
	if slices.ContainsFunc([]string{"-u", "-a", "--include-untracked", "--all"}, isGiven) {
		r.checkUnsavedGate("git stash", r.root)
	}
	for _, path := range r.protected.findIn(r.root) {
		if !r.isDisposable(path, project.Tracked) {
			r.add(protectedFile, Remedy{}, "`git stash` may revert the user's changes to %s, which is protected",
				r.shown(path))
		}
	}
}
