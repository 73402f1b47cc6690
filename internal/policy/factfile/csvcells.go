package factfile

import (
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/column"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

// checkKeywords refuses a cell such as "Blocked" in a column that the policy compares with "blocked".
func (s *sheet) checkKeywords(compared map[string][]string) error {
	for i, name := range s.header.cells {
		texts := compared[column.ID(name)]
		meant := map[string]string{}
		for _, text := range texts {
			meant[loose(text)] = text
		}
		for _, r := range s.rows {
			if len(texts) == 0 || r.cell(i) == "" || slices.Contains(texts, r.cell(i)) {
				continue
			}
			if text, ok := meant[loose(r.cell(i))]; ok {
				return failAt(r.line, "the column %q has %q, and the policy compares it with %q; spell them alike",
					name, r.cell(i), text)
			}
		}
	}
	return nil
}

var isoDate = lazy.Regexp(`^[0-9]{4}-[0-9]{2}`)

// checkDates refuses a date such as 01/02/2024, which may be in either month, in a column that the policy takes for
// dates.
func (s *sheet) checkDates(dates []string) error {
	for i, name := range s.header.cells {
		if !slices.Contains(dates, column.ID(name)) {
			continue
		}
		for _, r := range s.rows {
			if strings.ContainsAny(r.cell(i), "0123456789") && !isoDate().MatchString(r.cell(i)) {
				return failAt(r.line, "the policy reads the column %q as dates; write %q in the form 2024-01-31",
					name, r.cell(i))
			}
		}
	}
	return nil
}
