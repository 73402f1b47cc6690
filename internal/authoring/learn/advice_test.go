package learn

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/outside"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func (p project) advise(source Source, digest string) (*Advice, error) {
	l := Learner{File: p.file, Config: gate.Config{Connect: outside.Offline}, Source: source}
	return l.Advise(p.t.Context(), digest)
}

func (p project) applyDiff(diff string) {
	p.t.Helper()
	cmd := exec.Command("git", "apply", "--unidiff-zero", "-p0")
	cmd.Dir, cmd.Stdin = filepath.Dir(p.file), strings.NewReader(diff)
	cmd.Env = []string{"HOME=" + cmd.Dir, "GIT_CEILING_DIRECTORIES=" + filepath.Dir(cmd.Dir)}
	if out, err := cmd.CombinedOutput(); err != nil {
		p.t.Fatalf("%v: %s\n%s", err, out, diff)
	}
}

var officeTraffic = sessions("s", 6, said("Pay them"), lookUp, payAnn, tickets, opens)

func TestAdviceAppliesAsLearnWrites(t *testing.T) {
	for _, text := range []string{office, strings.TrimSuffix(office, "\n")} {
		learned, whole, eased := newProject(t, text), newProject(t, text), newProject(t, text)
		source := learned.ledgerOf(event.Host{}, officeTraffic)
		advice, err := learned.advise(source, learned.load().Digest)
		testkit.Check(t, err)
		learned.learn(source)
		whole.applyDiff(advice.Whole.Diff)
		if got, want := whole.read("tollbar.yaml"), learned.read("tollbar.yaml"); got != want {
			t.Errorf("the diff gives:\n%s\nlearn wrote:\n%s", got, want)
		}
		eased.expect(event.Ask, lookUp, payAnn)
		eased.applyDiff(advice.Easing.Diff)
		eased.expect(event.Allow, lookUp, payAnn)
		eased.lacks("learned-pay-amount")
		if strings.Contains(advice.Whole.Diff, "\n ") || advice.IsMasked {
			t.Errorf("the diff has an unchanged or a masked line:\n%s", advice.Whole.Diff)
		}
	}
}

func TestAdviceReadsOnlyItsRecords(t *testing.T) {
	p := newProject(t, office)
	source := p.ledgerOf(event.Host{}, officeTraffic)
	last, err := source.Store.View(t.Context()).LastRecord()
	testkit.Check(t, err)
	const perSession = 9
	source.After, source.Last = last-3*perSession, last-perSession
	advice, err := p.advise(source, p.load().Digest)
	testkit.Check(t, err)
	if advice.Whole.Sessions != 2 || advice.Whole.Calls != 8 || advice.Whole.Diff != "" {
		t.Errorf("the advice is %+v", advice.Whole)
	}
}

func TestAdviceIsOnlyForThePolicyInForce(t *testing.T) {
	p := newProject(t, office)
	source, digest := p.ledgerOf(event.Host{}, officeTraffic), p.load().Digest
	testkit.Check(t, os.WriteFile(p.file, []byte("version: 1\n"+office+"  other: {schema: true}\n"), 0o600))
	if _, err := p.advise(source, digest); !errors.Is(err, ErrOtherPolicy) {
		t.Errorf("the error is %v", err)
	}
}

func TestAdviceMasksASecretOnALineThatItChanges(t *testing.T) {
	const hook = `rules: [{name: h, when: "false", hook: "http://127.0.0.1:1/", headers: {X-Key: plain-words}}]`
	p := newProject(t, strings.Replace(office, "look_up: {", "look_up: {"+hook+", ", 1))
	advice, err := p.advise(p.ledgerOf(event.Host{}, officeTraffic), p.load().Digest)
	testkit.Check(t, err)
	for _, diff := range []string{advice.Whole.Diff, advice.Easing.Diff} {
		if testkit.Contains(t, diff, "redacted"); strings.Contains(diff, "plain-words") || !advice.IsMasked {
			t.Errorf("the secret is not masked:\n%s", diff)
		}
	}
}
