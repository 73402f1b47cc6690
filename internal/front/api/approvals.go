package api

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/identity"
	"github.com/tollbar/tollbar/internal/web"
)

var errNoUser = fmt.Errorf("%w: it is your own, and you act for no user who could", gate.ErrNotYours)

// approverOf gives a host the standing of whichever of its users made the request.
func approverOf(who *identity.Principal, request *gate.Approval) *gate.Approver {
	p := &gate.Approver{Caller: who.Caller}
	if who.Has(identity.Approver) {
		p.Standing = gate.AsApprover
	} else if who.Has(identity.Host) {
		p.User = request.User
	}
	p.Name = cmp.Or(p.User, who.ID)
	return p
}

func maySee(who *identity.Principal, request *gate.Approval) bool {
	return who.Has(identity.Admin) || approverOf(who, request).Concerns(request)
}

func (a api) listApprovals(w http.ResponseWriter, r *web.Request) error {
	all, _ := strconv.ParseBool(r.URL.Query().Get("all")) // anything else is false
	requests, err := a.Gate.Operator("").Approvals(r.Context(), all)
	requests = slices.DeleteFunc(requests, func(request gate.Approval) bool { return !maySee(r.Who, &request) })
	return answer(w, map[string]any{"approvals": append([]gate.Approval{}, requests[max(len(requests)-maxPage, 0):]...)}, err)
}

func (a api) showApproval(w http.ResponseWriter, r *web.Request) error {
	wait, err := waitOf(r, 0)
	if err != nil {
		return err
	}
	request, err := a.Gate.Await(r.Context(), r.PathValue("id"), 0)
	if err == nil && !maySee(r.Who, &request) {
		err = gate.ErrNoRequest
	}
	if err == nil && wait > 0 {
		patience, stop := a.Patience(r, wait)
		defer stop()
		request, err = a.Gate.Await(patience, request.ID, wait)
	}
	return answer(w, request, err)
}

func (a api) answering(status gate.Status) func(http.ResponseWriter, *web.Request) error {
	return func(w http.ResponseWriter, r *web.Request) error {
		var note string
		if err := readFields(w, r, map[string]*string{"note": &note}); err != nil {
			return err
		}
		request, err := a.Gate.Await(r.Context(), r.PathValue("id"), 0)
		if err == nil && approverOf(r.Who, &request).User == "" && maySee(r.Who, &request) {
			err = errNoUser
		}
		if err == nil {
			request, _, err = approverOf(r.Who, &request).Answer(r.Context(), a.Gate.State().Store, request.ID, status, note)
		}
		return answer(w, request, err)
	}
}
