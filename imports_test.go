package tollbar_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

const module = "github.com/tollbar/tollbar"

// layers lists folders from the bottom up. A package may depend only on its own layer and those before it,
// and belongs to the longest folder that holds it.
var layers = [][]string{
	{"internal/text", "internal/lazymap", "internal/cache", "internal/admission", "internal/policy/settings"},
	{"internal/event", "internal/outside/outbound", "internal/testing/scripted"},
	{"internal/check"},
	{"internal/logging"},
	{
		"internal/state", "internal/policy", "internal/outside", "internal/findings", "internal/isolate", "internal/permits",
		"internal/server/identity", "permit",
	},
	{"internal/gate"},
	{"internal/admin", "internal/oauthclient"},
	{"internal/authoring", "internal/front/web", "internal/front/deadline", "internal/front/sse", "internal/setup"},
	{"internal/front"},
	{"internal/server", ""},
	{"postgres", "pkcs11", "gcpkms", "tollbartest"},
	{"internal/cli"},
	{"cmd", "bench", "docs", "internal/testing"},
}

// within reports whether a package of this module is in a folder.
func within(path, folder string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(module+"/"+folder, "/")+"/")
}

func layerOf(path string) (layer int) {
	longest := -1
	for i, folders := range layers {
		for _, folder := range folders {
			if within(path, folder) && len(folder) > longest {
				layer, longest = i, len(folder)
			}
		}
	}
	return layer
}

// frontOf returns the front that a package is part of, or "".
func frontOf(path string) string {
	if layerOf(path) != layerOf(module+"/internal/front") {
		return ""
	}
	front, _, _ := strings.Cut(strings.TrimPrefix(path, module+"/internal/front/"), "/")
	return front
}

// isForPolicy reports whether loading a policy may rely on a package. Those that hold state or run things are out.
func isForPolicy(path string) bool {
	return within(path, "internal/policy") || layerOf(path) <= layerOf(module+"/internal/check")
}

func TestImportsPointOneWay(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	testkit.Check(t, err)
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		from := fields[0]
		isPublicCore := from == module || from == module+"/permit"
		for _, to := range fields[1:] {
			has := func(parts ...string) bool {
				return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(to, part) })
			}
			switch {
			case within(to, "") && layerOf(to) > layerOf(from),
				within(to, "") && from == module+"/internal/event",
				frontOf(from) != "" && frontOf(to) != "" && frontOf(from) != frontOf(to),
				within(from, "internal/policy") && (has("sqlite") || within(to, "") && !isForPolicy(to)),
				within(from, "internal/check") && has("sqlite"),
				from == module+"/permit" && has("sqlite", "cel-go", "/internal/state/store"),
				has("spf13/viper", "hashicorp/hcl"),
				isPublicCore && has("prometheus", "opentelemetry", "oidc", "pkcs11", "grpc", "jackc/", "cloud.google.com", "pg_query", "cobra", "modelcontextprotocol"):
				t.Errorf("%s must not depend on %s", from, to)
			}
		}
	}
}
