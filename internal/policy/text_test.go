package policy

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// Each secret has "hush" or 4711 in it, and is written in another of YAML's ways.
const withSecrets = `version: 1
extends: [company.yaml, preset:github]
vars:
  api_key: &shared hush-in-a-var
  region: ${TEST_REGION}
  secret: [".npmrc"]
# Authorization: Bearer hush
#   url: postgres://app:hush@db.example/app
servers:
  wiki:
    url: "https://wiki.example/s/hush1a2b3c4d5e6f7g8h9/mcp?v=2&access_token=hush&user=${TEST_REGION}"
    headers: {X-É: é, Authorization: "hush-${WIKI}", Cookie: 'a=${A}; b=hush''s', X-Key: *shared, X-Token: "Bearer ${WIKI}"}
  crm:
    url: https://hush@crm.example/mcp   # the CRM
    auth:
      exchange:
        client_id: c
        private_key: |  # RSA
          hush

          hush
  db:
    command: [db, --password, hush, "--api-key=hush", "postgres://${USER}:hu/hush@db.example/app", --verbose]
    env:
      DB_PASS: 4711
      TOKEN: hush
        hush
      AUTH: "$${hush}"
      SECRET: "\x68ush \
        hush"
      SECRET_2: >-
        hush
facts:
  order: {database: "host=db user=${USER} password='hush hush'", sql: "SELECT 1 WHERE $1 = 'a'"}
tools:
  pay:
    schema: true
    rules:
      - name: cap
        # the most without a manager
        require: args.amount <= 50 && args.note != "hush-in-a-var"

      - {name: region, require: args.region == vars.region}
`

const company = "version: 1\r\nwebhooks:\r\n  - url: https://chat.example/hush/${ROOM}\r\n    format: slack\r\n" +
	"limits:\r\n  - {name: daily, max: 10}\r\n"

func TestAPolicysTextKeepsItsLinesAndHasNoSecret(t *testing.T) {
	t.Setenv("TEST_REGION", "hush-region")
	top := strings.Replace(withSecrets, "      TOKEN:", "      ODD: hush\n      TOKEN:", 1)
	p, err := Load(filepath.Join(testkit.Files(t, "p.yaml", top, "company.yaml", company), "p.yaml"), Options{})
	testkit.Check(t, err)
	text := p.Text()
	whole, _ := json.Marshal(text)
	for _, secret := range []string{"ush", "4711", "withheld"} {
		if strings.Contains(text.Files[0].Text+text.Files[1].Text+text.Checks["pay/cap"].Condition, secret) {
			t.Fatalf("the text has %q: %s", secret, whole)
		}
	}
	kept := []string{
		"${TEST_REGION}", "Bearer ${WIKI}", "# the CRM", "@crm.example/mcp", "--verbose", ".npmrc", "${USER}",
	}
	for _, part := range kept {
		testkit.Contains(t, text.Files[0].Text, part)
	}
	expectEqual(t, len(text.Files[0].Lines()), strings.Count(top, "\n"))
	expectEqual(t, text.Excerpt(text.Checks["pay/cap"].Place),
		"- name: cap\n  # the most without a manager\n  require: args.amount <= 50 && args.note != \"[redacted]\"")
	expectEqual(t, text.Checks["daily"], TextCheck{Place{"company.yaml", 6}, "calls ≤ 10"})
	expectEqual(t, text.Excerpt(text.Checks["daily"].Place), "- {name: daily, max: 10}")
	expectEqual(t, text.Files[2].Name, "preset:github")
}

func TestAnOddSecretIsMaskedByItsPosition(t *testing.T) {
	for written, want := range map[string]string{
		"servers: {a: {command: [db, hush, --odd, hush, --odd=hush, -xhush, '', hush, -v, '${A}']}}": "" +
			"servers: {a: {command: [db, X, --odd, X, --odd=X, X, '', X, -v, ${A}]}}",
		"servers: {a: {command: 'db hush'}, b: {command: [web]}}":    "servers: {a: {command: db X}, b: {command: [web]}}",
		"servers: {a: {url: 'http://a.example/hush?odd=hush'}}":      "servers: {a: {url: http://a.example/X}}",
		"servers: {a: {url: 'http://hush:hush@a.example:80/mcp'}}":   "servers: {a: {url: http://X@a.example:80/mcp}}",
		"servers: {a: {url: '${BASE}/hush'}}":                        "servers: {a: {url: ${BASE}/X}}",
		"servers: {a: {env: {ODD: hush}, headers: {Odd: hush}}}":     "servers: {a: {env: {ODD: X}, headers: {Odd: X}}}",
		"rules: [{hook: [ask, hush]}, {hook: 'https://a.ex?hush'}]":  "rules: [{hook: [ask, X]}, {hook: https://a.exX}]",
		"facts: {a: {database: 'odd=hush'}, b: {http: '${A}/hush'}}": "facts: {a: {database: X}, b: {http: ${A}/X}}",
		"ledger: {copy_to: 'https://a.ex/hush', archive: old/logs}":  "ledger: {copy_to: https://a.ex/X, archive: old/logs}",
		"servers: {a: {env: {A: 'http://a?hush'}}}":                  "servers: {a: {env: {A: X}}}",
		"servers: {a: {env: {A: 'http://a hush'}}}":                  "servers: {a: {env: {A: X}}}",
		"rules: [{hook: '${A}/hush'}]":                               "rules: [{hook: ${A}/X}]",
		"ledger: {copy_to: '${A}?hush'}":                             "ledger: {copy_to: ${A}X}",
		"ledger: {copy_to: '${A}:80/hush'}":                          "ledger: {copy_to: ${A}:80/X}",
		"rules: [{hook: '${A}${B}/hush'}]":                           "rules: [{hook: ${A}${B}/X}]",
		"rules: [{hook: '${A} hush/hush'}]":                          "rules: [{hook: ${A} X}]",
		"ledger: {copy_to: '${A}/hush'}":                             "ledger: {copy_to: ${A}/X}",
		"models: {a: {url: 'https://a.example/v1'}}":                 "models: {a: {url: https://a.example/v1}}",
	} {
		plain := strings.NewReplacer(redacted, "X", `"`, "", "'", "")
		expectEqual(t, plain.Replace(string(Masked([]byte(written)))), plain.Replace(want))
	}
}

func TestAFileWhoseSecretCannotBeLocatedIsWithheld(t *testing.T) {
	const oldMac = "version: 1\rservers:\r  a: {url: 'https://a.example', headers: {Authorization: hush}}\r"
	p, err := Load("p.yaml", Options{Text: []byte(oldMac)})
	testkit.Check(t, err)
	expectEqual(t, p.Text().Files[0].Text, "# This file is withheld, since its secrets could not be taken out.\n")
}

func TestAPrintedPolicyHasNoSecretThatIsMixedWithAVariable(t *testing.T) {
	text := strings.NewReplacer(`!= "hush-in-a-var"`, `!= ""`, "&shared hush-in-a-var", "&shared x").Replace(withSecrets)
	form, _, err := Print(filepath.Join(testkit.Files(t, "p.yaml", text, "company.yaml", company), "p.yaml"), Options{})
	testkit.Check(t, err)
	if strings.Contains(string(form), "hush") || strings.Contains(string(form), " 4711") {
		t.Error("a secret is printed:", string(form))
	}
	testkit.Contains(t, string(form), "Bearer ${WIKI}")
}

func expectEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
