// Package manual helps the tests that generate the reference pages under docs.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tollbar/tollbar/internal/testing/testkit"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// marker separates a page's hand-written head from its generated part.
const marker = "<!-- The rest of this page is generated. Do not edit it: run `make reference`. -->\n"

const lineWidth = 120

var (
	pageName = lazy.Regexp(`docs/([a-z-]+\.md)`)
	// word is a run of text that must stay on one line. A code span or a link may hold spaces.
	word = lazy.Regexp("(?:`[^`]*`|\\[[\\w ]*\\]|\\S)+")
)

// Page collects the generated part of a page, in Markdown.
type Page struct{ text strings.Builder }

// Block adds text as it is, after an empty line.
func (p *Page) Block(format string, args ...any) {
	fmt.Fprintf(&p.text, "\n"+format+"\n", args...)
}

// Paragraph adds prose, wrapped to the manual's width.
func (p *Page) Paragraph(text string) {
	var lines []string
	for _, w := range word().FindAllString(linkPages(text), -1) {
		last := len(lines) - 1
		if last >= 0 && len(lines[last])+1+len(w) <= lineWidth {
			lines[last] += " " + w
		} else {
			lines = append(lines, w)
		}
	}
	if len(lines) > 0 {
		p.Block("%s", strings.Join(lines, "\n"))
	}
}

// Table adds a table, unless it would have no rows.
func (p *Page) Table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	lines := []string{tableRow(header), strings.Repeat("|---", len(header)) + "|"}
	for _, row := range rows {
		lines = append(lines, tableRow(row))
	}
	p.Block("%s", strings.Join(lines, "\n"))
}

func tableRow(cells []string) string {
	row := "|"
	for _, cell := range cells {
		row += strings.TrimRight(" "+strings.ReplaceAll(linkPages(cell), "|", `\|`), " ") + " |"
	}
	return row
}

// linkPages makes a link of each page that a help text or a description names as docs/NAME.md.
func linkPages(text string) string {
	return pageName().ReplaceAllString(text, "[$1]($1)")
}

// Check fails the test unless the generated part of docs/name is p. With update, it rewrites that part instead.
func (p *Page) Check(t *testing.T, name string, update bool) {
	t.Helper()
	path := filepath.Join(testkit.Root(), "docs", name)
	current, err := os.ReadFile(path)
	testkit.Check(t, err)
	head, generated, found := strings.Cut(string(current), marker)
	switch {
	case !found:
		t.Fatalf("docs/%s lacks the line %s", name, marker)
	case update:
		testkit.Check(t, os.WriteFile(path, []byte(head+marker+p.text.String()), 0o600))
	case generated != p.text.String():
		t.Errorf("docs/%s is out of date: run `make reference`", name)
	}
}

// JoinWords writes a list as "a, b or c".
func JoinWords(words []string, conjunction string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}
