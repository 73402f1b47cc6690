package console

import (
	"net/http"
	"net/url"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	maxRequests         = 20
	maxRequestsSearched = 500
)

// card is a request, with what its reader may do.
type card struct {
	approval.Request
	MayDeny, MayApprove, MayRemember, IsAdmin, IsApprover bool
	Key                                                   string
}

func (c *console) cardOf(r *web.Request, request approval.Request) card {
	out := card{Request: r.Shown(request), Key: c.formKey(r.Header)}
	out.IsAdmin, out.IsApprover = r.Who.Has(identity.Admin), r.Who.Has(identity.Approver)
	if out.IsApprover && request.Status == approval.Pending {
		out.MayDeny, out.MayApprove = r.Approver(&request).CanAnswer(&request)
		out.MayRemember = r.Approver(&request).CanRemember(&request)
	}
	return out
}

type inboxPage struct {
	Cards    []card
	Answered *approval.Request
	Searched int
	More     string // a link
}

func (c *console) inbox(w http.ResponseWriter, r *web.Request) error {
	search := store.Search{After: r.FormValue("after"), Items: maxRequests, Reads: maxRequestsSearched}
	waiting, err := c.Operator(r).Waiting(r.Context(), search, r.MaySee)
	if err != nil {
		return err
	}
	p := inboxPage{Searched: waiting.Searched}
	for _, request := range waiting.Items {
		p.Cards = append(p.Cards, c.cardOf(r, request))
	}
	if waiting.Next != "" {
		p.More = Path + "/approvals?after=" + url.QueryEscape(waiting.Next)
	}
	if id := r.FormValue("answered"); id != "" {
		if request, err := c.Approval(r, id); err == nil { // the inbox is of use without it
			p.Answered = &request
		}
	}
	return c.show(w, r, "approvals", p)
}

// showing returns the handler that shows the request which find returns.
func (c *console) showing(find func(*web.Request, string) (approval.Request, error)) handler {
	return func(w http.ResponseWriter, r *web.Request) error {
		request, err := find(r, r.PathValue("id"))
		if err != nil {
			return err
		}
		return c.show(w, r, "approval", c.cardOf(r, request))
	}
}

func (c *console) answering(status approval.Status) handler {
	return func(w http.ResponseWriter, r *web.Request) error {
		term, err := approval.ParseTerm(field(r, "remember"))
		if err != nil {
			return web.Fail(http.StatusBadRequest, "remember: %v", err)
		}
		answer := approval.Answer{Status: status, Note: field(r, "note")}
		if status == approval.Approved { // both buttons send the one form
			answer.Remember = term
		}
		request, err := c.Approval(r, r.PathValue("id"))
		if err == nil {
			_, err = c.Admin.AnswerAs(r.Context(), *r.Approver(&request), request.ID, answer)
		}
		if err != nil {
			return err
		}
		return redirect(w, r, "/approvals?answered="+request.ID)
	}
}
