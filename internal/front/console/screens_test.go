package console_test

import (
	"database/sql"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

var screenshots = flag.String("screenshots", "", "a folder for a picture of every page")

func TestEveryPageFitsEveryScreen(t *testing.T) {
	b := newBrowser(newSite(t, shop))
	for name, scene := range map[string]func(*testing.T, browser){
		"refunds": viewRefunds, "requests": viewRequests, "limits": viewLimitsAndFreezes, "tools": viewTools,
		"proposal": viewProposal, "ledger": viewLedger, "connect": viewConnect,
	} {
		t.Run(name, func(t *testing.T) { scene(t, b) })
	}
}

// at returns the same tab for another site, signed in with a token that may do everything. The visitor has it too.
func (b browser) at(s *site) (browser, *visitor) {
	token := s.token("admin,approver", "maria", "manager")
	b.site = s
	b.signIn(token)
	return b, s.signIn(token)
}

func viewRefunds(t *testing.T, b browser) {
	s := refunds(t)
	finding := s.findingID()
	b, v := b.at(s.site)
	v.verified()
	for name, path := range map[string]string{
		"sign-in": "/console/sign-in", "failure": "/console/x", "decisions": "/console/decisions",
		"filtered": "/console/decisions?show=all&user=cust_402", "denied": s.overLimit, "allowed": s.paid,
		"session": s.asked + "/session", "approvals": "/console/approvals", "asks": "/console/asks",
		"findings": "/console/findings", "finding": "/console/findings/" + finding + "?preview",
		"limits": "/console/limits", "ledger": "/console/ledger", "report": "/console/report",
		"policy": "/console/policies/" + s.gate.Policy.Digest,
	} {
		b.open(path)
		b.fitsEveryScreen(name)
	}
	run(b, chromedp.Navigate(v.downloadedReport()))
	b.fitsEveryScreen("report-file")
	b.open("/console/playground")
	b.click("form.playground button.primary")
	b.await("is over")
	b.fitsEveryScreen("playground")
	b.write("policy", `version: 1
screen: {prompt: {cards: redact}}
tools:
  a: {schema: true, rules: [{require: 'false', mode: dry-run}]}`)
	b.write("events", `{"type":"prompt","text":"Pay with 4242424242424242"}`+"\n"+`{"tool":"a"}`)
	b.click("form.playground button.primary")
	b.await("would deny")
	b.fitsEveryScreen("playground-noted")
}

func viewRequests(t *testing.T, b browser) {
	s := newSite(t, strings.Replace(mail, "cc]}", "cc], limits: [{name: daily, max: 1}]}", 1))
	agent := s.token("agent", "ann")
	page := s.mailToAStranger(agent)
	s.send(agent, `{"session":"s","tool":"send","arguments":{"to":"lee@corp.example"}}`)
	b, v := b.at(s)
	b.open(page + "?unsent")
	b.await(cannotHelp)
	b.fitsEveryScreen("request")
	v.post(page+"/deny", "note", "Not ours.\nAsk Lee.")
	b.open(page)
	b.fitsEveryScreen("request-denied")
}

func viewLimitsAndFreezes(t *testing.T, b browser) {
	const sum = "sum: args.amount, window: 24h, "
	const watch = "watch: {repeat: {count: 3, window: 1h, response: freeze}}\n"
	under := func(daily, own, third string) string {
		return payingUnder("{name: daily, "+sum+"per: caller.user, max: "+daily+"}, "+
			"{name: own, "+sum+"per: caller.user, max: 'size(caller.user) * "+own+"'}, "+third) + watch
	}
	s := newSite(t, under("1000", "500", "{name: dropped, max: 50}"))
	host := s.token("host", "")
	for user, amount := range map[string]int{"ann": 450, "bob": 240, "a.rather.long.name@accounts.corp.example": 30} {
		s.send(host, payment(user, amount))
	}
	s.reload(under("300", "400", "{name: everyone, "+sum+"max: 5000}"))
	denied := recordIn(s.send(host, payment("ann", 10)))
	testkit.Eventually(t, "the hold", func() bool {
		const call = `{"session":"s1","tool":"pay","caller":{"user":"eve"},"arguments":{"order_id":"7","amount":1}}`
		return strings.Contains(s.send(host, call), `"frozen"`)
	})
	b, v := b.at(s)
	b.open("/console/limits")
	b.fitsEveryScreen("limits-edited")
	b.open(match(`href="(/console/limits\?counter=.*?)"`, v.get(denied)))
	b.fitsEveryScreen("counter")

	v.post("/console/freeze", "user", "bob", "note", "His key was pasted into a ticket.")
	v.post("/console/freeze", "user", "bob", "note", "Keep it until Monday.")
	b.open("/console/freezes?user=maria")
	b.click("button.danger")
	b.await("Freeze anyway")
	b.fitsEveryScreen("freezes")
}

func viewTools(t *testing.T, b browser) {
	s := newSite(t, wiki)
	agent := s.token("agent", "ann")
	s.list(agent, "wiki__search", "Finds pages.", "wiki__share", "Shares a page with someone.")
	s.send(agent, searchWiki)
	s.list(agent, "wiki__search", `Finds `+markup+`\u202e pages.`, "wiki__delete", "Deletes a page.")
	b, _ = b.at(s)
	b.open("/console/tools")
	b.fitsEveryScreen("tools")
}

func viewProposal(t *testing.T, b browser) {
	b, v := b.at(newOffice(t))
	v.learned()
	b.open("/console/asks")
	b.fitsEveryScreen("proposal")
}

// viewLedger has archived records, and one whose body was removed by hand.
func viewLedger(t *testing.T, b browser) {
	s := newSite(t, shop)
	s.appendCalls(5, "look", time.Now().Add(-30*time.Minute))
	s.prune()
	s.behind.Store(int64(-20 * time.Minute))
	agent := s.token("agent", "ann")
	s.send(agent, `{"tool":"look"}`)
	removed := recordIn(s.send(agent, large))
	db, err := sql.Open("sqlite", filepath.Join(s.state, "state.db")+"?_pragma=busy_timeout(60000)")
	testkit.Check(t, err)
	defer db.Close()
	_, err = db.Exec("UPDATE records SET salt = NULL, body = NULL WHERE number = ?", filepath.Base(removed))
	testkit.Check(t, err)
	b, v := b.at(s)
	expect(t, v.verified(), "200", "does not verify")
	for name, path := range map[string]string{
		"archived": "/console/decisions?last=1h", "removed": removed, "ledger-failed": "/console/ledger",
	} {
		b.open(path)
		b.fitsEveryScreen(name)
	}
}

func viewConnect(t *testing.T, b browser) {
	b.site = siteWithTracker(t)
	b.open(b.linkFor("ann"))
	b.fitsEveryScreen("connect")
}

// fitsEveryScreen checks the open page on a narrow screen and a wide one, and takes the screenshots that are wanted.
func (b browser) fitsEveryScreen(name string) {
	b.t.Helper()
	for _, width := range []int64{360, 1280} {
		run(b, chromedp.EmulateViewport(width, 800))
		b.holds("document.documentElement.scrollWidth <= innerWidth")
		if *screenshots != "" {
			b.photograph(fmt.Sprintf("%s-%d", name, width))
		}
	}
}

func (b browser) photograph(name string) {
	for _, scheme := range []string{"light", "dark"} {
		media := emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		}
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media)
		testkit.Check(b.t, err)
		picture := run(b, chromedp.FullScreenshot(100))
		testkit.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o644))
	}
}
