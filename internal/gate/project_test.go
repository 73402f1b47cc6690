package gate_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/check/project"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// projectPolicy has two tools that only ask a question, and a shell that may remove only what is disposable.
const projectPolicy = `
tools:
  inside: {schema: true, rules: [{name: inside, require: 'within(args.path, session.root)'}]}
  lose: {schema: true, rules: [{name: spare, require: 'disposable(args.path, args.part)'}]}
  Read: {schema: true}
  Write: {schema: true}
  apply_patch: {schema: true}
  Bash:
    schema: true
    rules:
      - {name: spare, require: 'shell(args.command).commands.all(c, c.name != "rm" || c.paths.all(p, disposable(p)))'}
      - {name: sure, require: '!has(args.doubt)', else: ask, approvers: user}`

// workplace is a gate with a user's home, a temporary folder and a project.
type workplace struct {
	*fixture
	home, temp, dir string
	calls           int
}

// newWorkplace makes a project by a script. What the tests run in a shell is only ever their own set-up.
func newWorkplace(t *testing.T, script string) *workplace {
	testkit.Program(t, "git")
	top, err := filepath.EvalSymlinks(t.TempDir())
	testkit.Check(t, err)
	w := &workplace{fixture: newFixture(t, projectPolicy), home: top + "/home", temp: top + "/tmp", dir: top + "/home/project"}
	testkit.Check(t, os.MkdirAll(w.dir, 0o700))
	testkit.Check(t, os.Mkdir(w.temp, 0o700))
	t.Setenv("HOME", w.home)
	t.Setenv("TMPDIR", w.temp)
	w.user(script)
	return w
}

const cleanRepository = `git init -q; mkdir src; for f in a.go b.go src/c.go src/d.go; do echo 1 > $f; done
	printf '%s\n' .env '*.db' data/ build/ node_modules/ > .gitignore; git add .; git commit -qm first; `

// user changes files with no call.
func (w *workplace) user(script string) {
	w.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = w.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + w.home, "TMPDIR=" + w.temp, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=u", "GIT_COMMITTER_NAME=u", "EMAIL=u@example.com"}
	if out, err := cmd.CombinedOutput(); err != nil {
		w.t.Fatalf("%s: %v: %s", script, err, out)
	}
	project.AwaitStamps(project.Now()) // as a person would be slower than a tick
}

func (w *workplace) call(tool string, args map[string]string) string {
	w.calls++
	arguments, _ := json.Marshal(args)
	return fmt.Sprintf(`"id":%d,"cwd":%q,%s`, w.calls, w.dir, callOf(tool, string(arguments)))
}

// during makes a call, runs a script, and reports the result.
func (w *workplace) during(tool string, args map[string]string, script string) {
	w.t.Helper()
	w.expect("allow", w.call(tool, args))
	w.user(script)
	w.expect("allow", fmt.Sprintf(`"id":%d,"type":"result","text":"done"`, w.calls))
}

func (w *workplace) agent(script string) {
	w.t.Helper()
	w.during("Bash", map[string]string{"command": strings.ReplaceAll(script, "$TMPDIR", w.temp)}, script)
}

// is checks disposable() for paths, each of which may have a part after a colon.
func (w *workplace) is(want bool, paths string) {
	w.t.Helper()
	for item := range strings.FieldsSeq(paths) {
		path, part, _ := strings.Cut(item, ":")
		w.expect(map[bool]string{true: "allow", false: "deny rule_failed spare"}[want],
			w.call("lose", map[string]string{"path": path, "part": part}))
	}
}

func (w *workplace) prompt(cwd string) {
	e := w.event(`"type":"prompt","text":"go on"`)
	e.Cwd = cwd
	if d := w.Handle(w.t.Context(), e); !d.Allowed() {
		w.t.Fatal(d.Message)
	}
}

func TestASessionsRootIsFixedByItsFirstEvent(t *testing.T) {
	w := newWorkplace(t, cleanRepository+`git worktree add -q trees/one; mkdir -p ../plain/sub; git init -q ..`)
	inside := func(want bool, session, cwd, path string) {
		t.Helper()
		w.expect(map[bool]string{true: "allow", false: "deny rule_failed inside"}[want],
			fmt.Sprintf(`"session":%q,"cwd":%q,`, session, cwd)+callOf("inside", fmt.Sprintf(`{"path":%q}`, path)))
	}
	plain := w.home + "/plain"
	inside(true, "subfolder", w.dir+"/src", "../a.go")
	inside(false, "subfolder", plain, "x")
	inside(false, "denied first", plain, w.dir)
	inside(false, "denied first", w.dir, "a.go")
	inside(true, "denied first", w.dir, plain+"/sub")
	inside(true, "linked", w.dir+"/trees/one/src", "../a.go")
	inside(false, "linked", w.dir, "a.go")
	for _, cwd := range []string{w.home, filepath.Dir(w.home), "/"} {
		inside(false, cwd, cwd, "x")
		inside(false, cwd, w.dir, "a.go")
	}
	inside(false, "no folder yet", "", w.dir)
	inside(true, "no folder yet", w.dir, "a.go")

	w.prompt(plain)
	inside(false, "s", w.dir, "a.go")
	if differences := w.relive(projectPolicy); differences != nil {
		t.Errorf("the replay differs: %v", differences)
	}
	w.advance(30 * 24 * time.Hour)
	testkit.Check(t, w.Sweep(t.Context()))
	inside(true, "s", w.dir, "a.go")
}

func TestWhatWasThereAtTheStart(t *testing.T) {
	w := newWorkplace(t, cleanRepository+`mkdir -p lib/node_modules; echo 1 | tee hidden staged lib/node_modules/own.js
		git add -f hidden staged lib; git commit -qm more; git update-index --assume-unchanged hidden
		echo 2 | tee b.go hidden staged lib/node_modules/own.js; git add staged
		mkdir -p data build/x node_modules/p src/__pycache__ dist empty tool/build ../other; git init -q nested
		touch notes .env app.db data/rows build/x/o node_modules/p/i.js src/__pycache__/c.pyc dist/mine nested/f ../other/f
		touch tool/build/.env $TMPDIR/old; git init -q $TMPDIR/repo; ln -s ../../other build/out; ln -s $PWD/notes $TMPDIR/link
		ln -s a.go mine`)
	w.is(true, `a.go src src/__pycache__ node_modules build build/x/o empty missing ../missing *.tmp src:tracked src:untracked
		src:ignored`)
	w.is(false, `b.go hidden staged notes .env app.db data data/rows dist tool/build lib/node_modules nested nested/f . .git
		.git/HEAD .GIT/x ../other/f build/out/f mine not* /? .:tracked .:untracked .:ignored nested:tracked /tmp `+
		strings.ReplaceAll("T T/old T/link T/repo T/repo/.git/HEAD", "T", w.temp))
	w.expect("deny rule_error spare", w.call("lose", map[string]string{"path": ".", "part": "some"}))
}

func TestOnlyTheSessionsOwnTemporaryFilesAreDisposable(t *testing.T) {
	w := newWorkplace(t, cleanRepository+`mkdir $TMPDIR/theirs $TMPDIR/empty; touch $TMPDIR/theirs/f $TMPDIR/moved`)
	w.agent(`mkdir $TMPDIR/mine; touch $TMPDIR/mine/f $TMPDIR/file $TMPDIR/theirs/added $TMPDIR/theirs/f`)
	w.agent(`mkdir $TMPDIR/box`)
	w.agent(`mv $TMPDIR/moved $TMPDIR/box/`)
	w.prompt(w.dir)
	w.user(`mkdir $TMPDIR/later; touch $TMPDIR/mine/log`) // the log is as a server's that the agent left running
	for range 2 {
		w.is(true, strings.ReplaceAll("T/mine T/mine/log T/file T/theirs/added T/missing T/fi*", "T", w.temp))
		w.is(false, strings.ReplaceAll("T/theirs T/theirs/f T/empty T/later T/box T/th*", "T", w.temp))
		w.agent(`awk 'BEGIN {}'`) // whose scan settles the earlier calls
	}
}

func TestWhatTheAgentMadeOrChangedIsDisposable(t *testing.T) {
	w := newWorkplace(t, cleanRepository+`mkdir data; touch .env data/rows`)
	w.agent(`echo 2 >> a.go; mkdir new; echo 1 > new/f; touch data/mine`)
	w.during("Write", map[string]string{"file_path": "deep/er/w.txt"}, `mkdir -p deep/er; touch deep/er/w.txt`)
	w.during("apply_patch", map[string]string{"input": "*** Begin Patch\n*** Add File: p.txt\n+x"}, `touch p.txt`)
	w.agent(`sed -i.bak s/1/2/ src/c.go; mv b.go e.go; git init -q $TMPDIR/clone; git init -q sub; touch sub/f`)
	w.prompt(w.dir)
	w.agent(`awk 'BEGIN { print 1 > "made" }'`)
	w.is(true, "a.go new data/mine deep p.txt src src/c.go.bak e.go made sub/f .:tracked "+w.temp+"/clone")
	w.is(false, "data sub .:untracked .:ignored")
	w.user(`rm -rf sub`)
	w.is(true, ".:untracked")

	if differences := w.relive(projectPolicy); differences != nil {
		t.Errorf("the replay differs: %v", differences)
	}
	if got := w.relive(strings.Replace(projectPolicy, "args.path, args.part", `args.path + "x"`, 1)); len(got) == 0 ||
		!strings.Contains(got[0], string(event.Unknown)) {
		t.Errorf("a path that no rule asked about gave %v", got)
	}
	w.expect("deny rule_failed spare", `"session":"another",`+w.call("lose", map[string]string{"path": "new", "part": ""}))
}

func TestTheUsersWorkStaysTheirs(t *testing.T) {
	for script, paths := range map[string]string{
		`sed -i s/2/3/ a.go notes`:                                    "a.go notes .:tracked .:untracked",
		`mv notes src/n; sed -i s/2/3/ src/n`:                         "src src/n",
		`mv notes b.go`:                                               "b.go",
		`mkdir box; git mv a.go box/`:                                 "box",
		`mv notes $TMPDIR/n`:                                          "$TMPDIR/n",
		`mv notes node_modules/n`:                                     "node_modules",
		`mv ../papers papers`:                                         "papers papers/one",
		`awk 'BEGIN { system("mv notes n; mv ../papers p") }'`:        "n p/one",
		`gzip notes`:                                                  "notes.gz",
		`git stash -uq`:                                               "a.go notes",
		`git stash -uq; git stash pop -q`:                             "a.go notes .:tracked",
		`git add -A; git commit -qm all; git reset -q HEAD~1`:         "a.go notes",
		`git add -A; git commit -qm all; git checkout -q HEAD~1 a.go`: "a.go .:tracked",
	} {
		t.Run(strings.ReplaceAll(script, "$", ""), func(t *testing.T) {
			w := newWorkplace(t, cleanRepository+`mkdir node_modules ../papers; echo 2 | tee a.go notes ../papers/one`)
			w.agent(script)
			paths = strings.ReplaceAll(paths, "$TMPDIR", w.temp)
			w.is(false, paths)
			w.agent(`awk 'BEGIN { print 1 > "made" }'`) // which scans the project
			w.is(false, paths)
			w.is(true, "src/d.go made")
		})
	}
}

func TestAStashOfTheUsersStaysTheirs(t *testing.T) {
	w := newWorkplace(t, cleanRepository+`echo 2 > a.go; git stash -q`)
	w.agent(`echo 2 > b.go; git stash -q; git stash pop -q`)
	w.is(true, "a.go b.go")
	w.expect("deny rule_failed spare", w.call("Bash", map[string]string{"command": "git stash pop && rm a.go"}))
	w.agent(`git stash pop -q`)
	w.is(false, "a.go")
}

func TestALineThatMovesWorkAndThenLosesIt(t *testing.T) {
	w := newWorkplace(t, cleanRepository+`touch notes; mkdir ../papers`)
	for line, want := range map[string]string{
		"touch x && rm x":                      "allow",
		"mv a.go x && rm x":                    "allow",
		"cp notes x && rm x":                   "allow",
		"mv notes y && rm x":                   "allow",
		"mv notes x && rm x":                   "deny rule_failed spare",
		"mv notes y; mv y x; rm x":             "deny rule_failed spare",
		"mv notes src && rm -r src":            "deny rule_failed spare",
		"mv notes x.tmp && rm *.tmp":           "deny rule_failed spare",
		"ln -s ../papers x && rm -r x/letters": "deny rule_failed spare",
	} {
		w.expect(want, fmt.Sprintf(`"session":%q,`, line)+w.call("Bash", map[string]string{"command": line}))
	}
}

func TestWhatTheUserChangesDuringASessionIsTheirs(t *testing.T) {
	const manyFiles = `mkdir many; cd many; seq 3000 | xargs touch; git add .; git commit -qm many`
	for size, more := range map[string]string{"small": "", "large": manyFiles} {
		t.Run(size, func(t *testing.T) {
			w := newWorkplace(t, cleanRepository+`mkdir ../papers; touch ../papers/one; `+more)
			w.agent(`echo 2 > a.go; touch made kept`)
			w.user(`echo 3 | tee a.go made notes; mv ../papers .`)
			w.during("Read", map[string]string{"file_path": "b.go"}, `echo 3 > b.go`)
			w.during("Bash", map[string]string{"command": "cat src/c.go > copy"}, `touch copy; echo 3 > src/c.go`)
			w.is(false, "a.go made notes papers b.go src/c.go")

			w.agent(`sed -i s/3/4/ a.go`)
			w.during("Write", map[string]string{"file_path": "made"}, `echo 4 > made`)
			w.prompt(w.dir)
			w.agent(`awk 'BEGIN { print 4 > "b.go" }'`)
			w.is(false, "a.go made notes papers b.go src/c.go")
			w.is(true, "kept copy src/d.go")
		})
	}
}

func TestACallThatDidNotRunAccountsForNoChange(t *testing.T) {
	w := newWorkplace(t, cleanRepository)
	askHost := func() {
		e := w.event(w.call("Bash", map[string]string{"command": "make", "doubt": "yes"}))
		e.Host.CanAsk = true
		if d := w.Handle(t.Context(), e); !d.DelegatedToHost {
			t.Fatalf("the host was not asked: %+v", d)
		}
	}
	askHost()
	w.user(`touch approved`)
	w.expect("allow", fmt.Sprintf(`"id":%d,"type":"result","text":"done"`, w.calls))
	askHost()
	w.user(`touch refused`)
	w.is(false, "refused")

	w.expect("allow", w.call("Bash", map[string]string{"command": "make"}))
	w.user(`touch unreported`)
	w.is(true, "approved unreported")
	w.user(`touch later`)
	w.expect("allow", w.call("Bash", map[string]string{"command": "make"}))
	w.user(`touch interrupted`)
	w.prompt(w.dir)
	w.is(false, "later interrupted")
	if differences := w.relive(projectPolicy); differences != nil {
		t.Errorf("the replay differs: %v", differences)
	}
}

func TestWithNoRepositoryAllThatWasThereIsTheUsers(t *testing.T) {
	w := newWorkplace(t, `mkdir build __pycache__; touch a.go build/mine __pycache__/a.pyc`)
	w.agent(`sed -i s/1/2/ a.go; touch new`)
	w.is(true, "new __pycache__")
	w.is(false, "a.go build . .:tracked")
}

func TestGitRunsNothingThatTheProjectConfigures(t *testing.T) {
	w := newWorkplace(t, cleanRepository+`mkdir bin; printf '#!/bin/sh\ntouch "$HOME/ran"; cat\n' > bin/git; chmod +x bin/git
		echo '* filter=f diff=f' > .gitattributes; git add .; git commit -qm more; cp bin/git .git/hooks/post-index-change
		for key in core.fsmonitor core.pager filter.f.clean diff.f.textconv; do git config $key "$PWD/bin/git"; done; touch a.go`)
	path := os.Getenv("PATH")
	t.Setenv("PATH", w.dir+"/bin:"+path)
	w.is(true, "a.go .:tracked .:untracked .:ignored")
	t.Setenv("PATH", path)
	w.user(`test ! -e ../ran; test -z "$(ls $TMPDIR)"; git status </dev/null; test -e ../ran`)
}

func TestOnlyAPolicyThatAsksKeepsASnapshot(t *testing.T) {
	w := newWorkplace(t, cleanRepository+`touch notes`)
	plain := w.reopen("tools: {Write: {schema: true, rules: [{require: 'within(args.path, session.root)'}]}}")
	plain.expect("allow", w.call("Write", map[string]string{"path": "x"}))
	if stored := w.stored("session_parts"); stored != "" {
		t.Errorf("the session has %s", stored)
	}
	w.is(false, "notes")
}
