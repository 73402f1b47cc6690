package gate_test

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/signing"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// device is a signer that counts its work, and can fail in two ways.
type device struct {
	key           ed25519.PrivateKey
	asked         atomic.Int64
	down, garbled atomic.Bool
}

func newDevice() *device {
	_, key, _ := ed25519.GenerateKey(nil)
	return &device{key: key}
}

func (d *device) open(context.Context, string, bool) (signing.Signer, error) { return d, nil }
func (d *device) Public() crypto.PublicKey                                   { return d.key.Public() }
func (d *device) Close() error                                               { return nil }

func (d *device) Sign(_ context.Context, message []byte) ([]byte, error) {
	if d.asked.Add(1); d.down.Load() {
		return nil, errors.New("the device is unplugged")
	}
	if d.garbled.Load() {
		message = nil
	}
	return ed25519.Sign(d.key, message), nil
}

func (f *fixture) useDevice(owner keys.Owner) {
	change := keys.Change{Owner: owner, URI: "device:"}
	_, err := f.State().Add(f.t.Context(), change)
	if err != nil {
		_, _, err = f.State().Rotate(f.t.Context(), change)
	}
	testkit.Check(f.t, err)
	_, err = f.State().Checkpoint(f.t.Context())
	testkit.Check(f.t, err)
	f.device.asked.Store(0)
}

func (f *fixture) openPermit(token string) (*permits.Claims, error) {
	jwks, err := keys.JWKS(f.Store().View(f.t.Context()))
	testkit.Check(f.t, err)
	set, err := permits.ParseJWKS(jwks)
	testkit.Check(f.t, err)
	return set.Open(token)
}

func (f *fixture) used() string {
	list, err := f.Operator("").Counters(f.t.Context())
	testkit.Check(f.t, err)
	var used []string
	for _, c := range list {
		used = append(used, c.Used.String())
	}
	return strings.Join(used, " ")
}

const paying = `
tools:
  look: {schema: true, rules: [{name: unpaid, require: 'session.called("pay") == 0'}]}
  pay:
    schema: true
    bind: {who: caller.user}
    rules: [{name: small, require: args.n < 9, else: ask}, {name: sane, require: args.n < 99}]
    limits: [{name: budget, sum: args.n, max: 20, release: on-error}]
    permit: {table: payments, columns: {amount: args.n, id: args.id}, expiry: 30s}`

func TestAPermitBindsTheCallAndStaysOutOfTheLedger(t *testing.T) {
	f := newFixture(t, paying)
	d := f.expect("allow", callOf("pay", `{"n":1.50,"id":9007199254740993}`))
	c, err := f.openPermit(d.Permit)
	testkit.Check(t, err)
	got := fmt.Sprintln(c.Agent, c.User, c.Tool, string(c.Arguments), c.Record == d.Record, c.Expires-c.IssuedAt, c.Write.Table, c.Write.Operation, c.Write.Columns)
	if want := `a u pay {"n":1.50,"id":9007199254740993,"who":"u"} true 30 payments insert map[amount:1.5 id:9007199254740993]` + "\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	record := f.records()[d.Record-1]
	if line := string(ledger.AppendLine(nil, record)); !strings.Contains(line, c.ID) || strings.Contains(line, d.Permit[:20]) {
		t.Errorf("the record is %s", line)
	}
	if other, _ := f.openPermit(f.expect("allow", callOf("pay", `{"n":1.50,"id":9007199254740993}`)).Permit); other.ID == c.ID {
		t.Error("two calls share a permit's id")
	}
}

func TestOnlyAnAllowedCallReachesTheSigner(t *testing.T) {
	f := newFixture(t, paying)
	f.useDevice(keys.Owner{Agent: "a"})
	for want, call := range map[string]string{
		"allow":                      callOf("look", ""),
		"deny rule_failed sane":      callOf("pay", `{"n":100,"id":1}`),
		"deny limit_exceeded budget": callOf("pay", `{"n":21,"id":1}`),
		"ask rule_failed small":      callOf("pay", `{"n":10,"id":1}`),
		"deny rule_error permit":     callOf("pay", `{"n":1}`),
	} {
		if d := f.expect(want, call); d.Permit != "" || f.device.asked.Load() != 0 {
			t.Errorf("%s was signed", call)
		}
	}
	if f.expect("allow", callOf("pay", `{"n":1,"id":1}`)); f.device.asked.Load() != 1 {
		t.Error("the allowed call was not signed once")
	}
}

func TestASignerThatFailsDeniesAndTakesNothing(t *testing.T) {
	f := newFixture(t, paying)
	f.useDevice(keys.Owner{Agent: "a"})
	call := `"id":1,` + callOf("pay", `{"n":20,"id":1}`)
	f.answer(f.expect("ask rule_failed small", call), approval.Approved)
	for _, fault := range []*atomic.Bool{&f.device.down, &f.device.garbled} {
		fault.Store(true)
		d := f.expect("deny unavailable", call)
		r, _ := ledger.Open(f.records()[d.Record-1])
		if d.Permit != "" || d.Arguments != nil || r.Type != ledger.Voided || r.About != d.Record-1 || f.used() != "0" || strings.Contains(d.Message, "device") {
			t.Errorf("%+v left %q charged, and the record %+v", d, f.used(), r)
		}
		f.expect("deny request_invalid", `"id":1,"type":"result","result":1`)
		f.expect("allow", callOf("look", ""))
		fault.Store(false)
	}
	f.expect("allow", call) // on the same approval, and the whole budget
	f.expect("deny limit_exceeded budget", call)
}

func TestAFailedCallWithAPermitKeepsItsCharge(t *testing.T) {
	f := newFixture(t, paying)
	if f.learn("pay", `{"n":5,"id":1}`, `"error":true,"result":"no"`); f.used() != "5" {
		t.Errorf("%s is charged", f.used())
	}
}

func TestADryRunGetsItsPermit(t *testing.T) {
	f := newFixture(t, "mode: dry-run"+paying)
	if _, err := f.openPermit(f.expect("allow would-deny sane", callOf("pay", `{"n":100,"id":1}`)).Permit); err != nil {
		t.Error(err)
	}
	f.expect("deny rule_error permit", callOf("pay", `{"n":1}`))
}

func TestARunningGateFollowsRotationAndRevocation(t *testing.T) {
	f := newFixture(t, paying)
	admin, owner, call := f.reopen(paying).State(), keys.Owner{Agent: "a"}, callOf("pay", `{"n":1,"id":1}`)
	first := f.expect("allow", call).Permit
	added, _, err := admin.Rotate(t.Context(), keys.Change{Owner: owner})
	testkit.Check(t, err)
	second := f.expect("allow", call).Permit

	_, err = admin.Revoke(t.Context(), added.ID, "")
	testkit.Check(t, err)
	_, err = f.openPermit(first)
	testkit.Refused(t, err, "")
	_, err = f.openPermit(second)
	testkit.Refused(t, err, "unknown or revoked")
	f.expect("deny unavailable", call)
	f.expect("allow", `"caller":{"agent":"b","user":"u"},`+call)

	_, err = admin.Add(t.Context(), keys.Change{Owner: owner})
	testkit.Check(t, err)
	if f.expect("allow", call); f.used() != "4" {
		t.Errorf("%s is charged", f.used())
	}
}

func TestANonceIsUsedUpOnlyByACallThatRuns(t *testing.T) {
	f := newFixture(t, paying)
	f.useDevice(keys.Owner{Agent: "a"})
	call := `"nonce":"yes-1",` + callOf("pay", `{"n":1,"id":1}`)
	f.device.down.Store(true)
	f.expect("deny unavailable", call)
	f.device.down.Store(false)
	f.expect("allow", call)
	f.expect("deny request_invalid", call)
	if f.used() != "1" {
		t.Errorf("%s is charged for one call of 1", f.used())
	}
}
