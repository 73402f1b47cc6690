package coding

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/check/realpath"
	"github.com/tollbar/tollbar/internal/text/hint"
)

// The kinds of concern, beside the effects in riskyEffects.
const (
	unknownTool     = "unknown-tool"
	unnamedFile     = "unnamed-file"
	secretFile      = "secret-file"
	gateFile        = "gate-file"
	selfApproval    = "self-approval"
	protectedFile   = "protected-file"
	deniedCommand   = "denied-command"
	askedCommand    = "asked-command"
	unlistedHost    = "unlisted-host"
	outsideProject  = "outside-project"
	lostWork        = "lost-work"
	changedSettings = "changed-settings"
	unknownPart     = "unknown-part"
)

// Kinds returns every kind of concern.
func Kinds() []string {
	kinds := []string{
		unknownTool, unnamedFile, secretFile, gateFile, selfApproval, protectedFile, deniedCommand, askedCommand,
		unlistedHost, outsideProject, lostWork, changedSettings, unknownPart,
	}
	for effect := range riskyEffects {
		kinds = append(kinds, effect)
	}
	slices.Sort(kinds)
	return kinds
}

// Concern is one reason not to let a call run unseen.
type Concern struct {
	Kind string
	Text string // a clause that names the word or the path, such as "`git push` publishes"
	Remedy
}

// Remedy is the edit of the policy that would end a concern. It is zero if there is none.
type Remedy struct {
	List string // its name under `vars`, if the edit is to a list
	Edit string // such as `add "git push" to vars.allow`
}

func addTo(list, entry string) Remedy {
	return Remedy{list, fmt.Sprintf("add %q to vars.%s", entry, list)}
}

func takeFrom(list, entry string) Remedy {
	return Remedy{list, fmt.Sprintf("take %q out of vars.%s", entry, list)}
}

// Foreign is what the policy makes of a tool that is not a host's own.
type Foreign struct {
	Unknown string // why nothing bounds what it does, or ""
	Changes bool   // it may change what it names
}

// Call is a call to review.
type Call struct {
	Tool, Hook string // Hook is the host's name, if it is known
	Args       map[string]any
	Foreign    Foreign

	Cwd, Root  string
	PolicyDir  string
	GateFiles  []string
	Spend      func(paths int)                     // is told of the work before it is done, and panics to end it
	Shell      func(line, dir string) (any, error) // reads the call's line, as shell.Read does
	Disposable func(project.Query) (bool, error)
	// NoteSearch is told whether a search matches a value in a credential file.
	// It reports whether the session may learn that.
	NoteSearch func(matches bool) (mayTell bool, err error)
	// IsHidden reports whether the host is confined so that it cannot read a file.
	IsHidden func(path string) bool
}

// review is the work on one call.
type review struct {
	Call
	*Project
	root     string
	concerns []Concern
	err      error

	uses      []use
	folders   []string // that relative paths may start from
	runsIn    []string // those of them that a search may start from
	temporary places
}

// ToolConcerns returns the concerns that a tool's name gives, for which no file is looked at. It also reports whether
// those are all that its call can have.
func ToolConcerns(c Call) (concerns []Concern, areAll bool) {
	kind, why := kindOf(c.Tool), c.Foreign.Unknown
	switch {
	case kind == runsShell && !isShellCall(c):
		why = "it runs no shell's line here"
	case c.Tool == "ExitWorktree" && c.Args["discard_changes"] == true:
		return []Concern{{Kind: lostWork, Text: "`discard_changes` drops the work in the worktree"}}, true
	case kind != notAHostTool, why == "":
		return nil, kind == harmless
	}
	edit := fmt.Sprintf("list %q under `tools`, with its `effect`, or with {} to let every call run", c.Tool)
	text := fmt.Sprintf("the policy cannot tell what %s would do, since %s", quoted(c.Tool), why)
	if kind == runsShell {
		edit = ""
	}
	return []Concern{{unknownTool, text, Remedy{Edit: edit}}}, kind == runsShell
}

// Review returns the concerns about the files, commands and hosts of a call.
func (l *Lists) Review(c Call) ([]Concern, error) {
	r := &review{Call: c, root: c.Root}
	if c.Root == project.NoRoot && c.Cwd == "" { // the host names no folder
		r.root = r.resolve(c.PolicyDir, "")
	}
	var err error
	if r.Project, err = l.In(r.root); err != nil {
		return nil, err
	}
	// A policy beside the project's root, or above it, may have been written with its own folder in mind.
	if dir := r.resolve(c.PolicyDir, ""); dir != r.root &&
		(realpath.Within(dir, r.root) || realpath.Within(r.root, dir)) {
		r.guard(l, dir)
	}
	switch kind := kindOf(c.Tool); kind {
	case runsShell:
		r.readShellCall()
	case fetches:
		r.readFetch()
	case notAHostTool:
		r.readForeign("", c.Args)
	default:
		r.readFileCall(kind)
	}
	r.checkUses()
	return r.concerns, r.err
}

// maxConcerns is how many are kept of one kind, since a line can name thousands of files.
const maxConcerns = 10

func (r *review) add(kind string, remedy Remedy, format string, args ...any) {
	c := Concern{kind, fmt.Sprintf(format, args...), remedy}
	if r.count(kind) < maxConcerns && !slices.Contains(r.concerns, c) {
		r.concerns = append(r.concerns, c)
	}
}

func (r *review) count(kind string) (n int) {
	for _, c := range r.concerns {
		if c.Kind == kind {
			n++
		}
	}
	return n
}

// resolve returns a path in full. If that fails, the review does.
func (r *review) resolve(path, base string) string {
	r.Spend(1)
	full, err := realpath.Resolve(path, base)
	r.err = cmp.Or(r.err, err)
	return full
}

// short spells a path as an entry of a list would: from the root, from the home folder, or in full.
func (r *review) short(path string) string {
	relative, err := filepath.Rel(r.root, path)
	if err == nil && realpath.Within(path, r.root) {
		return filepath.ToSlash(relative)
	}
	if dir := home(); len(dir) > 1 && realpath.Within(path, dir) {
		return "~" + filepath.ToSlash(path[len(dir):])
	}
	return path
}

// shown is short, for a sentence.
func (r *review) shown(path string) string {
	if path == r.root {
		return "the project's folder"
	}
	return quoted(r.short(path))
}

func quoted(text string) string {
	return "`" + hint.Printable(hint.Clip(strings.ReplaceAll(text, "\n", " "), 300)) + "`"
}
