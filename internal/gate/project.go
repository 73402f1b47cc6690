package gate

import (
	"cmp"
	"errors"

	"github.com/tollbar/tollbar/internal/check/expr"
	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/session"
	"github.com/tollbar/tollbar/internal/state/store"
)

// projectState is what a call knows of its session's project, and will store of it.
type projectState struct {
	root     string         // the session's, or the one that this call gives it; "" if there is none yet
	files    *project.Files // nil until it is needed
	scope    *expr.Scope
	call     *project.Call // nil until it is needed
	lines    int           // how many of shell()'s results it was made from
	step     *project.Step
	snapshot *project.Snapshot // if it has changed
	isPast   bool              // the call is long over, so the files say nothing of it

	searchesCredentials bool
	credentialMatches   int // that this call adds to its session's
}

// await follows the commit. A call's answer waits for it.
func (p *projectState) await() {
	if p.step != nil {
		p.step.Await()
	}
}

var errFilesNotRecorded = &factError{"the files as they were then are not in the ledger", errNotRecorded}

// rootFor returns the root that an event would give a session which has none, or "" if it gives none.
func (g *Gate) rootFor(e *event.Event) string {
	if g.Policy.UsesRoot && e.Host.Root != "" {
		return e.Host.Root
	}
	if !g.Policy.UsesRoot || e.Cwd == "" || g.machine.Blind != nil {
		return ""
	}
	return project.Root(e.Cwd)
}

// tracksFiles reports whether sessions keep what disposable() needs.
func (g *Gate) tracksFiles() bool { return g.Policy.UsesDisposable && g.machine.Blind == nil }

// findRoot finds the session's root. Every call does so, whether or not its rules read it, since the first one fixes
// it.
func (c *call) findRoot() error {
	w := &c.inputs
	w.project.scope = &c.scope
	if !c.policy.UsesRoot {
		return nil
	}
	if err := w.watchSession(); err != nil {
		return err
	}
	w.project.root = w.session.Root
	if w.project.root == "" {
		w.project.root = c.gate.rootFor(c.event)
	}
	return nil
}

// Root answers session.root.
func (w *evalInputs) Root() (string, error) {
	w.noted().Root = cmp.Or(w.project.root, project.NoRoot)
	return w.read.Root, nil
}

// openFiles opens the session's files. At its first call, that takes the snapshot.
func (w *evalInputs) openFiles() error {
	if w.project.files != nil {
		return nil
	}
	activity, err := session.ReadActivity(w.state, w.event)
	if err != nil {
		return w.check(err)
	}
	load := func() (*project.Snapshot, error) {
		snapshot, err := session.ReadSnapshot(w.state, w.event)
		return snapshot, w.check(err)
	}
	w.project.files, err = project.Open(w.ctx, cmp.Or(w.project.root, project.NoRoot), activity, load)
	return err
}

// Disposable answers disposable().
func (w *evalInputs) Disposable(q project.Query) (bool, error) {
	if w.project.isPast {
		return false, errFilesNotRecorded
	}
	if err := w.openFiles(); err != nil {
		return false, err
	}
	answer, err := w.project.files.Disposable(q, w.callOnFiles())
	if err == nil {
		w.noted().Disposable = append(w.noted().Disposable,
			ledger.Disposable{Path: q.Path, Part: string(q.Part), Is: answer})
	}
	return answer, err
}

// maxCredentialMatches is how often a session may learn that a search matches a value in a credential file.
// Guessing a value letter by letter takes more than one match.
const maxCredentialMatches = 1

// NoteSearch counts a search that matches such a value, and reports whether the session may still learn if one does.
func (w *evalInputs) NoteSearch(matches bool) (mayTell bool, err error) {
	if err := w.watchSession(); err != nil {
		return false, err
	}
	p := &w.project
	p.searchesCredentials = true
	mayTell = w.session.CredentialMatches+p.credentialMatches < maxCredentialMatches
	if mayTell && matches {
		p.credentialMatches++
	}
	return mayTell, nil
}

// IsHidden reports whether the host is confined so that it cannot read a file.
func (w *evalInputs) IsHidden(path string) bool {
	return w.event.Host.IsHidden != nil && w.event.Host.IsHidden(path)
}

// watchFiles looks at the project just before a call may run, for what later calls will ask of disposable().
func (c *call) watchFiles() error {
	p := &c.inputs.project
	if !c.gate.tracksFiles() || c.isDenied() && p.files == nil {
		return nil
	}
	if err := c.inputs.openFiles(); err != nil {
		return err
	}
	var call project.Call
	if !c.isDenied() {
		call = c.inputs.callOnFiles()
	}
	step, snapshot, err := p.files.Before(call)
	p.step, p.snapshot = &step, snapshot
	return err
}

// callOnFiles returns what the call may do to files. The lines that rules have read say it best.
func (w *evalInputs) callOnFiles() project.Call {
	p := &w.project
	lines := p.scope.Lines()
	if p.call != nil && p.lines == len(lines) {
		return *p.call
	}
	p.lines = len(lines)
	if lines != nil {
		p.call = new(project.ShellCall(lines))
	} else {
		p.call = new(project.ToolCall(w.event.Tool, p.scope.Args, w.event.Cwd))
	}
	return *p.call
}

// keepProject stores the session's root, and what the call has found of its files.
func (c *call) keepProject(tx store.Tx, current *session.Session, record int64, runs bool) error {
	p := &c.inputs.project
	err := current.FixRoot(tx, c.event, p.root)
	if p.credentialMatches > 0 {
		current.CredentialMatches += p.credentialMatches
		err = errors.Join(err, current.Save(tx, c.event))
	}
	if p.snapshot != nil {
		err = errors.Join(err, current.KeepSnapshot(tx, c.event, p.snapshot))
	}
	if err != nil || p.step == nil {
		return err
	}
	return session.ChangeActivity(tx, c.event, func(a *project.Activity) bool {
		return a.Add(*p.step, record, runs, c.delegatedToHost)
	})
}

// noteUsersTurn fixes the session's root at a prompt, and notes that the user may have changed files.
func (g *Gate) noteUsersTurn(tx store.Tx, e *event.Event, root string) error {
	if err := session.NoteRoot(tx, e, root); err != nil || !g.tracksFiles() {
		return err
	}
	return session.ChangeActivity(tx, e, func(a *project.Activity) bool {
		a.Prompt()
		return true
	})
}

// endRun notes that the result's call changes no more files.
func (r *result) endRun(tx store.Tx) error {
	if !r.gate.tracksFiles() {
		return nil
	}
	return session.ChangeActivity(tx, r.event, func(a *project.Activity) bool {
		r.endsRun = a.End(r.call.Record, r.arrived)
		return r.endsRun
	})
}

// Root returns the recorded root. If no rule read it at the time, the session's first record gives it.
func (in recordedInputs) Root() (string, error) {
	in.project.root = cmp.Or(in.past.Root, in.project.root)
	return in.evalInputs.Root()
}

func (in recordedInputs) Disposable(q project.Query) (bool, error) {
	for _, read := range in.past.Disposable {
		if read.Path == q.Path && read.Part == string(q.Part) {
			in.read.Disposable = append(in.read.Disposable, read)
			return read.Is, nil
		}
	}
	return false, errFilesNotRecorded
}
