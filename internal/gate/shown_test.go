package gate_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const showing = `
facts: {payee: {from: look_up, key: args.to}}
tools:
  look_up: {schema: true}
  pay: {schema: true, ask: true, approvers: [user, lead], show: {payee: "facts.payee[args.to].name"}}
  spend: {schema: true, limits: [{name: l, max: 1, else: ask, show: {payee: "facts.payee[args.to].name"}}]}`

func (f *fixture) learnPayee(name string) {
	f.learn("look_up", `{"to":"acct-a"}`, fmt.Sprintf(`"result":{"name":%q}`, name))
}

func (f *fixture) expectShown(want string, d event.Decision) {
	f.t.Helper()
	if got := fmt.Sprint(f.request(d).Asks[0].Shown); got != want {
		f.t.Errorf("it shows %.200s, not %.200s", got, want)
	}
}

func TestShownValuesReachTheRequestAndNoDecision(t *testing.T) {
	f := newFixture(t, showing)
	f.learnPayee("Acme")
	spend := callOf("spend", `{"to":"acct-a"}`)
	if first := f.expect("allow", spend); strings.Contains(string(f.records()[first.Record-1].Body), "Acme") {
		t.Error("a limit that did not ask read its fact")
	}
	atHost := f.event(pay)
	atHost.Host = event.Host{Hook: "claude-code", CanAsk: true}
	for _, d := range []event.Decision{f.Handle(t.Context(), atHost), f.expect("ask limit_exceeded l", spend)} {
		f.expectShown("[payee: Acme]", d)
		told, _ := json.Marshal(d)
		if strings.Contains(string(told)+d.Question+d.Explain(), "Acme") || d.DelegatedToHost {
			t.Errorf("got %s", told)
		}
		f.answer(d, approval.Approved)
	}
	f.expect("allow", pay)
	f.expect("allow", spend)
}

func TestAnApprovalHoldsOnlyForTheValuesThatItShowed(t *testing.T) {
	long := strings.Repeat("x ", 500)
	for _, c := range []struct{ name, other, shown string }{
		{"Acme", "Acne", "Acme"},
		{"", "null", `""`},
		{long, long + "y", long},
		{long + "a", long + "b", long + "…"},
		{"4111111111111111", "5555555555554444", "[redacted:cards]"},
	} {
		f := newFixture(t, showing)
		f.learnPayee(c.name)
		d := f.send(pay)
		f.expectShown("[payee: "+c.shown+"]", d)
		f.expectAnswer("approved", d, "ana lead", approval.Answer{Status: approval.Approved, Remember: approval.ForSession})
		f.learnPayee(c.other)
		f.expect(asks, pay)
		f.learnPayee(c.name)
		f.expect("allow", pay) // as it was remembered
	}
}

func TestAValueThatFailsIsShownAsUnavailable(t *testing.T) {
	f := newFixture(t, showing)
	d := f.expect(asks, pay)
	f.expectShown("[payee is unavailable: call look_up for acct-a first]", d)
	f.answer(d, approval.Approved)
	f.learnPayee("Acme")
	f.expectShown("[payee: Acme]", f.expect(asks, pay))
}

func TestAValueFromTheEnvironmentIsNotShown(t *testing.T) {
	t.Setenv("SHOWN_WORD", "swordfish")
	f := newFixture(t, `
vars: {word: "${SHOWN_WORD}", plain: [1.50, true]}
tools: {pay: {schema: true, ask: true, show: {word: vars.word, plain: vars.plain}}}`)
	got := fmt.Sprint(f.request(f.send(pay)).Asks[0].Shown)
	testkit.Contains(t, got, "word is unavailable: it reads a var that holds a secret")
	testkit.Contains(t, got, "plain: [1.5,true]")
}

func TestARequestOutlastsAValueThatCannotBeReadForAWhile(t *testing.T) {
	var status atomic.Int64
	erp := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(status.Load()))
		fmt.Fprint(w, `{"name":"Acme"}`)
	}))
	defer erp.Close()
	f := newFixture(t, `
facts: {payee: {http: "`+erp.URL+`/{key}"}}
tools: {pay: {schema: true, ask: true, show: {payee: "facts.payee[args.to].name"}}}`)
	sendWhen := func(code int, want string) event.Decision {
		t.Helper()
		status.Store(int64(code))
		f.advance(10 * time.Minute) // past the time for which an answer is kept
		return f.expect(want, pay)
	}
	d := sendWhen(http.StatusOK, asks)
	if sendWhen(http.StatusBadGateway, asks).Approval != d.Approval {
		t.Error("the pending request was replaced")
	}
	f.answer(d, approval.Approved)
	testkit.Contains(t, sendWhen(http.StatusBadGateway, "deny rule_error ask").Message, "payee is not available just now")
	sendWhen(http.StatusOK, "allow")

	f.answer(sendWhen(http.StatusOK, asks), approval.Approved)
	f.expectShown("[payee is unavailable: there is no payee for acct-a]", sendWhen(http.StatusNotFound, asks))
}

func TestAnApprovalWaitsForANewSessionToLookItsValuesUp(t *testing.T) {
	f := newFixture(t, showing)
	f.learnPayee("Acme")
	f.answer(f.send(pay), approval.Approved)
	later := f.event(pay)
	later.Session = "later"
	testkit.Contains(t, f.Handle(t.Context(), later).Message, "call look_up for acct-a first")
	f.expect("allow", pay)
}
