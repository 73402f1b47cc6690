package presets_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// withOldSecret returns an agent whose history has src/.env in Ann's first commit only, and then commits by Bob.
func withOldSecret(t *testing.T) (a *agent, as func(author, command string)) {
	a = newAgent(t, "")
	as = func(author, command string) {
		a.git(strings.Fields("-c user.email=dev@example.com -c user.name=" + author + " " + command)...)
	}
	a.write("src/.env", "A=b\n")
	a.git("add", "--force", "src")
	as("Ann", "commit --message=Start")
	a.git("rm", "src/.env")
	as("Ann", "commit --message=Remove")
	for _, file := range []string{"src/one.py", "src/two.py", "lib/one.py", "lib/two.py"} {
		a.write(file, "pass\n")
		a.git("add", file)
		as("Bob", "commit --message=Add")
	}
	return a, as
}

func TestALogIsCheckedByTheCommitsThatItPrints(t *testing.T) {
	a, as := withOldSecret(t)
	a.expect(allowed, `
		git log -p -2 -- src
		git --no-pager log -p -n 2 src
		git log -p --author=Bob
		git log -p -4 --no-merges
		git log -p --grep add -i
		git log -p | head -4
		git status && git log -p src 2>&1 | head -n 2`)
	a.expect(secret, `
		git log -p -3 -- src
		git log -p -1 --author=Ann
		git log -p -1 --grep remove -i
		git log -p --grep -1 --grep Start
		git log -p --grep=Add --invert-grep
		git log -p -1 --skip=4
		git log -p -3 -- 'sr*'
		git log -p -5 --no-merges
		git log -p | head
		git log -p | head -n -1
		git log -p | tail -1
		git log -p --reverse | head -4
		git log -p | grep A= | head -1
		git log -p > out.txt | head -1
		git log -p | head -1; git log -p
		git log -p | head -1 < <(tail -99 >&2)
		git switch --detach HEAD~4 && git log -p | head -4
		show() { git log -p | head -1; }; git log -p
		TZ=UTC git log -p --since=1.week --author=Bob
		env TZ=UTC git log -p --since=1.week --author=Bob`)

	// A merge counts as the command counts it, and is printed only with some options.
	a.git("checkout", "-b", "side")
	a.write("lib/three.py", "pass\n")
	a.git("add", "lib")
	as("Bob", "commit --message=Add")
	a.git("checkout", "-")
	as("Bob", "merge --no-ff --message=Merge side")
	a.expect(allowed, "git format-patch --stdout -5\ngit log -p -2 --first-parent")
	a.expect(secret, "git format-patch --stdout -6")
	a.write("lib/.env", "A=b\n")
	a.git("add", "--force", "lib")
	as("Bob", "commit --amend --no-edit")
	a.expect(secret, "git log -p -1 --first-parent\ngit log --cc -1\ngit log -p -1 -m")
	a.expect(secret, "git format-patch --stdout -1 --max-parents=2 --first-parent -m HEAD^..HEAD")
}

func TestALogThatSearchesNotesIsCheckedByThemToo(t *testing.T) {
	a, as := withOldSecret(t)
	as("Ann", "notes add --message=Marked HEAD~4")
	a.expect(secret, "git log -p --grep Marked\ngit log -p --format=%N --grep Marked")
	a.expect(allowed, "git log -p --oneline --grep Marked")
}

func TestCommitsAreFoundHoweverACommandNamesThem(t *testing.T) {
	a, as := withOldSecret(t)
	a.git("branch", "old", "HEAD~4")
	a.expect(secret, `
		git log -p --date iso
		git format-patch --stdout 'old^!'
		git format-patch --stdout -1 -s5`)
	a.expect(allowed, "git format-patch --stdout -n old\ngit format-patch --stdout -n -2")

	a.git("branch", "new")
	a.git("checkout", "--orphan", "clean")
	as("Bob", "commit --message=Start")
	a.expect(secret, "git format-patch --stdout -n clean..old\ngit format-patch -o -1 clean..new")
}

func TestAStashIsShownAsAPatchWithAnyOptionForOne(t *testing.T) {
	a, as := withOldSecret(t)
	a.write("lib/.env", "A=b\n")
	a.git("add", "--force", "lib")
	as("Bob", "stash")
	a.expect(secret, "git stash show -p\ngit stash show --no-color\ngit stash show -w")
	a.expect(allowed, "git stash show\ngit stash show --stat -w\ngit stash show --include-untracked\ngit stash list -w")
}

func TestWhatALineDoesFirstCountsForWhatItPrints(t *testing.T) {
	a, as := withOldSecret(t)
	a.expect(secret, `
		git switch --detach HEAD~4 && git show
		git switch -c old HEAD~4 && git log -p -1
		git switch --detach HEAD~4 && git diff HEAD~1
		git tag old HEAD~4 && git show old`)
	a.expect(allowed, `
		git show
		git switch -c new && git show
		git switch --detach HEAD~4 && git diff
		git switch --detach HEAD~4 && git show --stat`)

	a.write("lib/.env", "A=b\n")
	a.git("add", "--force", "lib")
	as("Bob", "commit --message=Add")
	a.write("lib/one.py", "print()\n")
	as("Bob", "stash")
	a.write("lib/.env", "A=c\n")
	a.expect(allowed, "git stash show -p")
	a.expect(secret, "git stash && git stash show -p")
}

func TestEachWayToBringBackACommitCounts(t *testing.T) {
	a, _ := withOldSecret(t)
	a.expect(secret, `
		git revert --no-edit HEAD~4 && git show
		git cherry-pick HEAD~5 && git log -p -1
		git revert -n HEAD~4 && git diff --cached
		git reset --soft HEAD~5 && git diff --cached
		git reset HEAD~5 && git diff
		git checkout HEAD~5 -- . && git diff --cached
		git checkout - && git show
		git checkout --conflict merge HEAD~4 && git show
		git checkout --orphan new HEAD~4 && git log -p -1
		git checkout HEAD~4 -- && git show`)
	a.expect(allowed, `
		git checkout -- src/one.py && git diff HEAD
		git checkout HEAD~1 -- src/one.py && git diff HEAD
		git checkout -q -b new && git show
		git reset HEAD src/one.py && git diff HEAD
		git reset -q && git show
		git reset src/one.py && git diff
		git reset --soft HEAD~1 && git diff --cached
		git rebase --abort && git diff`)
}

func TestAStashOfUntrackedFilesCountsForWhatALinePrints(t *testing.T) {
	a := newAgent(t, "")
	a.write("lib/one.py", "pass\n")
	a.write(".gitignore", "")
	a.git("add", "lib", "tollbar.yaml")
	a.git("-c", "user.email=dev@example.com", "-c", "user.name=Bob", "commit", "--message=Start")
	a.write("lib/.env", "A=b\n")
	a.expect(secret, "git stash -u && git stash show -p -u")
	a.expect(allowed, "git stash -u && git show\ngit stash && git stash show -p -u")
}

func TestALogOfFewCommitsNeedsNoListOfTheWholeHistory(t *testing.T) {
	a, as := withOldSecret(t)
	a.write("lib/one.py", "changed\n")
	as("Bob", "stash")
	git, err := exec.LookPath("git")
	testkit.Check(t, err)
	bin := t.TempDir()
	large := "#!/bin/sh\ncase \"$*\" in *--max-count*|*--no-walk*|*--since*) ;;\n" +
		"*--name-only*) exec cat /dev/zero;; esac\n"
	testkit.Check(t, os.WriteFile(filepath.Join(bin, "git"), []byte(large+"exec "+git+` "$@"`), 0o700))
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	a.expect(allowed, `
		git log -p -2 -- lib
		git log -p -3 --author=Bob
		git log -p --since=1.week lib
		git log -p | head -3
		git stash show -p 'stash@{0}'`)
	a.expect(unknown, "git log -p -- lib")
}
