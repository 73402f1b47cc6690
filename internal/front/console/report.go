package console

import (
	"html/template"
	"net/http"
	"net/url"
	"time"

	"github.com/tollbar/tollbar/internal/authoring/report"
	"github.com/tollbar/tollbar/internal/front/web"
)

type reportPage struct {
	Since, Until string // as they were typed
	Problem      string
	Content      template.HTML
	Download     string
}

func (c *console) reportPage(w http.ResponseWriter, r *web.Request) error {
	p := reportPage{Since: r.FormValue("since"), Until: r.FormValue("until")}
	period, err := report.ParsePeriod(r.URL.Query(), c.View(r).Now())
	if err != nil {
		p.Problem = err.Error()
		return c.render(w, r, http.StatusBadRequest, "report", p)
	}
	made, err := report.Make(r.Context(), c.View(r), period, nil)
	if err == nil {
		p.Content, err = made.Content()
	}
	if err != nil {
		return err
	}
	exact := url.Values{} // so that an age means the same in the download
	for name, t := range map[string]time.Time{"since": made.Since, "until": made.Until} {
		if !t.IsZero() {
			exact.Set(name, t.Format(time.RFC3339Nano))
		}
	}
	p.Download = Path + "/report/download?" + exact.Encode()
	return c.show(w, r, "report", p)
}

func (c *console) downloadReport(w http.ResponseWriter, r *web.Request) error {
	period, err := report.ParsePeriod(r.URL.Query(), c.View(r).Now())
	if err != nil {
		return web.Fail(http.StatusBadRequest, "%v", err)
	}
	made, err := report.Make(r.Context(), c.View(r), period, nil)
	if err != nil {
		return err
	}
	page, err := made.Page()
	if err != nil {
		return err
	}
	name := "tollbar-report-" + made.Made.Format(time.DateOnly) + ".html"
	w.Header().Set("Content-Disposition", "attachment; filename="+name)
	web.Send(w, http.StatusOK, "text/html; charset=utf-8", page)
	return nil
}

func serveReportStyle(w http.ResponseWriter, _ *web.Request) error {
	web.Send(w, http.StatusOK, "text/css; charset=utf-8", []byte(report.Style))
	return nil
}
