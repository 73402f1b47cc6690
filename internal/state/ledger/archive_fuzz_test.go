package ledger_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/state/ledger"
)

// An archive that still verifies as one after an edit has the same records, each with its body.
func FuzzEditedArchive(f *testing.F) {
	f.Add(uint8(0), uint16(0), uint8(0), "")
	f.Add(uint8(0), uint16(20), uint8(1), "60")
	f.Add(uint8(6), uint16(120), uint8(1), "5")
	f.Add(uint8(3), uint16(1), uint8(0), `"archived":"x",`)
	var lines []string // a boundary, the records 4 to 8, and a receipt
	var key ledger.NoteKey
	records := func(text string) (all []string) {
		for line := range strings.Lines(text) {
			if r, err := ledger.ParseLine([]byte(line)); err == nil {
				all = append(all, string(r.Header), string(r.Body))
			}
		}
		return all
	}
	f.Fuzz(func(t *testing.T, line uint8, at uint16, removed uint8, inserted string) {
		if lines == nil {
			b := newBook(t)
			b.grow(3).sign()
			b.grow(8).sign()
			b.prune(3)
			b.prune(8)
			lines, key = unpack(t, b.archives()[1]), b.key.ForCheckpoints()
		}
		edited, i := slices.Clone(lines), int(line)%len(lines)
		from := int(at) % len(lines[i])
		edited[i] = lines[i][:from] + inserted + lines[i][min(from+int(removed), len(lines[i])):]
		was, is := strings.Join(lines, "\n"), strings.Join(edited, "\n")
		report, err := ledger.NewVerifier([]ledger.NoteKey{key}, nil).Export(strings.NewReader(is))
		isAccepted := err == nil && report.Verified && report.IsArchive
		if is == was && !isAccepted || isAccepted && !slices.Equal(records(is), records(was)) {
			t.Fatalf("with the line %s, the report is %+v (%v)", edited[i], report, err)
		}
	})
}
