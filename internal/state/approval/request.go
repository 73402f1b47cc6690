// Package approval keeps the requests that a person allow one exact call, and takes the answers to them.
package approval

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/state/clock"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

var (
	// approvals holds the requests, by id.
	approvals = store.Table[Request]{Name: "approvals", Position: Request.position, Expires: Request.keptUntil}
	// latestApproval holds an id, by the digest of the call.
	latestApproval = store.Table[string]{Name: "latest_approvals"}
)

// Status is where an approval stands.
type Status string

// The statuses. The last three are final.
const (
	Pending    Status = "pending"
	Approved   Status = "approved"
	Denied     Status = "denied"
	Used       Status = "used"
	Expired    Status = "expired"
	Superseded Status = "superseded" // the call came back with other asks, or with none
)

// Request asks a person to allow one exact call.
type Request struct {
	ID        string          `json:"id"`
	Status    Status          `json:"status"`
	Agent     string          `json:"agent"`
	User      string          `json:"user"`
	Session   string          `json:"session,omitempty"` // of the call that first asked
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Cwd       string          `json:"cwd,omitempty"`
	Masked    bool            `json:"masked,omitempty"` // the arguments or the folder have had secrets taken out
	Asks      []Ask           `json:"asks"`
	Record    int64           `json:"record"` // of the call that first asked
	Created   time.Time       `json:"created"`
	Expires   time.Time       `json:"expires"`
	By        string          `json:"by,omitempty"`      // who approved all of it, or denied it
	Note      string          `json:"note,omitempty"`    // the latest
	Votes     []Vote          `json:"answers,omitempty"` // first to last
	// Recalled holds the remembered approvals that answer the call's other asks.
	Recalled []Vote `json:"recalled,omitempty"`
	// Person holds what the claims of the call said of its user. It is empty for a caller with no claims.
	Person event.Person `json:"person,omitzero"`
}

// Ask is one rule's or limit's need for approval.
type Ask struct {
	Rule      string   `json:"rule"`
	Check     string   `json:"check"` // the rule's id
	Approvers []string `json:"approvers,omitempty"`
	Message   string   `json:"message"`
	Rationale string   `json:"rationale"`
	// Why is the part of that which is fit for the summary: no fact, and no judge's words.
	Why string `json:"why,omitempty"`
	By  string `json:"by,omitempty"` // who has approved it, once that is enough

	Quorum      int      `json:"quorum,omitempty"`     // see Needs
	ApprovedBy  []string `json:"approvedBy,omitempty"` // so far
	Shown       []Shown  `json:"shown,omitempty"`
	ShownDigest string   `json:"-"` // of their exact values; see KeepSubjects

	Rememberable bool `json:"rememberable,omitempty"` // its answer can hold for later calls
	// Values are those in doubt, which count as the user's if it is remembered.
	Values     []string           `json:"values,omitempty"`
	Remembered *ledger.Remembered `json:"remembered,omitempty"`
	Subjects   []string           `json:"-"` // see KeepSubjects
}

// age marks an approval expired if its time has come, and reports whether it still stands.
func (a *Request) age(now time.Time) (stands bool) {
	stands = a.Status == Pending || a.Status == Approved || a.Status == Denied
	if stands && !now.Before(a.Expires) {
		if a.Status != Denied {
			a.Status = Expired
		}
		return false
	}
	return stands
}

// Refresh marks a request expired if its time has come, and reports whether it still stands. It goes by the latest time
// that the state has seen since the request was made.
func (a *Request) Refresh(r store.Reader) (stands bool, err error) {
	if !a.age(r.Now()) {
		return false, nil
	}
	mark, err := clock.Read(r)
	return err == nil && a.age(mark.Latest(a.Record)), err
}

// Summary tells a person what would run, and why it asks. Its lines quote the model.
func (a *Request) Summary() []string {
	who := cmp.Or(a.Agent, "An agent")
	if a.User != "" {
		who += ", for " + a.User + ","
	}
	lines := []string{
		fmt.Sprintf("%s asks to run %s (request %s).", who, a.Tool, a.ID), "Arguments: " + string(a.Arguments),
	}
	if a.Cwd != "" {
		lines = append(lines, "In: "+a.Cwd)
	}
	if a.Masked {
		lines = append(lines, a.MaskNotice())
	}
	for _, ask := range a.Asks {
		lines = append(lines, fmt.Sprintf("Needs %s: %s", ask.Who(), ask.Message))
		if ask.Why != "" {
			lines = append(lines, "Why: "+ask.Why+".")
		}
		for _, shown := range ask.Shown {
			lines = append(lines, shown.String())
		}
		if ask.Progress() != "" {
			lines = append(lines, "So far: "+ask.Progress()+".")
		}
	}
	return lines
}

// put stores the request. It deletes the exact text of one that is closed, and announces one that is superseded.
func (a *Request) put(tx store.Tx) (err error) {
	if a.Masked && a.Status != Pending && a.Status != Approved {
		err = exactTexts.Delete(tx, "", a.ID)
	}
	if a.Status == Superseded {
		err = errors.Join(err, a.announceChange(tx))
	}
	return errors.Join(err, approvals.Put(tx, "", a.ID, *a))
}
