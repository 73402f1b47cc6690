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
		for _, kept := range []string{"4096", "night", "order_id", "${AUTH}"} {
			testkit.Contains(t, shown, kept)
		}
	}
	testkit.Contains(t, string(form), "Authorization:${AUTH}")
	testkit.Contains(t, string(form), "my-auth:1.2")
}

func TestTheValuesOfShortFlagsAreMaskedUnlessTheyArePlain(t *testing.T) {
	secret := []string{
		"-p, hush", "-p, 4711", "-P, hush", "-k, hush", "-t, hush", "-a, hush", "-s, hush", "-phush", "-p=hush",
		"--pin, 4711", "--pin=4711", "--passcode, hush", "-u, 'ann:hush'", "--user, 'ann:hush'",
		"-c, 'db -p hush'", "-c, 'db -phush'", "-c, 'curl -u ann:hush'",
	}
	plain := []string{
		"-p, '8080:80'", "-p, '@acme/server'", "-p, '3.12'", "-p, ./data", "-t, stdio", "-t, mcp/fetch", "-p, -v",
		"-p, '${PASSWORD}'", "-u, ann", "-u, '1000:1000'", "-port, 8080", "--port, 8080", "-y, server", "--spin, fast",
	}
	show := func(words string) (printed, kept string) {
		text := "version: 1\nservers:\n  db: {command: [db, " + words + "]}\n"
		form, _, err := Print("p.yaml", Options{Text: []byte(text)})
		testkit.Check(t, err)
		return string(form), string(Masked([]byte(text)))
	}
	for _, words := range secret {
		printed, kept := show(words)
		if shown := printed + kept; strings.Contains(shown, "hush") || strings.Contains(shown, "4711") {
			t.Errorf("%s is shown: %s", words, shown)
		}
	}
	for _, words := range plain {
		if printed, _ := show(words); strings.Contains(printed, "SERVERS_DB") {
			t.Errorf("%s is masked: %s", words, printed)
		}
	}
	kept := string(Masked([]byte("version: 1\n# command: [db, -p, hush, --password, hush]\n")))
	if strings.Contains(kept, "hush") {
		t.Error("a comment keeps a secret:", kept)
	}
}

func TestTheLoaderThePrintedFormAndTheLedgerAgreeOnWhichVarsAreSecret(t *testing.T) {
	for written, isSecret := range map[string]bool{
		"pin: 4711": true, "admin_pin: '4711'": true, "doorPin: 4711": true, "pin_code: 4711": true, "pin2: [4711]": true,
		"password: 4711": true, "secret: x4711": true, "secret: 4711": true, "db: {secret: x4711}": true,
		"credentials: {ann: x4711}": true, "api: 'https://a.example/?token=4711'": true,

		"secret: [a4711.txt]": false, "credentials: [a4711.txt]": false, "spin: 4711": false, "shipping: 4711": false,
		"readable_secrets: [a4711]": false, "max_token: 4711": false,
		"cost_per_token: 0.4711": false, "a: {needs_pin: true, n: 4711}": false,
	} {
		options := Options{Text: []byte("version: 1\nvars: {" + written + "}\n")}
		p, err := Load("p.yaml", options)
		testkit.Check(t, err)
		form, _, err := Print("p.yaml", options)
		testkit.Check(t, err)
		isPrinted, isKept := strings.Contains(string(form), "4711"), strings.Contains(p.Text().Files[0].Text, "4711")
		if p.hasSecretVars != isSecret || isPrinted == isSecret || isKept == isSecret {
			t.Errorf("%s: hidden from decisions %v, printed %v, kept %v", written, p.hasSecretVars, isPrinted, isKept)
		}
		_, err = Load("p.yaml", Options{Text: form, SkipDefinitions: true})
		testkit.Check(t, err)
	}
}

func TestASecretNumberIsNoThresholdForTheDetectors(t *testing.T) {
	const text = `version: 1
vars: {pin: 4711, most: 50}
tools:
  pay: {schema: true, rules: [{require: args.amount <= vars.pin}, {require: args.amount <= vars.most}]}
`
	p, err := Load("p.yaml", Options{Text: []byte(text)})
	testkit.Check(t, err)
	if found := p.Watch.Thresholds; len(found) != 1 || found[0].Value != "50" {
		t.Error("the thresholds are", found)
	}
}
