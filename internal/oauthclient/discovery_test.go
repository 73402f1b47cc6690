package oauthclient

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

func TestMetadataIsChecked(t *testing.T) {
	s, other := newScene(t), oauthserver.New(t)
	type document = map[string]any
	for _, c := range []struct {
		resource, issuer document
		want             string
	}{
		{resource: document{"resource": s.upstream.URL + "/"}},
		{resource: document{"resource": other.URL + "/mcp"}, want: "not its own URL"},
		{resource: document{"resource": s.upstream.URL + "/mc"}, want: "not its own URL"},
		{resource: document{"resource": s.upstream.URL + "/mcp/../other"}, want: "not its own URL"},
		{resource: document{"authorization_servers": nil}, want: "names no issuer"},
		{issuer: document{"issuer": other.URL}, want: "does not match"},
		{issuer: document{"code_challenge_methods_supported": []string{"plain"}}, want: "PKCE"},
		{issuer: document{"authorization_endpoint": "file://localhost/page"}, want: "https://"},
		{issuer: document{"token_endpoint": "file://localhost/token"}, want: "its token endpoint"},
		{resource: document{"authorization_servers": []string{"file://localhost"}}, want: "https://"},
		{issuer: document{"registration_endpoint": ""}, want: "`client_id`"},
	} {
		s.upstream.Set(func(script *oauthserver.Script) { script.Resource, script.Issuer = c.resource, c.issuer })
		_, err := s.begin("ann")
		testkit.Refused(t, err, c.want)
	}
}

func TestAServerCannotSayWhereASecretGoes(t *testing.T) {
	s, issuer := newScene(t), oauthserver.New(t)
	s.server.Auth = &policy.Auth{Kind: policy.OAuth, Issuer: issuer.URL, ClientID: "gate", ClientSecret: "secret"}
	link, err := s.begin("ann")
	testkit.Check(t, err)
	_, err = s.Finish(t.Context(), issuer.Approve(t, link, "ann").Query(), "cookie")
	testkit.Check(t, err)
	testkit.Contains(t, issuer.Seen("/token")[0].Authorization, "Basic ")
	s.expectRequests("/token", 0)
}

func TestEachNetworkHasItsAddresses(t *testing.T) {
	for address, within := range map[string][]network{
		"203.0.113.7":     {publicNetwork, privateNetwork, thisMachine},
		"10.1.2.3":        {privateNetwork, thisMachine},
		"::ffff:10.1.2.3": {privateNetwork, thisMachine},
		"100.64.0.9":      {privateNetwork, thisMachine},
		"fd12::1":         {privateNetwork, thisMachine},
		"127.0.0.2":       {thisMachine},
		"169.254.7.7":     nil,
		"0.0.0.0":         nil,
	} {
		for _, n := range []network{publicNetwork, privateNetwork, thisMachine} {
			if err := n.check(netip.MustParseAddr(address)); (err == nil) != slices.Contains(within, n) {
				t.Errorf("%s from %s: %v", address, n, err)
			}
		}
	}
}

func TestAPublicServersMetadataDoesNotReachThisMachine(t *testing.T) {
	s := newScene(t)
	_, err := resourceMetadata(t.Context(), publicNetwork, canonical(s.server.URL), "")
	testkit.Refused(t, err, "not in the server's own network")
	_, err = discoverIssuer(t.Context(), privateNetwork, s.upstream.URL)
	testkit.Refused(t, err, "not in the server's own network")
	s.expectRequests("", 0)

	issuer, err := discoverIssuer(t.Context(), thisMachine, s.upstream.URL)
	testkit.Check(t, err)
	testkit.Check(t, checkSignInPage(issuer))
	issuer.network = publicNetwork
	testkit.Refused(t, checkSignInPage(issuer), "not in the server's own network")
}

func TestMetadataMayBeRedirectedOnlyAFewTimes(t *testing.T) {
	s := newScene(t)
	address := s.upstream.URL + "/.well-known/oauth-protected-resource"
	for hops := 1; hops <= maxRedirects+1; hops++ {
		hop := httptest.NewServer(http.RedirectHandler(address, http.StatusFound))
		t.Cleanup(hop.Close)
		address = hop.URL
		document, err := getJSON[map[string]any](t.Context(), thisMachine, address)
		if err != nil || (document != nil) != (hops <= maxRedirects) {
			t.Errorf("after %d redirects: %v, %v", hops, document, err)
		}
	}
}

func TestAnIssuersMetadataIsFoundAtEachUsualPlace(t *testing.T) {
	for _, c := range []struct{ issuer, place string }{
		{"", "/.well-known/oauth-authorization-server"},
		{"/", "/.well-known/openid-configuration"},
		{"/acme", "/.well-known/oauth-authorization-server/acme"},
		{"/acme", "/.well-known/openid-configuration/acme"},
		{"/acme/", "/acme/.well-known/openid-configuration"},
	} {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != c.place {
				fmt.Fprint(w, "<!doctype html>A page for every path")
				return
			}
			// This address is only read, and never reached.
			fmt.Fprintf(w, `{"issuer":"http://%s%s","token_endpoint":"https://10.1.2.3/token"}`, r.Host, c.issuer)
		}))
		t.Cleanup(site.Close)
		if _, err := discoverIssuer(t.Context(), anyNetwork, site.URL+c.issuer); err != nil {
			t.Errorf("at %s: %v", c.place, err)
		}
	}
}
