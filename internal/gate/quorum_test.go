package gate_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const twoPeople = `tools: {pay: {schema: true, ask: true, approvers: [finance], quorum: 2}}`

var (
	yes = approval.Answer{Status: approval.Approved}
	no  = approval.Answer{Status: approval.Denied}
)

// approverOf reads a name and then grants, such as "ana finance audit". A name that starts with # is an administrator's.
func approverOf(spec string) approval.Approver {
	words := strings.Fields(spec)
	if name, is := strings.CutPrefix(words[0], "#"); is {
		return approval.Approver{Name: name, Authority: approval.AsAdministrator}
	}
	return approval.Approver{Caller: event.Caller{User: words[0], Grants: words[1:]}, Name: words[0], Authority: approval.AsApprover}
}

// outcomeOf returns the status that an answer leads to, or "after NAME" if NAME was first, or "not yours".
func (f *fixture) outcomeOf(d event.Decision, p approval.Approver, answer approval.Answer) string {
	request, err := f.Operator("").AnswerAs(f.t.Context(), p, d.Approval, answer)
	if answered, is := errors.AsType[*approval.AnsweredError](err); is {
		return "after " + answered.By
	} else if errors.Is(err, approval.ErrNotYours) {
		return "not yours"
	} else if err != nil {
		return err.Error()
	}
	return string(request.Status)
}

func (f *fixture) expectAnswer(want string, d event.Decision, who string, answer approval.Answer) {
	f.t.Helper()
	if got := f.outcomeOf(d, approverOf(who), answer); got != want {
		f.t.Errorf("%s, %s: got %q, not %q", who, answer.Status, got, want)
	}
}

// askingFor returns a policy with one asking rule for each of the settings.
func askingFor(settings ...string) string {
	text := "tools: {pay: {schema: true}}\nrules:"
	for i, setting := range settings {
		text += fmt.Sprintf("\n  - {name: r%d, require: false, else: ask, %s}", i, setting)
	}
	return text
}

func TestHowApprovalsAreCounted(t *testing.T) {
	const finance, audit, two = "approvers: [finance]", "approvers: [audit]", "approvers: [finance], quorum: 2"
	for name, c := range map[string]struct {
		asks  []string
		steps string
	}{
		"two people":             {[]string{two}, "ana finance=pending; ana finance=after ana; eve audit=not yours; bo finance=approved"},
		"spellings of a name":    {[]string{two}, "ana finance=pending; ANA finance=after ana; ａｎａ finance=after ana; anna finance=approved"},
		"the caller's own user":  {[]string{two}, "u finance=not yours; U finance=not yours; #u=not yours; ana finance=pending"},
		"the user, if named":     {[]string{"approvers: [user, finance], quorum: 2"}, "u finance=pending; u=after u; ana finance=approved"},
		"the administrator":      {[]string{two}, "#ana=pending; #ANA=after ana; ana finance=after ana; bo finance=approved"},
		"two administrators":     {[]string{two}, "#ana=pending; #ana=after ana; #bo=approved; #cy=after ana, bo"},
		"an approver as root":    {[]string{two}, "ana finance=pending; #ana=after ana; #root=approved"},
		"any two":                {[]string{"quorum: 2"}, "ana=pending; ana audit=after ana; bo=approved; cy=after ana, bo"},
		"two grants":             {[]string{finance, audit}, "ana finance audit=pending; ana finance audit=after ana; bo audit=approved"},
		"two grants, reassigned": {[]string{finance, audit}, "ana finance audit=pending; bo finance=approved"},
		"two grants, last":       {[]string{finance, audit}, "bo finance=pending; cy finance=after bo; ana finance audit=approved"},
		"a chain": {
			[]string{finance, audit, "approvers: [legal]"}, "ana finance audit=pending; bo audit legal=pending; cy finance=approved",
		},
		"a quorum and a grant": {[]string{two, audit}, "ana finance audit=pending; bo finance audit=pending; cy finance=approved"},
		"one grant twice":      {[]string{finance, finance}, "ana finance=approved"},
		"a grant in common":    {[]string{finance, "approvers: [audit, finance]"}, "ana audit finance=approved"},
		"a grant and anyone":   {[]string{finance, "message: Anyone."}, "bo=pending; cy=after bo; ana finance=approved"},
		"one for both":         {[]string{"message: Anyone.", finance}, "ana finance=approved"},
		"root for both":        {[]string{finance, audit}, "#root=approved"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, askingFor(c.asks...))
			d, isApproved := f.send(pay), false
			for step := range strings.SplitSeq(c.steps, "; ") {
				if !isApproved {
					f.expect("ask rule_failed r0", pay)
				}
				who, want, _ := strings.Cut(step, "=")
				f.expectAnswer(want, d, who, yes)
				isApproved = isApproved || want == "approved"
			}
			if (summary(f.send(pay)) == "allow") != isApproved {
				t.Errorf("the call should run only if it is approved (%t)", isApproved)
			}
		})
	}
}

func TestOnePersonUnderTwoIDsCountsOnce(t *testing.T) {
	f := newFixture(t, twoPeople)
	withClaims := func(user string, claims map[string]any) approval.Approver {
		p := approverOf(user + " finance")
		p.Claims = claims
		return p
	}
	d := f.send(pay)
	first := withClaims("s1", map[string]any{"sub": "s1", "tid": "t", "oid": "o", "email": "a@x.example", "email_verified": true})
	linked := withClaims("s3", map[string]any{"sub": "s3", "tid": "t", "oid": "o"})
	testkit.Check(t, control.LinkIDs(t.Context(), f.Store(), linked.Person()))
	for i, c := range []struct {
		p    approval.Approver
		want string
	}{
		{first, "pending"},
		{withClaims("s2", map[string]any{"sub": "s2", "tid": "t", "oid": "o"}), "after s1"},
		{approverOf("A@x.example finance"), "after s1"},
		{approverOf("s3 finance"), "after s1"},
		{withClaims("s4", map[string]any{"sub": "s4", "tid": "t", "oid": "other"}), "approved"},
	} {
		if got := f.outcomeOf(d, c.p, yes); got != c.want {
			t.Errorf("%d: got %q, not %q", i, got, c.want)
		}
	}
}

func TestAnAdministratorWithABlankNameCountsOnce(t *testing.T) {
	f := newFixture(t, twoPeople)
	d := f.send(pay)
	for _, name := range []string{" ", " ", "\t"} {
		f.outcomeOf(d, approval.Approver{Name: name, Authority: approval.AsAdministrator}, yes)
	}
	f.expect(asks, pay)
}

func TestNobodyApprovesTheirOwnRequestUnderALinkedID(t *testing.T) {
	f := newFixture(t, twoPeople)
	claimsOf := func(sub string) map[string]any { return map[string]any{"sub": sub, "tid": "t", "oid": "o"} }
	signedIn := event.Caller{User: "s2", Claims: claimsOf("s2")}
	testkit.Check(t, control.LinkIDs(t.Context(), f.Store(), signedIn.Person()))
	e := f.event(pay)
	e.Caller.User, e.Caller.Claims = "s1", claimsOf("s1")
	d := f.Handle(t.Context(), e)
	f.expectAnswer("not yours", d, "s2 finance", yes) // with no claims, as from Slack
	f.expectAnswer("pending", d, "s3 finance", yes)
}

func TestWhatAFrozenApproverHadRememberedDoesNotCount(t *testing.T) {
	f := newFixture(t, asking)
	rememberFor := func(text string) approval.Answer {
		term, err := approval.ParseTerm(text)
		testkit.Check(t, err)
		return approval.Answer{Status: approval.Approved, Remember: term}
	}
	f.expectAnswer("approved", f.send(pay), "ana lead", rememberFor("30d"))
	for _, step := range []struct{ frozen, want string }{{"cy", "allow"}, {"ana", asks}} {
		_, err := f.Operator("root").SetFrozen(t.Context(), control.Freeze{User: step.frozen}, true)
		testkit.Check(t, err)
		f.expect(step.want, pay)
	}
	f.expectAnswer("approved", f.send(pay), "bo lead", rememberFor("1h"))
	f.expect("allow", pay)
	f.expect("allow", pay)
}

func TestAFrozenApproverDoesNotCount(t *testing.T) {
	f := newFixture(t, twoPeople)
	freeze := func(user string) {
		_, err := f.Operator("root").SetFrozen(t.Context(), control.Freeze{User: user}, true)
		testkit.Check(t, err)
	}
	d := f.send(pay)
	f.expectAnswer("pending", d, "ana finance", yes)
	freeze("ana")
	f.expectAnswer("not yours", d, "ana finance", yes)
	f.expectAnswer("pending", d, "bo finance", yes)
	f.expectAnswer("approved", d, "cy finance", yes)
	freeze("cy")
	d = f.expect(asks, pay)
	f.expectAnswer("pending", d, "bo finance", yes)
	f.expectAnswer("approved", d, "di finance", yes)
	f.expect("allow", pay)
}

func TestTheCallersSideCannotMakeAQuorum(t *testing.T) {
	f := newFixture(t, `tools: {pay: {schema: true, ask: true, approvers: [user, finance], quorum: 2}}`)
	atHost := f.event(pay)
	atHost.Host = event.Host{Hook: "claude-code", CanAsk: true}
	d := f.Handle(t.Context(), atHost)
	if d.DelegatedToHost || !d.Confirmable {
		t.Fatalf("got %+v", d)
	}
	confirm := fmt.Sprintf(`"type":"confirm","approval":%q,"approved":true`, d.Approval)
	f.expect("allow", confirm)
	testkit.Contains(t, f.expect("deny request_invalid", confirm).Message, "already approved by you")
	if f.expect(asks, pay).Confirmable {
		t.Error("the user is asked again")
	}
	f.expectAnswer("approved", d, "ana finance", yes)
	f.expect("allow", pay)
}

func TestRememberingDoesNotReplaceASecondPerson(t *testing.T) {
	forSession := approval.Answer{Status: approval.Approved, Remember: approval.ForSession}
	f := newFixture(t, twoPeople)
	testkit.Contains(t, f.outcomeOf(f.send(pay), approverOf("ana finance"), forSession), "cannot be remembered: a quorum")

	f = newFixture(t, askingFor("approvers: [finance]", "approvers: [audit]"))
	d := f.send(pay)
	f.expectAnswer("pending", d, "ana finance audit", forSession)
	f.expectAnswer("approved", d, "bo finance", yes)
	f.expect("allow", pay)
	d = f.expect("ask rule_failed r0", pay) // only the ask that Ana counted for is remembered
	f.expectAnswer("after ana (remembered)", d, "ana finance audit", yes)
	f.expectAnswer("approved", d, "bo finance", yes)
	f.expect("allow", pay)
}

func TestAnApprovalDoesNotOutliveAChangeOfWhoMustGiveIt(t *testing.T) {
	const one = "approvers: [finance]"
	for changed, want := range map[string]string{
		one + ", quorum: 1": "allow", one + ", quorum: 2": "ask rule_failed r0", "approvers: [audit]": "ask rule_failed r0",
		one + ", show: {to: args.to}": "ask rule_failed r0",
	} {
		f := newFixture(t, askingFor(one))
		f.expectAnswer("approved", f.send(pay), "ana finance", yes)
		f.reopen(askingFor(changed)).expect(want, pay)
	}
}

func TestTheShortestStatedExpiryHolds(t *testing.T) {
	for want, text := range map[time.Duration]string{
		time.Hour:   askingFor("message: None."),
		3 * oneDay:  askingFor("expiry: 3d", "message: None."),
		time.Minute: askingFor("expiry: 3d", "expiry: 1m"),
		2 * oneDay:  `tools: {pay: {schema: true, limits: [{name: l, max: 0, else: ask, expiry: 2d}]}}`,
		oneDay:      `tools: {pay: {schema: true, ask: true, expiry: 1d}}`,
	} {
		f := newFixture(t, text)
		d := f.send(pay)
		f.advance(want - time.Second)
		f.expectAnswer("approved", d, "ana", yes)
		f.advance(time.Second)
		if summary(f.send(pay)) == "allow" {
			t.Errorf("it outlasted %s", want)
		}
	}
}

func TestASecondAnswerChangesNothing(t *testing.T) {
	f := newFixture(t, asking)
	d := f.send(pay)
	f.expectAnswer("approved", d, "ana lead", approval.Answer{Status: approval.Approved, Note: "Checked."})
	before := len(f.records())
	for _, who := range []string{"bo lead", "#root"} {
		for _, answer := range []approval.Answer{yes, no, {Status: approval.Approved, Remember: approval.ForSession}} {
			f.expectAnswer("after ana", d, who, answer)
		}
	}
	_, err := f.Operator("root").Answer(t.Context(), d.Approval, approval.Denied, "Wrong account.")
	testkit.Refused(t, err, "your note was not recorded")
	if request := f.request(d); request.Note != "Checked." || len(request.Votes) != 1 || len(f.records()) != before {
		t.Errorf("got %+v", request)
	}
	f.expect("allow", pay)
	f.expectAnswer("after ana", d, "bo lead", no)

	d = f.send(pay)
	f.expectAnswer("approved", d, "ana lead", yes)
	f.expectAnswer("denied", d, "bo lead", approval.Answer{Status: approval.Denied, Withdraws: true})
	f.expectAnswer("after bo", d, "cy lead", no)
	f.expectAnswer("after bo", d, "ana lead", yes)
	f.expect("deny rule_failed ask", pay)
}

func TestUndoingADenialStartsTheCountAgain(t *testing.T) {
	f := newFixture(t, twoPeople)
	d := f.send(pay)
	f.expectAnswer("pending", d, "ana finance", yes)
	f.expectAnswer("denied", d, "ana finance", no)
	f.expectAnswer("pending", d, "#root", yes)
	f.expect(asks, pay)
	f.expectAnswer("approved", d, "bo finance", yes)
	f.expect("allow", pay)
}

func TestAnswersThatRace(t *testing.T) {
	const policy = "tools: {pay: {schema: true, ask: true, quorum: 2}, mail: {schema: true, ask: true}}"
	t.Run("SQLite", func(t *testing.T) {
		f := newFixture(t, policy)
		testAnswerRaces(t, f, f.reopen(policy))
	})
	t.Run("PostgreSQL", func(t *testing.T) {
		distant, other := replicas(t, policy)
		testAnswerRaces(t, distant.fixture, other)
	})
}

func testAnswerRaces(t *testing.T, gates ...*fixture) {
	// raceAnswers counts the first words of twelve outcomes.
	raceAnswers := func(d event.Decision, who func(int) string, answers ...approval.Answer) map[string]int {
		outcomes := make([]string, 12)
		var all sync.WaitGroup
		for i := range outcomes {
			all.Go(func() { outcomes[i] = gates[i%2].outcomeOf(d, approverOf(who(i)), answers[i/2%len(answers)]) })
		}
		all.Wait()
		counts := map[string]int{}
		for _, outcome := range outcomes {
			counts[strings.Fields(outcome)[0]]++
		}
		return counts
	}
	different := func(i int) string { return fmt.Sprint("p", i) }
	d := gates[0].send(pay)
	same := raceAnswers(d, func(int) string { return "ana" }, yes)
	others := raceAnswers(d, different, yes)
	if got := fmt.Sprint(same, others); got != "map[after:11 pending:1] map[after:11 approved:1]" {
		t.Errorf("got %s", got)
	}
	mail := callOf("mail", "")
	split := raceAnswers(gates[0].send(mail), different, yes, no)
	if split["after"] != 11 || (summary(gates[1].send(mail)) == "allow") != (split["approved"] == 1) {
		t.Errorf("the first answer did not stand: %v", split)
	}
}

func TestOldRequestsAreSweptUnlessTheyAreRemembered(t *testing.T) {
	f := newFixture(t, asking)
	testkit.Check(t, f.StopChores())
	old, kept := f.send(pay), f.send(callOf("mail", ""))
	year, err := approval.ParseTerm("365d")
	testkit.Check(t, err)
	f.expectAnswer("approved", kept, "ana lead", approval.Answer{Status: approval.Approved, Remember: year})
	f.sweepAfter(90)
	f.request(old)
	f.sweepAfter(1)
	if _, err := f.Operator("").Request(t.Context(), old.Approval); !errors.Is(err, approval.ErrNoRequest) {
		t.Errorf("got %v", err)
	}
	f.request(kept)
	record, err := ledger.FirstOfApproval(t.Context(), f.View(t.Context()), old.Approval)
	pointers, unread := f.View(t.Context()).Select(store.Query{Table: "latest_approvals", OrderBy: "id", Limit: 10})
	if record != old.Record || len(pointers) != 1 || err != nil || unread != nil {
		t.Errorf("got record %d and %d pointers: %v, %v", record, len(pointers), err, unread)
	}
	f.expect("allow", callOf("mail", ""))
	f.expect(asks, pay)
}

func (f *fixture) request(d event.Decision) approval.Request {
	f.t.Helper()
	request, err := f.Operator("").Request(f.t.Context(), d.Approval)
	testkit.Check(f.t, err)
	return request
}
