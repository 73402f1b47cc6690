package report

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"strings"
	"sync"
	"time"

	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/htmltext"
)

// maxRows is how many rows a table of the page has. The others are summed up in one.
const maxRows = 50

var (
	//go:embed report.html
	templates string
	// Colours is the stylesheet with the colours and fonts that the report and the console share.
	//go:embed colours.css
	Colours string
	// Style is the stylesheet of Content. It relies on Colours, and on the console's surfaces.
	//go:embed report.css
	Style string
	// pageStyle has those surfaces, for the page that stands alone.
	//go:embed page.css
	pageStyle string
)

var parsed = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"text":     htmltext.Text,
		"lines":    htmltext.Lines,
		"clip":     func(s string) template.HTML { return htmltext.Text(hint.Clip(s, 200)) },
		"number":   htmltext.Number,
		"count":    htmltext.Count,
		"time":     func(t time.Time) string { return t.UTC().Format("2 Jan 2006, 15:04:05") },
		"duration": hint.Duration,
		"quoted":   func(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" },
		"chart":    newChart,
		"table":    newTable,
		"style":    func() template.CSS { return template.CSS(Colours + pageStyle + Style) },
		"policy":   ContentPolicy,

		"maxPolicyTexts": func() int { return maxPolicyTexts },
	}).Parse(templates))
})

// ContentPolicy returns the page's content security policy, which allows only its own stylesheet.
func ContentPolicy() string {
	sum := sha256.Sum256([]byte(Colours + pageStyle + Style))
	return "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'sha256-" +
		base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Page returns the report as an HTML file that has no script, and needs no other file.
func (r *Report) Page() ([]byte, error) { return r.render("page") }

// Content returns the report as a part of another page.
func (r *Report) Content() (template.HTML, error) {
	content, err := r.render("content")
	return template.HTML(content), err
}

func (r *Report) render(name string) ([]byte, error) {
	var out bytes.Buffer
	err := parsed().ExecuteTemplate(&out, name, r)
	return out.Bytes(), err
}

// segment is one verdict's part of a bar, in hundredths of the longest bar.
type segment struct {
	Class         string
	Start, Length float64
}

// Top returns where an upright segment starts, from above.
func (s segment) Top() float64 { return 100 - s.Start - s.Length }

func segmentsOf(t Tally, peak int64) (all []segment) {
	start := 0.0
	for i, count := range []int64{t.Allowed, t.Asked, t.Denied} {
		if count > 0 {
			length := 100 * float64(count) / float64(peak)
			all = append(all, segment{[]string{"allow", "ask", "deny"}[i], start, length})
			start += length
		}
	}
	return all
}

type chart struct {
	Period
	Each time.Duration
	Peak int64
	Bars []bar
	// Slots is the chart's width in bars. It leaves room after a few, so that they are not drawn as slabs.
	Slots int
}

type bar struct {
	Interval
	Segments []segment
}

// newChart draws a timeline, which must not be empty. It can leave out what was allowed, which dwarfs the rest.
func newChart(timeline []Interval, withAllowed bool) chart {
	first := timeline[0]
	c := chart{Period: Period{first.Since, timeline[len(timeline)-1].Until}, Each: first.Until.Sub(first.Since)}
	for _, interval := range timeline {
		if !withAllowed {
			interval.Allowed = 0
		}
		c.Peak = max(c.Peak, interval.Total())
		c.Bars = append(c.Bars, bar{Interval: interval})
	}
	for i, b := range c.Bars {
		c.Bars[i].Segments = segmentsOf(b.Tally, c.Peak)
	}
	const leastSlots = 12
	c.Slots = max(len(c.Bars), leastSlots)
	c.Until = c.Until.Add(time.Duration(c.Slots-len(c.Bars)) * c.Each)
	return c
}

type table struct {
	ID, Heading string
	Rows        []tableRow
	Omitted     int
}

type tableRow struct {
	Row
	Label    string // stands for a name
	Segments []segment
}

// newTable lays out rows. If no decision is in two of them, those beyond maxRows can be summed up.
func newTable(id, heading string, rows []Row, areDisjoint bool) table {
	t := table{ID: id, Heading: heading}
	var others Tally
	for _, row := range rows {
		if len(t.Rows) < maxRows || row.Name == "" || !areDisjoint {
			t.Rows = append(t.Rows, tableRow{Row: row, Label: "not named"})
			continue
		}
		t.Omitted++
		others = Tally{others.Allowed + row.Allowed, others.Asked + row.Asked, others.Denied + row.Denied}
	}
	if t.Omitted > 0 {
		t.Rows = append(t.Rows, tableRow{Row: Row{Tally: others}, Label: htmltext.Count(t.Omitted, "other")})
	}
	var peak int64
	for _, row := range t.Rows {
		peak = max(peak, row.Total())
	}
	for i, row := range t.Rows {
		t.Rows[i].Segments = segmentsOf(row.Tally, peak)
	}
	return t
}
