// Package api is the HTTP API. openapi.json describes it.
package api

import (
	_ "embed"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/gate"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/approval"
	"github.com/tollbar/tollbar/internal/state/keys"
	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// OpenAPI describes every route of a server.
//
//go:embed openapi.json
var OpenAPI []byte

type api struct{ *web.Service }

type roles = []identity.Role

// Routes returns the API's routes.
func Routes(s *web.Service) []web.Route {
	a := api{s}
	admins, readers := roles{identity.Admin}, identity.Readers
	answerers := roles{identity.Agent, identity.Host, identity.Approver}
	withdrawal := approval.Answer{Status: approval.Denied, Withdraws: true}
	return []web.Route{
		{Pattern: "POST /v1/events", Roles: identity.Callers, Handle: a.event, Refuse: denial},
		{Pattern: "GET /v1/approvals", Roles: slices.Concat(readers,
			roles{identity.Approver}), Handle: a.listApprovals},
		{Pattern: "GET /v1/approvals/{id}", Roles: slices.Concat(readers, answerers), Handle: a.showApproval},
		{Pattern: "POST /v1/approvals/{id}/approve", Roles: answerers, Handle: a.answering(approval.Answer{
			Status: approval.Approved,
		})},
		{Pattern: "POST /v1/approvals/{id}/deny", Roles: answerers, Handle: a.answering(approval.Answer{
			Status: approval.Denied,
		})},
		{Pattern: "POST /v1/approvals/{id}/withdraw", Roles: answerers, Handle: a.answering(withdrawal)},
		{Pattern: "POST /v1/approvals/{id}/reveal", Roles: roles{identity.Approver}, Handle: a.revealApproval},
		{Pattern: "POST /v1/approvals/{id}/forget", Roles: admins, Handle: a.forget},
		{Pattern: "GET /v1/remembered", Roles: readers, Handle: a.listRemembered},
		{Pattern: "GET /v1/records", Roles: readers, Handle: a.listRecords},
		{Pattern: "GET /v1/records/{id}", Roles: readers, Handle: a.showRecord},
		{Pattern: "GET /v1/report", Roles: readers, Handle: a.showReport},
		{Pattern: "GET /v1/checkpoint", Roles: readers, Handle: a.checkpoint},
		{Pattern: "GET /v1/limits", Roles: readers, Handle: a.listCounters},
		{Pattern: "GET /v1/verification", Roles: readers, Handle: a.showVerification},
		{Pattern: "GET /v1/holds", Roles: readers, Handle: a.listHolds},
		{Pattern: "GET /v1/freezes", Roles: readers, Handle: a.listFreezes},
		{Pattern: "POST /v1/freeze", Roles: admins, Handle: a.freezing(true)},
		{Pattern: "POST /v1/unfreeze", Roles: admins, Handle: a.freezing(false)},
		{Pattern: "GET /v1/openapi.json", Roles: identity.Roles,
			Handle: func(w http.ResponseWriter, _ *web.Request) error {
				return web.JSON(w, http.StatusOK, json.RawMessage(OpenAPI))
			}},
		{Pattern: "GET /.well-known/jwks.json", Public: true, Handle: a.jwks},
	}
}

func (a api) jwks(w http.ResponseWriter, r *web.Request) error {
	set, err := keys.JWKS(a.View(r))
	if err != nil {
		return err
	}
	return web.JSON(w, http.StatusOK, json.RawMessage(set))
}

// answer sends a value, or gives the state's refusal its status.
func answer(w http.ResponseWriter, value any, err error) error {
	if err != nil {
		return web.WithStatus(err)
	}
	return web.JSON(w, http.StatusOK, value)
}

// waitOf reads the parameter wait: a length of time, or a number of seconds.
func waitOf(r *web.Request, absent time.Duration) (time.Duration, error) {
	if r.URL.RawQuery == "" {
		return absent, nil
	}
	query := r.URL.Query()
	text := query.Get("wait")
	query.Del("wait")
	if len(query) > 0 {
		return 0, web.Fail(http.StatusBadRequest, "the only parameter here is wait")
	}
	if _, err := strconv.ParseFloat("0"+text, 64); err == nil {
		text = "0" + text + "s"
	}
	wait, err := time.ParseDuration(text)
	if err != nil || wait < 0 || wait > gate.MaxWait {
		return 0, web.Fail(http.StatusBadRequest, "wait must be a time of at most %s, such as 30s",
			hint.Duration(gate.MaxWait))
	}
	return wait, nil
}

// readFields reads a small object of strings. An empty body has none.
func readFields(w http.ResponseWriter, r *web.Request, fields map[string]*string) error {
	if r.ContentLength == 0 {
		return nil
	}
	body, err := r.Body(w, 16<<10)
	if err != nil {
		return err
	}
	members, err := strictjson.Default.Object(body)
	if err != nil {
		return web.Fail(http.StatusBadRequest, "the body cannot be read: %v", err)
	}
	for _, m := range members {
		text, isText := strictjson.String(m.Value)
		if fields[m.Name] == nil || !isText && !strictjson.IsAbsent(m.Value) {
			return web.Fail(http.StatusBadRequest, "the body may have only strings, named %s",
				strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		}
		*fields[m.Name] = text
	}
	return nil
}
