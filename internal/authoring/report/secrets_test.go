//go:build unix

package report

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/policy"
	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/pgdriver"
	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/testing/traffic"
)

const (
	withLiteral  = "version: 1\nname: shop\nvars: {password: hush}\n"
	withVariable = "version: 1\nname: shop\nvars: {pin: '${TEST_PIN}'}\n"
)

// readersView returns the report, and all that a reader of the ledger can have.
func readersView(t *testing.T, g *gate.Instance) (*Report, string) {
	r, page := reportOn(t, g.State(), Period{})
	data, err := json.Marshal(r)
	testkit.Check(t, err)
	testkit.Check(t, ledger.Pruning{}.Export(t.Context(), g.View(t.Context()), func(line []byte) error {
		data = append(data, line...)
		return nil
	}))
	return r, page + string(data)
}

func TestNoReaderCanTestAGuessAtAPolicysSecret(t *testing.T) {
	for name, state := range map[string]string{"SQLite": t.TempDir(), "PostgreSQL": testkit.Database(t)} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("TEST_PIN", "hush")
			config := gate.Config{State: state, KeyDir: t.TempDir(), Postgres: pgdriver.Open}
			literal, variable := loadPolicy(t, withLiteral), loadPolicy(t, withVariable)
			g, replica := openGate(t, literal, config), openGate(t, literal, config)
			elsewhere := openGate(t, literal, gate.Config{State: t.TempDir()})
			if g.Policy.Digest != replica.Policy.Digest || g.Policy.Digest == elsewhere.Policy.Digest {
				t.Error("a digest must be the same on one state, and differ on another")
			}
			t.Setenv("TEST_PIN", "hush2")
			rotated, plain := loadPolicy(t, withVariable), loadPolicy(t, "version: 1\n")
			for _, p := range []*policy.Policy{variable, rotated, plain} {
				testkit.Check(t, g.Reload(t.Context(), p))
			}
			r, seen := readersView(t, replica)
			for _, absent := range []string{"hush", literal.Fingerprint[:12], variable.Fingerprint[:12], "withheld"} {
				if strings.Contains(seen, absent) {
					t.Errorf("a reader sees %q", absent)
				}
			}
			testkit.Contains(t, seen, "${TEST_PIN}")
			if len(r.Policies) != 4 || r.Types[ledger.PolicyLoaded] != 4 || r.Policies[0].Digest != plain.Fingerprint {
				t.Errorf("the report has the policies %+v", r.Policies)
			}
		})
	}
}

func TestAGateInMemoryKeysItsDigest(t *testing.T) {
	p := loadPolicy(t, withLiteral)
	if _, seen := readersView(t, openGate(t, p, gate.Config{State: store.InMemory})); strings.Contains(seen, p.Fingerprint) {
		t.Error("a reader sees the fingerprint")
	}
}

func TestAFileWithASecretIsWithheldIfFormat1RecordedItsHash(t *testing.T) {
	for text, want := range map[string]string{withLiteral: "# This file is withheld", "version: 1\n": "version: 1"} {
		p, dir := loadPolicy(t, text), t.TempDir()
		testkit.Check(t, openState(t, dir).Store.Update(t.Context(), store.Synced, func(tx store.Tx) error {
			return errors.Join(ledger.AppendPolicy(tx, p.Fingerprint, "p.yaml", nil),
				control.SetLatestPolicy(tx, p.Fingerprint), findings.KeepSettings(tx, p.Fingerprint, p.Watch))
		}))
		r, _ := readersView(t, openGate(t, p, gate.Config{State: dir}))
		if len(r.Policies) != 1 || !strings.HasPrefix(r.Policies[0].Text.Files[0].Text, want) {
			t.Errorf("the report has the policies %+v", r.Policies)
		}
	}
}

func TestEveryFigureIsThatOfAnExportOnPostgreSQL(t *testing.T) {
	ring, err := gate.Config{KeyDir: t.TempDir(), Postgres: pgdriver.Open}.OpenState(t.Context(), testkit.Database(t))
	testkit.Check(t, err)
	defer ring.Store.Close()
	options := traffic.Options{Records: 2000, Start: start, Span: 5 * day, Policy: "first"}
	testkit.Check(t, traffic.Fill(t.Context(), ring.Store, options))
	testkit.Check(t, ledger.Index(t.Context(), t.Context(), ring.Store))
	expectExportsFigures(t, ring, Period{})
	expectExportsFigures(t, ring, Period{start.Add(day), start.Add(3 * day)})
}
