package web

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/findings"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/ledger"
	"github.com/tollbar/tollbar/internal/state/store"
)

// View reads the state for the length of a request.
func (s *Service) View(r *Request) store.View { return s.Gate.View(r.Context()) }

// Operator acts on the state under the name of whoever asks.
func (s *Service) Operator(r *Request) admin.Operator {
	operator := s.Admin
	operator.Name = r.Who.Name()
	return operator
}

// CheckNotFrozen fails if who asks is frozen. It comes before any action that loosens the gate.
func (s *Service) CheckNotFrozen(r *Request) error {
	if s.Gate.IsFrozen(r.Context(), &r.Who.Caller) {
		return Fail(http.StatusForbidden, "you are frozen yourself, or the state cannot be read")
	}
	return nil
}

// Approval returns a request for approval. To those whom it does not concern, the request does not exist.
func (s *Service) Approval(r *Request, id string) (approval.Request, error) {
	request, err := s.Gate.Await(r.Context(), id, 0)
	if err == nil && !r.MaySee(&request) {
		err = approval.ErrNoRequest
	}
	return r.Shown(request), err
}

// Shown returns a request as whoever asks may see it. Only its approvers, admins and auditors see the values that
// it shows.
func (r *Request) Shown(request approval.Request) approval.Request {
	if r.Who.Has(identity.Readers...) || r.Who.Has(identity.Approver) && r.Approver(&request).MayAnswer(&request) {
		return request
	}
	return request.ForCaller()
}

// Reveal returns an open request with nothing masked, if whoever asks may answer it.
func (s *Service) Reveal(r *Request, id string) (approval.Request, error) {
	request, err := s.Approval(r, id)
	if err != nil {
		return request, err
	}
	return s.Admin.RevealTo(r.Context(), *r.Approver(&request), id)
}

// Record opens the record whose number is the id in a request's path.
func (s *Service) Record(r *Request) (*ledger.Record, error) {
	number, _ := strconv.ParseInt(r.PathValue("id"), 10, 64) // a bad one gives a number that no record has
	stored, err := ledger.Stored(s.View(r), number)
	if errors.Is(err, ledger.ErrPruned) {
		return nil, Fail(http.StatusGone, "%v", err)
	} else if errors.As(err, new(store.Refusal)) {
		return nil, Fail(http.StatusNotFound, "there is no such record")
	} else if err != nil {
		return nil, err
	}
	record, err := ledger.Open(stored)
	if err != nil {
		return nil, store.Refusal(err.Error())
	}
	return &record, new(ledger.Erasures).Check(r.Context(), s.View(r), &record)
}

// WithStatus gives the state's refusals their statuses.
func WithStatus(err error) error {
	switch {
	case errors.Is(err, approval.ErrNoRequest):
		return Fail(http.StatusNotFound, "there is no such request")
	case errors.Is(err, findings.ErrNotFound):
		return Fail(http.StatusNotFound, "there is no such finding")
	case errors.Is(err, approval.ErrNotYours):
		return Fail(http.StatusForbidden, "%v", err)
	case errors.As(err, new(store.Refusal)):
		return Fail(http.StatusConflict, "%v", err)
	}
	return err
}

// Approver returns who asks as an approver of a request. A host answers for whichever of its users made the request.
func (r *Request) Approver(request *approval.Request) *approval.Approver {
	p := &approval.Approver{Caller: r.Who.Caller, SignedInAs: r.Who.Person}
	if r.Who.Has(identity.Approver) {
		p.Authority = approval.AsApprover
	} else if r.Who.Has(identity.Host) {
		p.User = request.User
	}
	p.Name = cmp.Or(p.User, r.Who.ID)
	return p
}

// MaySee reports whether a request for approval may be shown to whoever asks.
func (r *Request) MaySee(request *approval.Request) bool {
	return r.Who.Has(identity.Readers...) || r.Approver(request).Concerns(request)
}
