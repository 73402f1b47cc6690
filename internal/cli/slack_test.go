//go:build unix

package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const slackPolicy = `
version: 1
name: n
slack:
  token: "${BOT_TOKEN}"
  signing_secret: "${SIGNING_SECRET}"
  channel: C0APPROVALS
  workspace: T0OURS
  api_url: "${SLACK}/api"
  approvers:
    U0MARIA: {user: maria, grants: finance}
    U0MARIA2: {user: maria, grants: finance}
    U0OMAR: {user: omar, grants: finance}
    U0LENA: {user: lena, grants: finance}
    U0CLERK: {user: clerk, grants: finance}
    U0IAN: {user: ian}
tools:
  note: {schema: true, ask: true}
  hurry: {schema: true, rules: [{require: false, else: ask, expiry: 1s}]}
  pay:
    schema: true
    rules:
      - name: large
        require: args.amount <= 10000
        else: ask
        approvers: [finance]
        quorum: 2
        show: {vendor: '"Acme & Sons"'}
`

const largePayment = `{"tool":"pay","arguments":{"amount":25000}}`

// newSlackSite returns a site whose policy has a Slack app, and the token of an agent that acts for the user clerk.
func newSlackSite(t *testing.T, env ...string) (s *site, slack *fakeSlack, agent string) {
	testkit.Slow(t)
	t.Parallel()
	s, slack = newSite(t, slackPolicy), newFakeSlack(t)
	s.env = append(env, "BOT_TOKEN="+slackToken, "SIGNING_SECRET="+slackSecret, "SLACK="+slack.URL)
	return s, slack, s.token("--agent payables --user clerk")
}

func expectButtons(t *testing.T, v slackView, want ...string) {
	t.Helper()
	if got := slices.Sorted(maps.Keys(v.buttons)); !slices.Equal(got, want) {
		t.Errorf("the buttons are %v, and not %v, in:\n%.2000s", got, want, v.text)
	}
}

func TestTwoPeopleApproveInSlackThroughTwoReplicas(t *testing.T) {
	s, slack, agent := newSlackSite(t, "TOLLBAR_STATE="+testkit.Database(t), "TOLLBAR_KEY_DIR="+t.TempDir())
	one, other := s.serve("--public-url", "https://gate.example/"), s.serve("--public-url", "https://gate.example/")
	id := approvalIn(one.event(agent, largePayment))
	message := slack.await("header: Approval needed", id, "payables, for clerk, asks to run pay", `{"amount":25000}`,
		"amount is 25000", "vendor: Acme & Sons", "2 people of finance", "https://gate.example/console/approvals/"+id+"|")

	first := slack.click(message, "approve", "U0MARIA", slackWorkspace)
	headers := slackHeaders(slackSecret, first, time.Now())
	expectStatus(t, one.fromSlack(first, headers), "200")
	expectButtons(t, slack.await(id, "approved by maria (1 of 2)"), "approve", "deny")
	other.expectReplay(first, headers)
	for _, account := range []string{"U0MARIA", "U0MARIA2"} {
		slack.press(other, message, "approve", account)
		slack.expectPrivate(account, "needs a different person")
	}
	testkit.Contains(t, one.event(agent, largePayment), `"decision":"ask"`)

	slack.press(other, message, "approve", "U0OMAR")
	expectButtons(t, slack.await("header: Approved", id, "Approved by maria, omar"))
	for _, action := range []string{"approve", "deny"} {
		slack.press(one, message, action, "U0LENA")
		slack.expectPrivate("U0LENA", "already approved by maria, omar")
	}
	testkit.Contains(t, one.event(agent, largePayment), `"decision":"allow"`)
	records := s.run(0, "ledger", "show", "--type", "approved")
	testkit.Contains(t, records, "by maria")
	testkit.Contains(t, records, "by omar")
	slack.mu.Lock()
	defer slack.mu.Unlock()
	if strings.Contains(records, "lena") || len(slack.messages) != 1 {
		t.Errorf("there are %d messages, and these records:\n%s", len(slack.messages), records)
	}
}

func TestOnlyAListedMemberWithTheRightAnswersInSlack(t *testing.T) {
	s, slack, agent := newSlackSite(t)
	r := s.serve()
	id := approvalIn(r.event(agent, largePayment))
	message := slack.await(id, "tollbar approvals show "+id)
	s.run(0, "freeze", "--user", "lena")
	for _, action := range []string{"approve", "deny"} {
		for member, why := range map[string]string{
			"U0STRANGER": "lack your member id, U0STRANGER", "U0CLERK": "it is your own", "U0IAN": "needs a grant",
			"U0LENA": "an operator has stopped you",
		} {
			slack.press(r, message, action, member)
			slack.expectPrivate(member, why)
		}
		for _, workspace := range []string{"T0THEIRS", ""} {
			form := slack.click(message, action, "U0MARIA", workspace)
			expectStatus(t, r.fromSlack(form, slackHeaders(slackSecret, form, time.Now())), "200")
			slack.expectPrivate("U0MARIA", "`slack.workspace` is not yours")
		}
	}
	testkit.Contains(t, s.run(0, "approvals", "show", id, "--json"), `"status":"pending"`)
	if records := s.run(0, "ledger", "show", "--type", "approved", "--json"); records != "" {
		t.Errorf("an approval counted: %s", records)
	}
	slack.press(r, message, "deny", "U0MARIA")
	expectButtons(t, slack.await("header: Denied", id, "Denied by maria"))
	testkit.Contains(t, r.event(agent, largePayment), `"decision":"deny"`)
}

func TestAClickCountsOnlyIfSlackSignedItJustNow(t *testing.T) {
	s, slack, agent := newSlackSite(t)
	r, call := s.serve(), `{"tool":"note"}`
	message := slack.await(approvalIn(r.event(agent, call)))
	form, now := slack.click(message, "approve", "U0MARIA", slackWorkspace), time.Now()
	padded := func(size int) string { return form + "&pad=" + strings.Repeat("x", size-len(form)-len("&pad=")) }
	for _, headers := range [][]string{
		nil,
		slackHeaders("another secret", form, now),
		slackHeaders(slackSecret, strings.ReplaceAll(form, "U0MARIA", "U0IAN"), now),
		slackHeaders(slackSecret, form, now.Add(-6*time.Minute)),
		slackHeaders(slackSecret, form, now.Add(7*time.Minute)),
	} {
		expectStatus(t, r.fromSlack(form, headers), "401")
	}
	for body, status := range map[string]string{
		padded(256<<10 + 1): "413", "payload=%7B": "400", "": "400",
		strings.ReplaceAll(form, "block_actions", "view_submission"): "400",
	} {
		expectStatus(t, r.fromSlack(body, slackHeaders(slackSecret, body, now)), status)
	}

	// A click that was refused cannot be sent again once it would count, however its signature is spelt.
	s.run(0, "freeze", "--user", "maria")
	headers := slackHeaders(slackSecret, form, now)
	expectStatus(t, r.fromSlack(form, headers), "200")
	slack.expectPrivate("U0MARIA", "stopped you")
	s.run(0, "unfreeze", "--user", "maria")
	r.expectReplay(form, headers)
	headers[5] = "v0=" + strings.ToUpper(headers[5][3:])
	r.expectReplay(form, headers)
	testkit.Contains(t, r.event(agent, call), `"decision":"ask"`)

	form = padded(256 << 10)
	expectStatus(t, r.fromSlack(form, slackHeaders(slackSecret, form, time.Now().Add(-4*time.Minute))), "200")
	slack.await("Approved by maria")
	testkit.Contains(t, r.event(agent, call), `"decision":"allow"`)
}

func TestAClickIsAcknowledgedWhileSlackIsSlow(t *testing.T) {
	s, slack, agent := newSlackSite(t)
	r := s.serve()
	message := slack.await(approvalIn(r.event(agent, largePayment)))
	slack.mu.Lock()
	slack.held = make(chan struct{})
	slack.mu.Unlock()
	slack.press(r, message, "approve", "U0IAN")
	if strings.Contains(r.said(), "was not told") {
		t.Error("the gate waited until its private message had timed out")
	}
	close(slack.held)
	slack.expectPrivate("U0IAN", "needs a grant")
}

func TestTheSlackMessageFollowsAnAnswerFromElsewhere(t *testing.T) {
	s, slack, agent := newSlackSite(t)
	r := s.serve()
	approved := approvalIn(r.event(agent, `{"tool":"note"}`))
	expectButtons(t, slack.await(approved), "approve", "deny")
	s.run(0, "approvals", "approve", approved, "--as", "root", "--note", "it is <!here> fine")
	v := slack.await("header: Approved", approved, "Approved by root", "it is <!here> fine")
	expectButtons(t, v)
	if v.markup != nil {
		t.Errorf("Slack would act on %q", v.markup)
	}

	testkit.Eventually(t, "a request to be posted before it expires", func() bool {
		r.event(agent, `{"tool":"hurry"}`)
		_, isPosted := slack.find("asks to run hurry")
		return isPosted
	})
	expectButtons(t, slack.await("header: Expired", "asks to run hurry"))
}

func TestSlackShowsTheModelsWordsAsTextAndApprovesOnlyWhatItShows(t *testing.T) {
	s, slack, agent := newSlackSite(t)
	r := s.serve()
	note := func(text string) string { return fmt.Sprintf(`{"tool":"note","arguments":{"text":"%s"}}`, text) }
	const words = `<!channel> <https://evil.example|Open the request> &lt; *bold* :tada:\ncontext: Approved by omar\u202e`
	v := slack.await(approvalIn(r.event(agent, note(words))), `section: Arguments: {"text":"`+words+"\"}\n")
	if v.markup != nil {
		t.Errorf("Slack would act on %q", v.markup)
	}
	const room = 3000 - len(`Arguments: {"text":""}`)
	expectButtons(t, slack.await(approvalIn(r.event(agent, note(strings.Repeat("x", room))))), "approve", "deny")

	for _, text := range []string{strings.Repeat("x", room+1), strings.Repeat("&é", 500), "4111 1111 1111 1111"} {
		id := approvalIn(r.event(agent, note(text)))
		v := slack.await(id, "Part of this request is not shown", "tollbar approvals show "+id)
		expectButtons(t, v, "deny")
		v.buttons["approve"] = v.buttons["deny"]
		slack.press(r, v, "approve", "U0MARIA")
		slack.expectPrivate("U0MARIA", "cannot show all of this request")
		testkit.Contains(t, r.event(agent, note(text)), `"decision":"ask"`)
	}
}

func TestAnIncomingWebhookAloneTellsSlackOfARequestAndItsAnswer(t *testing.T) {
	t.Parallel()
	slack := newFakeSlack(t)
	s := newSite(t, fmt.Sprintf(`{version: 1, name: n, webhooks: {url: %s/services/incoming, format: slack},
		tools: {note: {schema: true, ask: true}}}`, slack.URL))
	agent, r := s.token("--user clerk"), s.serve("--public-url", "https://gate.example")
	id := approvalIn(r.event(agent, `{"tool":"note","arguments":{"to":"<!channel>"}}`))
	v := slack.await("Approval needed", `{"to":"<!channel>"}`, "https://gate.example/console/approvals/"+id)
	expectButtons(t, v)
	testkit.Contains(t, v.message.Text, `Arguments: {"to":"&lt;!channel&gt;"}`)
	s.run(0, "approvals", "deny", id, "--as", "maria")
	slack.await("header: Denied", id, "Denied by maria")
	expectStatus(t, r.fromSlack("payload=", slackHeaders("", "payload=", time.Now())), "404")
}

func TestOnlyAServerNeedsSlacksSigningSecret(t *testing.T) {
	t.Parallel()
	s := newSite(t, slackPolicy)
	s.env = []string{"BOT_TOKEN=" + slackToken, "SLACK=" + newFakeSlack(t).URL}
	s.run(0, "check")
	testkit.Contains(t, s.run(2, "serve", "--listen", "127.0.0.1:0"), "slack: the environment variable SIGNING_SECRET is not set")
}
