//go:build unix

package cli

import (
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestTheCommandBesideAProofWorksAsItIsPrinted(t *testing.T) {
	t.Parallel()
	s := newSite(t, "version: 1\nname: proofs\ntools: {pay: {schema: true}}\n")
	token := s.token("--user root --role admin")
	server := s.serve()
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Jar: jar}
	get := func(path string) (string, http.Header) {
		response, err := browser.Get(server.url + path)
		testkit.Check(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		testkit.Check(t, err)
		return string(body), response.Header
	}
	signedIn, err := browser.PostForm(server.url+"/console/sign-in", url.Values{"token": {token}})
	testkit.Check(t, err)
	defer signedIn.Body.Close()
	for _, before := range []string{"ledger checkpoint", "keys rotate --ledger"} {
		s.run(0, strings.Fields(before)...)
		s.run(0, "ledger", "checkpoint")
		page, _ := get("/console/records/2")
		printed := regexp.MustCompile(`>(tollbar ledger verify --proof.*?)<`).FindStringSubmatch(page)
		if printed == nil {
			t.Fatalf("there is no command in %s", page)
		}
		proof, header := get("/console/records/2/proof")
		_, name, _ := strings.Cut(header.Get("Content-Disposition"), "filename=")
		// The folder has only the download: no policy, no state and no key.
		out, err := command(t, testkit.Files(t, name, proof), "sh", "-c", html.UnescapeString(printed[1])).CombinedOutput()
		if err != nil || !strings.Contains(string(out), "Verified that this record is in the ledger") {
			t.Errorf("after %s, %s: %v\n%s", before, printed[1], err, out)
		}
	}
}
