//go:build unix

package cli

import (
	"cmp"
	"os"
	"regexp"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestTheGatePassesTheConformanceSuitesAuthorizationScenarios(t *testing.T) {
	t.Parallel()
	suite := testkit.Peer(t, "conformance")
	client, err := os.ReadFile("testdata/conformance_client.mjs")
	testkit.Check(t, err)
	s := newSite(t, "", "node20.mjs", forNode20, "client.mjs", string(client))
	run := func(args ...string) string {
		out, _ := command(t, s.dir, "node", append([]string{"--loader", "./node20.mjs", suite}, args...)...).CombinedOutput()
		return string(out)
	}
	var report string
	for _, part := range []string{"auth", "backcompat", "draft", "extensions"} {
		report += run("client", "--suite", part, "--command", "node client.mjs", "--timeout", "120000", "--verbose")
	}

	// The suite does not look whether the tool was called in the end.
	refusals := map[string]string{"auth/resource-mismatch": "not its own URL", "auth/scope-retry-limit": "was not given"}
	scenarios := regexp.MustCompile(`auth/[\w-]+`).FindAllString(run("list", "--client"), -1)
	if len(scenarios) != 22 {
		t.Errorf("the suite has %d scenarios, and the manual says 22", len(scenarios))
	}
	for _, name := range scenarios {
		if !regexp.MustCompile(`✓ ` + name + `: [1-9]\d* passed, 0 failed\n`).MatchString(report) {
			t.Errorf("%s did not pass: %s", name, regexp.MustCompile(`. `+name+`: .*(\n    - .*)*`).FindString(report))
		}
		testkit.Contains(t, name+s.read(name+"/outcome"), cmp.Or(refusals[name], `"text":"test"`))
	}
}
