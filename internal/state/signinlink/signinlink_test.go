package signinlink_test

import (
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/signinlink"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestALinkLastsUntilItIsSpentExpiredOrErased(t *testing.T) {
	ctx, now := t.Context(), time.Now()
	p, err := policy.Load(testkit.Files(t, "p.yaml", "version: 1\nname: p")+"/p.yaml", policy.Options{})
	testkit.Check(t, err)
	g, err := gate.Open(ctx, p, gate.Config{State: store.InMemory, Clock: func() time.Time { return now }})
	testkit.Check(t, err)
	defer g.Close()
	links := signinlink.Of(g.State().Store)
	offer := func(server, user string) string {
		code, err := links.Offer(ctx, signinlink.Link{Server: server, User: user})
		testkit.Check(t, err)
		return code
	}
	expect := func(code string, works bool) {
		t.Helper()
		if _, err := links.Find(ctx, code); works != (err == nil) {
			t.Errorf("finding %q gives %v", code, err)
		}
	}

	ann, bob := offer("crm", "ann"), offer("crm", "bob")
	if offer("crm", "ann") != ann || offer("wiki", "ann") == ann || bob == ann {
		t.Error("there is not one link for each user and server")
	}
	expect(ann[:len(ann)-1], false)
	expect("", false)
	testkit.Check(t, links.Spend(ctx, ann))
	testkit.Refused(t, links.Spend(ctx, ann), "has been used")
	next := offer("crm", "ann")
	expect(ann, false)
	expect(next, true)

	_, err = admin.Of(g, "boss").EraseUser(ctx, "ann", "")
	testkit.Check(t, err)
	expect(next, false)

	now = now.Add(signinlink.Life - time.Second)
	expect(bob, true)
	now = now.Add(time.Second)
	expect(bob, false)
	offer("crm", "bob")
	expect(bob, false)
}
