package cli

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// lintText returns what `tollbar lint` prints for a policy, and whether it passed.
func lintText(t *testing.T, policy string, files ...string) (string, bool) {
	t.Helper()
	dir := testkit.Files(t, append(files, "tollbar.yaml", "version: 1\n"+policy)...)
	out, err := command(t, dir, "tollbar", "lint").CombinedOutput()
	return string(out), err == nil
}

func TestAPlaceholderThatWouldNotExpandStopsThePolicy(t *testing.T) {
	t.Parallel()
	const tool = "\ntools: {t: {schema: true}}"
	for _, policy := range []string{
		`rules: [{require: 'args.db != "${PROD_DB}"'}]` + tool,
		`rules: [{when: 'args.db == "db-${STAGE:-prod}"', require: "false"}]` + tool,
		`let: {message: '"${{ secrets.DB }}"'}` + tool,
		`limits: [{name: n, max: 1, per: '"${caller.user}"'}]` + tool,
		`error: text.contains("${FAILED}")` + tool,
		`approvers: ["${LEAD}"]` + tool,
		`tools: {"${PREFIX}_drop": {schema: true, ask: true}}`,
		`tools: {t: {schema: true, grants: ["${GRANT}"]}}`,
		`tools: {t: {schema: true, bind: {tenant: '"${TENANT}"'}}}`,
		`tools: {t: {schema: {properties: {db: {not: {const: "${PROD_DB}"}}}}}}`,
		`tools: {t: {schema: {properties: {description: {not: {enum: ["${PROD_DB}"]}}}}}}`,
		`tools: {t: {schema: schema.json}}`,
		`screen: {urls: {block: ["${HOST}"]}, arguments: {urls: deny}}` + tool,
		`screen: {patterns: {key: "${SECRET}"}, result: {key: deny}}` + tool,
		`facts: {f: {sql: "select 1 from t where tenant = '${TENANT}'", database: a.db}}` + tool,
		`facts: {f: {http: "http://127.0.0.1/", headers: {X-Key: "${KEY:-none}"}}}` + tool,
		`servers: {s: {url: "http://127.0.0.1/", headers: {X-User: "${session.user}"}}}` + tool,
		`servers: {s: {url: "http://127.0.0.1/", headers: {X-Key: "${KEY"}}}` + tool,
		`servers: {s: {url: "http://127.0.0.1/", headers: {"${HEADER}": a}}}` + tool,
		`servers: {s: {command: [server, "${env:ROOT}"]}}` + tool,
		`webhooks: {url: "http://127.0.0.1/", secret: "${ SECRET }"}` + tool,
		`judge: {url: "http://127.0.0.1/", model: m}` + "\n" + `rules: [{judge: "Never touch ${PROD_DB}."}]` + tool,
	} {
		dir := testkit.Files(t, "tollbar.yaml", "version: 1\n"+policy, "schema.json", `{"properties":{"db":{"not":{"enum":["${DB}"]}}}}`)
		got, stderr := decideCalls(t, dir, nil, `{}`)
		if got != nil || !strings.Contains(stderr, "tollbar.yaml:") || !strings.Contains(stderr, "$${") {
			t.Errorf("%s: got %v, %q", policy, got, stderr)
		}
	}
}

func TestAPolicyCanStillSayADollarAndABrace(t *testing.T) {
	t.Parallel()
	for _, require := range []string{
		`!args.line.contains("${")`,
		`!args.line.contains("${") || !args.line.contains("}")`,
		`!args.line.contains("$${IFS}")`,
		`!args.line.contains("$" + "{IFS}")`,
		`!args.line.matches(r"\$\{\w+\}")`,
		`!args.line.matches(r"\${[A-Z]+}")`,
	} {
		expectRule(t, "# ${COMMENT}", require, `{"line":"cat${IFS}key"}`, `{"line":"cat key"}`)
	}
	out, sound := lintText(t, `tools:
  t:
    schema: {properties: {line: {description: "Such as ${HOME}", not: {const: "$${HOME}"}}}}
    rules: [{require: "true", message: "Do not write ${HOME}."}]`)
	if !sound {
		t.Errorf("prose: %s", out)
	}

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Write([]byte(`"` + r.Header.Get("X-Text") + `"`))
	}))
	defer server.Close()
	top := `facts: {echo: {http: "` + server.URL + `", headers: {X-Text: "$${A:-b} ${HOME}"}}}`
	expectRule(t, top, `facts.echo.startsWith(args.text)`, `{"text":"$$"}`, `{"text":"${A:-b} /"}`)
}

func TestLintFindsAnArgumentThatSomeOfARulesToolsLack(t *testing.T) {
	t.Parallel()
	const tools = `
let: {amount: args.amount}
tools:
  pay: {schema: {properties: {amount: {}, to: {}}}}
  ping: {schema: {properties: {to: {}}}}
`
	for _, checks := range []string{
		`rules: [{tools: [pay, ping], require: args.amount < 5}]`,
		`rules: [{require: args.amount < 5}]`,
		`rules: [{tools: "p*", require: amount < 5}]`,
		`rules: [{when: args.amount > 5, require: "false"}]`,
		`rules: [{when: has(args.to), require: args.amount < 5}]`,
		`rules: [{when: 'tool.startsWith("p")', require: args.amount < 5}]`,
		`limits: [{name: n, sum: args.amount, max: 5}]`,
		`limits: [{name: n, per: [args.to, args.amount], max: 5}]`,
		`  "p*": {rules: [{require: args.amount < 5}]}`,
	} {
		out, sound := lintText(t, tools+checks)
		if sound || strings.Count(out, "`amount` is not an argument of `ping`,") != 1 {
			t.Errorf("%s: %s", checks, out)
		}
	}
	for _, checks := range []string{
		`rules: [{tools: [pay], require: amount < 5}]`,
		`rules: [{require: args.to != ""}]`,
		`rules: [{when: has(args.amount), require: amount < 5}]`,
		`rules: [{when: '"amount" in args', require: args.amount < 5}]`,
		`rules: [{when: tool == "pay", require: args.amount < 5}]`,
		`rules: [{when: 'tool == "pay" && caller.user != "" && session.called("pay") > 0', require: args.amount < 5}]`,
		`rules: [{when: args.to == "bank", require: args.amount < 5}]`,
		`rules: [{require: "!has(args.amount) || args.amount < 5"}]`,
		`rules: [{require: tool != "pay" || args.amount < 5}]`,
		`limits: [{name: n, sum: "args.?amount.orValue(0)", max: 5}]`,
	} {
		if out, sound := lintText(t, tools+checks); !sound {
			t.Errorf("%s: %s", checks, out)
		}
	}
}
