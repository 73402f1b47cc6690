package policy

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/lazymap"
)

// Text is a policy as it was written, for the ledger. Its variables are not expanded, and its secrets are masked.
type Text struct {
	Name   string               `json:"name,omitempty"`
	DryRun bool                 `json:"dryRun,omitempty"`
	Files  []TextFile           `json:"files"`            // the top file first
	Checks map[string]TextCheck `json:"checks,omitempty"` // by id
	Facts  map[string]string    `json:"facts,omitempty"`  // where each comes from, in words
}

// TextFile is a file or a preset. Each line has the number that it had.
type TextFile struct {
	Name string `json:"name"` // a path from the top file's folder, or preset:NAME
	Text string `json:"text"`

	isMasked bool // known only to the process that loaded the policy
}

// TextCheck is a rule or a limit.
type TextCheck struct {
	Place
	Condition string `json:"condition,omitempty"` // on one line
}

// Text returns the policy as it was written. The first call searches it for secrets, which takes some milliseconds.
func (p *Policy) Text() *Text { return p.text() }

// HasSecrets reports whether the fingerprint covers a value that the Text hides.
func (p *Policy) HasSecrets() bool {
	return p.hasSecretVars || slices.ContainsFunc(p.Text().Files, func(f TextFile) bool { return f.isMasked })
}

// TextBesideDigest returns the Text that a reader of the policy's digest may have. If that is the fingerprint, as in
// format 1, a file with a secret is withheld whole.
func (p *Policy) TextBesideDigest() *Text {
	t := *p.Text()
	t.Files = slices.Clone(t.Files)
	for i, f := range t.Files {
		if f.isMasked && p.Digest == p.Fingerprint {
			t.Files[i].Text = "# This file is withheld, " +
				"since it has a secret and earlier records have its plain hash.\n"
		}
	}
	return &t
}

func (p *Policy) makeText(sources []*source) *Text {
	t := &Text{Name: p.Name, DryRun: p.DryRun}
	for _, s := range sources {
		t.Files = append(t.Files, TextFile{Name: p.relativeName(s.name), Text: string(s.Text)})
	}
	hide := maskFiles(t.Files)
	for i, s := range sources {
		t.Files[i].isMasked = t.Files[i].Text != string(s.Text)
	}
	add := func(c Check, condition string) {
		condition = strings.Join(strings.Fields(hide(condition)), " ")
		lazymap.Set(&t.Checks, c.ID, TextCheck{Place{p.relativeName(c.File), c.Line}, condition})
	}
	for _, r := range p.Rules {
		add(r.Check, r.condition())
	}
	for _, l := range p.Limits {
		add(l.Check, l.condition())
	}
	for name, f := range p.Facts {
		lazymap.Set(&t.Facts, name, f.origin())
	}
	return t
}

// relativeName returns a source's path from the top file's folder.
func (p *Policy) relativeName(name string) string {
	relative, err := filepath.Rel(filepath.Dir(p.File), name)
	if err != nil || isPreset(name) {
		return name
	}
	return filepath.ToSlash(relative)
}

func (r *Rule) condition() string {
	if r.Require == nil {
		return r.Judge
	}
	return r.Require.Source
}

func (l *Limit) condition() string {
	if l.Sum == nil {
		return "calls ≤ " + l.Max.Source
	}
	return "sum of " + l.Sum.Source + " ≤ " + l.Max.Source
}

// origin says where a fact comes from. It gives no address, since one may hold a secret.
func (f *Fact) origin() string {
	switch {
	case f.From != nil:
		return "from a result of " + strings.Join(f.From, " or ") + " in this session"
	case f.File != nil:
		return "from a file that the policy names"
	case f.URL != "":
		return "from an HTTP lookup"
	}
	return "from an SQL query"
}

// Excerpt returns the line at a place and those that are indented under it, moved to the left.
func (t *Text) Excerpt(at Place) string {
	i := slices.IndexFunc(t.Files, func(f TextFile) bool { return f.Name == at.File })
	if i < 0 {
		return ""
	}
	lines := t.Files[i].Lines()
	if at.Line < 1 || at.Line > len(lines) {
		return ""
	}
	first := at.Line - 1
	if first > 0 && strings.TrimSpace(lines[first-1]) == "-" {
		first--
	}
	indent := indentOf(lines[first])
	excerpt := []string{lines[first][indent:]}
	for _, line := range lines[first+1:] {
		if indentOf(line) <= indent && strings.TrimSpace(line) != "" {
			break
		}
		excerpt = append(excerpt, line[min(indent, len(line)):])
	}
	return strings.TrimSpace(strings.Join(excerpt, "\n"))
}

// Lines returns the file's lines, without their ends.
func (f TextFile) Lines() (lines []string) {
	for line := range strings.Lines(f.Text) {
		lines = append(lines, strings.TrimRight(line, "\r\n"))
	}
	return lines
}

// Title returns the policy's name, or else that of its top file.
func (t *Text) Title() string { return cmp.Or(t.Name, t.Files[0].Name) }

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
