package ledger

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Proof shows that one record is in a checkpoint, and shows no other record.
type Proof struct {
	ID         int64            `json:"id"`
	Record     json.RawMessage  `json:"record"` // as a line of an export
	Path       tlog.RecordProof `json:"path"`   // RFC 6962's audit path, for the leaf ID-1
	Checkpoint string           `json:"checkpoint"`
}

// Prove needs a checkpoint that covers the record. It refuses a record that has changed, or lost its body by hand.
func Prove(r store.View, number int64, c Checkpoint) (*Proof, error) {
	stored, err := Stored(r, number)
	if err != nil {
		return nil, err
	}
	record, err := Open(stored)
	if err == nil {
		err = new(Erasures).Check(context.Background(), r, &record) // the view ends with its own context
	}
	if err := cmp.Or(err, record.Removal()); err != nil {
		return nil, err
	}
	path, err := tlog.ProveRecord(c.Size, number-1, newTree(r))
	if err != nil {
		return nil, err
	}
	if tlog.CheckRecord(path, c.Size, c.Root, number-1, tlog.RecordHash(stored.Header)) != nil {
		return nil, fmt.Errorf("%w: record %d is not in its checkpoint", ErrDamaged, number)
	}
	stored.Checkpoint = nil
	return &Proof{number, AppendLine(nil, stored), path, c.Note}, nil
}

// Verify returns the record, if one of the keys has signed for it.
func (p *Proof) Verify(keys []NoteKey) (Record, error) {
	stored, err := ParseLine(p.Record)
	if err != nil {
		return Record{}, fmt.Errorf("the record cannot be read: %w", err)
	}
	c, err := parseCheckpoint(p.Checkpoint)
	if err == nil {
		_, err = c.signers(keys)
	}
	if err != nil {
		return Record{}, fmt.Errorf("the checkpoint does not hold: %w; after a rotation, a proof needs the new key",
			err)
	}
	r, err := Open(stored)
	if err != nil || stored.Number != p.ID || stored.Checkpoint != nil ||
		tlog.CheckRecord(p.Path, c.Size, c.Root, p.ID-1, tlog.RecordHash(stored.Header)) != nil {
		return Record{}, errors.New("the record is not the one in the checkpoint")
	}
	return r, nil
}
