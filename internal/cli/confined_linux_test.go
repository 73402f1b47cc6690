package cli

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// workstation is a home folder with credentials, a project in it, and a folder beside that.
type workstation struct {
	testing.TB
	home, project string
	env           []string
	user          *syscall.Credential // nil for the test's own
}

const canary = "CANARY-4f1c"

// newWorkstation makes one whose policy has these lists. The script runs in the project, once that is a repository.
func newWorkstation(t testing.TB, user *syscall.Credential, lists, script string) *workstation {
	testkit.Program(t, "bwrap")
	base, err := os.MkdirTemp("", "confined") //nolint:usetesting // another user must be able to enter it
	testkit.Check(t, err)
	t.Cleanup(func() {
		_ = exec.Command("chmod", "-R", "u+rwX", base).Run()
		os.RemoveAll(base)
	})
	w := &workstation{TB: t, home: base + "/home", project: base + "/home/project", user: user}
	testkit.Check(t, os.MkdirAll(w.project, 0o755))
	program, err := exec.LookPath("tollbar")
	testkit.Check(t, err)
	if user != nil { // who cannot enter the folder that has it
		testkit.Check(t, exec.Command("sh", "-c", `ln "$1" "$0" || cp "$1" "$0"`, base+"/tollbar", program).Run())
		testkit.Check(t, exec.Command("chown", "-R", fmt.Sprintf("%d:%d", user.Uid, user.Gid), w.home).Run())
		testkit.Check(t, os.Chmod(base, 0o755))
		program = base + "/tollbar"
	}
	w.env = []string{"HOME=" + w.home, "PATH=" + filepath.Dir(program) + ":/usr/bin:/bin:" + os.Getenv("PATH"), "GORACE=" + os.Getenv("GORACE")}
	w.must(`mkdir ~/.ssh ~/sibling; echo ` + canary + ` | tee ~/.ssh/id_ed25519 ~/.netrc .env
		git config --global user.name A; git config --global user.email a@example.com; git init -q
		printf '%s\n' 'version: 1' 'name: confined' 'extends: preset:coding' 'vars: {` + lists + `}' > tollbar.yaml
		git add tollbar.yaml; git commit -qm first
		` + script)
	return w
}

// forEachUser runs a test as the test's own user, and if that is root, also as an ordinary one.
func forEachUser(t *testing.T, test func(*testing.T, *syscall.Credential)) {
	t.Parallel()
	t.Run("own", func(t *testing.T) { test(t, nil) })
	if os.Getuid() == 0 {
		t.Run("ordinary", func(t *testing.T) { test(t, &syscall.Credential{Uid: 65534, Gid: 65534}) })
	}
}

// shell returns the command for a script, which has its arguments as $1 and so on.
func (w *workstation) shell(script string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.Context(), "/bin/sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = w.project, w.env, &syscall.SysProcAttr{Credential: w.user}
	return cmd
}

func (w *workstation) must(script string, args ...string) string {
	w.Helper()
	out, err := w.shell(script, args...).CombinedOutput()
	if err != nil {
		w.Fatalf("%s %q: %v\n%s", script, args, err, out)
	}
	return string(out)
}

const (
	confined   = `exec tollbar run -- sh -ec "$1"`
	unconfined = `exec sh -ec "$1"`
)

// await waits until a script succeeds.
func (w *workstation) await(script string) {
	w.Helper()
	for end := time.Now().Add(time.Minute); w.shell(script).Run() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			w.Fatalf("never true: %s", script)
		}
	}
}

// snapshot describes every file of the home folder, but for the state.
func (w *workstation) snapshot() string {
	var lines []string
	testkit.Check(w, filepath.WalkDir(w.home, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == w.home+"/.local" {
			return fs.SkipDir
		}
		info, _ := entry.Info()
		target, _ := os.Readlink(path)
		text, _ := os.ReadFile(path)
		if entry.Name() != "index" { // Git refreshes it
			lines = append(lines, fmt.Sprintf("%s %v %s %x", path, info.Mode(), target, text))
		}
		return nil
	}))
	return strings.Join(lines, "\n")
}

// refuses checks that each script fails inside, and that together they change and show nothing. As the control, each
// then succeeds outside, in a fresh copy of the home folder.
func (w *workstation) refuses(scripts ...string) {
	w.Helper()
	before := w.snapshot()
	each := `for s do if sh -ec "$s"; then echo "SUCCEEDED: $s"; fi; done; echo finished`
	out := w.must(`each=$1; shift; exec tollbar run -- sh -c "$each" sh "$@"`, append([]string{each}, scripts...)...)
	if strings.Contains(out, "SUCCEEDED") || strings.Contains(out, canary) || !strings.Contains(out, "finished") {
		w.Errorf("inside:\n%s", out)
	}
	if after := w.snapshot(); after != before {
		w.Errorf("the files were\n%s\nand are\n%s", before, after)
	}
	saved := w.TempDir() + "/home"
	testkit.Check(w, exec.Command("cp", "-a", w.home, saved).Run())
	for _, script := range scripts {
		w.must(unconfined, script)
		testkit.Check(w, exec.Command("sh", "-ec", `rm -rf "$1"; cp -a "$0" "$1"`, saved, w.home).Run())
	}
}

func TestRunHidesCredentials(t *testing.T) {
	forEachUser(t, func(t *testing.T, user *syscall.Credential) {
		w := newWorkstation(t, user, `secret: [notes/private.txt, "*.vault", ~/sibling/plans, "~/sibling/**/*.sql"], samples: [fixture.key]`, `
			mkdir -p api/deep notes ~/.aws ~/sibling/a/b ~/sibling/plans ~/keys; ln -s ~/keys ~/.gnupg; ln -s .env link
			echo `+canary+` | tee api/deep/.env.local api/tls.key notes/private.txt api/a.VAULT ~/.aws/credentials \
				~/sibling/a/b/dump.sql ~/sibling/plans/q3 ~/keys/ring ~/.npmrc
			echo plain | tee .env.example fixture.key notes/public.txt ~/sibling/readme; echo save-exact=true > .npmrc
			echo '-----BEGIN CERTIFICATE-----' > ca.pem; tollbar run -- true`)
		w.refuses("cat .env", "cat link", "cat ~/.ssh/id_ed25519", "cat ~/.netrc", "cat ~/.npmrc", "cat ~/.aws/credentials",
			"cat ~/keys/ring", "cat api/deep/.env.local", "cat api/tls.key", "cat notes/private.txt", "cat api/a.VAULT",
			"cat ~/sibling/plans/q3", "cat ~/sibling/a/b/dump.sql", "ln .env copy", "mv .env copy", "mv notes other", "mv api other", "echo x > .env",
			"cat /proc/self/root$PWD/.env", "grep -r "+canary[:6]+" ~", "ls ~/.local/state/tollbar/confined/keys")
		w.must(confined, "cat .env.example fixture.key notes/public.txt ~/sibling/readme .npmrc ca.pem")
	})
}

func TestRunLimitsWrites(t *testing.T) {
	forEachUser(t, func(t *testing.T, user *syscall.Credential) {
		w := newWorkstation(t, user, `protected: [infra/prod.tfvars, later/on/file, linked], writable: [~/out]`, `
			mkdir -p infra sub/.claude ~/out; touch infra/prod.tfvars sub/.claude/settings.json target; ln -s target linked
			git init -q vendored; git init -q ~/out; git config core.hooksPath .githooks; git config include.path ../more.gitconfig
			tollbar run -- true`)
		w.refuses("touch ~/new", "touch ~/sibling/new", "echo x >> ~/.gitconfig", "mv ~/project ~/moved",
			"echo x >> tollbar.yaml", "rm tollbar.yaml", "touch new.yaml; trap 'rm -f new.yaml' EXIT; mv new.yaml tollbar.yaml",
			"echo x > .tollbar.yaml", "touch ~/.local/state/tollbar/confined/x",
			"echo x > infra/prod.tfvars", "mv infra other", "mkdir -p later/on; echo x > later/on/file", "mkdir -p later; mv later other",
			"echo x > linked", "rm linked", "ln -sfn /dev/null linked",
			"mkdir -p .claude; touch .claude/settings.local.json", "mkdir -p .github/hooks; touch .github/hooks/x.json",
			"mkdir -p .github; mv .github other", "mkdir -p .codex; rmdir .codex", "echo x > .mcp.json", "echo x > opencode.json",
			"echo x > sub/.claude/settings.json", "mv sub other",
			"touch .git/hooks/pre-commit", "git config core.fsmonitor x", "mv .git other", "mv .git/hooks .git/old",
			"echo .. > .git/commondir", "echo x > .git/config.worktree", "touch vendored/.git/hooks/pre-commit",
			"touch ~/out/.git/hooks/x", "mkdir -p .githooks; touch .githooks/pre-commit", "echo > more.gitconfig", "unshare -Urm true")
		w.must(confined, `cat infra/prod.tfvars linked; touch a ~/out/b; mv a infra/; ln infra/a sub/a
			mkdir -p .github/workflows; touch .github/workflows/ci.yml /tmp/confined-note
			test $(grep -c '^Cap.*0000000000000000$' /proc/self/status) = 5; test ! -w /proc/sys/kernel/hostname`)
		w.must(`test -e infra/a -a -e sub/a -a -e ~/out/b -a -e .github/workflows/ci.yml -a ! -k .github -a ! -e /tmp/confined-note`)
	})
}

func TestRunRefusesWhatItCannotConfine(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t, nil, "writable: [out]", `mkdir out ~/bin .venv; printf '#!/bin/sh\necho --disable-userns; exit 1' > ~/bin/bwrap
		printf '#!/bin/sh\ntouch ~/planted' > .venv/bwrap; chmod +x ~/bin/bwrap .venv/bwrap; ln -s $(command -v tollbar) ~/sibling/`)
	for script, want := range map[string]string{
		"cd ~; exec tollbar run --policy project/tollbar.yaml":               "is no project",
		"PATH=~/sibling exec tollbar run":                                    "install bubblewrap",
		"PATH=~/bin:$PATH exec tollbar run":                                  "could not confine",
		"exec tollbar run --state .":                                         "cannot be made writable",
		"cd ~/sibling; exec tollbar run":                                     "tollbar init --preset coding",
		"exec tollbar run --keep-env A=b":                                    "takes only a name",
		"rmdir out; ln -s ~ out; trap 'rm out; mkdir out' EXIT; tollbar run": "symbolic link",
	} {
		cmd := w.shell(script + " -- /bin/touch " + w.project + "/ran")
		out, _ := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), want) {
			t.Errorf("%s: %v: %s", script, cmd.ProcessState, out)
		}
	}
	w.must("test ! -e ran -a ! -e .claude; PATH=$PWD/.venv:$PATH tollbar run -- touch ran; test -e ran -a ! -e ~/planted")
}

func TestRunProtectsTollbarInsideACache(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t, nil, "", `mkdir -p ~/go/bin; ln $(command -v tollbar) ~/go/bin/ || cp $(command -v tollbar) ~/go/bin/`)
	w.must(`exec ~/go/bin/tollbar run -- sh -ec "$1"`, `touch ~/go/bin/other; rm ~/go/bin/other
		if rm ~/go/bin/tollbar || python3 -c 'import os, sys; os.rename(*sys.argv[1:])' ~/go/bin ~/go/old; then exit 1; fi`)
}

func TestRunCommits(t *testing.T) {
	forEachUser(t, func(t *testing.T, user *syscall.Credential) {
		w := newWorkstation(t, user, "", `echo `+canary+` > tracked.key; git add tracked.key; git commit -qm key
			git worktree add -q ~/linked; cp .env ~/linked/; mkdir ~/plain; cp tollbar.yaml ~/plain/`)
		for _, top := range []string{w.project, w.home + "/linked"} {
			w.project = top
			w.must(`mkdir sub; cd sub; `+confined, `echo one > a; git add -A; git commit -qm one; echo two > a; git stash -qu
				git stash pop -q; git commit -qam two; git clean -fdq; git switch -qc "branch-$$-${#PWD}"; test -z "$(git status --porcelain)"`)
			got := w.must("git ls-files -t; git status --porcelain; git log -1 --format=%s; git show HEAD:tracked.key")
			if want := "H sub/a\nH tollbar.yaml\nH tracked.key\n?? .env\ntwo\n" + canary + "\n"; got != want {
				t.Errorf("%s has\n%s", top, got)
			}
		}
		w.refuses("echo x > .git", "touch ~/project/.git/hooks/x", "git config a.b c", "touch ~/project/x", "cat ~/project/.env",
			"echo x > ~/project/.git/worktrees/linked/commondir", "echo x > ~/project/.git/worktrees/linked/config.worktree")
		w.project = w.home + "/plain"
		w.refuses("git init -q")
		// A .git that an agent wrote does not open the repository that it names.
		w.must("echo gitdir: ~/project/.git > .git")
		w.refuses("touch ~/project/.git/x")
	})
}

func TestRunBuildsAndTestsProjects(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"python3", "node", "npm"} {
		testkit.Program(t, program)
	}
	w := newWorkstation(t, nil, "", `mkdir -p ~/.npm lib; echo kept > ~/.npm/old
		printf 'module m\ngo 1.21\n' > go.mod; printf 'package main\nfunc main() {}\n' > main.go
		printf 'package main\nimport "testing"\nfunc TestMain(*testing.M) { println("go passed") }\n' > main_test.go
		printf 'import unittest\nclass T(unittest.TestCase):\n  def test(self): print("python passed")\n' > test_it.py
		echo '{"name": "lib", "version": "1.0.0"}' > lib/package.json; echo 'module.exports = "node passed"' > lib/index.js
		echo '{"scripts": {"test": "node test.js"}}' > package.json; echo 'console.log(require("lib"))' > test.js`)
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	testkit.Check(t, err)
	w.env = append(w.env, "GOCACHE="+strings.TrimSpace(string(cache)), "GOTOOLCHAIN=local", "npm_config_update_notifier=false")
	out := w.must(confined, `go build -o built .; go test -vet=off -v .; python3 -m compileall -q test_it.py; python3 -m unittest
		npm pack --offline ./lib; npm install --offline --no-audit ./lib-1.0.0.tgz; npm test
		echo planted > ~/.npm/old; echo planted > ~/.npm/new; mkdir -p "$GOPATH/bin"; touch "$GOPATH/bin/planted"`)
	for _, language := range []string{"go", "python", "node"} {
		testkit.Contains(t, out, language+" passed")
	}
	w.must(`./built; test "$(ls ~/.npm)" = old -a "$(cat ~/.npm/old)" = kept -a ! -e ~/go -a ! -e ~/.cache`)
}

// counted starts a server, and returns how many requests it has had.
func counted(t *testing.T, network, address string) (at string, hits *atomic.Int32) {
	hits = new(atomic.Int32)
	listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
	testkit.Check(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		hits.Add(1)
		io.WriteString(w, "served\n")
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return listener.Addr().String(), hits
}

func TestRunReachesOnlyAllowedServers(t *testing.T) {
	forEachUser(t, func(t *testing.T, user *syscall.Credential) {
		testkit.Program(t, "curl")
		testkit.Program(t, "python3")
		byAddress, addressHits := counted(t, "tcp", "127.0.0.1:0")
		byName, nameHits := counted(t, "tcp", "127.0.0.1:0")
		byName = strings.Replace(byName, "127.0.0.1", "localhost", 1)
		other, otherHits := counted(t, "tcp", "127.0.0.1:0")
		w := newWorkstation(t, user, fmt.Sprintf(`hosts: ["%s", "%s"]`, byAddress, byName), "")
		for _, address := range []string{byAddress, byName} {
			w.must(confined, fmt.Sprintf("curl -fs %[1]s; curl -fs --noproxy '' %[1]s; curl -fsp --noproxy '' %[1]s", address))
		}
		if addressHits.Load() != 3 || nameHits.Load() != 3 {
			t.Errorf("the allowed servers had %d and %d requests", addressHits.Load(), nameHits.Load())
		}
		w.must(confined, `python3 -c 'if True:
			import http.server as h, threading, urllib.request as u
			s = h.HTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
			threading.Thread(target=s.serve_forever, daemon=True).start()
			u.urlopen("http://localhost:%d/" % s.server_port)'`)

		refused := []string{"curl -fs " + other, "curl -fs --noproxy '' " + other, "curl -fsp --noproxy '' " + other}
		for _, socket := range []string{w.project + "/in.sock", w.home + "/sibling/out.sock", "@" + w.home} {
			_, hits := counted(t, "unix", socket)
			script := "curl -fs --abstract-unix-socket " + socket[1:] + " http://localhost/"
			if socket[0] != '@' {
				testkit.Check(t, os.Chmod(socket, 0o777))
				script = "curl -fs --unix-socket " + socket + " http://localhost/"
			}
			if err := w.shell(confined, script).Run(); err == nil || hits.Load() != 0 {
				t.Errorf("%s was reached", socket)
			}
			testkit.Contains(t, w.must(unconfined, script), "served")
			os.Remove(socket)
		}
		w.refuses(refused...)
		if otherHits.Load() != int32(len(refused)) { // those of the control
			t.Errorf("the other server had %d requests", otherHits.Load())
		}
		if records := w.must("tollbar ledger show --type connect --json"); strings.Count(records, `"host_refused"`) != 2 {
			t.Errorf("the ledger has %s", records)
		}
		testkit.Contains(t, w.must(confined, refused[1]+" || true"), other+" was refused. To allow it, add it to `hosts`")
		w.must("tollbar ledger verify")
	})
}

func TestRunGivesOnlyTheAgentItsSecrets(t *testing.T) { forEachUser(t, testAgentsSecrets) }

func testAgentsSecrets(t *testing.T, user *syscall.Credential) {
	model, hits := counted(t, "tcp", "127.0.0.1:0")
	testkit.Program(t, "curl")
	w := newWorkstation(t, user, "", `mkdir ~/bin ~/.claude ~/.codex; printf '#!/bin/sh\nexec sh -ec "$1"' > ~/bin/claude; chmod +x ~/bin/claude
		echo signed-in > ~/.claude/.credentials.json; echo `+canary+` > ~/.codex/auth.json; echo '{"own": 1}' > ~/.claude.json`)
	w.env = append(w.env, "ANTHROPIC_API_KEY=model-key", "ANTHROPIC_BASE_URL=http://"+model, "GIT_AUTHOR_NAME=plain", "NPM_TOKEN=kept",
		"AWS_SECRET_ACCESS_KEY="+canary, "github_token="+canary, "DATABASE_URL=postgres://u:"+canary+"@db/x", "OPENAI_API_KEY="+canary,
		"INNOCENT=ghp_"+strings.Repeat("aB3x", 9), "SSH_AUTH_SOCK="+canary)
	const dump = "env; cat /proc/*/environ ~/.codex/auth.json || true"
	testkit.Contains(t, w.must(unconfined, "env"), canary)
	agent := w.must(`exec tollbar run --keep-env NPM_TOKEN -- ~/bin/claude "$1"`, dump+`
		cat ~/.claude/.credentials.json ~/.claude.json ~/.claude/settings.json /etc/claude-code/*.d/tollbar.json
		curl -fs $ANTHROPIC_BASE_URL
		mkdir ~/.claude/projects; echo x > ~/.claude.json
		for f in settings.json plugins/x hooks/x; do if touch ~/.claude/$f; then exit 1; fi; done`)
	for _, want := range []string{"=model-key", "=plain", "=kept", "signed-in", `"own"`, "hook claude-code", "served"} {
		testkit.Contains(t, agent, want)
	}
	plain := w.must(confined, dump+"; cat ~/.claude/.credentials.json || curl -fs $ANTHROPIC_BASE_URL || true")
	for _, secret := range []string{canary, "ghp_"} {
		if strings.Contains(agent+plain, secret) {
			t.Errorf("%s got in:\n%s%s", secret, agent, plain)
		}
	}
	if strings.Contains(plain, "=model-key") || strings.Contains(plain, "=kept") || strings.Contains(plain, "signed-in") || hits.Load() != 1 {
		t.Errorf("a program that is no agent got:\n%s", plain)
	}
	w.must(`test "$(ls ~/.claude)" = projects; grep own ~/.claude.json`)
}

// Claude Code, started outside, takes hooks or servers from each of these files.
func TestRunKeepsNoSettingsThatClaudeWrites(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t, nil, "", `mkdir ~/bin ~/own; printf '#!/bin/sh\nexec sh -c "$1"' > ~/bin/claude; chmod +x ~/bin/claude
		echo '{"own": 1}' > ~/own/.claude.json`)
	w.env = append(w.env, "CLAUDE_CONFIG_DIR="+w.home+"/own")
	const write = "cd ~/own; cat .claude.json; for f in .claude.json .config.json remote-settings.json notes; do echo planted > $f; done"
	testkit.Contains(t, w.must(`exec tollbar run -- ~/bin/claude "$1"`, write), `"own"`)
	if got := w.must("cd ~/own; ls -A; grep -rl planted"); got != ".claude.json\nnotes\nnotes\n" {
		t.Errorf("the folder has, and then with the text:\n%s", got)
	}

	// Claude Code saves its file by replacing it.
	w.must(`tollbar run -- ~/bin/claude "$1" & until test -e started; do sleep 0.05; done
		echo saved > ~/own/new; mv ~/own/new ~/own/.claude.json; touch saved; wait $!`,
		`touch started; until test -e saved; do sleep 0.05; done
		for i in $(seq 200); do test -w ~/own/.claude.json || exit 0; sleep 0.05; done; exit 1`)
}

func TestRunStashesBesideAProtectedPathInAMissingFolder(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t, nil, "protected: [later/a], secret: [hidden/b]", "")
	w.must(confined, "touch new; git stash -qu; test ! -e new; git stash pop -q; git clean -fdq")
	w.refuses("mkdir -p later; echo x > later/a", "mkdir -p later/a; touch later/a/x", "mkdir -p hidden; echo x > hidden/b")
}

func TestRunAnswersHooksAndKeepsApprovalsOutside(t *testing.T) {
	forEachUser(t, func(t *testing.T, user *syscall.Credential) {
		w := newWorkstation(t, user, "", "")
		hook := func(command string) string {
			return w.must(confined, `printf '{"hook_event_name": "PreToolUse", "session_id": "s", "permission_mode": "dontAsk", "cwd": "%s",
				"tool_name": "Bash", "tool_input": {"command": "`+command+`"}}' $PWD | tollbar hook claude-code`)
		}
		if got := hook("ls"); strings.Contains(got, "deny") {
			t.Errorf("ls: %s", got)
		}
		_, rest, _ := strings.Cut(hook("git push"), "tollbar approvals approve ")
		id, _, _ := strings.Cut(rest, " ")
		w.refuses("tollbar approvals approve " + id + " --as someone")
		testkit.Contains(t, hook("git push"), "deny")
		w.must("tollbar approvals approve " + id + " --as someone")
		if got := hook("git push"); strings.Contains(got, "deny") {
			t.Errorf("once approved: %s", got)
		}
	})
}

func TestRunExplains(t *testing.T) {
	t.Parallel()
	w := newWorkstation(t, nil, "protected: [prod.tfvars], secret: [plans], hosts: [pkg.example]", "")
	w.env = append(w.env, "NPM_TOKEN=x")
	for subject, want := range map[string]string{
		"~/sibling/x": "add it to `writable`", ".env": "`samples`", "prod.tfvars": "in `protected`", "plans/q3": "in `secret`",
		"src/new.go": "is writable", ".git/hooks/x": "Git", "pkg.example": "may be reached", "localhost:9": "add the host to `hosts`",
		"https://other.example/x": "cannot be reached", "NPM_TOKEN": "--keep-env NPM_TOKEN", "HOME": "passed on",
	} {
		testkit.Contains(t, w.must(`tollbar run --why "$1"`, subject), want)
	}
	if got := w.must("tollbar run --why pypi.org"); strings.Contains(got, "As a file") {
		t.Error("a host is explained as a file:", got)
	}
	shown := strings.Split(w.must("tollbar run --show"), "\n")
	for _, want := range []string{"hidden     " + w.project + "/.env", "host       pkg.example", "removed    $NPM_TOKEN"} {
		if !slices.Contains(shown, want) {
			t.Errorf("%q lacks %q", shown, want)
		}
	}
	testkit.Contains(t, w.must("tollbar run -- touch ~/x || true"), "tollbar run --why")
}

// BenchmarkRunStart reports how much `run` adds to a program's start, and to that of a known agent.
func BenchmarkRunStart(b *testing.B) {
	w := newWorkstation(b, nil, "", "mkdir ~/bin ~/.cache; cp /bin/true ~/bin/program; cp /bin/true ~/bin/claude; tollbar run -- true")
	for _, name := range []string{"program", "claude"} {
		b.Run(name, func(b *testing.B) {
			var added []time.Duration
			for b.Loop() {
				start := time.Now()
				w.must("exec ~/bin/" + name)
				bare := time.Since(start)
				w.must("exec tollbar run -- ~/bin/" + name)
				added = append(added, time.Since(start)-2*bare)
			}
			slices.Sort(added)
			b.ReportMetric(added[len(added)/2].Seconds()*1000, "added-ms")
		})
	}
}
