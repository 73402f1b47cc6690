package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/policy/presets"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/yamldoc"
)

// writeFiles writes p.yaml, after a line with its version, and more files as names and texts. It returns p.yaml's path.
func writeFiles(t *testing.T, top string, more ...string) string {
	dir := t.TempDir()
	for file := range slices.Chunk(append(more, "p.yaml", "version: 1\n"+top), 2) {
		path := filepath.Join(dir, file[0])
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Check(t, os.WriteFile(path, []byte(file[1]), 0o600))
	}
	return filepath.Join(dir, "p.yaml")
}

func mustLoad(t *testing.T, path string) *Policy {
	t.Helper()
	p, err := Load(path, Options{})
	testkit.Check(t, err)
	return p
}

// printed returns a policy's printed form as JSON, with its folder written as DIR. That form must load, and print alike.
func printed(t *testing.T, path string) string {
	t.Helper()
	mustLoad(t, path)
	var forms []string
	for range 2 {
		text, _, err := Print(path, Options{})
		testkit.Check(t, err)
		value, err := yamldoc.ParseData("printed", text)
		testkit.Check(t, err)
		delete(value.(map[string]any), "version")
		forms = append(forms, string(strictjson.Canonical(value)))
		path = filepath.Join(filepath.Dir(path), "printed.yaml")
		testkit.Check(t, os.WriteFile(path, text, 0o600))
		mustLoad(t, path)
	}
	if forms[0] != forms[1] {
		t.Errorf("printed as %s, and then as %s", forms[0], forms[1])
	}
	return strings.ReplaceAll(forms[0], filepath.Dir(path), "DIR")
}

func checkPrinted(t *testing.T, path, want string) {
	t.Helper()
	value, err := yamldoc.ParseData("want", []byte(want))
	testkit.Check(t, err)
	if got, want := printed(t, path), string(strictjson.Canonical(value)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestHowEachKeyMerges(t *testing.T) {
	for name, c := range map[string]struct {
		base, top, want string
		isNoted         bool
	}{
		"unnamed rules add up": {`rules: [{require: "1 < 2"}]`, `rules: [{require: "2 < 3"}]`,
			`rules: [{require: "1 < 2"}, {require: "2 < 3"}]`, false},
		"a rule is replaced whole": {`rules: [{name: a, require: false, else: ask}, {name: b, require: true}]`,
			`rules: [{name: a, require: true}]`, `rules: [{name: a, require: true}, {name: b, require: true}]`, true},
		"a limit is replaced in its entry": {`tools: {t: {limits: [{name: a, max: 1}]}}`,
			"tools: {t: {limits: [{name: a, max: 2}]}}\nlimits: [{name: a, max: 3}]",
			"tools: {t: {limits: [{name: a, max: 2}]}}\nlimits: [{name: a, max: 3}]", true},
		"an empty value takes nothing away": {"tools: {t: {ask: true}}\nrules: [{require: false}]\nvars: {a: [1]}",
			"tools: {t: }\nrules: []\nvars: {a: }", "tools: {t: {ask: true}}\nrules: [{require: false}]\nvars: {a: [1]}", false},
		"an entry's lists add up": {`tools: {t: {grants: a, schema: {required: [x]}, effect: write, targets: x}}`,
			`tools: {t: {grants: [a, b], schema: true}, u: {}}`,
			`tools: {t: {grants: [a, b], schema: [{required: [x]}, true], effect: write, targets: x}, u: {}}`, false},
		"an ask is turned off": {`tools: {t: {ask: true, approvers: a}}`, `tools: {t: {ask: false}}`, `tools: {t: {ask: false}}`, true},
		"vars": {`vars: {a: [1], b: {c: [x], d: 1, e: 1}}`, `vars: {a: [2], b: {c: [y], d: 2}}`,
			`vars: {a: [1, 2], b: {c: [x, y], d: 2, e: 1}}`, false},
		"approvers are not widened": {`approvers: [a]`, `approvers: [b]`, `approvers: [b]`, true},
		"name and mode stay behind": {"name: base\nmode: dry-run\napproval_expiry: 5m", "", `approval_expiry: 5m`, true},
		"a server's headers do not follow its name": {`servers: {s: {url: "http://a.example", headers: {K: v}}}`,
			`servers: {s: {url: "http://b.example"}}`, `servers: {s: {url: "http://b.example"}}`, true},
		"screening": {`screen: {result: {secrets: deny, urls: deny}, urls: {block: [a.example]}}`,
			`screen: {result: {pii: flag}, urls: {block: [b.example]}}`,
			`screen: {result: {secrets: deny, urls: deny, pii: flag}, urls: {block: [a.example, b.example]}}`, false},
		"watch: true keeps the tuning": {`watch: {repeat: {response: ask}}`, `watch: true`, `watch: {repeat: {response: ask}}`, false},
		"watch: false":                 {`watch: {repeat: {response: ask}}`, `watch: false`, `watch: false`, true},
		"webhooks and copies add up": {"webhooks: {url: '${A}', secret: '${S}'}\nledger: {copy_to: a}",
			"webhooks: {url: '${B}', secret: '${S}'}\nledger: {copy_to: b}",
			"webhooks: [{url: '${A}', secret: '${S}'}, {url: '${B}', secret: '${S}'}]\nledger: {copy_to: [a, b]}", false},
		"texts stay as they are": {`vars: {a: ["1", 1, 007, "true", no, "", "a: b", "$${X}", "x\n y \n", 1e400, null, {}, []]}`, "",
			`vars: {a: ["1", 1, "007", "true", "no", "", "a: b", "$${X}", "x\n y \n", 1e400, null, {}, []]}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			path := writeFiles(t, "extends: base.yaml\n"+c.top, "base.yaml", c.base)
			checkPrinted(t, path, c.want)
			isAboutMerging := func(note yamldoc.Problem) bool { return !strings.Contains(note.Message, "no expression reads") }
			if notes := mustLoad(t, path).Notes; slices.ContainsFunc(notes, isAboutMerging) != c.isNoted {
				t.Errorf("notes: %v", notes)
			}
		})
	}
}

func TestADiamondCountsItsBaseOnce(t *testing.T) {
	path := writeFiles(t, "extends: [a.yaml, sub/b.yaml]",
		"base.yaml", "vars: {list: [base]}\nrules: [{require: true}, {name: r, require: true}, {name: s, require: true}]",
		"a.yaml", "extends: base.yaml\nvars: {list: [a], last: a}\nrules: [{name: r, require: false}]",
		"sub/b.yaml", "extends: ../link.yaml\nvars: {list: [b], last: b}")
	testkit.Check(t, os.Symlink("base.yaml", filepath.Join(filepath.Dir(path), "link.yaml")))
	checkPrinted(t, path, "vars: {list: [base, a, b], last: b}\nrules: [{require: true}, {name: r, require: false}, {name: s, require: true}]")
	if r := mustLoad(t, path).Rules[1]; filepath.Base(r.File) != "a.yaml" || r.Line != 3 {
		t.Errorf("the rule is at %s:%d", r.File, r.Line)
	}
}

func TestAPresetDoesNotLoosenAFilesSettings(t *testing.T) {
	path := writeFiles(t, "extends: [base.yaml, preset:github]\nservers: {pg: {command: [x], preset: postgres}}",
		"base.yaml", "approvers: [security]\nscreen: {result: {secrets: deny}}\nvars: {writes_per_hour: 2}")
	got := printed(t, path)
	for _, want := range []string{`"approvers":["security"]`, `"secrets":"deny"`, `"writes_per_hour":2`} {
		testkit.Contains(t, got, want)
	}
	if strings.Contains(got, `["user"]`) {
		t.Errorf("the user approves: %s", got)
	}
}

func TestPathsStartFromTheFileThatNamesThem(t *testing.T) {
	path := writeFiles(t, "extends: sub/base.yaml", "sub/s.json", "{}", "sub/f.json", "{}", "sub/check", "", "sub/base.yaml", `
facts: {f: {file: f.json}, q: {sql: select 1, database: "sqlite:a.db"}, r: {sql: select 1, database: "${DB}"}}
ledger: {copy_to: [copies, "http://a.example"]}
servers: {s: {command: [./server]}}
tools: {t: {schema: s.json, rules: [{hook: [./check]}]}}
rules: [{require: 'within(cwd, "data") || within(cwd, "/tmp") || within(cwd, "~")'}]`)
	checkPrinted(t, path, `
facts: {f: {file: DIR/sub/f.json}, q: {sql: select 1, database: "sqlite:DIR/sub/a.db"}, r: {sql: select 1, database: "${DB}"}}
ledger: {copy_to: [DIR/sub/copies, "http://a.example"]}
servers: {s: {command: [./server], cwd: DIR/sub}}
tools: {t: {schema: DIR/sub/s.json, rules: [{hook: [./check], cwd: DIR/sub}]}}
rules: [{require: 'within(cwd, "DIR/sub/" + "data") || within(cwd, "/tmp") || within(cwd, "~")'}]`)
	p, sub := mustLoad(t, path), filepath.Join(filepath.Dir(path), "sub")
	for _, name := range []string{"base.yaml", "s.json", "f.json", "check"} {
		if !slices.Contains(p.OwnFiles(), filepath.Join(sub, name)) {
			t.Errorf("%s is not among %v", name, p.OwnFiles())
		}
	}
	if dir := p.Rules[1].Decider.Dir; dir != sub {
		t.Errorf("the hook runs in %s", dir)
	}
}

func TestAServersPresetGetsItsPrefix(t *testing.T) {
	path := writeFiles(t, "vars: {most: [2], my_s__most: [3], other: 1}\nservers: {my-s: {command: [x], preset: s.yaml}}", "s.yaml", `
approvers: [dba]
vars: {most: [1]}
facts: {seen: {from: get, key: tool}}
tools: {get: {ask: true}, put: {rules: [{name: own, require: 'has(facts.seen.x) || [1].all(big, big > 0) && big'}]}}
let: {big: '"é" != tool && vars["most"][0] > vars.other'}
rules:
  - {name: r, tools: put, require: 'session.called(r"get") > 0 && trusted(1, "g*") && trusted(1, "user")', else: ask}
limits: [{name: l, max: 1}]`)
	checkPrinted(t, path, `
vars: {most: [2], my_s__most: [1, 2, 3], other: 1}
servers: {my-s: {command: [x]}}
facts: {my_s__seen: {from: my-s__get, key: tool.substring(6)}}
tools:
  my-s__get: {ask: true, approvers: [dba]}
  my-s__put: {rules: [{name: own, require: 'has(facts.my_s__seen.x) || [1].all(big, big > 0) && my_s__big'}]}
let: {my_s__big: '"é" != tool.substring(6) && vars["my_s__most"][0] > vars.other'}
rules:
  - name: my-s__r
    tools: my-s__put
    require: 'session.called(r"my-s__get") > 0 && trusted(1, "my-s__g*") && trusted(1, "user")'
    else: ask
    approvers: [dba]
limits: [{name: my-s__l, max: 1, tools: ["my-s__*"]}]`)
}

func TestAServerKeepsItsPresetWhenItsAddressChanges(t *testing.T) {
	for _, files := range [][2]string{{"command: [a], preset: github", "command: [b]"}, {"command: [b]", "preset: github"}} {
		p := mustLoad(t, writeFiles(t, "extends: base.yaml\nservers: {gh: {"+files[1]+"}}", "base.yaml", "servers: {gh: {"+files[0]+"}}"))
		if p.AddressOf("gh") != "b" || len(p.Tool("gh__x", nil).Rules) != 3 {
			t.Errorf("%v: the server is %q, with %d rules", files, p.AddressOf("gh"), len(p.Rules))
		}
	}
}

func TestEveryPresetLoadsAndPrints(t *testing.T) {
	for _, name := range presets.Names() {
		for _, form := range []string{"extends: preset:%s", "servers: {a: {command: [x], preset: %s}, 2b: {command: [x], preset: %[1]s}}"} {
			path := writeFiles(t, fmt.Sprintf(form, name))
			if name == "coding" && strings.HasPrefix(form, "servers") {
				_, err := Load(path, Options{})
				testkit.Refused(t, err, "write `extends: preset:coding`")
				continue
			}
			printed(t, path)
			if p := mustLoad(t, path); len(p.Lint())+len(p.Notes) > 0 {
				t.Errorf("%s: %v %v", name, p.Lint(), p.Notes)
			}
		}
	}
}

func TestMistakesInAComposedPolicy(t *testing.T) {
	const extends, served = "extends: b.yaml\n", "servers: {s: {command: [x], preset: b.yaml}}\n"
	for _, c := range [][3]string{
		{extends, "extends: p.yaml", "b.yaml:1:10: `extends` makes a cycle: p.yaml -> b.yaml -> p.yaml"},
		{"extends: p.yaml", "", "p.yaml:2:10: `extends` makes a cycle: p.yaml -> p.yaml"},
		{served, "extends: p.yaml", "`servers` cannot be limited"},
		{"extends: none.yaml", "", "p.yaml:2:10: cannot read none.yaml"},
		{"extends: github", "", "for the preset, write preset:github"},
		{"extends: preset:gihub", "", "did you mean `github`?"},
		{"extends: https://a.example/p.yaml", "", "never fetched"},
		{"extends: ${BASE}", "", "not expanded here"},
		{"extends: {preset: github}", "", "preset:NAME"},
		{extends, "# nothing yet", "b.yaml holds no policy"},
		{extends, "a: [", "b.yaml:"},
		{extends, "version: 2", "b.yaml:1:10: this Tollbar reads"},
		{extends, "\nrulez: []", "b.yaml:2:1: unknown key `rulez`"},
		{extends, "rules: [{require: 'true && nope'}]", "b.yaml:1:28: `nope` is not known"},
		{served + "let: {a: 1}", "tools: {t: {}}\nrules: [{require: 'tool != \"\" && nope'}]", "b.yaml:2:34: `nope` is not known"},
		{served, "tools: {t: {}}\nrules: [{require: 'session.called(tool) > 0'}]", "b.yaml:2:35: a server's preset must write this name out"},
		{served, "error: 'true'", "b.yaml:1:8: `error` cannot be limited to the server `s`"},
		{"servers: {s: {command: [x], preset: gihub}}", "", "did you mean `github`?"},
		{"servers: {a-b: {command: [x], preset: github}, a_b: {command: [x], preset: github}}", "", "rename one server"},
		{extends + "rules: [{name: a, require: true}, {name: a, require: true}]", "rules: [{name: a, require: true}]", "another rule"},
		{extends + "tools: {t: {ask: false}}", `tools: {"*": {ask: true}}`, "conflicts with line 1 of b.yaml"},
		{extends + "vars: {deny: x}", "vars: {deny: [y]}", "p.yaml:3:14: `vars.deny` is a list in b.yaml:1"},
		{extends + "ledger: {copy_to: 'http://a.example'}", "ledger: {copy_to: 'http://b.example', headers: {K: v}}", "other `headers`"},
		{"vars: {limit: 1}\nrules: [{require: vars.limt > 0}]", "", "`vars` has no `limt`; did you mean `limit`?"},
		{"vars: {a: {EUR: 1}}\nrules: [{require: vars.a.GBP > 0}]", "", "`vars.a` has no `GBP`; use one of EUR"},
		{"vars: {hosts: []}\nrules: [{require: has(vars.host)}]", "", "did you mean `hosts`?"},
		{"rules: [{require: has(vars.host)}]", "", ""},
		{"rules: [{require: vars.a}]", "", "set it under `vars`"},
		{"let: {vars: true}\nrules: [{require: vars}]", "", ""},
		{"vars: {a: 1}\nlet: {vars: true}", "", "already has a meaning"},
		{"vars: {a-b: 1}", "", "letters, digits and underscores"},
		{"vars: {a: ['${TOLLBAR_TEST_UNSET}']}", "", "p.yaml:2:12: the environment variable TOLLBAR_TEST_UNSET is not set"},
		{"vars: {a: '${A:-b}'}", "", "only ${NAME} is expanded"},
	} {
		t.Run(c[2], func(t *testing.T) {
			t.Chdir(filepath.Dir(writeFiles(t, c[0], "b.yaml", c[1])))
			_, err := Load("p.yaml", Options{})
			testkit.Refused(t, err, c[2])
		})
	}
}

func TestASealedPolicyReadsNeitherFilesNorTheEnvironment(t *testing.T) {
	base := writeFiles(t, "")
	for text, want := range map[string]string{
		"extends: preset:github": "",
		"extends: " + base:       "no file is read here",
		"servers: {s: {command: [x], preset: " + base + "}}": "no file is read here",
		"vars: {a: '${PATH}'}":                               "the environment is not read here",
	} {
		_, err := Load("policy", Options{Text: []byte("version: 1\n" + text), Sealed: true})
		testkit.Refused(t, err, want)
	}
}

func TestTheDigestCoversEveryFileAndVar(t *testing.T) {
	digest := func(base, variable string) string {
		t.Setenv("DB", variable)
		return mustLoad(t, writeFiles(t, "extends: sub/b.yaml\nvars: {db: '${DB}'}", "sub/b.yaml", base)).Digest
	}
	first := digest("approvers: a", "x")
	if digest("approvers: a", "x") != first || digest("approvers: b", "x") == first || digest("approvers: a", "y") == first {
		t.Error("the digest must follow the files' texts and the vars, and not the folder")
	}
}

func TestTheLimitOnAPolicysFiles(t *testing.T) {
	for count, want := range map[int]string{maxComposed: "", maxComposed + 1: "the limit of 100 files"} {
		files := []string{fmt.Sprint(count), "version: 1"}
		for i := 2; i < count; i++ {
			files = append(files, fmt.Sprint(i), fmt.Sprintf("extends: [%d, %[1]d]", i+1))
		}
		_, err := Load(writeFiles(t, "extends: 2", files...), Options{})
		testkit.Refused(t, err, want)
	}
}

func TestTheLimitOnServersWithAPreset(t *testing.T) {
	for count, want := range map[int]string{maxComposed: "", maxComposed + 1: "the limit of 100 servers"} {
		text := "servers:\n"
		for i := range count {
			text += fmt.Sprintf("  s%d: {command: [x], preset: github}\n", i)
		}
		_, err := Load(writeFiles(t, text), Options{})
		testkit.Refused(t, err, want)
	}
}
