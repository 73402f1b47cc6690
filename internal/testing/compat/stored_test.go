//go:build unix

package compat

import (
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/permits"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/pgdriver"
	"github.com/tollbar/tollbar/internal/state/sqlitefile"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/testkit/shop"
	"github.com/tollbar/tollbar/permit"
)

// inEachVersion gives a test a copy of each version's folder.
func inEachVersion(t *testing.T, test func(t *testing.T, dir string)) {
	versions, _ := filepath.Glob("testdata/v[0-9]*")
	if len(versions) == 0 {
		t.Fatal("no version is stored")
	}
	for _, version := range versions {
		t.Run(filepath.Base(version), func(t *testing.T) { test(t, copyOf(t, version)) })
	}
}

func TestAnOldSQLiteState(t *testing.T) {
	inEachVersion(t, func(t *testing.T, dir string) { testState(t, dir, filepath.Join(dir, "state")) })
}

func TestAnOldPostgresDump(t *testing.T) {
	inEachVersion(t, func(t *testing.T, dir string) {
		testState(t, dir, restoreDump(t, dir))
	})
}

// restoreDump returns the URL of a database with a version's state.
func restoreDump(t *testing.T, dir string) string {
	url := testkit.Database(t)
	shop.Connect(t, url).Must(regexp.MustCompile(`(?m)^\\.*`).ReplaceAllString(read(t, dir, "postgres.sql"), "")) // psql's own commands
	return url
}

// The manual has these run with the new program, while the old gates still need their format.
func TestTheStepsBeforeAnUpgradeConvertNothing(t *testing.T) {
	inEachVersion(t, func(t *testing.T, dir string) {
		t.Setenv("TEST_JUDGE", "http://127.0.0.1:1")
		t.Setenv("TEST_WEBHOOK", "http://127.0.0.1:1")
		lint := func(t *testing.T, state string) string {
			before := entries(t, state)
			out, _ := try(t, "lint", "--policy", filepath.Join(dir, "tollbar.yaml"), "--state", state)
			if !slices.Equal(entries(t, state), before) || strings.Contains(out, "tollbar: cannot") {
				t.Errorf("lint has changed the state, or failed: %s", out)
			}
			return out
		}
		t.Run("postgres", func(t *testing.T) { lint(t, restoreDump(t, dir)) })

		state, backup := filepath.Join(dir, "state"), filepath.Join(t.TempDir(), "backup")
		before := entries(t, state)
		withPins := lint(t, state)
		tollbar(t, "state", "backup", backup, "--state", state)
		testkit.Contains(t, tollbar(t, "ledger", "verify", "--state", backup), "Verified")
		if !slices.Equal(entries(t, state), before) || !slices.Equal(entries(t, backup), before) {
			t.Error("the state or its backup is not as it was")
		}
		tollbar(t, "ledger", "checkpoint", "--state", backup) // which needs its keys, and converts it
		if converted := lint(t, backup); converted != withPins {
			t.Errorf("lint said %q before the conversion, and %q after it", withPins, converted)
		}
	})
}

func connect(location string) (*sql.DB, error) {
	if store.IsPostgres(location) {
		return pgdriver.Open(location)
	}
	return sqlitefile.Open(filepath.Join(location, store.FileName), "")
}

func testState(t *testing.T, dir, state string) {
	operate := func(args ...string) string {
		t.Helper()
		return tollbar(t, append(args, "--state", state, "--key-dir", filepath.Join(dir, "state", "keys"))...)
	}
	verify := func() {
		t.Helper()
		operate("ledger", "verify", "--checkpoint", filepath.Join(dir, "checkpoint.txt"), "--key", filepath.Join(dir, "ledger-key.txt"))
	}
	before := entries(t, state)
	verify()
	operate("freeze", "--list") // which converts the state
	verify()
	testNothingIsLost(t, before, entries(t, state))
	export := read(t, dir, "export.jsonl")
	if operate("ledger", "export") != export || operate("keys", "jwks") != read(t, dir, "jwks.json") {
		t.Error("the ledger or the keys are not as they were")
	}
	testRows(t, state, export)
	if got, want := strings.Count(operate("ledger", "show", "--json", "--tool", "credit", "--type", "call"), "\n"), 4; got != want {
		t.Errorf("a search finds %d records, not %d", got, want)
	}

	d := openDesk(t, dir, gate.Config{State: state, Postgres: connect})
	n := decode[names](t, read(t, dir, "test-only-secrets.json"))
	testkit.Check(t, ledger.Each(t.Context(), d.State().Store.View(t.Context()), 0, func(*ledger.Record) error { return nil }))
	testLimitsAndPermits(d, n, dir)
	testApprovals(d, n)
	testSessions(d)
	testAccess(d, n)
	testOperators(d)
	if n.Masked != "" {
		testFormatTwo(d, n)
	}
	d.close()

	operate("ledger", "checkpoint")
	verify()
	if now := operate("ledger", "export"); strings.Count(now, "\n") < strings.Count(export, "\n")+20 || !strings.HasPrefix(now, export) {
		t.Error("the new records do not follow the old")
	}
	if operate("ledger", "key") != read(t, dir, "ledger-key.txt") {
		t.Error("the ledger has another key")
	}
}

func testLimitsAndPermits(d desk, n names, dir string) {
	if again := d.expect(allowed, firstRefund, once); again.Record != n.Permit || permits.UncheckedID(again.Permit) != permits.UncheckedID(read(d.t, dir, "permit.jwt")) {
		d.t.Errorf("a repeat under the old key got %+v", again)
	}
	d.expect(over, `"tool":"refund","arguments":{"order":"7","amount":40}`)
	rest := d.expect(allowed, `"tool":"refund","arguments":{"order":"7","amount":39.99}`)
	oldKeys, err := permit.ParseKeys([]byte(read(d.t, dir, "jwks.json")))
	testkit.Check(d.t, err)
	_, err = oldKeys.Verify(rest.Permit, "refund")
	testkit.Refused(d.t, err, "")
	story := d.judge.Asked()[0].Evidence
	testkit.Contains(d.t, story, "Please refund order 7")
	testkit.Contains(d.t, story, "60.01")

	d.expect(over, `"tool":"hold_seat"`)
	d.expect(allowed, `"id":"seat","type":"result","error":true`)
	d.expect(allowed, `"tool":"hold_seat"`)
}

func testApprovals(d desk, n names) {
	boss := admin.Of(d.Instance, "boss")
	waiting, err := boss.Waiting(d.t.Context(), store.Search{Items: 9, Reads: 9}, func(r *approval.Request) bool { return r.ID != n.Masked })
	if err != nil || len(waiting.Items) != 1 || waiting.Items[0].ID != n.Pending {
		d.t.Errorf("these wait: %+v, %v", waiting, err)
	}
	_, err = boss.Answer(d.t.Context(), n.Pending, approval.Approved, "")
	testkit.Check(d.t, err)
	for to, id := range map[string]string{"approved": n.Approved, "pending": n.Pending} {
		if got := d.expect(allowed, wireTo(to)).Approval; got != id {
			d.t.Errorf("it spent %q, and not %s", got, id)
		}
		d.expect(asked, wireTo(to))
	}
	testkit.Contains(d.t, d.expect("deny rule_failed", wireTo("denied")).Message, "a note")
	d.expect(asked, wireTo("used"))
	d.expect(asked, wireTo("due")) // it expired while the clock was ahead
}

func testSessions(d desk) {
	ctx := d.t.Context()
	d.expect(allowed, `"tool":"send_mail","arguments":{"to":"ada@shop.example"}`)
	d.expect(allowed, `"tool":"send_mail","arguments":{"to":"legal@shop.example"}`)
	testkit.Contains(d.t, fmt.Sprint(d.expect(asked, `"tool":"send_mail","arguments":{"to":"eve@evil.example"}`).Evaluations), "get_order")
	d.expect(allowed, `"session":"reader","tool":"sum_up"`)
	d.expect("deny rule_error", `"session":"new","tool":"refund","arguments":{"order":"7","amount":0}`)

	marks, unread := d.SeenPrompts(ctx, d.event(`"type":"prompt","text":""`))
	memo, err := d.Kept(ctx, &ada, "response")
	testkit.Contains(d.t, fmt.Sprintf("%s %s %v", marks, memo, errors.Join(unread, err)), `[m1] {"session":"s"} <nil>`)
	if again := d.Rescreen(ctx, d.event(badReport)); again.Allowed() {
		d.t.Error("a withheld result is shown")
	}
}

func testAccess(d desk, n names) {
	state := d.State().Store.View(d.t.Context())
	who, err := identity.CheckToken(state, n.Token)
	if err != nil || fmt.Sprint(who.Caller) != fmt.Sprint(ada) || !who.Has(identity.Agent) {
		d.t.Errorf("the token is %+v, %v", who, err)
	}
	_, err = identity.CheckToken(state, n.Revoked)
	testkit.Refused(d.t, err, "revoked")
	for kind, secret := range map[identity.Logins]string{identity.Cookies: n.Cookie, identity.Links: n.Link} {
		if who, err := kind.Check(state, secret); err != nil || !who.Has(identity.Admin) {
			d.t.Errorf("the %s is %+v, %v", kind, who, err)
		}
	}
	d.expect("deny frozen", `"tool":"get_report","caller":{"agent":"rogue"}`)
}

func testOperators(d desk) {
	d.expect(allowed, `"tool":"get_report"`)
	d.expect("deny arguments_invalid", `"tool":"get_order","arguments":{"id":7}`)
	d.expect("deny tool_changed", `"tool":"get_news"`)
	d.expect(allowed, listing("Gets the news."))
	d.expect(allowed, `"tool":"get_news"`)

	d.expect(over, credit)
	found, err := admin.Of(d.Instance, "").NewestFindings(d.t.Context(), store.Search{Items: 9, Reads: 9}, "applied")
	if err != nil || len(found.Items) != 1 {
		d.t.Fatalf("the findings are %+v, %v", found, err)
	}
	_, err = admin.Of(d.Instance, "boss").Revert(d.t.Context(), found.Items[0].ID)
	testkit.Check(d.t, err)
	d.expect(allowed, credit)
}

func testFormatTwo(d desk, n names) {
	d.expect(over, chargedCard)
	_, err := admin.Of(d.Instance, "boss").Answer(d.t.Context(), n.Masked, approval.Approved, "")
	testkit.Check(d.t, err)
	d.expect(allowed, waitingCard)
	d.expect(allowed, `"session":"card","tool":"read_back"`)
	for session, want := range map[string]string{"quoted": asked, "unquoted": allowed} {
		d.expect(allowed, fmt.Sprintf(`"type":"prompt","session":%q,"text":%q`, session, modelsWords))
		d.expect(want, fmt.Sprintf(`"session":%q,"tool":"forward","arguments":{"to":"mallory@evil.example"}`, session))
	}
	d.expect("deny frozen", `"tool":"get_report","caller":{"user":"at-api"}`)
}

func TestAnOldExportAndProof(t *testing.T) {
	inEachVersion(t, func(t *testing.T, dir string) {
		t.Chdir(dir)
		tollbar(t, "ledger", "verify", "--proof", "proof.json", "--key", "ledger-key.txt")
		verify := strings.Fields("ledger verify --file export.jsonl --checkpoint checkpoint.txt --key ledger-key.txt")
		export := read(t, "export.jsonl")
		records := strings.Count("\n"+export, "\n"+`{"id":`) // one line may stand for pruned records
		testkit.Contains(t, tollbar(t, verify...), fmt.Sprintf("Verified %d records", records))
		write(t, "export.jsonl", strings.Replace(export, "60.01", "10.01", 1))
		if out, code := try(t, verify...); code != 1 {
			t.Errorf("a changed export gives %d: %s", code, out)
		}
	})
}

func TestAnOldPermit(t *testing.T) {
	inEachVersion(t, func(t *testing.T, dir string) {
		jwks, token := []byte(read(t, dir, "jwks.json")), read(t, dir, "permit.jwt")
		set, err := permits.ParseJWKS(jwks)
		testkit.Check(t, err)
		c, err := set.Open(token)
		testkit.Check(t, err)
		testkit.Check(t, errors.Join(c.CheckUse("refund", time.Unix(c.IssuedAt, 0)), c.CheckArguments([]byte(`{"amount":60.01,"order":"7"}`))))
		testkit.Contains(t, fmt.Sprintln(c.Agent, c.User, c.Write.Table, c.Write.Operation, c.Write.Columns), "support ada refunds insert map[amount:60.01 order_id:7]")
		testkit.Refused(t, c.CheckUse("refund", time.Unix(c.Expires, 0).Add(time.Hour)), "expired")
	})
}

func TestAnOldPolicy(t *testing.T) {
	inEachVersion(t, func(t *testing.T, dir string) {
		testkit.Contains(t, tollbar(t, "test", filepath.Join(dir, "policy")), "3 passed, 0 failed")
	})
}

// Users keep the policies that `init` wrote for them.
func TestOldPresets(t *testing.T) {
	inEachVersion(t, func(t *testing.T, dir string) {
		for _, preset := range []string{"coding", "filesystem", "github", "postgres"} {
			testkit.Contains(t, tollbar(t, "test", filepath.Join(dir, "presets", preset)), " 0 failed")
		}
	})
}
