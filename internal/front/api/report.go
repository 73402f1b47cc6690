package api

import (
	"net/http"

	"github.com/tollbar/tollbar/internal/authoring/report"
	"github.com/tollbar/tollbar/internal/front/web"
)

// showReport signs no checkpoint, so that reading changes nothing.
func (a api) showReport(w http.ResponseWriter, r *web.Request) error {
	query := r.URL.Query()
	for name := range query {
		if name != "since" && name != "until" && name != "format" {
			return web.Fail(http.StatusBadRequest, "there is no parameter %.40q; use since, until and format", name)
		}
	}
	format := query.Get("format")
	if format != "" && format != "json" && format != "html" {
		return web.Fail(http.StatusBadRequest, "format is json or html")
	}
	period, err := report.ParsePeriod(query, a.View(r).Now())
	if err != nil {
		return web.Fail(http.StatusBadRequest, "%v", err)
	}
	made, err := report.Make(r.Context(), a.View(r), period, nil)
	if err != nil || format != "html" {
		return answer(w, made, err)
	}
	page, err := made.Page()
	if err != nil {
		return err
	}
	w.Header().Set("Content-Security-Policy", report.ContentPolicy())
	web.Send(w, http.StatusOK, "text/html; charset=utf-8", page)
	return nil
}
