package console_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// browser is a tab of headless Chromium. An error in a script, or a breach of the CSP, fails its test.
type browser struct {
	*site
	ctx context.Context
}

func newBrowser(s *site) browser {
	t := s.t
	program := testkit.Program(t, "chromium")
	// Its helpers may still be writing as it ends, which would fail the removal of a t.TempDir.
	home, err := os.MkdirTemp("", "chromium")
	testkit.Check(t, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.UserDataDir(filepath.Join(home, "profile")), chromedp.Env("HOME="+home, "XDG_CONFIG_HOME="+home, "XDG_CACHE_HOME="+home),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("hide-scrollbars", true),
		chromedp.WSURLReadTimeout(3*time.Minute), chromedp.StartTimeout(3*time.Minute))
	ctx, end := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Errorf("a script failed: %v", e.ExceptionDetails)
		case *log.EventEntryAdded:
			if e.Entry.Source == "security" {
				t.Errorf("the browser says: %s", e.Entry.Text)
			}
		}
	}))
	t.Cleanup(func() {
		closeTab()
		end()
		os.RemoveAll(home)
	})
	testkit.Check(t, chromedp.Do(ctx))
	return browser{s, ctx}
}

func run[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Minute)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	testkit.Check(b.t, err)
	return value
}

func (b browser) open(path string) { b.t.Helper(); run(b, chromedp.Navigate(b.url+path)) }

func (b browser) click(selector string) { b.t.Helper(); run(b, chromedp.Click(selector)) }

func (b browser) await(text string) {
	b.t.Helper()
	testkit.Eventually(b.t, text, func() bool {
		shown, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState == "complete" ? document.body.innerText : ""`))
		return strings.Contains(shown, text)
	})
}

func (b browser) signIn(token string) {
	b.open("/")
	run(b, chromedp.SendKeys(`input[name="token"]`, token+"\r"))
	b.await("Sign out")
}

func (b browser) holds(condition string) {
	b.t.Helper()
	if !run(b, chromedp.Evaluate[bool](condition)) {
		b.t.Errorf("%s is false at %s", condition, run(b, chromedp.Location()))
	}
}

func TestInChromium(t *testing.T) {
	s := newSite(t, shop)
	agent, b := s.token("agent", "ann"), newBrowser(s)
	b.signIn(s.token("admin,approver", "maria", "manager"))
	b.await("No decisions yet")
	b.holds(`document.cookie == ""`)

	const staysText = `!window.hacked && !document.querySelector("main img, main script")`
	s.send(agent, `{"tool":"look","arguments":{"for":"`+markup+`"}}`)
	b.await(markup)
	b.holds(staysText)

	run(b, chromedp.EmulateViewport(390, 800))
	b.open("/console/approvals")
	b.await("Nothing is waiting")
	decided := make(chan string, 1)
	go func() {
		decided <- testkit.Request(http.DefaultClient, "POST", s.url+"/v1/events?wait=5m", agent, `{"tool":"refund","arguments":{"amount":120,"why":"`+markup+`\u202e"}}`)
	}()
	b.await(markup + "U+202E")
	b.holds(staysText)
	run(b, chromedp.SendKeys(`textarea[name="note"]`, "Checked."))
	s.send(agent, large)
	b.await("order")
	b.holds(`document.activeElement.value == "Checked." && document.querySelector("article").contains(document.activeElement)`)
	b.click("article:first-of-type button.primary")
	testkit.Contains(t, <-decided, allowed)
	b.await("The request for refund")

	run(b, chromedp.EmulateViewport(1280, 800))
	b.open("/console/findings")
	call := s.splitRefunds(agent)
	b.await("99281")
	b.click("ul.findings a")
	b.await("It would have stopped")
	b.click("form.actions button.primary")
	b.await("In force")
	expect(t, s.send(agent, call), "200", "!"+allowed)

	b.open("/console/playground")
	b.click("form.playground button.primary")
	b.await("90 + 90 is over 149")
	b.click("form.account button:last-child")
	b.await("To make a token")
}
