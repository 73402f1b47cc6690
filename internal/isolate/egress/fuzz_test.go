package egress

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

// A list allows only a listed name, or a listed address at its port.
func FuzzHosts(f *testing.F) {
	for _, entry := range []string{
		"PyPI.example.", "https://a.b.example/x", "pypi.example@other.test", "[::ffff:127.0.0.1]:5432", "localhost:22",
	} {
		f.Add(entry)
	}
	list, err := ParseHosts([]string{"pypi.example:443", "*.b.example", "localhost:5432"}, nil)
	testkit.Check(f, err)
	listed := regexp.MustCompile(`(?s)^(pypi\.example (0|443)|.*\.b\.example \d+|(localhost|127\.0\.0\.1|::1) 5432)$`)
	f.Fuzz(func(t *testing.T, entry string) {
		h, unread := parseHost(entry)
		isAllowed, err := list.Allows(entry) // which asks no resolver
		if (err != nil) != (unread != nil) || isAllowed != listed.MatchString(fmt.Sprint(h.name, " ", h.port)) {
			t.Fatalf("it is read as %q and %d, and allowed: %v (%v)", h.name, h.port, isAllowed, err)
		}
	})
}
