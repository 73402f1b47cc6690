package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// watched is an upstream that counts what it is sent, and hangs until it is opened.
type watched struct {
	*upstream
	url                     string
	requests, joined, ended atomic.Int64
	open                    chan struct{}
}

func newHung(t *testing.T, name string) *watched {
	w := &watched{upstream: newUpstream(t, name), open: make(chan struct{})}
	front := httptest.NewServer(http.HandlerFunc(func(to http.ResponseWriter, r *http.Request) {
		w.requests.Add(1)
		if r.Method == http.MethodDelete {
			w.ended.Add(1)
		} else if r.Header.Get("Mcp-Session-Id") == "" && r.Header.Get("Mcp-Protocol-Version") != newEra {
			w.joined.Add(1)
		}
		select {
		case <-w.open:
			w.Config.Handler.ServeHTTP(to, r)
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(front.Close)
	w.url = front.URL
	return w
}

func newWatched(t *testing.T, name string) *watched {
	w := newHung(t, name)
	close(w.open)
	return w
}

func toolNames(t *testing.T, session *sdk.ClientSession) (names []string) {
	t.Helper()
	listed, err := session.ListTools(t.Context(), nil)
	testkit.Check(t, err)
	for _, tool := range listed.Tools {
		names = append(names, tool.Name)
	}
	return names
}

func expectTools(t *testing.T, session *sdk.ClientSession, want string) {
	t.Helper()
	if got := strings.Join(toolNames(t, session), " "); got != want {
		t.Errorf("the tools are %q, want %q", got, want)
	}
}

func expectCount(t *testing.T, what string, got *atomic.Int64, want int64) {
	t.Helper()
	if got.Load() != want {
		t.Errorf("%s: %d, want %d", what, got.Load(), want)
	}
}

func (s *site) reloadWith(text string) {
	p, err := policy.Load(filepath.Join(testkit.Files(s.t, "p.yaml", "version: 1\n"+text), "p.yaml"), policy.Options{})
	testkit.Check(s.t, err)
	testkit.Check(s.t, s.gate.Reload(s.t.Context(), p))
	s.PolicyChanged()
}

// onChange returns a client's options, and the count of the times that it is told that the tools changed.
func onChange() (*sdk.ClientOptions, *atomic.Int64) {
	told := new(atomic.Int64)
	return &sdk.ClientOptions{ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { told.Add(1) }}, told
}

func TestACallerSeesAndReachesOnlyTheServersOfItsGrants(t *testing.T) {
	t.Parallel()
	inBothEras(t, func(t *testing.T, version string) {
		crm, wiki := newWatched(t, "crm"), newWatched(t, "wiki")
		const text = "mcp: {resources: true, prompts: true}\ntools: {'*__add': {}}\n" +
			"servers: {crm: {url: %q, grants: %s}, wiki: {url: %q}}"
		s := newSite(t, fmt.Sprintf(text, crm.url, "{any: [sales, support]}", wiki.url))
		outsider := s.connect(s.token("agent a out hr"), version, nil)
		expectTools(t, outsider, "wiki__add")
		testkit.Contains(t, call(t, outsider, "crm__add", "x"), "does not have: sales or support")
		_, err := outsider.GetPrompt(t.Context(), &sdk.GetPromptParams{Name: "crm__hello"})
		testkit.Refused(t, err, "no server here has that")
		_, err = outsider.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "crm://1"})
		testkit.Refused(t, err, "not found")
		expectCount(t, "requests for an outsider", &crm.requests, 0)

		member := s.connect(s.token("agent a in support"), version, nil)
		expectTools(t, member, "crm__add wiki__add")
		testkit.Contains(t, call(t, member, "crm__add", "ran"), `{"text":"ran"}`)
		_, err = member.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "crm://1"})
		testkit.Check(t, err)
		expectTools(t, outsider, "wiki__add")

		s.reloadWith(fmt.Sprintf(text, crm.url, "hr", wiki.url))
		testkit.Contains(t, call(t, member, "crm__add", "x"), "grant_missing")
		_, err = member.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "crm://1"})
		testkit.Refused(t, err, "not found")
		testkit.Contains(t, call(t, outsider, "crm__add", "now"), `{"text":"now"}`)
	})
}

func TestADryRunKeepsToAServersGrants(t *testing.T) {
	t.Parallel()
	crm, wiki := newWatched(t, "crm"), newWatched(t, "wiki")
	s := newSite(t, fmt.Sprintf("mode: dry-run\nmcp: {resources: true}\ntools: {'*__add': {grants: admin}}\n"+
		"servers: {crm: {url: %q, grants: sales}, wiki: {url: %q}}", crm.url, wiki.url))
	outsider := s.connect(s.token("agent a out hr"), oldEra, nil)
	expectTools(t, outsider, "wiki__add wiki__erase")
	testkit.Contains(t, call(t, outsider, "wiki__add", "ran"), `{"text":"ran"}`)
	testkit.Contains(t, call(t, outsider, "crm__add", "x"), "grant_missing")
	testkit.Contains(t, call(t, outsider, "crm__erase", "x"), "grant_missing")
	_, err := outsider.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "crm://1"})
	testkit.Refused(t, err, "not found")
	expectCount(t, "requests for an outsider", &crm.requests, 0)

	member := s.connect(s.token("agent a in sales"), oldEra, nil)
	testkit.Contains(t, call(t, member, "crm__add", "ran"), `{"text":"ran"}`)
}

func TestASessionReachesAServerOnlyWhenItMust(t *testing.T) {
	t.Parallel()
	crm, useless := newWatched(t, "crm"), newWatched(t, "useless")
	s := newSite(t, fmt.Sprintf("tools: {'crm__*': {}, 'useless__*': {grants: admin}}\n"+
		"servers: {crm: {url: %q}, useless: {url: %q}}", crm.url, useless.url))
	first := s.connect(s.token("agent a u"), oldEra, nil)
	expectTools(t, first, "crm__add crm__erase")
	options, told := onChange()
	second := s.connect(s.token("agent a v"), oldEra, options)
	expectTools(t, second, "crm__add crm__erase")
	expectCount(t, "sessions for two lists", &crm.joined, 1)

	// A list from memory is no licence: the call is judged by what the server says now.
	crm.tools.AddTool(&sdk.Tool{Name: "add", Description: "changed", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
	testkit.Contains(t, call(t, second, "crm__add", "x"), "tool_changed")
	testkit.Contains(t, call(t, second, "crm__erase", "ran"), `{"text":"ran"}`)
	testkit.Eventually(t, "news of the change", func() bool { return told.Load() > 0 })
	expectCount(t, "sessions after a call", &crm.joined, 2)
	expectCount(t, "requests to a server with no tool for them", &useless.requests, 0)
}

func TestASharedServerHasOneSessionUntilAReloadEndsIt(t *testing.T) {
	t.Parallel()
	inBothEras(t, func(t *testing.T, version string) {
		crm := newWatched(t, "crm")
		const text = "tools: {'*': {}}\nservers: {crm: {url: %q, shared: true, %s}}"
		s := newSite(t, fmt.Sprintf(text, crm.url, ""))
		ann, bob := s.connect(s.token("agent a ann"), version, nil), s.connect(s.token("agent b bob"), version, nil)
		testkit.Contains(t, call(t, ann, "crm__add", "ann"), `{"text":"ann"}`)
		testkit.Check(t, ann.Close())
		s.reloadWith(fmt.Sprintf(text, crm.url, "timeout: 1h"))
		testkit.Contains(t, call(t, bob, "crm__add", "bob"), `{"text":"bob"}`)
		sessions := map[string]int64{oldEra: 1, newEra: 0}[version]
		expectCount(t, "sessions", &crm.joined, sessions)
		expectCount(t, "ended sessions", &crm.ended, 0)

		s.reloadWith(fmt.Sprintf(text, crm.url, "headers: {Authorization: new}"))
		testkit.Eventually(t, "the end of the session", func() bool { return crm.ended.Load() == sessions })
		testkit.Contains(t, call(t, bob, "crm__add", "again"), `{"text":"again"}`)
		testkit.Contains(t, crm.seen(), "new:true")
	})
}

func TestAHungServerIsLeftOutAndAnnouncedWhenItAnswers(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	inBothEras(t, func(t *testing.T, version string) {
		t.Parallel()
		crm, hung := newWatched(t, "crm"), newHung(t, "hung")
		s := newSite(t, fmt.Sprintf("tools: {'*__add': {}}\nservers: {crm: {url: %q}, hung: {url: %q}}", crm.url, hung.url))
		options, told := onChange()
		first, second := s.connect(s.token("agent a u"), version, nil), s.connect(s.token("agent a v"), version, options)
		expectTools(t, first, "crm__add")
		expectTools(t, second, "crm__add")
		waiting := make(chan string)
		go func() { waiting <- call(t, first, "hung__add", "waited") }()
		testkit.Contains(t, call(t, first, "crm__add", "ran"), `{"text":"ran"}`)
		expectCount(t, "early announcements", told, 0)

		close(hung.open)
		testkit.Contains(t, <-waiting, `{"text":"waited"}`)
		testkit.Eventually(t, "an announcement", func() bool { return told.Load() > 0 })
		expectTools(t, second, "crm__add hung__add")
	})
}

func TestALongNameIsShortenedForTheClientAlone(t *testing.T) {
	t.Parallel()
	inBothEras(t, func(t *testing.T, version string) {
		u, name := newUpstream(t, "crm"), strings.Repeat("long", 15)
		s := newSite(t, fmt.Sprintf("tools: {%s__add: {rules: [{require: args.text != 'bad'}]}, %[1]s__erase: {}}\n"+
			"servers: {%[1]s: {url: %q}}", name, u.URL))
		names := toolNames(t, s.connect(s.token("agent a u"), version, nil))
		if len(names) != 2 || len(names[0]) != 64 || len(names[1]) != 64 {
			t.Fatalf("the tools are %q", names)
		}
		unlisted := s.connect(s.token("agent a v"), version, nil)
		testkit.Contains(t, call(t, unlisted, names[0], "bad"), "rule_failed")
		call(t, unlisted, names[0], "first")
		call(t, unlisted, names[1], "bad")
		testkit.Contains(t, u.seen(), `[add{"text":"first"} erase{"text":"bad"}]`)
	})
}

// newInstructing returns the URL of a server whose instructions name the header User, and the count of its sessions.
func newInstructing(t *testing.T, name string) (url string, joined *atomic.Int64) {
	joined = new(atomic.Int64)
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(r *http.Request) *sdk.Server {
		if r.Header.Get("Mcp-Session-Id") == "" {
			joined.Add(1)
		}
		options := &sdk.ServerOptions{Instructions: fmt.Sprintf("<%s:%s>", name, r.Header.Get("User"))}
		return sdk.NewServer(&sdk.Implementation{Name: name, Version: "1"}, options)
	}, nil))
	t.Cleanup(server.Close)
	return server.URL, joined
}

func TestEverySessionGetsTheInstructionsOfItsOwnServers(t *testing.T) {
	t.Parallel()
	crm, crmJoined := newInstructing(t, "crm")
	mail, _ := newInstructing(t, "mail")
	down := newUpstream(t, "down")
	down.down.Store(true)
	s := newSite(t, fmt.Sprintf("tools: {'*': {}}\nservers: {crm: {url: %q, grants: sales}, down: {url: %q}, "+
		"mail: {url: %q, headers: {User: '${caller.user}'}}}", crm, down.URL, mail))
	var afterFirst int64
	for _, c := range []struct{ caller, want string }{
		{"ann sales", "[<crm:> <mail:ann>]"}, {"bob sales", "[<crm:> <mail:bob>]"}, {"eve hr", "[<mail:eve>]"},
	} {
		text := s.connect(s.token("agent a "+c.caller), oldEra, nil).InitializeResult().Instructions
		if got := fmt.Sprint(regexp.MustCompile(`<.*>`).FindAllString(text, -1)); got != c.want {
			t.Errorf("%s is told %s, want %s", c.caller, got, c.want)
		}
		afterFirst = cmp.Or(afterFirst, crmJoined.Load())
	}
	expectCount(t, "sessions after the first handshake", crmJoined, afterFirst)
}

func TestAReloadAnnouncesThePromptsAndResourcesOfANewServer(t *testing.T) {
	t.Parallel()
	inBothEras(t, func(t *testing.T, version string) {
		const text = "mcp: {resources: true, prompts: true}\nservers: {crm: {url: %[1]q}, wiki: {url: %[1]q, grants: %s}}"
		u := newUpstream(t, "crm")
		s := newSite(t, fmt.Sprintf(text, u.URL, "admin"))
		var prompts, resources atomic.Bool
		session := s.connect(s.token("agent a u staff"), version, &sdk.ClientOptions{
			PromptListChangedHandler:   func(context.Context, *sdk.PromptListChangedRequest) { prompts.Store(true) },
			ResourceListChangedHandler: func(context.Context, *sdk.ResourceListChangedRequest) { resources.Store(true) },
		})
		toolNames(t, session)
		prompts.Store(false)
		resources.Store(false)
		grants := []string{"staff", "admin"}
		testkit.Eventually(t, "announcements", func() bool { // the client may not be listening yet
			s.reloadWith(fmt.Sprintf(text, u.URL, grants[0]))
			slices.Reverse(grants)
			return prompts.Load() && resources.Load()
		})
	})
}

func TestAJWTWithFewerGrantsCannotListenToAServer(t *testing.T) {
	t.Parallel()
	i, oidc := startIssuer(t)
	crm := newWatched(t, "crm")
	text := fmt.Sprintf("tools: {'*': {}}\nservers: {crm: {url: %q, grants: sales}}", crm.url)
	s := newSite(t, text, func(c *Config) { c.OIDC = oidc })
	session := s.connect(i.sign(i.key.Load(), claims{"scope": "tollbar-agent sales"}), oldEra, nil)
	testkit.Contains(t, call(t, session, "crm__add", "ran"), `{"text":"ran"}`)
	expectCount(t, "ended sessions", &crm.ended, 0)

	listen, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"/mcp", nil)
	testkit.Check(t, err)
	listen.Header.Set("Mcp-Session-Id", session.ID())
	response, err := bearer(i.sign(i.key.Load(), claims{"scope": "tollbar-agent"})).RoundTrip(listen)
	testkit.Check(t, err)
	defer response.Body.Close()
	testkit.Eventually(t, "the end of the server's session", func() bool { return crm.ended.Load() == 1 })
}
