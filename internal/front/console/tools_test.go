package console_test

import (
	"errors"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const wiki = `version: 1
servers:
  wiki: {url: "http://127.0.0.1:1/mcp"}
tools:
  wiki__search: {effect: read, returns: records}
  wiki__share: {effect: write, targets: [to], grants: [staff]}
  wipe: {schema: true, ask: true}
`

const searchWiki = `{"tool":"wiki__search","arguments":{}}`

// list sends a listing of tools. It takes pairs of a name and a description.
func (s *site) list(agent string, pairs ...string) string {
	var tools []string
	for i := 0; i < len(pairs); i += 2 {
		const format = `{"name":"%s","description":"%s","inputSchema":{"type":"object","properties":{"to":{}}}}`
		tools = append(tools, fmt.Sprintf(format, pairs[i], pairs[i+1]))
	}
	return s.send(agent, `{"type":"tools","tools":[`+strings.Join(tools, ",")+`]}`)
}

func changeIn(page string) string { return match(`name="change" value="(\w+)"`, page) }

// cellsOf returns the text of the table's row that starts with a name, with a bar after each cell.
func cellsOf(page, name string) string {
	row := regexp.MustCompile(`(?s)<tr>\s*<td[^>]*><b><bdi[^>]*>` + regexp.QuoteMeta(name) + `<.*?</tr>`).FindString(page)
	cells := tags.ReplaceAllString(strings.ReplaceAll(row, "</td>", " | "), "")
	return strings.Join(strings.Fields(html.UnescapeString(cells)), " ")
}

func TestToolsShowsEachToolsClassAndUse(t *testing.T) {
	s := newSite(t, wiki)
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", "maria"))
	s.list(agent, "wiki__search", "Finds pages.", "wiki__share", "Shares a page.", "wiki__delete", "Deletes a page.")
	var last string
	for range 3 {
		last = s.send(agent, searchWiki)
	}
	s.send(agent, `{"tool":"wiki__share","arguments":{}}`)
	s.send(agent, `{"tool":"wiki__delete","arguments":{}}`)
	s.send(agent, `{"tool":"wipe","arguments":{}}`)
	s.send(agent, `{"tool":"made_up","arguments":{}}`)

	page := v.get("/console/tools")
	expect(t, page, "200", "Server wiki", "Other tools", "!made_up", "!needs review")
	for name, want := range map[string]string{
		"wiki__search": "allowed Finds pages. | read Returns records | 3 | 0 | 0 |",
		"wiki__share":  "| write Targets: to Returns text Needs staff | 0 | 0 | 1 |",
		"wiki__delete": "not allowed The policy does not list it. Deletes a page. | | 0 | 0 | 1 |",
		"wipe":         "always asks Returns text · 1 rule | 0 | 1 | 0 |",
	} {
		testkit.Contains(t, cellsOf(page, name), want)
	}
	testkit.Contains(t, page, `href="`+recordIn(last)+`"`)
	expect(t, v.get(match(`href="([^"]*)">3<`, page)), "200", "3 allowed", "!wiki__share")
	expect(t, v.get("/console/tools?q=SHARE"), "200", "wiki__share", "!wiki__search")
	expect(t, v.get("/console/tools?q=nothing"), "200", "No tool matches")
}

func TestAcceptingPinsOnlyWhatWasShown(t *testing.T) {
	s := newSite(t, wiki)
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", "maria"))
	s.list(agent, "wiki__search", "Finds pages.")
	s.list(agent, "wiki__search", "Finds pages and files.")
	page := v.get("/console/tools")
	expect(t, page, "200", "wiki__search changed", `"Finds pages."`, `"Finds pages and files."`, "offered to support")
	pins, err := admin.Of(s.gate, "").Pins(t.Context())
	testkit.Check(t, err)

	s.list(agent, "wiki__search", "Finds pages, and mails them.")
	expect(t, v.post("/console/tools/accept", "change", changeIn(page)), "409", "changed again", "nothing was pinned")
	// The same holds for a change between the handler's reading and its transaction.
	if err := admin.Of(s.gate, "maria").PinWaiting(t.Context(), pins.Waiting[0]); !errors.Is(err, control.ErrNotWaiting) {
		t.Errorf("the error is %v", err)
	}
	testkit.Contains(t, s.send(agent, searchWiki), "withheld")
	expect(t, v.get("/console/tools?accepted=wiki__search"), "200", "!You pinned")

	change := changeIn(v.get("/console/tools"))
	_, err = admin.Of(s.gate, "").SetFrozen(t.Context(), control.Freeze{User: "eve"}, true)
	testkit.Check(t, err)
	expect(t, s.signIn(s.token("admin", "eve")).post("/console/tools/accept", "change", change), "403", "frozen")

	page = s.replica().signIn(s.token("admin", "omar")).post("/console/tools/accept", "change", change)
	expect(t, page, "200 /console/tools", "You pinned wiki__search", "!needs review")
	expect(t, v.get(match(`href="([^"]*)">record `, page)), "200", "omar")
	testkit.Contains(t, s.list(agent, "wiki__search", "Finds pages, and mails them."), "mails them")
	testkit.Contains(t, s.send(agent, searchWiki), allowed)
	expect(t, v.post("/console/tools/accept", "change", change), "409")
	s.list(agent, "wiki__search", "Finds pages and files.")
	testkit.Contains(t, s.send(agent, searchWiki), "withheld")
}

func TestADefinitionsFileIsLeftToTheCommand(t *testing.T) {
	const pinned = `[{"name":"find","description":"Old.","inputSchema":{"type":"object","properties":{"to":{}}}}]`
	dir := testkit.Files(t, "p.yaml", "version: 1\ndefinitions: tools.json\ntools: {find: {}}\n", "tools.json", pinned)
	p, err := policy.Load(filepath.Join(dir, "p.yaml"), policy.Options{})
	testkit.Check(t, err)
	s := serve(t, p, t.TempDir())
	v := s.signIn(s.token("admin", "maria"))
	s.list(s.token("agent", "ann"), "find", "New.")
	expect(t, v.get("/console/tools"), "200", `"Old."`, `"New."`, "run tollbar pin", "!Accept")
	expect(t, v.post("/console/tools/accept"), "409", "in a file")
	if now, _ := os.ReadFile(p.DefinitionsFile); string(now) != pinned {
		t.Errorf("the file has %s", now)
	}
}

func TestManyToolsComeAPageAtATime(t *testing.T) {
	s := newSite(t, `{version: 1, tools: {"t*": {}}}`)
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", "maria"))
	var pairs []string
	for i := range 100 {
		pairs = append(pairs, fmt.Sprintf("t%03d", i), "")
	}
	s.list(agent, pairs[:160]...)
	s.list(agent, pairs...)
	expect(t, v.get("/console/tools"), "200", "t099 new", "!more wait", "!in all")
	s.list(agent, append(pairs, "t100", "", "u", "")...)
	page := v.get("/console/tools")
	expect(t, page, "200", "2 more wait", "102 tools in all", "!t100")
	expect(t, v.get(match(`rel="next" href="([^"]*)"`, page)), "200", "t100", "!t000")
	expect(t, v.get("/console/tools?q=u"), "200", "u new", "will not make it usable: the policy does not list it")
}

func TestAHostileDefinitionStaysTextInChromium(t *testing.T) {
	s := newSite(t, wiki)
	agent, b := s.token("agent", "ann"), newBrowser(s)
	s.list(agent, "wiki__search", "Finds pages.", "wiki__share", "Shares a page with someone.")
	s.send(agent, searchWiki)
	s.list(agent, "wiki__search", `Finds `+markup+`\u202e\udb40\udc41 pages.`, "wiki__<b>new</b>", markup)
	b.signIn(s.token("admin", "maria"))
	b.open("/console/tools?q=search")
	b.holds(`document.querySelector("ins mark").innerText.includes("</script>U+202EU+E0041")`)
	b.open("/console/tools")
	b.await("wiki__<b>new</b>")
	const staysText = `!window.hacked && !document.querySelector("main img, main script")`
	b.holds(staysText)
	b.click("article:last-of-type button.primary")
	b.await("You pinned wiki__search")
	b.holds(staysText)
}
