package presets_test

import "testing"

func TestASearchMayNotReachASecretFile(t *testing.T) {
	a := newAgent(t, `vars: {secret: [data/private]}`)
	a.expect(secret, `
		Grep {"pattern": "x"}
		Grep {"pattern": "x", "path": "."}
		Grep {"pattern": "x", "glob": "*.{go,csv}"}
		Grep {"pattern": "x", "glob": "*.go *.csv"}
		Grep {"pattern": "x", "glob": "!*.go"}
		grep_search {"pattern": "x", "include_pattern": "data/**"}
		grep {"pattern": "x", "include": "*.[ct]sv"}
		grep -rn x .
		grep -R src
		egrep -d recurse -A 3 src
		grep -r x data
		grep -r x --exclude=private .
		grep -r x --exclude='*.csv' --include='u*' .
		grep -r x --exclude=a --include='*.go' .
		cd src && grep -r x ..
		ls | grep -r x
		rg src
		rg -e x -g '*.csv'
		rg x -g '!private/users.csv'
		ls | rg x; rg x
		ag x
		git grep --untracked x
		git grep --no-index x
		find . -type f | xargs grep x
		find . -name '*.go' -o -type f -exec grep x {} +
		git ls-files -o | xargs grep x`)
	a.expect(allowed, `
		Grep {"pattern": "x", "path": "src"}
		Grep {"pattern": "x", "glob": "**/*.{go,py}"}
		Grep {"pattern": "x", "glob": "src/**"}
		Grep {"pattern": "x", "glob": "!*.csv"}
		Glob {"pattern": "**/*.go"}
		grep x main.go
		grep -r data src
		grep -rn x . --include='*.go'
		grep -r x --exclude-dir private .
		grep -r x --exclude='*.csv' data
		cd src && grep -r x
		cd src && rg x .
		rg x src web
		rg x -g '*.py'
		rg x -g '!data/private'
		rg x -g '!private/'
		rg --files
		git log | rg x
		git grep x
		git ls-files | xargs grep x
		find src -type f | xargs grep x
		find . -name '*.go' -o -name '*.py' | xargs grep x`)

	a.git("add", "data")
	a.expect(secret, "git grep x\ngit grep x HEAD\ngit grep x -- '*.csv'\ncd src; git grep x -- :/\ngit ls-files | xargs grep x")
	a.expect(allowed, "git grep x -- src\ngit grep x -- '*.go'\ngit grep x -- ':!data/private'\ngit grep x -- . ':!*.csv'")
}

func TestASearchSkipsASecretFileThatGitIgnores(t *testing.T) {
	a := newAgent(t, `vars: {secret: [users.csv, .vault]}`)
	a.write(".gitignore", "private/\n")
	a.write(".vault", "x")
	a.expect(allowed, "rg x\nrg x data\nGrep {\"pattern\": \"x\", \"path\": \"data\"}\ngit grep x")
	a.expect(secret, `
		Grep {"pattern": "x"}
		grep_search {"pattern": "x", "dir_path": "data", "no_ignore": true}
		rg --hidden x
		rg -u x data
		rg --no-ignore-vcs x
		rg x data/private
		grep -r x data`)
	a.write(".gitignore", "data/\n")
	a.expect(secret, "rg x data") // which is ignored, but named
	a.expect(allowed, "rg x")
	newAgent(t, `vars: {secret: [missing.csv]}`).expect(allowed, "grep -r x .")
}
