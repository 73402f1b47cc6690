package tollbar_test

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestTheDecisionLogHasEachDecisionAndNoArgument(t *testing.T) {
	const text = "version: 1\ntools: {pay: {schema: true, rules: [{name: small, require: 'args.to == \"shop\"'}]}}"
	var logged strings.Builder
	gate, err := tollbar.Open(filepath.Join(testkit.Files(t, "p.yaml", text), "p.yaml"), tollbar.WithState(t.TempDir()),
		tollbar.WithDecisionLog(slog.New(slog.NewTextHandler(&logged, nil))))
	testkit.Check(t, err)
	defer gate.Close()
	for to, want := range map[string]string{"shop": "allow reason=ok", "stranger": "deny reason=rule_failed rule=small"} {
		call := tollbar.Call{Caller: tollbar.Caller{User: "ann"}, Tool: "pay", Arguments: raw(`{"to":"` + to + `"}`)}
		d := gate.Check(t.Context(), call)
		line := fmt.Sprintf("front=library type=call record=%d decision=%s tool=pay user=ann", d.Record, want)
		testkit.Contains(t, logged.String(), line)
	}
	got := logged.String()
	if strings.Count(got, "\n") != 2 || strings.Contains(got, "shop") || strings.Contains(got, "stranger") {
		t.Errorf("the log is:\n%s", got)
	}
}
