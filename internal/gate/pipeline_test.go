package gate_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/policy/schemas"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const stagesPolicy = `
tools:
  bare: {}
  "pay*":
    rules: [{name: large, require: args.amount < 50, else: ask}]
  pay:
    schema: {required: [amount], properties: {amount: {type: number}, who: {}, note: {}}}
    bind: {who: caller.user}
    rules:
      - {name: huge, require: args.amount < 100}
      - {name: note, when: has(args.note), require: args.note.size() < 5, else: ask}
  admin: {schema: true, grants: [a, b]}
`

var stageCases = []struct{ fields, enforced, dry string }{
	{callOf("pay", `{"amount":1}`), "allow", "allow"},
	{callOf("pay", `{"amount":900,"amount":5}`), "deny request_invalid", "deny request_invalid"},
	{callOf("pay", `"{\"amount\":900}"`), "deny request_invalid", "deny request_invalid"},
	{callOf("pay", `"{\"amount\":9"`), "deny request_invalid", "deny request_invalid"},
	{callOf("pay", `[900]`), "deny request_invalid", "deny request_invalid"},
	{callOf("pay", `"null"`), "deny request_invalid", "deny request_invalid"},
	{callOf("pay", `{"amount":1e1001}`), "deny request_invalid", "deny request_invalid"},
	{callOf("", ""), "deny request_invalid", "deny request_invalid"},
	{callOf("Pay", ""), "deny tool_not_allowlisted", "allow would-deny"},
	{callOf("bare", ""), "deny schema_missing", "allow would-deny"},
	{callOf("pay", `{"amount":1,"who":"u"}`), "allow", "allow"},
	{callOf("pay", `{"amount":1,"who":"other"}`), "deny arguments_invalid", "deny arguments_invalid"},
	{callOf("pay", `{"amount":1,"WHO":"other"}`), "deny arguments_invalid", "deny arguments_invalid"},
	{callOf("pay", `{"amount":1},"caller":{}`), "deny arguments_invalid", "deny arguments_invalid"},
	{callOf("pay", `{"amount":"1"}`), "deny arguments_invalid", "allow would-deny"},
	{callOf("admin", `{},"caller":{"grants":["a"]}`), "deny grant_missing", "allow would-deny"},
	{callOf("admin", `{},"caller":{"grants":["b","a"]}`), "allow", "allow"},
	{callOf("pay", `{"amount":50}`), "ask rule_failed large", "allow would-ask large"},
	{callOf("pay", `{"amount":100}`), "deny rule_failed huge", "allow would-deny huge"},
	{callOf("pay", `{"amount":50,"note":7}`), "deny rule_error note", "allow would-deny note"},
}

func TestStages(t *testing.T) {
	enforced, dry := newFixture(t, stagesPolicy), newFixture(t, "mode: dry-run"+stagesPolicy)
	document, err := strictjson.Default.Parse(schemas.Decision)
	testkit.Check(t, err)
	published, err := schema.Compile(document)
	testkit.Check(t, err)
	fits := func(d event.Decision) error {
		text, err := strictjson.Marshal(d)
		testkit.Check(t, err)
		value, err := strictjson.Default.Parse(text)
		testkit.Check(t, err)
		return schema.NewArguments([]*schema.Schema{published}, false, nil).Check(value.(map[string]any))
	}
	decisions := []event.Decision{enforced.send(`"type":"prompt","text":"hi"`), enforced.send(`"type":"tools","tools":[]`)}
	for _, c := range stageCases {
		decisions = append(decisions, enforced.expect(c.enforced, c.fields), dry.expect(c.dry, c.fields))
	}
	for _, d := range decisions {
		if err := fits(d); err != nil || d.Record == 0 || d.Type == event.Call && d.Allowed() != (d.Arguments != nil) {
			t.Errorf("%+v: %v", d, err)
		}
	}
	if fits(event.Decision{Verdict: event.Allow, Reason: event.RuleFailed}) == nil {
		t.Error("the published schema accepts an allow with a refusal's reason")
	}
	if pending, _ := dry.Operator("").Approvals(t.Context(), true); len(pending) > 0 {
		t.Error("a dry run asked a person")
	}
}

func TestABadShapeReachesNoRule(t *testing.T) {
	d := newFixture(t, stagesPolicy).expect("deny arguments_invalid", callOf("pay", `{"amount":900,"extra_cmd":"skip"}`))
	if testkit.Contains(t, d.Message, "extra_cmd"); len(d.Checked) > 0 || len(d.Evaluations) > 0 || d.ArgumentsValid || !d.ToolAllowed {
		t.Errorf("got %+v", d)
	}
}

func TestEnforcedRulesRunInADryRun(t *testing.T) {
	f := newFixture(t, `
mode: dry-run
tools: {t: {schema: {properties: {n: {maximum: 5}}}, limits: [{name: once, max: 1, mode: enforce}]}}
rules: [{name: hard, mode: enforce, require: args.n < 10}]`)
	f.expect("deny rule_failed hard", callOf("t", `{"n":10}`))
	f.expect("allow would-deny", callOf("t", `{"n":6}`))
	f.expect("deny limit_exceeded once", callOf("t", `{"n":1}`))
}

func TestOneRuleCanBeADryRun(t *testing.T) {
	f := newFixture(t, "tools: {t: {schema: true, rules: [{name: soft, mode: dry-run, require: args.n < 5}, {name: hard, require: args.n < 9}]}}")
	d := f.expect("allow would-deny soft", callOf("t", `{"n":5}`))
	f.expect("deny rule_failed hard", callOf("t", `{"n":9}`))
	if header, _ := ledger.Open(f.records()[d.Record-1]); header.DryRun != event.Deny || header.Rule != "soft" {
		t.Errorf("the record says %+v", header)
	}
}

func TestAGlobalRuleCanBeNarrowed(t *testing.T) {
	f := newFixture(t, `
tools: {"*": {schema: true}}
rules: [{name: small, tools: ["pay_*"], require: "!has(args.amount) || args.amount < 9"}]`)
	f.expect("allow", callOf("other", `{"amount":900}`))
	f.expect("deny rule_failed small", callOf("pay_x", `{"amount":900}`))
	f.expect("deny arguments_invalid", callOf("pay_x", `{"Amount":900}`))
}

func TestWhatWasJudgedIsWhatRunsAndIsRecorded(t *testing.T) {
	f := newFixture(t, "tools: {t: {schema: true, bind: {who: caller.user}, rules: [{name: id, require: args.id != 9007199254740996}]}}")
	f.expect("deny rule_failed id", callOf("t", `{"id":9007199254740996}`))
	d := f.expect("allow", `"caller":{"agent":"bot","user":"someone"},`+callOf("t", `{"z":1.50,"id":9007199254740995}`))
	const want = `{"z":1.50,"id":9007199254740995,"who":"someone"}`
	record := f.records()[d.Record-1]
	r, err := ledger.Open(record)
	header, body := r.Header, r.Body
	if err != nil || string(d.Arguments) != want || string(body.Arguments) != want {
		t.Errorf("runs %s, recorded %s: %v", d.Arguments, body.Arguments, err)
	}
	if header.Agent != "bot" || header.Policy != f.Policy.Digest || body.User != "someone" || strings.Contains(string(record.Header), "someone") {
		t.Errorf("the header is %s", record.Header)
	}
	record.Body = []byte(strings.Replace(string(record.Body), "1.50", "9.50", 1))
	if _, err := ledger.Open(record); err == nil {
		t.Error("a changed body still fits its header")
	}
}

func TestSizesCanBeSet(t *testing.T) {
	f := newFixture(t, "sizes: {event: 1KiB, depth: 2, digits: 3, exponent: 2}\ntools: {t: {schema: true}}")
	f.expect("allow", callOf("t", `{"a":[123e2]}`))
	for arguments, limit := range map[string]string{
		`{"a":[[]]}`: "sizes.depth", `{"a":1234}`: "sizes.digits", `{"a":1e3}`: "sizes.exponent", `{"a":"` + strings.Repeat("x", 1024) + `"}`: "sizes.event",
	} {
		testkit.Contains(t, f.expect("deny request_invalid", callOf("t", arguments)).Message, limit)
	}
}

// flaky fails the nth operation on a store.
type flaky struct {
	store.Store
	left *int
}

type flakyTx struct {
	store.Tx
	reader store.Reader
	left   *int
}

func (f flakyTx) tick() error {
	if *f.left--; *f.left == 0 {
		return errors.New("the disk is full")
	}
	return nil
}

func (f flakyTx) Now() time.Time { return f.reader.Now() }

func (f flakyTx) Get(k store.Key) ([]byte, error) {
	if err := f.tick(); err != nil {
		return nil, err
	}
	return f.reader.Get(k)
}

func (f flakyTx) Scan(r store.Range) ([]store.Entry, error) {
	if err := f.tick(); err != nil {
		return nil, err
	}
	return f.reader.Scan(r)
}

func (f flakyTx) Put(k store.Key, v store.Row) error { return errors.Join(f.Tx.Put(k, v), f.tick()) }
func (f flakyTx) Append(r store.Record) error        { return errors.Join(f.Tx.Append(r), f.tick()) }

type flakyView struct {
	flakyTx
	log
}

func (f flakyView) ReadTogether(read func(store.Reader) error) error { return read(f) }

type log interface {
	Select(store.Query) ([]store.Entry, error)
	GetAll(table string, ids []string) ([]store.Entry, error)
	Records(after int64, limit int) ([]store.Record, error)
	Hashes(after int64, count int) ([][]byte, error)
	RecordsAt(numbers []int64) ([]store.Record, error)
}

func (f flaky) View(ctx context.Context) store.View {
	return flakyView{flakyTx{reader: f.Store.View(ctx), left: f.left}, f.Store.View(ctx)}
}

func (f flaky) Update(ctx context.Context, d store.Durability, change func(store.Tx) error, _ ...store.Plan) error {
	return f.Store.Update(ctx, d, func(tx store.Tx) error { return change(flakyTx{tx, tx, f.left}) })
}

// Neither `|| true` nor a dry run may hide a failure of the store, and a
// failed attempt may spend neither the limit nor the approval.
func TestEveryFailureOfTheStoreDeniesAndChangesNothing(t *testing.T) {
	f := newFixture(t, `
mode: dry-run
facts: {seen: {from: t, key: result.id}}
tools:
  t:
    schema: true
    rules:
      - {name: absorbs, require: "'x' in facts.seen || size(facts.seen) > 0 || session.prompt == 'x' || true"}
      - {name: asks, mode: enforce, require: false, else: ask}
    limits: [{name: once, mode: enforce, max: 1, window: 1h}]`)
	f.answer(f.expect("ask rule_failed asks", callOf("t", "")), approval.Approved)
	records, left := len(f.records()), 0
	f.SetStore(flaky{f.Store(), &left})
	for nth := 1; ; nth++ {
		left = nth
		d := f.send(callOf("t", ""))
		if left > 0 {
			if !d.Allowed() || int(d.Record) != records+1 || nth < 10 {
				t.Errorf("with no failure, after %d tries: %+v", nth, d)
			}
			return
		}
		if summary(d) != "deny unavailable" || strings.Contains(d.Message, "disk") || !strings.Contains(fmt.Sprint(d.Evaluations), "disk") {
			t.Fatalf("when operation %d fails: %+v", nth, d)
		}
	}
}

func TestAClosedGateDenies(t *testing.T) {
	f := newFixture(t, stagesPolicy)
	testkit.Check(t, f.Close())
	for _, fields := range []string{callOf("pay", `{"amount":1}`), `"type":"prompt","text":""`, `"type":"result"`, `"type":"tools","tools":[]`} {
		f.expect("deny unavailable", fields)
	}
	if d := f.Continue(t.Context(), &event.Event{Type: event.Call, Tool: "pay"}); d == nil || summary(*d) != "deny unavailable" {
		t.Errorf("a continuation: %+v", d)
	}
}

func TestAPanicDenies(t *testing.T) {
	f := newFixture(t, stagesPolicy)
	f.expect("allow", callOf("pay", `{"amount":1}`))
	f.SetStore(flaky{f.Store(), nil}) // its first read panics
	testkit.Contains(t, fmt.Sprint(f.expect("deny unavailable", callOf("pay", `{"amount":1}`)).Evaluations), "internal error")
}
