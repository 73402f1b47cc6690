package console_test

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// verified presses the button, and returns the page once it has the result.
func (v *visitor) verified() (page string) {
	v.post("/console/ledger/verify")
	testkit.Eventually(v.t, "the verification", func() bool {
		page = v.get("/console/ledger")
		return !strings.Contains(page, "<progress")
	})
	return page
}

func TestABodyRemovedByHandIsNotCalledErased(t *testing.T) {
	s := newSite(t, shop)
	root := s.token("admin", "root")
	v := s.signIn(root)
	erased, removed := recordIn(s.send(s.token("agent", "ann"), large)), recordIn(s.send(s.token("agent", "bob"), large))
	_, err := admin.Of(s.gate, "root").EraseUser(t.Context(), "ann", "")
	testkit.Check(t, err)
	_, err = s.gate.State().Checkpoint(t.Context())
	testkit.Check(t, err)
	expect(t, s.getAPI(root, "/v1/verification"), "404")
	db, err := sql.Open("sqlite", filepath.Join(s.state, "state.db")+"?_pragma=busy_timeout(60000)")
	testkit.Check(t, err)
	defer db.Close()
	var salt []byte
	var body string
	number := filepath.Base(removed)
	testkit.Check(t, db.QueryRow("SELECT salt, body FROM records WHERE number = ?", number).Scan(&salt, &body))
	_, err = db.Exec("UPDATE records SET salt = NULL, body = NULL WHERE number = ?", number)
	testkit.Check(t, err)

	const gone = "no erasure names it"
	expect(t, v.get(erased), "200", "has been erased", "verified", "!did not run", "!"+gone)
	expect(t, v.get(removed), "200", gone, "!erased", "!verified", "!did not run")
	expect(t, v.get(removed+"/proof"), "409", gone)
	for _, list := range []string{v.get("/console/decisions"), v.get("/console/decisions?show=all&tool=refund")} {
		if strings.Count(list, gone) != 1 || !strings.Contains(list, ">erased<") {
			t.Errorf("want one of each in %s", list)
		}
	}
	expect(t, s.getAPI(root, "/v1/records/"+filepath.Base(erased)), "200", `"erased":true`, "!removed")
	expect(t, s.getAPI(root, "/v1/records/"+number), "200", `"removed":true`, "!erased")
	expect(t, s.getAPI(root, "/v1/records?type=call"), "200", `"removed":true`, `"erased":true`)

	const banner = "The ledger failed its last verification"
	expect(t, v.get("/console/limits"), "200", "!"+banner)
	stamp := match(`data-stamp="(.*?)"`, v.get("/console/decisions"))
	expect(t, v.verified(), "200", "does not verify", gone)
	expect(t, v.do("GET", "/console/decisions", nil, "Tollbar-Stamp", stamp), "200", banner)
	other := s.replica()
	elsewhere := other.signIn(root)
	expect(t, elsewhere.get("/console/ledger"), "200", "does not verify", "record "+number+": its body is gone", "root started")
	expect(t, elsewhere.get("/console/limits"), "200", banner)
	expect(t, other.getAPI(root, "/v1/verification"), "200", `"verified":false`, gone)

	_, err = db.Exec("UPDATE records SET salt = ?, body = ? WHERE number = ?", salt, body, number)
	testkit.Check(t, err)
	expect(t, elsewhere.verified(), "200", "None has been changed")
	expect(t, v.get("/console/ledger"), "200", "None has been changed", "!does not verify")
	expect(t, v.get("/console/limits"), "200", "!"+banner)
}
