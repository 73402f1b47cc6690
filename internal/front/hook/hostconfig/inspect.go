package hostconfig

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/jsonedit"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// Installation is what one settings file has of our hook.
type Installation struct {
	Path   string
	Global bool
	// Again is the command that installs it again with the same flags.
	Again string
	// Faults let calls go unjudged. Doubts may.
	Faults, Doubts []string
	// Gaps are ways to start the host that skip the hook.
	Gaps []string
	// Command is set only if the line before a tool is exactly what Install writes for it.
	// The file may be a stranger's, so no other line is fit to run.
	Command *Command
}

// Inspect finds our hook in the user's settings and the project's. It runs nothing.
func (h *Host) Inspect() (found []Installation) {
	for _, path := range h.paths() {
		f, err := h.Open(path)
		user, _ := h.Path(true)
		in := Installation{Path: path, Global: path == user}
		if err != nil && bytes.Contains(f.Original, []byte("hook "+h.Name)) {
			in.Faults = []string{err.Error()}
		} else if err != nil || !f.inspect(&in) {
			continue
		}
		found = append(found, in)
	}
	return found
}

// Test sends a test event through an installation, if that is safe, and reports whether a gate answered.
// If not, it adds the reason to the faults or the doubts. OwnState is the state that the user has named.
func (h *Host) Test(ctx context.Context, in *Installation, ownState string) (answered bool) {
	if in.Command == nil {
		return false
	}
	c := *in.Command
	server, state := c.Flags["server"], c.Flags["state"]
	// A cloned project could name a server of its own, and be sent a token, a password or any file.
	reachesOut := server != "" || store.IsPostgres(state) && state != ownState
	_, err := os.Stat(c.Program)
	switch {
	case err != nil:
		in.Faults = append(in.Faults, c.Program+" is missing, so every call is refused; run "+in.Again)
	case !filepath.IsAbs(c.Program) || !isOwnProgram(c.Program):
		in.Doubts = append(in.Doubts,
			"it runs "+c.Program+", which is not this program, so it is not tested; "+
				"if you trust that one, run its `doctor`")
	case reachesOut && !in.Global:
		in.Doubts = append(in.Doubts, "it would send credentials to "+cmp.Or(server, store.Describe(state))+
			", so it is not tested; if you trust that, this tests it: "+in.Again)
	default:
		// A path such as /proc/self/exe would name another program to the shell.
		if c.Program, err = OwnProgram(); err == nil {
			err = h.Prove(ctx, c)
		}
		if err != nil {
			in.Faults = append(in.Faults, err.Error())
		}
		return err == nil
	}
	return false
}

// paths lists the settings files. A later one overrides an earlier.
func (h *Host) paths() (all []string) {
	for _, global := range []bool{true, false} {
		if path, err := h.Path(global); err == nil {
			all = append(all, path)
		}
	}
	if path, err := filepath.Abs(h.local); err == nil && h.local != "" {
		all = append(all, path)
	}
	return slices.Compact(all)
}

func (f *File) inspect(in *Installation) (isInstalled bool) {
	h, counts := f.host, map[string]int{}
	installed, isInstalled := f.Installed()
	in.Again = h.installLine(installed, in.Global)
	again := f.advice(installed)
	if f.isAltered {
		in.Faults = []string{
			"its code is not what install writes, and OpenCode skips a plugin that fails to load" + again,
		}
		return true
	} else if !isInstalled {
		return false
	}
	in.Gaps = f.Gaps()
	for _, list := range jsonedit.Members(jsonedit.Member(f.Root, h.section)) {
		name := jsonedit.Text(&list.Name)
		for _, item := range jsonedit.Items(&list.Value) {
			for _, entry := range h.entries(item) {
				c, isOurs := h.commandOf(entry)
				if !isOurs {
					continue
				}
				counts[name]++
				for _, fault := range h.faults(item, entry, c) {
					in.Faults = append(in.Faults, name+" "+fault+again)
				}
				line := strings.TrimPrefix(jsonedit.Text(jsonedit.Member(entry, h.commandKey)), h.guard)
				switch moment := slices.Index(h.events, name); {
				case moment < 0 || name == "" || counts[name] > 1:
					in.Doubts = append(in.Doubts, name+" has an entry too many, so a call may be counted twice"+again)
				case line != h.line(c, moment) || jsonedit.Member(entry, "args") != nil:
					in.Doubts = append(in.Doubts,
						name+" has a command that install did not write, so it is not tested"+again)
				case moment == beforeTool:
					in.Command = &c
				}
			}
		}
	}
	for _, name := range h.events {
		if name != "" && counts[name] == 0 {
			in.Faults = append(in.Faults, name+" has no hook"+again)
		}
	}
	in.Faults, in.Doubts = append(in.Faults, f.Switches()...), append(in.Doubts, f.Doubts()...)
	return true
}

func (h *Host) faults(item, entry *hujson.Value, c Command) (faults []string) {
	if matcher := jsonedit.Text(jsonedit.Member(item, "matcher")); !slices.Contains([]string{"", "*", ".*"}, matcher) {
		faults = append(faults, fmt.Sprintf("sees only the tools that match %.40q", matcher))
	}
	if h.failClosed.name != "" && !equals(jsonedit.Member(entry, h.failClosed.name), h.failClosed.value) {
		faults = append(faults, fmt.Sprintf("lacks %q: %s", h.failClosed.name, encode(h.failClosed.value)))
	}
	if jsonedit.Kind(jsonedit.Member(entry, "async")) == 't' || jsonedit.Member(entry, "if") != nil {
		faults = append(faults, `has "async" or "if", so the host does not always wait for it`)
	}
	timeout := h.defaultTimeout.Seconds()
	if v := jsonedit.Member(entry, h.timeoutKey); jsonedit.Kind(v) == '0' {
		timeout = v.Value.(hujson.Literal).Float() * h.unit.Seconds()
	}
	if timeout < (c.timeout() + time.Second).Seconds() {
		faults = append(faults,
			fmt.Sprintf("needs a %q above the hook's own %s", h.timeoutKey, hint.Duration(c.timeout())))
	}
	return faults
}

// Switches names the settings, in this file or the host's others, that turn our hook off.
func (f *File) Switches() (off []string) {
	h, inForce := f.host, map[string]string{}
	for _, path := range f.switchPaths() {
		other, err := f, error(nil)
		if path != f.Path {
			other, err = h.Open(path)
		}
		if err != nil {
			continue
		}
		for pointer, offWhen := range h.switches {
			if v := other.Root.Find(pointer); v != nil {
				delete(inForce, pointer)
				if equals(v, offWhen) {
					inForce[pointer] = fmt.Sprintf("%s is %v in %s, which turns the hook off; remove that",
						pointer[1:], offWhen, path)
				}
			}
		}
		if slices.ContainsFunc(jsonedit.Items(other.Root.Find("/hooksConfig/disabled")),
			func(v *hujson.Value) bool { return jsonedit.Text(v) == ownName }) {
			off = append(off,
				fmt.Sprintf("hooksConfig/disabled has %q in %s, which turns the hook off; remove that", ownName, path))
		}
	}
	return slices.AppendSeq(off, maps.Values(inForce))
}

// switchPaths lists the files whose switches apply to this one. A later one overrides an earlier.
func (f *File) switchPaths() (all []string) {
	if !f.host.ownFile {
		return f.host.paths()
	}
	folders, _ := f.host.folders() // without them, there are no settings either
	for _, path := range f.host.switchFiles {
		if inside, isUsers := strings.CutPrefix(path, "~/"); isUsers {
			all = append(all, filepath.Join(folders["OWN"], inside))
		} else {
			all = append(all, filepath.Join(repositoryOf(projectFolder()), path))
		}
	}
	return append(all, f.Path)
}

// Doubts says why the host might not read this file, or might report a call twice.
func (f *File) Doubts() (doubts []string) {
	h, odd := f.host, ""
	if bytes.HasPrefix(f.Original, []byte(textfile.BOM)) {
		odd = "a byte order mark"
	} else if hasTrailingComma(f.Root) {
		odd = "a trailing comma"
	} else if !h.comments && !f.Root.IsStandard() {
		odd = "comments"
	}
	if odd != "" {
		doubts = append(doubts,
			fmt.Sprintf("the file has %s, so %s may not read it; see that it lists the hook", odd, h.Name))
	}
	return append(doubts, f.doubles()...)
}

// doubles names the other files from which one host would run a second hook of ours.
func (f *File) doubles() (doubts []string) {
	for _, path := range f.host.paths() {
		if path != f.Path && f.host.isIn(path) {
			doubts = append(doubts, "it is in "+path+" too, so a call may be counted twice; uninstall one")
		}
	}
	claude, _ := Find("claude-code") // both are known
	copilot, _ := Find("copilot")
	user, _ := claude.Path(true)
	// Copilot reads only the project's.
	shared := slices.DeleteFunc(claude.paths(), func(path string) bool { return path == user })
	other, paths := claude, shared
	if f.host.Name == claude.Name && slices.Contains(shared, f.Path) {
		other, paths = copilot, copilot.paths()
	} else if f.host.Name != copilot.Name {
		return doubts
	}
	for _, path := range paths {
		if other.isIn(path) {
			doubts = append(doubts, "Copilot CLI runs the hook in "+path+
				" too, and gives no call ids, so each of its calls is counted twice; uninstall one")
		}
	}
	return doubts
}

func (h *Host) isIn(path string) bool {
	f, err := h.Open(path)
	if err != nil {
		return false
	}
	_, is := f.Installed()
	return is
}

func hasTrailingComma(root *hujson.Value) bool {
	for v := range root.All() {
		if all := jsonedit.Items(v); len(all) > 0 && all[len(all)-1].AfterExtra != nil {
			return true
		}
	}
	return false
}
