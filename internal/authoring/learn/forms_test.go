package learn

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/authoring/replay"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestEveryFormGivesTheSameDecisionsAndProposal(t *testing.T) {
	p := newProject(t, `facts:
  invoice: {from: shop__get_invoice}
tools:
  shop__get_invoice: {schema: true, effect: read}
  shop__read_note: {schema: true, effect: read}
  shop__send_mail: {schema: true, effect: write, targets: [to]}
  shop__pay: {schema: true, effect: write, rules: [{name: total, require: args.amount <= facts.invoice.total}]}
limits:
  - {name: calls, tools: [shop__pay, shop__send_mail], max: 9}
`)
	paths, _ := filepath.Glob("../recording/testdata/same/*") // the pattern is sound
	firstDiff := ""
	for _, path := range paths {
		data, err := os.ReadFile(path)
		testkit.Check(t, err)
		decisions := ""
		r := &replay.Replayer{Policy: p.load(), Decided: func(c replay.Call) error {
			decisions += fmt.Sprintf("%s:%s ", c.Verdict, c.Rule)
			return nil
		}}
		testkit.Check(t, p.recordings(string(data))(t.Context(), r))
		if decisions != "allow: allow: deny:total allow: ask:origin allow: " || r.Runs != 1 {
			t.Errorf("%s, in %d runs: %s", path, r.Runs, decisions)
		}
		var files []string
		for n := range 5 {
			files = append(files, strings.ReplaceAll(string(data), "A-7", fmt.Sprint("A-", n)))
		}
		diff := p.propose(p.recordings(files...)).Diff
		if firstDiff == "" {
			firstDiff = diff
		}
		if diff != firstDiff {
			t.Errorf("%s proposes\n%s\nin place of\n%s", path, diff, firstDiff)
		}
	}
	testkit.Contains(t, firstDiff, "returns: records")
}
