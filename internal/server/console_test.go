package server

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const (
	people  = "admin auditor approver"
	readers = "admin auditor"
)

// pageAccess is access for the console, whose routes take a cookie and no token.
var pageAccess = map[string]string{
	"GET /{$}": anyone, "GET /console/static/{name}": anyone, "GET /console/sign-in": anyone, "POST /console/sign-in": anyone,
	"GET /console/static/report.css": anyone,
	"GET /console/link":              anyone, "GET /console/oidc": anyone, "GET /console/oidc/callback": anyone,
	"GET /console/connect/{code}": anyone, "POST /console/connect/{code}": anyone,
	"GET /console/connect/callback": anyone, "GET /console/connect/client.json": anyone,

	"GET /console": people, "GET /console/": people, "POST /console/sign-out": people,
	"GET /console/approvals": people, "GET /console/approvals/{id}": people,
	"POST /console/approvals/{id}/approve": "approver", "POST /console/approvals/{id}/deny": "approver",
	"POST /console/approvals/{id}/reveal": "approver",

	"GET /console/decisions": readers, "GET /console/limits": readers,
	"GET /console/tools": readers, "POST /console/tools/accept": "admin",
	"GET /console/asks": readers, "POST /console/asks/learn": "admin",
	"GET /console/records/{id}": readers, "GET /console/records/{id}/proof": readers, "GET /console/records/{id}/session": readers,
	"GET /console/findings": readers, "GET /console/findings/{id}": readers,
	"POST /console/findings/{id}/apply": "admin", "POST /console/findings/{id}/revert": "admin", "POST /console/findings/{id}/dismiss": "admin",
	"GET /console/policies/{digest}": readers, "GET /console/report": readers, "GET /console/report/download": readers,
	"GET /console/ledger": readers, "POST /console/ledger/verify": "admin",
	"GET /console/freezes": readers, "POST /console/freeze": "admin", "POST /console/unfreeze": "admin",
	"GET /console/playground": "admin", "POST /console/playground": "admin",
}

func TestEveryPageRefusesEveryoneElse(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	do := func(request, token, cookie, body string) string {
		method, path, _ := strings.Cut(strings.Replace(request, "{id}", "1", 1), " ")
		return testkit.Request(client, method, s.url+path, token, body, "Cookie", "tollbar_console_"+s.url[strings.LastIndex(s.url, ":")+1:]+"="+cookie, "Content-Type", "application/x-www-form-urlencoded")
	}
	if len(s.pages) != len(pageAccess) {
		t.Errorf("there are %d pages, and %d in this test", len(s.pages), len(pageAccess))
	}
	admin := s.token("admin - -")
	for _, route := range s.pages {
		roles := strings.Fields(pageAccess[route.Pattern])
		if isPublic := slices.Contains(roles, anyone); isPublic || route.Public {
			if isPublic != route.Public {
				t.Errorf("%s: public is %v", route.Pattern, route.Public)
			}
			continue
		}
		for _, role := range identity.Roles {
			cookie, err := identity.Cookies.Start(t.Context(), s.gate.State().Store, identity.Principal{ID: "oidc_a", Roles: []identity.Role{role}}, time.Hour)
			testkit.Check(t, err)
			key := regexp.MustCompile(`[0-9a-f]{64}`).FindString(do("GET /console/nowhere", "", cookie, ""))
			if got := do(route.Pattern, "", cookie, ""); strings.HasPrefix(route.Pattern, "POST") && !strings.HasPrefix(got, "403") {
				t.Errorf("%s as %s, without the form's key: %.3s", route.Pattern, role, got)
			}
			if got := do(route.Pattern, "", cookie, "key="+key); strings.HasPrefix(got, "403") == slices.Contains(roles, string(role)) || got[0] == '5' {
				t.Errorf("%s as %s: %.3s", route.Pattern, role, got)
			}
		}
		if got := do(route.Pattern, admin, "junk", ""); !strings.HasPrefix(got, "303") || strings.HasPrefix(route.Pattern, "GET") && !strings.Contains(got, "/console/sign-in") {
			t.Errorf("%s as a stranger: %.200s", route.Pattern, got)
		}
	}
}
