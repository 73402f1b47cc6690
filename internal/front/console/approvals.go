package console

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/store"
)

const (
	maxRequests         = 20
	maxRequestsSearched = 500
)

type inboxPage struct {
	Cards    []card
	Answered *card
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
		shown, err := c.cardOf(r, request)
		if err != nil {
			return err
		}
		p.Cards = append(p.Cards, shown)
	}
	if waiting.Next != "" {
		p.More = Path + "/approvals?after=" + url.QueryEscape(waiting.Next)
	}
	if id := r.FormValue("answered"); id != "" {
		if request, err := c.Approval(r, id); err == nil { // the inbox is of use without it
			answered, err := c.cardOf(r, request)
			if err != nil {
				return err
			}
			p.Answered = &answered
		}
	}
	return c.show(w, r, "approvals", p)
}

type requestPage struct {
	Card      card
	WasUnsent bool // its reader had to sign in again, after they had sent an answer
}

// showing returns the handler that shows the request which find returns.
func (c *console) showing(find func(*web.Request, string) (approval.Request, error)) handler {
	return func(w http.ResponseWriter, r *web.Request) error {
		request, err := find(r, r.PathValue("id"))
		if err != nil {
			return err
		}
		shown, err := c.cardOf(r, request)
		if err != nil {
			return err
		}
		shown.IsAlone, shown.IsRevealed = true, r.Method == http.MethodPost
		name := r.Approver(&request).Name
		hasAnswered := slices.ContainsFunc(request.Votes, func(v approval.Vote) bool { return v.By == name })
		return c.show(w, r, "approval", requestPage{shown, r.URL.Query().Has(unsentFlag) && !hasAnswered})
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
