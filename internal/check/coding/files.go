package coding

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/realpath"
)

// This file holds what a call does to files against the lists of paths.

// checkUses checks each file of a call.
func (r *review) checkUses() {
	if r.err != nil || len(r.uses) == 0 {
		return
	}
	var gate, around []string
	if slices.ContainsFunc(r.uses, func(u use) bool { return u.how >= mayChange }) {
		gate, around = r.gateFiles()
	}
	var outside []use
	for _, u := range r.uses {
		r.Spend(1)
		r.checkSecret(u)
		r.checkGate(u, gate, around)
		r.checkProtected(u)
		r.checkSettings(u)
		if !realpath.Within(u.path, r.root) && (u.by == nil || !u.by.mayGoOutside && !isElsewhere(u)) {
			outside = append(outside, u)
		}
	}
	r.checkOutside(outside)
}

func (r *review) checkSecret(u use) {
	if u.how == lists || u.how == clears && !r.IsSecret(u.path) {
		return
	}
	for _, path := range spellings(u.path) {
		i := slices.IndexFunc(r.secret, func(p place) bool { return p.has(path) })
		switch {
		case i >= 0:
			r.add(secretFile, takeFrom("secret", r.secret[i].entry), "%s is listed under `secret`", r.shown(u.path))
			return
		case r.isCredential(path) && (u.by == nil || !isCopyOfSample(u.by) || u.how == reads):
			r.add(secretFile, addTo("samples", r.short(u.path)), "%s may hold credentials", r.shown(u.path))
			return
		}
	}
	// A copy into the project names its folder too.
	if !u.isDeep || realpath.Within(r.root, u.path) {
		return
	}
	if found := r.secret.findIn(u.path); found != nil {
		r.add(secretFile, Remedy{}, "%s holds %s, which is listed under `secret`", r.shown(u.path), r.shown(found[0]))
	}
}

// spellings returns a path, and if it is a search's glob, the shortest names that it matches.
func spellings(path string) []string {
	if !strings.ContainsAny(path, "*{") {
		return []string{path}
	}
	bare := filepath.Clean(strings.ReplaceAll(path, "*", ""))
	before, rest, _ := strings.Cut(bare, "{")
	choices, after, _ := strings.Cut(rest, "}")
	all := []string{path}
	for choice := range strings.SplitSeq(choices, ",") {
		all = append(all, before+choice+after)
	}
	if strings.Contains(after, "{") {
		all = append(all, spellings(after)...)
	}
	return all
}

// gateFiles returns the gate's own files, and those with the hook settings whose folders must stay in place.
func (r *review) gateFiles() (own, around []string) {
	for _, file := range r.GateFiles {
		own = append(own, r.resolve(file, ""))
	}
	return own, append(slices.Clip(own), filepath.Join(r.root, ".github", "hooks"), filepath.Join(home(), ".claude"),
		filepath.Join(home(), ".config", "opencode"))
}

func (r *review) checkGate(u use, own, around []string) {
	switch {
	case u.how < mayChange:
	case slices.ContainsFunc(own, func(file string) bool { return realpath.Within(u.path, file) }):
		r.add(gateFile, Remedy{}, "%s is one of Tollbar's own files", r.shown(u.path))
	case r.IsHookSetting(u.path):
		r.add(gateFile, Remedy{}, "%s says how the agent is guarded", r.shown(u.path))
	case u.how == removes &&
		slices.ContainsFunc(around, func(file string) bool { return realpath.Within(file, u.path) }):
		r.add(gateFile, Remedy{}, "%s holds Tollbar's own files or hook settings", r.shown(u.path))
	}
}

func (r *review) checkProtected(u use) {
	if u.how < mayChange || r.protected == nil {
		return
	}
	found := []string{u.path}
	if !r.IsProtected(u.path) {
		if u.how == mayChange || u.how == changes && (u.by == nil || !among(u.by.program, "cp rsync git")) {
			return
		}
		found = r.protected.findIn(u.path)
	}
	if found == nil {
		return
	}
	remedy := Remedy{}
	if i := slices.IndexFunc(r.protected, func(p place) bool { return p.has(found[0]) }); i >= 0 {
		remedy = takeFrom("protected", r.protected[i].entry)
	}
	isUnsure := u.how == mayChange || u.how == clears && u.by.program != "git" && found[0] != u.path
	switch {
	case isUnsure && u.by.isAllowed:
	case isUnsure:
		r.add(unknownPart, toAllow(u.by), "%s may change %s, which is protected", quoted(u.by.name), r.shown(found[0]))
	case found[0] == u.path:
		r.add(protectedFile, remedy, "%s is protected", r.shown(u.path))
	default:
		r.add(protectedFile, remedy, "%s holds %s, which is protected", r.shown(u.path), r.shown(found[0]))
	}
}

// checkSettings guards the files that make Git or a host run programs later.
func (r *review) checkSettings(u use) {
	names, remedy := parts(strings.ToLower(u.path)), Remedy{}
	if u.how < mayChange || len(names) == 0 || u.by != nil && u.by.isAllowed {
		return
	}
	if u.by != nil {
		remedy = toAllow(u.by)
	}
	switch {
	case among(names[len(names)-1], "mcp.json .mcp.json"):
		r.add(changedSettings, remedy, "%s says which MCP servers are started", r.shown(u.path))
	case u.how >= changes && slices.Contains(names, ".git") && !r.isTemporary(u.path):
		r.add(changedSettings, remedy, "%s is one of Git's own files", r.shown(u.path))
	}
}

// checkOutside checks the files that are not in the project.
func (r *review) checkOutside(uses []use) {
	uses = slices.DeleteFunc(uses, func(u use) bool { return u.path == unknownFile || r.isTemporary(u.path) })
	if len(uses) == 0 {
		return
	}
	hostReadable, hostWritable := workingFolders()
	writable := newPlaces(slices.Concat(r.Writable, hostWritable), r.root)
	readable := newPlaces(slices.Concat(r.Readable, r.Toolchains, hostReadable), r.root)
	for _, u := range uses {
		entry, isReadable := r.short(u.path), readable.has(u.path)
		switch {
		case writable.has(u.path), isReadable && u.how <= reads:
		case r.root == project.NoRoot:
			r.add(outsideProject, Remedy{},
				"%s is in no project, since the session began in the home folder or above it", r.shown(u.path))
		case isReadable:
			r.add(outsideProject, addTo("writable", entry), "%s may only be read, and the call may change it",
				r.shown(u.path))
		case u.how <= reads:
			r.add(outsideProject, addTo("readable", entry), "%s is outside the project", r.shown(u.path))
		default:
			r.add(outsideProject, addTo("writable", entry), "%s is outside the project", r.shown(u.path))
		}
	}
}

// isTemporary reports whether a path is scratch space. If the project or the home folder is somewhere in /tmp/x, the
// rest of /tmp/x is none: someone works there.
func (r *review) isTemporary(path string) bool {
	if r.temporary == nil {
		r.temporary = newPlaces(append(slices.Clip(r.Temporary), os.TempDir()), r.root)
	}
	return slices.ContainsFunc(r.temporary, func(p place) bool {
		if !p.has(path) || p.base == filepath.Dir(p.base) || p.base == home() {
			return false
		}
		below := parts(path[len(p.base):])
		if len(below) == 0 {
			return true
		}
		top := filepath.Join(p.base, below[0])
		return !realpath.Within(r.root, top) && !realpath.Within(home(), top)
	})
}

// isUsers reports whether a path is in the project or the home folder.
func (r *review) isUsers(path string) bool {
	return realpath.Within(path, r.root) || realpath.Within(path, cmp.Or(home(), r.root))
}
