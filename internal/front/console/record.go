package console

import (
	"fmt"
	"net/http"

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
	Reach     searchRange

	Proof        *ledger.Proof
	Checkpoint   ledger.Checkpoint
	ProofProblem string
}

func (c *console) record(w http.ResponseWriter, r *web.Request) error {
	record, err := c.Record(r)
	if err != nil {
		return err
	}
	p := recordPage{Record: record, DecidedBy: c.readPolicy(r, record.Policy)}
	p.Explained = explainByText(record, p.DecidedBy.Text)
	p.Explained.quoteChecks(p.DecidedBy)
	record.PolicyText = nil // it has a page of its own
	if record.Approval != "" {
		if request, err := c.Gate.Await(r.Context(), record.Approval, 0); err == nil { // it may have been erased
			p.Request = &request
		}
	}
	if record.Type == string(event.Call) && record.Decision != event.Deny {
		p.Reach, err = searchForward(c.View(r), record.Number+1, func(later *ledger.Record) bool {
			if later.About == record.Number {
				p.Followers = append(p.Followers, later)
			}
			return later.About != record.Number || later.Outcome == "" && len(p.Followers) < maxRows
		})
		if err != nil {
			return err
		}
	}
	if p.Proof, p.Checkpoint, err = prove(c.View(r), record.Number); err != nil {
		p.ProofProblem = err.Error()
	}
	return c.show(w, r, "record", p)
}

// prove returns a record's verified proof, or nil until a checkpoint covers it. It signs nothing, so that no page spends
// a key's quota.
func prove(view store.View, number int64) (*ledger.Proof, ledger.Checkpoint, error) {
	checkpoint, err := ledger.Latest(view)
	if err != nil || checkpoint.Size < number {
		return nil, checkpoint, err
	}
	proof, err := ledger.Prove(view, number, checkpoint)
	if err != nil {
		return nil, checkpoint, err
	}
	trusted, err := keys.NoteKeys(view)
	if err == nil {
		_, err = proof.Verify(trusted)
	}
	return proof, checkpoint, err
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
	w.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=proof-%d.json", record.Number))
	return web.JSON(w, http.StatusOK, proof)
}
