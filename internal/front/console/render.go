package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/authoring/report"
	"github.com/tollbar/tollbar/internal/front/web"
	"github.com/tollbar/tollbar/internal/server/identity"
	"github.com/tollbar/tollbar/internal/state/ledger"
)

//go:embed templates static example
var files embed.FS

// stampHeader has the stamp of the page that a browser is keeping up to date.
const stampHeader = "Tollbar-Stamp"

// maxBadge is the most that the menu counts. It shows that many as 99+.
const maxBadge = 100

// pages returns the template of each page. They are parsed on first use, since most commands never show one.
var pages = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(functions).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is sound
	all := map[string]*template.Template{}
	for _, name := range names {
		page := template.Must(shared.Clone())
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(page.ParseFS(files, name))
	}
	return all
})

// staticKinds has the media type of each static file.
var staticKinds = map[string]string{
	"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml",
}

// staticFile returns one of the files of staticKinds, as it is served.
func staticFile(name string) []byte {
	data, _ := files.ReadFile("static/" + name) // it is embedded
	if name == "console.css" {
		return append([]byte(report.Colours), data...)
	}
	return data
}

// staticVersion returns a digest of the static files, so that browsers can keep each version for good.
var staticVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(staticKinds)) {
		sum.Write(staticFile(name))
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil))
})

func serveStatic(w http.ResponseWriter, r *web.Request) error {
	name := r.PathValue("name")
	kind := staticKinds[name]
	if kind == "" {
		return web.Fail(http.StatusNotFound, "there is no such file")
	}
	w.Header().Set("Content-Type", kind+"; charset=utf-8")
	if r.FormValue("v") == staticVersion() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeContent(w, r.Request, name, time.Time{}, bytes.NewReader(staticFile(name)))
	return nil
}

// frame is what surrounds every page.
type frame struct {
	activity
	Page                any
	Name, Version       string
	Reader              string // see readerOf
	Who, Policy, Key    string
	IsAdmin, IsApprover bool
	IsAuditor           bool
	DryRun              bool
}

// ReadsAll reports whether the reader may see every record. Only an admin may also change something.
func (f frame) ReadsAll() bool { return f.IsAdmin || f.IsAuditor }

// activity is the counts that tell whether a live page has changed. They are cheap to read.
type activity struct {
	Last, Waiting, Findings int
	HasFailedVerification   bool
}

// Stamp returns the counts as text.
func (p activity) Stamp() string {
	return fmt.Sprintf("%d-%d-%d-%t", p.Last, p.Waiting, p.Findings, p.HasFailedVerification)
}

// readActivity reads the counts for a reader of records. It leaves out what cannot be read: the page itself will report
// that.
func (c *console) readActivity(r *web.Request) (p activity) {
	if r.Who == nil || !r.Who.Has(identity.Readers...) {
		return p
	}
	last, _ := c.View(r).LastRecord()
	waiting, _ := c.Operator(r).CountWaiting(r.Context(), maxBadge)
	open, _ := c.Operator(r).CountOpenFindings(r.Context(), maxBadge)
	verification, _ := ledger.LastVerification(c.View(r))
	return activity{int(last), waiting, open, verification.HasFailed()}
}

// isUnchanged reports whether a live page's stamp is still current, so that it need not be rendered again.
func (c *console) isUnchanged(r *web.Request) bool {
	stamp := r.Header.Get(stampHeader)
	return stamp != "" && stamp != (activity{}).Stamp() && stamp == c.readActivity(r).Stamp()
}

func (c *console) show(w http.ResponseWriter, r *web.Request, name string, page any) error {
	return c.render(w, r, http.StatusOK, name, page)
}

func (c *console) render(w http.ResponseWriter, r *web.Request, status int, name string, page any) error {
	f := frame{activity: c.readActivity(r), Page: page, Name: name, Version: staticVersion()}
	if r.Who != nil {
		p := c.Gate.Current().Policy
		f.Who, f.Key, f.Policy, f.DryRun = r.Who.Name(), c.formKey(r.Request), p.Name, p.DryRun
		f.Reader = readerOf(r.Who)
		f.IsAdmin, f.IsApprover = r.Who.Has(identity.Admin), r.Who.Has(identity.Approver)
		f.IsAuditor = r.Who.Has(identity.Auditor)
	}
	var out bytes.Buffer
	if err := pages()[name].ExecuteTemplate(&out, "frame", f); err != nil {
		return err
	}
	web.Send(w, status, "text/html; charset=utf-8", out.Bytes())
	return nil
}
