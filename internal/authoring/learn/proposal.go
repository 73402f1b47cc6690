package learn

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/tollbar/tollbar/internal/event"
	"github.com/tollbar/tollbar/internal/text/textfile"
	"github.com/tollbar/tollbar/internal/text/yamledit"
)

// Proposal is what learn would change, and why.
type Proposal struct {
	Calls    int      `json:"calls"`
	Sessions int      `json:"sessions"`
	Changes  []Change `json:"changes"`
	Effects  []Effect `json:"effects"`
	Notes    []string `json:"notes"` // for a person to decide on; they are never written
	Diff     string   `json:"diff"`

	files []editedFile
}

// Change is one addition to the policy.
type Change struct {
	Summary  string `json:"summary"`
	Evidence string `json:"evidence"`
	Loosens  string `json:"loosens,omitempty"` // what an outsider could then do
}

// Effect is some of the traffic's calls that would end otherwise, were both policies enforced.
type Effect struct {
	Tool   string        `json:"tool"`
	Before event.Verdict `json:"before"`
	After  event.Verdict `json:"after"`
	Rule   string        `json:"rule"` // that stops them, or else that stopped them before
	Calls  int           `json:"calls"`
}

// editedFile is a file, with its text as it was read.
type editedFile struct {
	path   string
	before []byte
	*yamledit.File
}

// describe fills in all but the diff, from the first and the last round.
func (p *Proposal) describe(first, last *round, made []change) error {
	p.Calls, p.Sessions = first.calls, first.sessions
	p.Changes, p.Effects = []Change{}, []Effect{}
	p.Notes = append([]string{}, slices.Concat(first.caveats(), last.usedFields(), last.notes)...)
	for _, c := range made {
		p.Changes = append(p.Changes, Change{c.summary, c.evidence, c.warning})
	}
	if len(made) == 0 {
		return nil
	}
	before, errBefore := first.decide()
	after, errAfter := last.decide()
	counts := map[Effect]int{}
	for number, was := range before {
		now := after[number]
		if now.verdict == event.Allow {
			now.rule = was.rule
		}
		if now.verdict != was.verdict {
			counts[Effect{Tool: was.tool, Before: was.verdict, After: now.verdict, Rule: now.rule}]++
		}
	}
	for e, calls := range counts {
		e.Calls = calls
		p.Effects = append(p.Effects, e)
	}
	slices.SortFunc(p.Effects, func(a, b Effect) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return errors.Join(errBefore, errAfter)
}

// caveats says what this traffic cannot teach.
func (t *traffic) caveats() (notes []string) {
	if t.sessions < boundSessions {
		const format = "A change needs the word of %d to %d separate sessions, so record more."
		notes = append(notes, fmt.Sprintf(format, minSessions, boundSessions))
	}
	switch {
	case t.isFromLedger && !t.hasShapes:
		notes = append(notes, "The ledger has no shapes of results. To learn which are records, use `mode: dry-run`.")
	case t.isFromLedger:
		notes = append(notes,
			"The ledger has no results, so it cannot show what new `returns` and `trust` would let pass.")
	}
	return notes
}

// usedFields names, for each tool, the fields of its records that several sessions gave to later calls.
func (r *round) usedFields() (notes []string) {
	for _, name := range r.usedTools() {
		sessions := map[string]map[int]bool{}
		for _, f := range r.recordFlows(name) {
			if sessions[f.Field] == nil {
				sessions[f.Field] = map[int]bool{}
			}
			sessions[f.Field][f.session] = true
		}
		maps.DeleteFunc(sessions, func(_ string, of map[int]bool) bool { return len(of) < minSessions })
		if len(sessions) > 0 {
			fields := strings.Join(slices.Sorted(maps.Keys(sessions)), "`, `")
			const format = "Later calls took their targets from `%s` in the records of %s."
			notes = append(notes, fmt.Sprintf(format, fields, quote(name)))
		}
	}
	return notes
}

func (p *Proposal) writeDiff() {
	for _, f := range p.files {
		name := filepath.ToSlash(f.path)
		from := name
		if f.before == nil {
			from = "/dev/null"
		}
		text := string(diff.Diff(from, f.before, name, f.Text()))
		_, text, _ = strings.Cut(text, "\n") // the line that names a diff command
		p.Diff += text
	}
}

// Write makes the changes, and returns the files that it wrote. It refuses if one has been edited since it was read.
func (p *Proposal) Write() (written []string, err error) {
	for _, f := range p.files {
		current, err := textfile.Read(f.path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if !bytes.Equal(current, f.before) {
			return nil, fmt.Errorf("%s has changed while the traffic was read, so nothing was written; run this again",
				f.path)
		}
	}
	for _, f := range p.files {
		if bytes.Equal(f.before, f.Text()) {
			continue
		}
		if err := f.File.Write(); err != nil {
			return written, err
		}
		written = append(written, f.path)
	}
	return written, nil
}
