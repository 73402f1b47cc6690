//go:build linux

package faults

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/state/credential"
	"github.com/tollbar/tollbar/internal/state/pgdriver"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/oauthserver"
)

// signedIn is two replicas, whose one user has signed in to a server. Its issuer rotates refresh tokens, and ends the
// sign-in if one is used twice.
type signedIn struct {
	*site
	issuer   *oauthserver.Server
	token    string
	replicas [2]*server
}

func newSignedIn(t *testing.T, state string) *signedIn {
	s := &signedIn{issuer: oauthserver.New(t)}
	const policy = `{version: 1, servers: {crm: {url: "%s/mcp", auth: oauth}}, tools: {"*": {}}}`
	s.site = newSite(t, fmt.Sprintf(policy, s.issuer.URL), state)
	s.token = s.run("tokens create --agent a --user ann")
	s.login()
	s.replicas = [...]*server{s.start(), s.start()}
	s.expectAll()
	return s
}

func (s *signedIn) login() {
	cmd := s.command("login", "crm", "--user", "ann")
	in, _ := cmd.StdinPipe()
	pipe, _ := cmd.StdoutPipe()
	testkit.Check(s.t, cmd.Start())
	out, link := bufio.NewReader(pipe), ""
	for !strings.HasPrefix(link, "http") {
		_, err := fmt.Fscan(out, &link)
		testkit.Check(s.t, err)
	}
	fmt.Fprintln(in, s.issuer.Approve(s.t, link, "ann"))
	io.Copy(io.Discard, out)
	testkit.Check(s.t, cmd.Wait())
}

// RoundTrip adds the agent's token.
func (s *signedIn) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+s.token)
	return http.DefaultTransport.RoundTrip(r)
}

// whoami returns what the server answers through a replica, or else what went wrong.
func (s *signedIn) whoami(url string) string {
	transport := &mcp.StreamableClientTransport{
		Endpoint: url + "/mcp", HTTPClient: &http.Client{Transport: s}, MaxRetries: -1,
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "c", Version: "1"}, nil).
		Connect(s.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	if err != nil {
		return err.Error()
	}
	defer session.Close()
	result, err := session.CallTool(s.t.Context(), &mcp.CallToolParams{Name: "crm__whoami"})
	if err != nil {
		return err.Error()
	}
	return result.Content[0].(*mcp.TextContent).Text
}

// callAll starts several calls through each replica, each of which must reach the server as the user.
func (s *signedIn) callAll() (wait func()) {
	var calls sync.WaitGroup
	for _, p := range s.replicas {
		url := p.url()
		for range 2 {
			calls.Go(func() {
				if got := s.whoami(url); got != "you are ann" {
					s.t.Errorf("a call got %q", got)
				}
			})
		}
	}
	s.t.Cleanup(calls.Wait)
	return calls.Wait
}

func (s *signedIn) expectAll() { s.callAll()() }

// atNextRefresh voids the access token, and has the issuer run a fault before it reads the next refresh token.
func (s *signedIn) atNextRefresh(fault func()) {
	var once sync.Once
	s.issuer.Set(func(script *oauthserver.Script) { script.BeforeToken = func() { once.Do(fault) } })
	s.issuer.Expire()
}

// endLease ends the lease of a killed replica, which would otherwise take half a minute.
func (s *signedIn) endLease() {
	config := gate.Config{State: s.state, KeyDir: s.keyDir(), Postgres: pgdriver.Open}
	ring, err := config.OpenState(s.t.Context(), s.state)
	testkit.Check(s.t, err)
	defer ring.Store.Close()
	vault := credential.Vault{Ring: ring}
	owner := credential.Owner{User: "ann", Server: "crm", URL: s.issuer.URL + "/mcp"}
	account, err := vault.Account(s.t.Context(), owner)
	if account == nil || account.Lease.IsZero() {
		s.t.Fatalf("the issuer was asked without a lease (%v)", err)
	}
	testkit.Check(s.t, vault.Release(s.t.Context(), owner, account))
}

// refreshes counts the requests to refresh, and those that had a token which an earlier one had.
func (s *signedIn) refreshes() (all, repeated int) {
	seen := map[string]bool{}
	for _, r := range s.issuer.Seen("/token") {
		if token := r.Form.Get("refresh_token"); token != "" {
			all++
			seen[token] = true
		}
	}
	return all, all - len(seen)
}

func (s *signedIn) logs() string { return s.replicas[0].log.String() + s.replicas[1].log.String() }

// checkRecords checks how often the sign-in was lost, and that no token has leaked.
func (s *signedIn) checkRecords(signOuts int) {
	s.t.Helper()
	records := s.run("ledger show --json")
	if got := strings.Count(records, `"type":"signed-out"`); got != signOuts {
		s.t.Errorf("%d sign-outs are recorded, want %d", got, signOuts)
	}
	if strings.Contains(records+s.logs(), oauthserver.SecretMark) {
		s.t.Error("a token is in the ledger or a log")
	}
	testkit.Contains(s.t, s.run("ledger verify"), "Verified")
}

// A replica is killed while it asks the issuer. If the issuer has not rotated the token, the other replica takes over.
// If it has, the only good token is lost: the old one is tried once, and the user must sign in again.
func TestKillsDuringARefresh(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, newState func() string) {
		s := newSignedIn(t, newState())
		rounds := size(2, 20)
		for round := range rounds {
			isRotated, victim := round%2 == 1, round/2%2
			doomed := s.replicas[victim]
			s.atNextRefresh(func() {
				doomed.end(syscall.SIGKILL)
				if !isRotated {
					panic(http.ErrAbortHandler)
				}
			})
			if got := s.whoami(doomed.url()); got == "you are ann" {
				t.Fatal("the call needed no refresh")
			}
			s.replicas[victim] = s.start()
			s.replicas[victim].url()
			s.endLease()
			if isRotated {
				for _, p := range s.replicas {
					testkit.Contains(t, s.whoami(p.url()), "sign")
				}
				s.login()
			}
			s.expectAll()
		}
		if all, repeated := s.refreshes(); all != 2*rounds || repeated != rounds {
			t.Errorf("%d kills led to %d refreshes, %d with a token sent before", rounds, all, repeated)
		}
		s.checkRecords(rounds / 2)
	})
}

// The state refuses writes to the account, first before the issuer is asked and then after it has rotated the token.
func TestCommitsThatFailDuringARefresh(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, newState func() string) {
		state := newState()
		s, d := newSignedIn(t, state), connect(t, state)
		const trigger = "CREATE TRIGGER no_room BEFORE INSERT ON tollbar_upstream_accounts "
		breakWrites, mendWrites := trigger+"BEGIN SELECT RAISE(ABORT, 'disk full'); END", "DROP TRIGGER no_room"
		if d.isPostgres {
			d.exec(`CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'`)
			breakWrites, mendWrites = trigger+"EXECUTE FUNCTION no_room()", mendWrites+" ON tollbar_upstream_accounts"
		}
		d.exec(breakWrites)
		s.issuer.Expire()
		got := s.whoami(s.replicas[0].url())
		if all, _ := s.refreshes(); all > 0 || got == "you are ann" {
			t.Errorf("with no lease, there were %d refreshes, and a call got %q", all, got)
		}
		d.exec(mendWrites)
		s.replicas[0].end(syscall.SIGTERM) // it now takes the server for silent, for a while
		s.replicas[0] = s.start()

		rounds := size(2, 30)
		for round := range rounds {
			s.atNextRefresh(func() { d.exec(breakWrites) })
			wait := s.callAll()
			testkit.Eventually(t, "a commit that fails", func() bool {
				return strings.Count(s.logs(), "not stored") > round
			})
			d.exec(mendWrites)
			wait()
		}
		if all, repeated := s.refreshes(); all != rounds || repeated > 0 {
			t.Errorf("%d expiries led to %d refreshes, %d with a token sent before", rounds, all, repeated)
		}
		s.checkRecords(0)
	})
}
