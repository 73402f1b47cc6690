package cli

import (
	"bufio"
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// newSignInSite returns a site with the programs of testdata/signin. All in it use and trust a server's certificate.
func newSignInSite(t *testing.T, policy string, donor *httptest.Server) *site {
	testkit.Program(t, "node")
	modules := filepath.Join(testkit.Root(), ".tools", "node_modules")
	if _, err := os.Stat(filepath.Join(modules, "oidc-provider")); err != nil {
		testkit.Missing(t, "oidc-provider, which `make test` installs")
	}
	pair := donor.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	testkit.Check(t, err)
	s := newSite(t, policy,
		"cert", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})),
		"key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	testkit.Check(t, os.CopyFS(s.dir, os.DirFS("testdata/signin")))
	testkit.Check(t, os.Symlink(modules, filepath.Join(s.dir, "node_modules")))
	s.env = []string{"SSL_CERT_FILE=" + s.dir + "/cert", "NODE_EXTRA_CA_CERTS=" + s.dir + "/cert"}
	return s
}

func (s *site) node(args ...string) *exec.Cmd {
	cmd := command(s.t, s.dir, "node", args...)
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

// checkNoTokenLeaks fails if a token of the tracker's is in what people saw, in the ledger, or in one of the texts.
func (s *site) checkNoTokenLeaks(texts map[string]string) {
	read := func(name string) string {
		data, err := os.ReadFile(filepath.Join(s.dir, name))
		testkit.Check(s.t, err)
		return string(data)
	}
	texts["what people saw"], texts["the ledger"] = read("seen"), s.run(0, "ledger", "export")
	testkit.Contains(s.t, texts["the ledger"], "whoami")
	tokens := strings.Fields(read("issued"))
	if len(tokens) < 6 || strings.Contains(read("issued"), "undefined") {
		s.t.Fatalf("the issuer gave out %q", tokens)
	}
	for _, token := range tokens {
		encoded := base64.RawStdEncoding.EncodeToString([]byte(token))[:40]
		inHex, encodedInHex := hex.EncodeToString([]byte(token)), hex.EncodeToString([]byte(encoded))
		for _, form := range []string{token, encoded, inHex, encodedInHex} {
			for where, text := range texts {
				if strings.Contains(text, form) {
					s.t.Errorf("a token is in %s", where)
				}
			}
		}
	}
}

const companyPolicy = `
version: 1
name: company
servers:
  tracker: {url: "${TRACKER}", auth: oauth}
  wiki: {url: "${WIKI}/mcp", headers: {X-User: "${caller.user}"}}
  locked: {url: "${WIKI}/locked", headers: {Authorization: Bearer expired}}
tools:
  "*": {}
  tracker__pay: {ask: true, limits: [{name: once, max: 1}]}
`

func TestPeopleSignInToAServerThroughTwoReplicas(t *testing.T) {
	t.Parallel()
	// A sign-in starts at one replica and ends at the other. An agent calls at one, and listens at the other.
	var first, second atomic.Pointer[url.URL]
	balancer := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		// Otherwise an early answer closes the body while the proxy still reads it, which breaks the answer's stream.
		body, _ := io.ReadAll(r.In.Body)
		r.Out.Body = io.NopCloser(bytes.NewReader(body))
		if len(body) == 0 {
			r.Out.Body = nil
		}
		r.SetURL(second.Load())
		if r.In.URL.Path == "/mcp" && r.In.Method != http.MethodGet || r.In.URL.Path == "/console/oidc/callback" {
			r.SetURL(first.Load())
		}
	}, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }}
	gate := httptest.NewUnstartedServer(balancer)
	gate.StartTLS()
	defer gate.Close()
	balancer.Transport = gate.Client().Transport
	s, database := newSignInSite(t, companyPolicy, gate), testkit.Database(t)

	var said bytes.Buffer
	people := s.node("company.mjs", gate.URL)
	people.Stderr = &said
	in, err := people.StdinPipe()
	testkit.Check(t, err)
	out, err := people.StdoutPipe()
	testkit.Check(t, err)
	testkit.Check(t, people.Start())
	defer people.Process.Kill()
	var issuer, tracker, wiki string
	for lines := bufio.NewScanner(out); wiki == "" && lines.Scan(); {
		fmt.Sscanf(lines.Text(), "READY %s %s %s", &issuer, &tracker, &wiki)
	}
	if wiki == "" {
		t.Fatalf("%v\n%s", people.Wait(), &said)
	}

	s.env = append(s.env, "TRACKER="+tracker, "WIKI="+wiki, "TOLLBAR_STATE="+database, "TOLLBAR_KEY_DIR="+s.dir+"/keys",
		"TOLLBAR_OIDC_CLIENT_SECRET=console-secret")
	var replicas []*replica
	for _, address := range []*atomic.Pointer[url.URL]{&first, &second} {
		r := s.serve("--tls-cert", "cert", "--tls-key", "key", "--public-url", gate.URL, "--wait", "0s",
			"--oidc-issuer", issuer, "--oidc-audience", gate.URL+"/mcp", "--oidc-client-id", "console")
		parsed, err := url.Parse(r.url)
		testkit.Check(t, err)
		address.Store(parsed)
		replicas = append(replicas, r)
	}
	fmt.Fprintln(in, s.token("--agent a --user <b>cara"), s.token("--agent a"),
		s.token("--role user --user <b>cara"), s.token("--role user --user dave"))
	if err := people.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &said)
	}

	dump, err := exec.Command(testkit.Program(t, "pg_dump"), database).Output()
	testkit.Check(t, err)
	testkit.Contains(t, string(dump), hex.EncodeToString([]byte("tracker")))
	logs := replicas[0].said() + replicas[1].said()
	s.checkNoTokenLeaks(map[string]string{"the state": string(dump), "the logs": logs})
	if strings.Contains(logs, "is down") {
		t.Error("a server that only wants credentials is said to be down")
	}
}

func TestAPersonSignsInToAServerOverStdio(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	const policy = `{version: 1, name: n, servers: {tracker: {url: "${TRACKER}", auth: oauth}}, tools: {"*": {}}}`
	s := newSignInSite(t, policy, donor)
	s.env = append(s.env, "TOLLBAR_STATE="+s.dir+"/state")
	logs, err := s.node("stdio.mjs").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, logs)
	}
	texts := map[string]string{"the logs": string(logs)}
	files, _ := filepath.Glob(s.dir + "/state/state.db*")
	for _, file := range files {
		data, err := os.ReadFile(file)
		testkit.Check(t, err)
		texts["the state"] += string(data)
	}
	testkit.Contains(t, texts["the state"], "tracker")
	s.checkNoTokenLeaks(texts)
}
