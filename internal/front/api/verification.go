package api

import (
	"net/http"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

func (a api) showVerification(w http.ResponseWriter, r *web.Request) error {
	last, err := ledger.LastVerification(a.View(r))
	if last == nil && err == nil {
		return web.Fail(http.StatusNotFound, "the state has kept no verification")
	}
	return answer(w, last, err)
}
