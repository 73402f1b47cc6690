package report

import (
	"time"

	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

// Checkpoint is the ledger's latest, and how much of the period it covers.
type Checkpoint struct {
	Size      int64     `json:"size"`
	Time      time.Time `json:"time,omitzero"`
	Note      string    `json:"note,omitempty"` // as `ledger checkpoint` prints it
	Key       string    `json:"key,omitempty"`  // that signed it
	Uncovered int64     `json:"uncovered"`      // the period's records that come after it
	Problem   string    `json:"problem,omitempty"`
}

// readCheckpoint checks the latest checkpoint's signature and root. A fault in it goes into the report.
func (m *maker) readCheckpoint() {
	m.Checkpoint.Uncovered = m.Records
	trusted, err := keys.NoteKeys(m.view)
	if m.fail(err) {
		return
	}
	c, err := ledger.CheckLatest(m.view)
	if err == nil && c.Size == 0 {
		return
	}
	var signer ledger.NoteKey
	if err == nil {
		signer, err = c.Signer(trusted)
	}
	if err != nil {
		m.Checkpoint.Problem = err.Error()
		return
	}
	m.Checkpoint = Checkpoint{
		Size: c.Size, Time: c.Time.UTC(), Note: c.Note, Key: signer.String(),
		Uncovered: m.records.After(c.Size).Count(),
	}
}
