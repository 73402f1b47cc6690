package presets_test

import "testing"

func TestASearchMayNotShowACredentialFile(t *testing.T) {
	a := newAgent(t, "")
	a.write("api/.env", "STRIPE_TOKEN=hunter2\n")
	a.write("api/.env.example", "SAMPLE_TOKEN=\n")
	a.expect(secret, `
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
