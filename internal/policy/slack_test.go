package policy

import (
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestMistakesInTheSlackApp(t *testing.T) {
	const good = `{version: 1, slack: {token: t, signing_secret: s, channel: C01, workspace: [T01, E01],
  approvers: {U01: {user: maria, grants: [finance]}}}, webhooks: {url: "https://a.example", secret: whsec_a2V5}}`
	load := func(text string) error {
		_, err := Load("p.yaml", Options{Text: []byte(text), Sealed: true})
		return err
	}
	testkit.Check(t, load(good))
	for _, c := range [][3]string{
		{"token: t, ", "", "`slack` needs `token`"},
		{"signing_secret: s, ", "", "`slack` needs `signing_secret`"},
		{"workspace: [T01, E01],", "", "`slack` needs `workspace`"},
		{"C01", `"#approvals"`, "expected the id of a channel"},
		{"E01", "acme", "expected the id of a workspace"},
		{"U01", "maria", "expected the id of a member"},
		{"user: maria, ", "", "an approver needs a `user`"},
		{"token: t", "token: t, api_url: slack.com", "expected an http:// or https:// URL"},
		{"whsec_a2V5", "whsec_no-base64", "must be base64 after whsec_"},
	} {
		testkit.Refused(t, load(strings.Replace(good, c[0], c[1], 1)), c[2])
	}
}
