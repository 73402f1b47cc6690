package console_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestARecordShowsItsRuleAsItWas(t *testing.T) {
	s := newSite(t, shop+"# "+markup+"\u202e\n")
	agent, v := s.token("agent", "ann"), s.signIn(s.token("admin", "maria"))
	asked := recordIn(s.send(agent, large))
	expect(t, v.get(asked), "200", "require: args.amount <= 100", "p.yaml:7", "!Another policy")

	edited := "# moved down\n" + strings.Replace(shop, "<= 100", "<= 7", 1)
	p, err := policy.Load(filepath.Join(testkit.Files(t, "p.yaml", edited), "p.yaml"), policy.Options{})
	testkit.Check(t, err)
	testkit.Check(t, s.gate.Reload(t.Context(), p))
	page := v.get(asked)
	expect(t, page, "200", "require: args.amount <= 100", "p.yaml:7", "Another policy is in force", "!<= 7")
	expect(t, v.get(recordIn(s.send(agent, strings.Replace(large, "120", "8", 1)))), "200", "args.amount <= 7", "p.yaml:8")

	link, line, _ := strings.Cut(match(`href="(/console/policies/\w+#[\w-]+)"`, page), "#")
	whole := v.get(link)
	expect(t, whole, "200", "not in force here", markup+"U+202E")
	testkit.Contains(t, whole, `<li id="`+line+`"><bdi dir="ltr">      - {name: small`)
	expect(t, v.get("/console/policies/abc"), "404")
	expect(t, s.signIn(s.token("approver", "bob")).get(link), "403")
}
