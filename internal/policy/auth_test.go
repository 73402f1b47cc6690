package policy

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func policyWithServer(t *testing.T, server string) string {
	return filepath.Join(testkit.Files(t, "p.yaml", "version: 1\nservers:\n  crm: {"+server+"}\n"), "p.yaml")
}

func TestAuthIsChecked(t *testing.T) {
	const url, issuer = `url: "https://crm.example/mcp", `, `issuer: "https://id.example"`
	for server, want := range map[string]string{
		url + `auth: oauth`:                                                                "",
		url + `auth: {exchange: {audience: crm}}`:                                          "",
		url + `auth: {oauth: {client_id: c}}`:                                              "",
		url + `auth: {exchange: {client_id: c, client_secret: s}}`:                         "",
		url + `auth: {oauth: {client_id: c, client_secret: s, ` + issuer + `}}`:            "",
		url + `auth: {client_credentials: {client_id: c, private_key: k, ` + issuer + `}}`: "",
		url + `auth: {oauth: {client_id: c, client_secret: s}}`:                            "add the `issuer`",
		url + `auth: {client_credentials: {client_id: c, client_secret: s}}`:               "add the `issuer`",
		url + `auth: {client_credentials: {client_id: c, ` + issuer + `}}`:                 "a `client_secret`",
		url + `auth: {oauth: {client_secret: s, ` + issuer + `}}`:                          "add the `client_id`",
		url + `auth: {exchange: {token_url: "http://id.example/token"}}`:                   "https://",
		url + `auth: {oauth: {scope: read}}`:                                               "scopes",
		url + `auth: {oauth: {}, exchange: {}}`:                                            "one of",
		url + `auth: exchange`:                                                             "{exchange: {audience: crm}}",
		url + `auth: oauth, headers: {authorization: x}`:                                   "take that out",
		`command: [crm], auth: oauth`:                                                      "goes with `url`",
	} {
		_, err := Load(policyWithServer(t, server), Options{})
		testkit.Refused(t, err, want)
	}
}

func TestAClientsSecretReachesOnlyItsServersSettings(t *testing.T) {
	t.Setenv("CRM_SECRET", "hush")
	t.Setenv("CRM_ISSUER", "https://id.example")
	path := policyWithServer(t, `url: "https://crm.example/mcp", auth: {exchange: {redeem: `+
		`{issuer: "${CRM_ISSUER}", client_id: c, client_secret: "${CRM_SECRET}"}}}`)
	p, err := Load(path, Options{})
	testkit.Check(t, err)
	servers, err := p.Servers()
	testkit.Check(t, err)
	testkit.Contains(t, servers[0].Auth.Redeem.ClientSecret, "hush")
	printed, _, err := Print(path, Options{})
	testkit.Check(t, err)
	if shown := string(printed) + strings.Join(p.SharedEnvironment(), " "); strings.Contains(shown, "hush") {
		t.Error("the secret is printed, or given to other programs")
	}
	t.Setenv("CRM_ISSUER", "http://id.example")
	_, err = p.Servers()
	testkit.Refused(t, err, "https://")
}
