package clientconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/jsonedit"
)

// settingsAt writes a settings file in a new folder, and gives the test a HOME of its own.
func settingsAt(t *testing.T, name, text string) string {
	t.Setenv("HOME", t.TempDir())
	path := filepath.Join(t.TempDir(), name)
	testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func open(t *testing.T, path string) (*File, []*Server) {
	t.Helper()
	f, err := Open(path)
	testkit.Check(t, err)
	servers, err := f.Servers()
	testkit.Check(t, err)
	f.NameServers(servers, nil)
	return f, servers
}

// install guards every server that can be, and returns their entries in a policy.
func install(t *testing.T, path string) string {
	t.Helper()
	f, servers := open(t, path)
	servers = slices.DeleteFunc(servers, func(s *Server) bool { return !s.IsTaken() })
	f.Install(Gate{"/bin/tollbar", []string{"--policy", "/p.yaml"}}, servers)
	if f.IsEdited() {
		_, err := f.Save()
		testkit.Check(t, err)
	}
	return ServersYAML(servers)
}

func undo(t *testing.T, path string) (notes string) {
	t.Helper()
	f, _ := open(t, path)
	_, all, err := f.Undo()
	testkit.Check(t, err)
	_, err = f.Save()
	testkit.Check(t, err)
	return strings.Join(all, "\n")
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	testkit.Check(t, err)
	return string(text)
}

func edit(t *testing.T, path, from, to string) {
	t.Helper()
	testkit.Contains(t, read(t, path), from)
	testkit.Check(t, os.WriteFile(path, []byte(strings.Replace(read(t, path), from, to, 1)), 0o600))
}

const commented = `{
	// keep 1
	"inputs": [{"id": "key", "type": "promptString"}],
	"servers": { // keep 2
		/* keep 3 */
		"a": {"type": "stdio", "command": "a", "env": {"KEY": "${input:key}", "N": 1.50,},}, // keep 4
		"off": {"command": "x", "disabled": true},
		// keep 5
		"b/c": {
			"type": "http", // inside
			"url": "https://b.example/mcp",
		},
		// keep 6
	},
}
`

func TestUndoGivesBackEveryByte(t *testing.T) {
	for name, text := range map[string]string{
		"claude_desktop_config.json": "{\n  \"mcpServers\": {\n    \"a\": {\n      \"command\": \"a\"\n    },\n    \"b\": {\"command\": \"b\"}\n  },\n  \"keep\": 1e3\n}",
		".mcp.json":                  `{"keep":"\u00e9","mcpServers":{"a":{"command":"a","args":["${X:-y}"]}}}`,
		".cursor/mcp.json":           "\ufeff{\r\n    \"mcpServers\": {\r\n        \"a\": {\"url\": \"https://a.example/x?k=${env:K}\"}\r\n    }\r\n}\r\n",
		".vscode/mcp.json":           commented,
		"User/settings.json":         "{\n  \"keep\": true, // keep\n  \"mcp\": {\n    \"servers\": {\n      \"a\": {\"command\": \"a\"} // keep\n    }\n  }\n}\n",
		".claude.json":               `{"mcpServers": {"a": {"command": "a"}}, "projects": {"/keep": {"mcpServers": {}}, "/p": {"mcpServers": {"b": {"command": "b"}}}}}`,
	} {
		path := settingsAt(t, name, text)
		testkit.Contains(t, install(t, path), "a:\n")
		guarded := read(t, path)
		if strings.Count(guarded, "keep") != strings.Count(text, "keep") || strings.Contains(guarded, `"a":`) {
			t.Errorf("%s became\n%s", name, guarded)
		}
		if again := install(t, path); again != "" || read(t, path) != guarded {
			t.Errorf("%s: a second run added %q, and left\n%s", name, again, read(t, path))
		}
		undo(t, path)
		if got := read(t, path); got != text || read(t, path+".tollbar-backup") != text {
			t.Errorf("%s came back as\n%s", name, got)
		}
	}
}

func TestUndoKeepsLaterChanges(t *testing.T) {
	path := settingsAt(t, ".vscode/mcp.json", commented)
	install(t, path)
	change := func(text string) string {
		return strings.NewReplacer("${input:key}", "renewed", "// keep 1", `"later": 1,`, `"off": {`, `"new": {"command": "n"}, "off": {`).Replace(text)
	}
	testkit.Check(t, os.WriteFile(path, []byte(change(read(t, path))), 0o600))
	testkit.Contains(t, install(t, path), "new:\n")
	testkit.Contains(t, read(t, path), "--only=a,b-c,new")
	undo(t, path)

	got, want := &jsonedit.File{Original: []byte(read(t, path))}, &jsonedit.File{Original: []byte(change(commented))}
	testkit.Check(t, got.Parse())
	testkit.Check(t, want.Parse())
	for _, keys := range [][]string{{"later"}, {"servers", "a"}, {"servers", "new"}, {"servers", "off"}, {"servers", "b/c"}} {
		if a, b := jsonedit.Member(got.Root, keys...), jsonedit.Member(want.Root, keys...); a == nil || a.String() != b.String() {
			t.Errorf("%v differs in\n%s", keys, got.Original)
		}
	}
	if text := read(t, path); strings.Contains(text, "tollbar") || strings.Count(text, "keep") != 5 {
		t.Errorf("it is\n%s", text)
	}
}

func TestUndoLosesNothing(t *testing.T) {
	const two = `{"mcpServers":{"a":{"command":"a"},"b":{"command":"b"}}}`
	for _, c := range []struct{ from, to, note, has, lacks string }{
		{`"mcpServers":{`, `"mcpServers":{"a":{"command":"mine"},`, "a is in the file again", `"mine"`, `"command":"a"`},
		{"--only=a,b", "--only=b", "a was taken out", `"command":"b"`, `"command":"a"`},
		{"--only=a,b", "--only=a,b,own", "where own came from", `"--only=own"`, "--only=a"},
		{`"tollbar":`, `"renamed":`, "", two, "renamed"},
	} {
		path := settingsAt(t, "mcp.json", two)
		install(t, path)
		edit(t, path, c.from, c.to)
		testkit.Contains(t, undo(t, path), c.note)
		if got := read(t, path); !strings.Contains(got, c.has) || strings.Contains(got, c.lacks) {
			t.Errorf("%s: it is %s", c.to, got)
		}
	}

	path := settingsAt(t, "mcp.json", two)
	install(t, path)
	testkit.Check(t, os.Remove(path+".tollbar-backup"))
	f, _ := open(t, path)
	_, _, err := f.Undo()
	testkit.Refused(t, err, "mcp.json.tollbar-backup is missing")
}

func TestOnlyWhatIsSurelyPublicGoesIntoThePolicy(t *testing.T) {
	path := settingsAt(t, ".mcp.json", `{"mcpServers": {
"a": {"command": "npx", "args": ["-y", "--prefer-offline", "@scope/pkg@1.2", "--stdio", "./data", "hidden1", "--key=hidden2", "-phidden3", "--password", "--hidden",
  "postgres://u:hidden4@db/x", "/hidden5/x", "${V:-hidden6}", 1234567], "env": {"path": "hidden7", "PATH": "hidden8"}},
"b": {"type": "http", "url": "https://b.example/s/hidden9/mcp", "headers": {"X-Team": "hidden10"}},
"c": {"type": "http", "url": "https://u:hidden11@c.example/mcp"},
"d": {"type": "http", "url": "https://d.example/v1/mcp"}}}`)
	_, servers := open(t, path)
	var shown string
	for _, s := range servers {
		shown += s.Summary() + "\n"
	}
	written := install(t, path)
	if all := written + shown + read(t, path+".tollbar-servers"); strings.Contains(all, "hidden") || strings.Contains(all, "1234567") {
		t.Errorf("a secret is in\n%s", all)
	}
	testkit.Contains(t, shown, "npx -y --prefer-offline @scope/pkg@1.2 --stdio ./data *** *** *** --password ***")
	testkit.Contains(t, shown, "https://b.example/***\n***\nhttps://d.example/v1/mcp")
	testkit.Contains(t, written, `PATH: "${TOLLBAR_MCP_A__PATH_}"`)
	testkit.Contains(t, read(t, path), `"${V:-hidden6}"`)
	if got := strings.Count(read(t, path), "hidden"); got != 12 {
		t.Errorf("the settings have %d of the 12 secrets:\n%s", got, read(t, path))
	}
	if got := servers[0].Mask("cannot reach db with hidden4"); got != "cannot reach db with ***" {
		t.Errorf("it shows %q", got)
	}
}

func TestWhatStaysOutsideTheGate(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "a", "disabled": false, "sandboxEnabled": false, "disabledTools": []}`: "",
		`{"type": "streamable-http", "url": "https://a.example"}`:                           "",
		`{"command": "a", "disabled": true}`:                                                "turned off",
		`{"command": "tollbar", "args": ["mcp", "--", "a"]}`:                                "gate of its own",
		`{"type": "sse", "url": "https://a.example"}`:                                       "",
		`{"type": "ws", "url": "wss://a.example"}`:                                          "only stdio, Streamable HTTP and SSE",
		`{"url": "https://a.example", "oauth": {"clientId": "x"}}`:                          "",
		`{"url": "https://a.example", "auth": {"CLIENT_SECRET": "x"}}`:                      "no client id",
		`{"url": "https://a.example", "oauth": {"scopes": "${env:S}"}}`:                     "by hand",
		`{"url": "https://a.example", "auth": {"CLIENT_ID": "${env:ID}"}}`:                  "",
		`{"url": "https://a.example", "oauth": {"callbackPort": 65536}}`:                    "no port",
		`{"url": "https://a.example", "headersHelper": "x"}`:                                "headersHelper",
		`{"url": "https://a.example", "headers": {"K": "${ANTHROPIC_API_KEY}"}}`:            "withholds",
		`{"command": "a", "sandboxEnabled": true}`:                                          "sandbox",
		`{"command": "a", "disabledTools": ["x"]}`:                                          "offered again",
		`{"command": "npx -y a"}`:                                                           "move them to `args`",
		`{"command": "a", "args": "x"}`:                                                     "must be a list",
		`"a"`:                                                                               "needs one of",
	} {
		_, servers := open(t, settingsAt(t, "mcp.json", `{"mcpServers": {"a": `+entry+`}}`))
		if got := servers[0].Skipped + servers[0].Problem; !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: %q", entry, got)
		}
	}

	path := settingsAt(t, ".mcp.json", `{"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}, "c": {"command": "c"}}}`)
	dir := filepath.Dir(path)
	testkit.Check(t, os.Mkdir(filepath.Join(dir, ".claude"), 0o700))
	testkit.Check(t, os.WriteFile(filepath.Join(dir, ".claude/settings.local.json"), []byte(`{"disabledMcpjsonServers": ["a"]}`), 0o600))
	user := fmt.Sprintf(`{"projects": {%q: {"disabledMcpServers": ["b"]}}}`, filepath.ToSlash(dir))
	testkit.Check(t, os.WriteFile(filepath.Join(os.Getenv("HOME"), ".claude.json"), []byte(user), 0o600))
	install(t, path)
	testkit.Contains(t, read(t, path), `"--only=c"`)
}

func TestNamesBecomeDistinctPrefixes(t *testing.T) {
	var entries []string
	for _, name := range []string{"my files", "my-files", "My_Files", "io.github/x__y", "名前", "tollbar"} {
		entries = append(entries, fmt.Sprintf(`%q: {"command": "a"}`, name))
	}
	path := settingsAt(t, "mcp.json", `{"mcpServers": {`+strings.Join(entries, ",")+`}}`)
	install(t, path)
	testkit.Contains(t, read(t, path), "--only=my-files-3,my-files,My_Files-2,io-github-x-y,server,tollbar")
}

func TestAProjectKeepsJustTheServersThatItHad(t *testing.T) {
	path := settingsAt(t, ".claude.json", `{
"mcpServers": {"a": {"command": "a", "env": {"K": "of-a"}}, "b": {"command": "b"}},
"projects": {
  "/more": {"mcpServers": {"c": {"command": "c", "env": {"K": "of-c"}}}},
  "/own": {"mcpServers": {"a": {"command": "other"}}},
  "/off": {"disabledMcpServers": ["a"]},
  "/plain": {"mcpServers": {}}}}`)
	install(t, path)
	edit(t, path, `"mcpServers": {`, `"mcpServers": {"late": {"command": "l"},`)
	install(t, path)
	f, _ := open(t, path)
	var got []string
	for _, in := range f.scopes {
		_, name := f.gate(in)
		got = append(got, fmt.Sprint(in.project, " ", name, f.served(in), len(f.gateVariables(in, "a")), len(f.gateVariables(in, "c"))))
	}
	want := []string{" tollbar[a b late] 1 0", "/more tollbar[c a b late] 1 1", "/own tollbar[a-2 b late] 0 0", "/off tollbar[b late] 0 0", "/plain [] 0 0"}
	if !slices.Equal(got, want) {
		t.Errorf("the gates are %q", got)
	}
	undo(t, path)
	if text := read(t, path); strings.Contains(text, "tollbar") || strings.Count(text, `"command"`) != 5 {
		t.Errorf("it came back as %s", text)
	}
}

func TestVariablesAreExpandedAsTheClientWould(t *testing.T) {
	t.Setenv("SET", "x")
	t.Setenv("TOLLBAR_INPUT_API_KEY", "typed")
	const entry = `{"a": {"command": "a", "args": ["${SET}", "${env:SET}", "${NOT_SET:-d}", "${NOT_SET:-}", "${workspaceFolder}${/}f",
"${input:api-key}", "${input:port}", "${input:other}", "$SET"]}}`
	path := settingsAt(t, ".vscode/mcp.json", `{"inputs": [{"id": "port", "default": "80"}], "servers": `+entry+`}`)
	_, servers := open(t, path)
	want := []string{"a", "x", "x", "d", "", filepath.Join(path, "../../f"), "typed", "80", "unset", "$SET"}
	if got := servers[0].Resolved().Command; !slices.Equal(got, want) || !slices.Equal(servers[0].Missing(), []string{"TOLLBAR_INPUT_OTHER"}) {
		t.Errorf("it runs %q, and lacks %q", got, servers[0].Missing())
	}
	_, servers = open(t, settingsAt(t, "claude_desktop_config.json", `{"mcpServers": `+entry+`}`))
	if got := servers[0].Resolved().Command[1]; got != "${SET}" {
		t.Errorf("Claude Desktop's argument became %q", got)
	}
}

func TestBadSettingsAreRefusedWithoutQuotingThem(t *testing.T) {
	for text, want := range map[string]string{
		`{"mcpServers": {"a": {"env": {"K": hidden}}}}`:     "line 1, column 36",
		`{"mcpServers": {"a": {"env": {"K": "\qhidden"}}}}`: `write \ as \\`,
		`{"mcpServers": {"a": {}, "a": {}}}`:                "a",
		`{"mcpServers": []}`:                                "not an object",
	} {
		_, err := Open(settingsAt(t, "mcp.json", text))
		testkit.Refused(t, err, want)
		if strings.Contains(err.Error(), "hidden") {
			t.Error(err)
		}
	}
}
