package policy

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestAPrintedPolicyHasNoSecretAndStillLoads(t *testing.T) {
	const text = `
version: 1
name: n
servers:
  crm:
    url: https://crm.example/mcp
    auth:
      exchange:
        client_id: c
        private_key: |
          hush
          hush
        redeem: {issuer: "https://id.example", client_id: c, client_secret: hush}
  wiki:
    url: https://wiki.example/mcp
    headers: {Authorization: Bearer hush, X-Api-Key: hush, X-Team: sales, X-Token: "Bearer ${WIKI}"}
  db:
    command: [db, "postgres://app:hush8Kq2vZx@db.example/app", "postgres://app:${PASSWORD}@db.example/app"]
    env: {DB_PASSWORD: hush, KEY_FILE: key.pem}
webhooks:
  - {url: "https://chat.example/hush", format: slack}
  - {url: "https://ops.example/hush", secret: hush-hush-hush-hush-hush-hush-hush}
slack: {token: hush, signing_secret: hush, channel: C0123456789, workspace: T0123456789, approvers: {U0123456789: {user: ann}}}
`
	path := filepath.Join(testkit.Files(t, "p.yaml", text), "p.yaml")
	form := printed(t, path)
	if strings.Contains(form, "hush") {
		t.Error("a secret is printed:", form)
	}
	for _, kept := range []string{"sales", "Bearer ${WIKI}", "app:${PASSWORD}@", "key.pem", "${WEBHOOKS_URL_2}"} {
		testkit.Contains(t, form, kept)
	}
	_, notes, err := Print(path, Options{})
	testkit.Check(t, err)
	testkit.Contains(t, strings.Join(notes, "\n"), "p.yaml:23 may hold a secret, so it is printed as ${SLACK_TOKEN}")
}

func TestSecretsInVarsAndInACommandsWordsAreNeitherPrintedNorKept(t *testing.T) {
	const text = `version: 1
vars:
  password: hush
  db_pass: hush
  apiKeys: [hush, hush]
  tokens: {sales: hush}
  signing_key: hush
  max_tokens: 4096
  bypass: night
  key: order_id
servers:
  a: {command: [remote, --header, "X-Api-Key:hush", --header, "Authorization:${AUTH}"]}
  b: {command: [docker, run, "my-auth:1.2", --config, '{"apiKey":"hush"}']}
`
	form, _, err := Print("p.yaml", Options{Text: []byte(text)})
	testkit.Check(t, err)
	withBare := strings.Replace(text, "  password:", "  secret: hush\n  password:", 1)
	for _, shown := range []string{string(form), string(Masked([]byte(withBare)))} {
		if strings.Contains(shown, "hush") {
			t.Error("a secret is shown:", shown)
		}
		for _, kept := range []string{"4096", "night", "order_id", "Authorization:${AUTH}", "my-auth:1.2"} {
			testkit.Contains(t, shown, kept)
		}
	}
}
