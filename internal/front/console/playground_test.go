package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/front/console"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func (v *visitor) play(text, events string) string {
	page := v.post("/console/playground", "policy", text, "events", events, "user", "cust_402", "grants", "refund")
	return page[:4] + page[strings.Index(page, `<section id="outcome"`):]
}

func TestThePlaygroundDecidesOnItsOwnState(t *testing.T) {
	s := newSite(t, shop+"# canary\n")
	v := s.signIn(s.token("admin", ""))
	before, _ := s.gate.State().Store.View(t.Context()).LastRecord()
	page := v.get("/console/playground")
	expect(t, page, "200", "!canary")
	text, events := match(`(?s)name="policy".*?>(.*?)<`, page), match(`(?s)name="events".*?>(.*?)<`, page)
	for range 2 {
		expect(t, v.play(text, events), "200", "ask issue_refund", "args.amount120", "allow issue_refund", "90 + 90 is over 149")
	}
	expect(t, v.play("version: 1\ntools: {a: {schema: true, permit: true}}", `{"tool":"a"}`+"\njunk"), "200", "Permit: passed", "cannot be read")
	expect(t, v.play("version: 1\ntool: {}", ""), "200", "policy:2:1", "tools")
	expect(t, v.play("", ""), "200", "policy:1:1")
	if after, _ := s.gate.State().Store.View(t.Context()).LastRecord(); after != before {
		t.Errorf("the ledger grew from %d to %d", before, after)
	}
}

func TestThePlaygroundReachesNothing(t *testing.T) {
	const secret = "canary-7391"
	dir := testkit.Files(t, "data.json", `{"k":"`+secret+`"}`, "data.csv", "k,v\nk,"+secret, "schema.json", `{"required":["`+secret+`"]}`,
		"tools.json", `[{"name":"a","inputSchema":{"required":["`+secret+`"]}}]`, secret, "")
	testkit.Check(t, os.Symlink(secret, filepath.Join(dir, "link")))
	outside := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("it asked for %s", r.URL) }))
	defer outside.Close()
	t.Setenv("CANARY", secret)
	t.Setenv("HOME", filepath.Join(dir, secret))
	s := newSite(t, shop)
	v := s.signIn(s.token("admin", ""))
	rule := func(rule string) string { return "tools: {a: {schema: true, rules: [" + rule + "]}}\n" }
	const noFile, unknown, runs = "no file is read here", "unknown a", "allow a"
	for _, c := range [][2]string{
		{noFile, "definitions: DIR/tools.json\ntools: {a: {}}"},
		{noFile, "tools: {a: {schema: DIR/schema.json}}"},
		{noFile, "facts: {f: {file: DIR/data.json}}\n" + rule(`{require: 'facts.f["k"] == ""'}`)},
		{noFile, "facts: {f: {file: DIR/data.csv}}\n" + rule(`{require: 'facts.f["k"] == ""'}`)},
		{noFile, "tools: {a: {sandbox: {files: [DIR/data.json]}}}"},
		{noFile, "tools: {a: {sandbox: {root: DIR}}}"},
		{"cannot be used", `tools: {a: {schema: {$ref: "file://DIR/schema.json"}}}`},
		{runs, "tools: {a: {sandbox: {language: shell}}}"},
		{unknown, rule(`{hook: [touch, DIR/ran]}`)},
		{unknown, rule(`{hook: "URL/${CANARY}"}`)},
		{unknown, `facts: {f: {http: "URL/${CANARY}"}}` + "\n" + rule(`{require: facts.f == 1}`)},
		{unknown, "facts: {f: {sql: select 1, database: DIR/ran}}\n" + rule(`{require: facts.f == 1}`)},
		{unknown, `judge: {url: URL, model: "${CANARY}"}` + "\n" + rule(`{judge: Be kind.}`)},
		{unknown, `screen: {classifiers: {c: {url: "URL/${CANARY}", labels: [bad]}}, arguments: {c: deny}}` + "\ntools: {a: {schema: true}}"},
		{unknown, rule(`{require: 'path("DIR/link") == ""'}`)},
		{unknown, rule(`{require: 'path("~") == ""'}`)},
		{unknown, rule(`{require: 'within("DIR/link", "DIR")'}`)},
		{unknown, rule(`{require: 'shell("cat DIR/c*") == null'}`)},
		{"deny a", rule(`{require: 'size(gate.files) > 0 || gate.dir != "/"'}`)},
		{"ask a", `webhooks: [{url: URL, secret: "${CANARY}"}]` + "\nledger: {copy_to: [DIR/ran, URL]}\ntools: {a: {schema: true, ask: true}}"},
		{runs, "servers: {s: {command: [touch, DIR/ran]}}\ntools: {a: {schema: true}}"},
	} {
		text := "version: 1\n" + strings.NewReplacer("DIR", dir, "URL", outside.URL).Replace(c[1])
		got := v.play(text, `{"type":"run","tool":"a","arguments":{"code":"echo $((7000+391))"}}`)
		expect(t, got, "200", c[0], "!7391")
		if c[0] == noFile && got != v.play(strings.ReplaceAll(text, dir, dir[:len(dir)-1]+"x"), "") {
			t.Errorf("the answer shows whether a file exists: %s", text)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "ran")); err == nil {
		t.Error("it made a file")
	}
}

func TestThePlaygroundIsBounded(t *testing.T) {
	s := newSite(t, shop)
	v := s.signIn(s.token("admin", ""))
	expect(t, v.play(shop+strings.Repeat("#", 40_000), ""), "413", "32 KiB")
	expect(t, v.play(shop, strings.Repeat(`{"tool":"look"}`+"\n", 51)), "200", "only the first 50", "line 50", "line 51: only", "!look line 51")

	for _, doubling := range [][2]string{
		{`"abcdefgh"`, "X + X"}, {"[1]", "X + X"}, {"[1]", "[X, X]"}, {"1", `{"a": X, "b": X}`}, {"1", "[optional.of(X), optional.of(X)]"},
		{`"abcdefgh"`, `[X, X].join("")`}, {`"abcdefgh"`, `X.replace("", X)`}, {`"abcdefgh"`, "[X].map(x, x + x)[0]"},
	} {
		text := "version: 1\ntools: {a: {schema: true, rules: [{require: v18 != null}]}}\nlet:\n  v0: '" + doubling[0] + "'\n"
		for i := range 18 {
			text += fmt.Sprintf("  v%d: '%s'\n", i+1, strings.ReplaceAll(doubling[1], "X", fmt.Sprint("v", i)))
		}
		expect(t, v.play(text, `{"tool":"a"}`), "200", "deny a", "could not be checked")
	}
	expect(t, v.play("version: 1\ntools: {a: {schema: true, rules: [{require: size(lists.range(9000)) > 0}]}}", `{"tool":"a"}`), "200", "grew too large")
	const ordinary = `'[1, 2].map(x, {"n": x}).exists(m, m.n == 2) && tool.matches("^a$") && "ab".replace("b", "c") == "ac"'`
	expect(t, v.play("version: 1\ntools: {a: {schema: true, rules: [{require: "+ordinary+"}]}}", `{"tool":"a"}`), "200", "allow a")

	const text = "version: 1\ntools: {a: {schema: true, rules: [{require: 1 == 1}]}}"
	_, err := policy.Load("p", policy.Options{Text: []byte(text), Sealed: true, Deadline: time.Now().Add(-time.Second)})
	testkit.Refused(t, err, "time ran out")
	defer func(was time.Duration) { *console.PlayTime = was }(*console.PlayTime)
	*console.PlayTime = -time.Second
	if got := v.play(text, `{"tool":"a"}`); !strings.Contains(got, "was stopped") && !strings.Contains(got, "is busy") {
		t.Errorf("got %s", got)
	}
}

func TestThePlaygroundRefusesASchemaThatMultiplies(t *testing.T) {
	s := newSite(t, shop)
	v := s.signIn(s.token("admin", ""))
	doubling := func(levels int) string {
		definitions := `"d0": {"required": ["n"]}`
		for i := range levels {
			definitions += fmt.Sprintf(`, "d%d": {"allOf": [{"$ref": "#/$defs/d%d"}, {"$ref": "#/$defs/d%[2]d"}]}`, i+1, i)
		}
		return fmt.Sprintf(`{"$defs": {%s}, "$ref": "#/$defs/d%d"}`, definitions, levels)
	}
	aliased := "{allOf: [&a0 {required: [n]}"
	for i := range 12 {
		aliased += fmt.Sprintf(", &a%d {allOf: [*a%d, *a%[2]d]}", i+1, i)
	}
	const call, tooLarge = `{"tool":"a","arguments":{"n":1}}`, "2000 values"
	inline := func(schema string) string { return "version: 1\ntools: {a: {schema: " + schema + "}}" }
	offered := func(schema string) string {
		return `{"type":"tools","tools":[{"name":"a","inputSchema":` + schema + "}]}\n" + call
	}
	expect(t, v.play(inline(doubling(3)), call), "200", "allow a")
	expect(t, v.play("version: 1\ntools: {a: {}}", offered(doubling(3))), "200", "allow a")
	for _, schema := range []string{doubling(40), `{"properties": {"n": {"allOf": [{"$ref": "#"}, {"$ref": "#"}]}}}`} {
		expect(t, v.play(inline(schema), call), "200", tooLarge, "!allow a")
		expect(t, v.play("version: 1\ntools: {a: {}}", offered(schema)), "200", tooLarge, "!allow a")
	}
	expect(t, v.play(inline(aliased+"]}"), call), "200", tooLarge, "!allow a")
}
