package tollbar_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testkit"
)

const module = "github.com/tollbar/tollbar"

// layer is higher for packages that may import more.
func layer(path string) int {
	name := strings.TrimPrefix(path, module)
	for i, prefix := range []string{"/cmd/", "/internal/cli", "/postgres", "/internal/server", "/internal/front/", "/internal/setup", "/internal/replay", "/internal/gate"} {
		if strings.HasPrefix(name, prefix) {
			return 100 - 10*i
		}
	}
	if name == "/internal/web" || name == "/internal/sse" {
		return layer("/internal/replay")
	}
	if name == "/internal/hostconfig" || name == "/internal/demo" {
		return layer("/internal/server")
	}
	if name == "/pkcs11" || name == "/gcpkms" || name == "/tollbartest" {
		return layer("/postgres")
	}
	if name == "" {
		return 75
	}
	return 0
}

func TestImportsPointOneWay(t *testing.T) {
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	testkit.Check(t, err)
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		from := fields[0]
		if strings.Contains(from, "/testkit") || strings.Contains(from, "/bench/") {
			continue
		}
		under := func(folder string) bool { return strings.HasPrefix(from, module+"/internal/"+folder) }
		for _, to := range fields[1:] {
			ours := strings.HasPrefix(to, module)
			has := func(parts ...string) bool {
				return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(to, part) })
			}
			switch {
			case ours && layer(to) > layer(from),
				ours && under("event"),
				ours && under("front/") && has("/front/"),
				ours && has("/testkit"),
				under("check/") && has("/internal/store", "sqlite"),
				from == module+"/permit" && has("sqlite", "cel-go", "/internal/store"),
				(from == module || from == module+"/permit") && has("prometheus", "opentelemetry", "oidc", "pkcs11", "grpc", "jackc/", "cloud.google.com", "pg_query", "cobra", "modelcontextprotocol"):
				t.Errorf("%s must not depend on %s", from, to)
			}
		}
	}
}
