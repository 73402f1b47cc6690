package console

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

type recordPage struct {
	*ledger.Record
	Explained explained
	DecidedBy policyPage
	Request   *approval.Request
	// Followers are the later records about it: its result, an answer, a release.
	Followers []*ledger.Record

	Proof        *provenRecord
	Checkpoint   ledger.Checkpoint
	ProofProblem string
}

func (c *console) record(w http.ResponseWriter, r *web.Request) error {
	record, err := c.Record(r)
	if err != nil {
		return err
	}
	p := recordPage{Record: record, DecidedBy: c.readPolicy(r, record.Policy)}
	p.Explained = explainRecord(record, p.DecidedBy.Text)
	p.Explained.quoteChecks(p.DecidedBy)
	record.PolicyText = nil // it has a page of its own
	if record.Approval != "" {
		if request, err := c.Gate.Await(r.Context(), record.Approval, 0); err == nil { // it may have been erased
			p.Request = &request
		}
	}
	if record.Type == string(event.Call) {
		if err := c.follow(r, &p); err != nil {
			return err
		}
	}
	if p.Proof, p.Checkpoint, err = prove(c.View(r), record.Number); err != nil {
		p.ProofProblem = err.Error()
	}
	return c.show(w, r, "record", p)
}

// follow adds what became of a call, however much later.
func (c *console) follow(r *web.Request, p *recordPage) error {
	search, err := ledger.SearchAfter(r.Context(), c.View(r), p.Number-1)
	if err != nil {
		return err
	}
	followers, err := search.Of(p.Number).Followers()
	if err != nil {
		return err
	}
	if p.Followers, _, err = followers.Oldest(maxRows).Records(); err != nil {
		return err
	}
	return linkCounters(search, p.Explained.Checks, p.Record, p.Followers)
}

// readableRecord returns a record, or nil if it is archived, missing or damaged.
func readableRecord(view store.View, number int64) (*ledger.Record, error) {
	stored, err := ledger.Stored(view, number)
	if errors.Is(err, ledger.ErrPruned) || errors.As(err, new(store.Refusal)) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if record, err := ledger.Open(stored); err == nil {
		return &record, nil
	}
	return nil, nil
}

// provenRecord is a proof, with the key that verifies it.
type provenRecord struct {
	*ledger.Proof
	key ledger.NoteKey
}

// File returns the name that the proof is downloaded under.
func (p provenRecord) File() string { return fmt.Sprintf("proof-%d.json", p.ID) }

// Command returns a command that verifies the download, and needs nothing else.
func (p provenRecord) Command() (string, error) {
	key, err := syntax.Quote(p.key.String(), syntax.LangPOSIX)
	return "tollbar ledger verify --proof " + p.File() + " --key " + key, err
}

// prove returns a record's verified proof, or nil until a checkpoint covers it. It signs nothing, so that no page
// spends a key's quota.
func prove(view store.View, number int64) (*provenRecord, ledger.Checkpoint, error) {
	checkpoint, err := ledger.Latest(view)
	if err != nil || checkpoint.Size < number {
		return nil, checkpoint, err
	}
	proof, err := ledger.Prove(view, number, checkpoint)
	if err != nil {
		return nil, checkpoint, err
	}
	trusted, err := keys.NoteKeys(view)
	if err != nil {
		return nil, checkpoint, err
	}
	if _, err := proof.Verify(trusted); err != nil {
		return nil, checkpoint, err
	}
	for _, key := range slices.Backward(trusted) { // the newest, which `tollbar ledger key` prints
		if _, err := proof.Verify([]ledger.NoteKey{key}); err == nil {
			return &provenRecord{proof, key}, checkpoint, nil
		}
	}
	return nil, checkpoint, errors.New("no one key has signed the checkpoint")
}

func (c *console) downloadProof(w http.ResponseWriter, r *web.Request) error {
	record, err := c.Record(r)
	if err != nil {
		return err
	}
	proof, _, err := prove(c.View(r), record.Number)
	if err != nil {
		return store.Refusal(err.Error())
	} else if proof == nil {
		return store.Refusal("no checkpoint covers this record yet")
	}
	w.Header().Set("Content-Disposition", "attachment; filename="+proof.File())
	return web.JSON(w, http.StatusOK, proof.Proof)
}
