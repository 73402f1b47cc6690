package api

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/approval"
)

var errNoUser = fmt.Errorf("%w: it is your own, and you act for no user who could", approval.ErrNotYours)

func (a api) listApprovals(w http.ResponseWriter, r *web.Request) error {
	all, _ := strconv.ParseBool(r.URL.Query().Get("all")) // anything else is false
	requests, err := a.Operator(r).Approvals(r.Context(), all)
	requests = slices.DeleteFunc(requests, func(request approval.Request) bool { return !r.MaySee(&request) })
	page := []approval.Request{}
	for _, request := range requests[max(len(requests)-maxPage, 0):] {
		page = append(page, r.Shown(request))
	}
	return answer(w, map[string]any{"approvals": page}, err)
}

func (a api) showApproval(w http.ResponseWriter, r *web.Request) error {
	wait, err := waitOf(r, 0)
	if err != nil {
		return err
	}
	request, err := a.Approval(r, r.PathValue("id"))
	if err == nil && wait > 0 {
		waitCtx, stop := a.WaitContext(r, wait)
		defer stop()
		request, err = a.Gate.Await(waitCtx, request.ID, wait)
	}
	return answer(w, r.Shown(request), err)
}

func (a api) revealApproval(w http.ResponseWriter, r *web.Request) error {
	request, err := a.Reveal(r, r.PathValue("id"))
	return answer(w, request, err)
}

func (a api) listRemembered(w http.ResponseWriter, r *web.Request) error {
	all, err := a.Operator(r).Remembered(r.Context())
	return answer(w, map[string]any{"remembered": append([]approval.Memory{}, all...)}, err)
}

func (a api) forget(w http.ResponseWriter, r *web.Request) error {
	var note string
	if err := readFields(w, r, map[string]*string{"note": &note}); err != nil {
		return err
	}
	request, err := a.Operator(r).Forget(r.Context(), r.PathValue("id"), note)
	return answer(w, request, err)
}

// answering returns the handler that gives an answer, with the note and the term of its body.
func (a api) answering(kind approval.Answer) func(http.ResponseWriter, *web.Request) error {
	return func(w http.ResponseWriter, r *web.Request) error {
		var note, remember string
		if err := readFields(w, r, map[string]*string{"note": &note, "remember": &remember}); err != nil {
			return err
		}
		term, err := approval.ParseTerm(remember)
		if err != nil {
			return web.Fail(http.StatusBadRequest, "remember: %v", err)
		}
		request, err := a.Gate.Await(r.Context(), r.PathValue("id"), 0)
		if err == nil && r.Approver(&request).User == "" && r.MaySee(&request) {
			err = errNoUser
		}
		if err == nil {
			said := approval.Answer{Status: kind.Status, Withdraws: kind.Withdraws, Note: note, Remember: term}
			request, err = a.Admin.AnswerAs(r.Context(), *r.Approver(&request), request.ID, said)
		}
		return answer(w, r.Shown(request), err)
	}
}
