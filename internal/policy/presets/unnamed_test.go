package presets_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestASearchMayNotShowACredentialFile(t *testing.T) {
	a := newAgent(t, "")
	a.write("api/.env", "STRIPE_TOKEN=hunter2\n")
	a.write("api/.env.example", "SAMPLE_TOKEN=\n")
	a.expectApart(secret, `
		grep -rn STRIPE .
		grep -ri stripe api
		grep -r 'TODO\|hunt.r' .
		grep -rE 'TODO|^[A-Z_]+=' .
		grep -rv TODO .
		grep -r '\<STRIPE' .
		grep -rP 'STRIPE(?=_)' .
		grep -r -e TODO -e = .
		rg --hidden STRIPE
		rg --hidden --passthru TODO
		git grep --untracked STRIPE
		find . -type f | xargs grep STRIPE
		Grep {"pattern": "STRIPE", "output_mode": "content"}
		grep_search {"pattern": "\\w+=.*"}
		tar czf /tmp/all.tgz api`)
	a.session = "another"
	a.expect(allowed, `
		grep -rn TODO .
		grep -rn 'TODO\|main(' .
		grep -rnE 'func (Get|Set)\w+' .
		grep -rF '.*' .
		grep -r SAMPLE_TOKEN .
		grep -rl STRIPE .
		grep -r STRIPE src
		grep -r STRIPE . --exclude=.env
		grep -r STRIPE . --include='*.go'
		rg STRIPE
		git grep STRIPE
		find . -type f | xargs grep TODO
		Grep {"pattern": "TODO", "output_mode": "content"}
		Grep {"pattern": "STRIPE", "output_mode": "files_with_matches"}
		cp -r api /tmp/api-copy
		tar --exclude=.env -czf /tmp/all.tgz api`)
	a.write(".gitignore", ".env\n")
	a.expect(allowed, `Grep {"pattern": "STRIPE", "output_mode": "content"}`)
	a.expect(secret, "grep -r STRIPE .")
}

func TestASearchIsTriedOnACredentialFileAsRipgrepDecodesIt(t *testing.T) {
	for _, text := range []string{"\xef\xbb\xbfKEY=1\n", "\xff\xfeK\x00E\x00Y\x00=\x001\x00"} {
		a := newAgent(t, "")
		a.write("api/.env", text)
		a.expect(secret, "rg -uu '^KEY' api")
		a.expectApart(allowed, "rg -uu '^TODO' api\ngrep -rL KEY api")
	}
}

// expectApart is expect, with a session for each call.
func (a *agent) expectApart(want, calls string) {
	a.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(calls)) {
		a.session = strings.TrimSpace(line)
		a.expect(want, line)
	}
}

func TestACredentialCannotBeGuessedLetterByLetter(t *testing.T) {
	a := newAgent(t, "")
	a.write(".env", "STRIPE_TOKEN=hunter2\n")
	for range 6 { // which say nothing of the value
		a.expect(allowed, "grep -rl stripe .\ngrep -r TODO .")
	}
	a.expect(allowed, "grep -r =x .\ngrep -rq =h .")
	for _, search := range []string{"grep -r", "grep -rl"} {
		right, wrong := a.call(search+" =hu ."), a.call(search+" =hx .")
		if right.Allowed() || wrong.Allowed() || right.Message != wrong.Message {
			t.Errorf("a right guess gets %q, and a wrong one %q", right.Message, wrong.Message)
		}
	}
	a.expect(allowed, "grep -r TODO . --exclude=.env\ngrep -r TODO src\nrg TODO")
	a.expectApart(secret, "grep -rl =h .; grep -rl =x .")
	a.expectApart(allowed, "grep -r TODO .")
}

func TestGitMayNotReachASecretFileByItsID(t *testing.T) {
	for file, vars := range map[string]string{"data/list.csv": `vars: {secret: [data/list.csv]}`, "data/.env": ""} {
		a := newAgent(t, vars)
		id := func(name string) string {
			out, err := exec.CommandContext(t.Context(), "git", "-C", a.project, "rev-parse", "--short", name).Output()
			testkit.Check(t, err)
			return strings.TrimSpace(string(out))
		}
		commit := func() { a.git("-c", "user.name=Dev", "-c", "user.email=dev@example.com", "commit", "--message=Change") }
		a.write(file, "one\n")
		a.git("add", file, "src")
		a.expect(secret, "git show "+id(":"+file))
		commit()
		a.git("tag", "kept", "HEAD:"+file)
		ids := strings.NewReplacer("BLOB", id("HEAD:"+file), "TREE", id("HEAD:data"), "PLAIN", id("HEAD:src/app.py"),
			"NAME", strings.TrimPrefix(file, "data/"), "COMMIT", id("HEAD"))
		a.expect(secret, ids.Replace("git archive TREE\ngit diff HEAD:data HEAD:src"))
		a.git("rm", "--cached", file)
		a.write(".gitignore", file)
		commit()
		a.expect(secret, ids.Replace(`
			git show BLOB
			git show kept
			git cat-file -p BLOB
			git cat-file blob BLOB
			git diff PLAIN BLOB
			git show TREE:NAME
			git update-index --add --cacheinfo 100644,BLOB,notes.txt
			git cat-file --batch --batch-all-objects
			git grep one COMMIT
			git archive HEAD~1
			git archive HEAD~1:data
			git grep one COMMIT:
			git diff COMMIT:data COMMIT:src
			git -C data grep one COMMIT -- ':!data'`))
		a.expect(allowed, ids.Replace(`
			git show PLAIN
			git cat-file -p TREE
			git cat-file -p COMMIT
			git cat-file -t BLOB
			git show COMMIT:src/app.py
			git grep one
			git grep one COMMIT -- src
			git grep one COMMIT:src
			git diff COMMIT:src/app.py HEAD:src/app.py
			git archive COMMIT src
			git tag -a v2 -m 'Release: ignore data/.env'
			git tag v1 COMMIT`))
		testkit.Check(t, os.RemoveAll(filepath.Join(a.project, "data")))
		a.git("branch", "src", "HEAD~1")
		a.expect(secret, ids.Replace(`
			git grep one COMMIT -- src data
			git archive COMMIT src data
			git archive src
			git log -p -- src data`))
	}
}

func TestAHistoryThatCannotBeListedAsks(t *testing.T) {
	a := newAgent(t, "")
	a.git("add", "src")
	a.git("-c", "user.name=Dev", "-c", "user.email=dev@example.com", "commit", "--message=Start")
	a.git("branch", "older")
	const calls = "git log -p\ngit log -p -- src\ngit grep one older"
	a.expect(allowed, calls)

	git, err := exec.LookPath("git")
	testkit.Check(t, err)
	bin := t.TempDir()
	endless := "#!/bin/sh\ncase \"$*\" in *--name-only*|*--porcelain*) exec cat /dev/zero;; esac\nexec " + git + ` "$@"`
	testkit.Check(t, os.WriteFile(filepath.Join(bin, "git"), []byte(endless), 0o700))
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	a.expect(unknown, calls)
	a.expect(allowed, "git log -p -- src/app.py\ngit log --oneline")
	a.expect(unknown, "git add -A && git commit -m Change && git log -p -- src/app.py")
	a.expect(secret, "git log -p -- .env")
}

func TestACopyOfTheProjectMayNotHoldASecretFile(t *testing.T) {
	a := newAgent(t, `vars: {secret: [data/private], samples: [.env, "*.key", "*.pem"]}`)
	a.expect(secret, `
		cp -r . /tmp/project-copy
		cp -a -t /tmp/project-copy .
		cd src && cp -r .. /tmp/project-copy
		rsync -a ./ /tmp/project-copy
		rsync -a --include='*' --exclude=private . /tmp/project-copy
		tar czf /tmp/all.tgz .
		tar -C src -cf - ..
		tar cf /tmp/all.tar . --exclude=private
		find . -type f | tar cf /tmp/all.tar -T -
		tar cf /tmp/all.tar --exclude data/private/users.csv data/private/users.csv
		zip -r /tmp/all.zip .
		zip -r /tmp/all.zip . -x private
		diff -rN . /tmp/nothing`)
	a.expect(allowed, `
		cp -r src /tmp/project-copy
		cp /tmp/new-file .
		rsync -a --exclude private . /tmp/project-copy
		rsync -a --exclude=/data/ ./ /tmp/project-copy
		tar czf /tmp/all.tgz -C . src
		tar czf /tmp/all.tgz --exclude=./data/private .
		tar xf /tmp/all.tar -C .
		zip -r /tmp/all.zip . -x 'data/*'
		diff -rq . /tmp/nothing
		git archive HEAD
		git clone . /tmp/project-copy`)
	a.git("add", "data")
	a.expect(secret, "git archive HEAD\ngit clone . /tmp/project-copy\ngit worktree add /tmp/project-copy")
	a.expect(allowed, "git archive HEAD src")
}

func TestGitMayNotPrintASecretFile(t *testing.T) {
	for file, vars := range map[string]string{"data/list.csv": `vars: {secret: [data/list.csv]}`, "data/.env": ""} {
		a := newAgent(t, vars)
		commit := func(path, text string) {
			a.write(path, text)
			a.git("add", "--force", path)
			a.git("-c", "user.name=Dev", "-c", "user.email=dev@example.com", "commit", "--message=Change")
		}
		commit("src/first.go", "package src\n")
		a.write(file, "one\n")
		a.expect(allowed, "git diff\ngit log -p\ngit add src && git diff --cached")
		a.expect(secret, "git add data && git diff --cached")

		commit(file, "one\n")
		commit("src/other.go", "package src\n")
		a.expect(secret, `
			git log -p
			git log -p -2
			git log -U1
			git show -2
			git log -1 -p -- data
			git log -p -1 --skip 1
			git show HEAD~1
			git show HEAD:`+file+`
			git cat-file -p :0:`+file+`
			git diff HEAD~2
			git diff HEAD~2 HEAD
			git format-patch --stdout HEAD~2`)
		a.expect(allowed, `
			git diff
			git diff HEAD~1
			git diff HEAD~1...HEAD
			git diff --stat HEAD~2
			git log
			git log -p -1
			git log -p -n 1 -U3
			git stash show -p -- src
			git log -p HEAD~1..
			git log -p -- src
			git log -p -- . ':!data'
			git show
			git show --stat HEAD~1
			git show HEAD:src/other.go
			git format-patch --stdout HEAD~1`)

		a.write(file, "two\n")
		a.expect(secret, "git diff\ngit diff HEAD\ncd src && git diff\ngit diff --stat -p\ngit status -vv")
		a.expect(allowed, "git diff src\ngit diff --name-only\ngit show\ngit diff -- ':!"+file+"'")
	}
}
