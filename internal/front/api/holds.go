package api

import (
	"net/http"

	"github.com/tollbar/tollbar/internal/admin"
	"github.com/tollbar/tollbar/internal/front/web"
)

func (a api) listHolds(w http.ResponseWriter, r *web.Request) error {
	held, err := a.Operator(r).HeldSessions(r.Context(), r.FormValue("after"), maxPage)
	return answer(w, struct {
		Sessions []admin.HeldSession `json:"sessions"`
		Next     string              `json:"next,omitempty"`
	}{append([]admin.HeldSession{}, held.Items...), held.Next}, err)
}
