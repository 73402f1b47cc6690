package factfile

import (
	"cmp"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/width"

	"github.com/tollbar/tollbar/internal/check/column"
	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/number"
)

// notation is a way to write numbers.
type notation struct {
	syntax *regexp.Regexp
	plain  *strings.Replacer
}

func newNotation(decimal, group string) notation {
	whole := `(?:[0-9]*|[1-9][0-9]{0,2}(?:[` + group + ` '’][0-9]{3})+|[1-9][0-9]?(?:[` + group + `][0-9]{2})+[` +
		group + `][0-9]{3})`
	return notation{
		regexp.MustCompile(`^[-+−]?` + whole + `(?:[` + decimal + `][0-9]+)?(?:[eE][-+]?[0-9]+)?$`),
		strings.NewReplacer(group, "", " ", "", "'", "", "’", "", "−", "-", decimal, "."),
	}
}

// read returns a cell as double() takes it, or "" if it is no number in this notation.
func (n notation) read(cell string) string {
	cell = width.Narrow.String(cell)
	if !n.syntax.MatchString(cell) {
		return ""
	}
	plain := n.plain.Replace(cell)
	if _, err := number.Parse(plain); err != nil {
		return ""
	}
	return plain
}

var notations = sync.OnceValues(func() (point, comma notation) { return newNotation(".", ","), newNotation(",", ".") })

// evidence holds a row for each decimal mark that some cell can only be read with.
type evidence struct{ point, comma *record }

// mark returns the one decimal mark that has been seen, or 0.
func (e evidence) mark() rune {
	switch {
	case e.point != nil && e.comma == nil:
		return '.'
	case e.comma != nil && e.point == nil:
		return ','
	}
	return 0
}

// cellPart picks the part of a cell that may be a number.
type cellPart func(cell string) string

func wholeCell(cell string) string { return cell }

var digitsAndMarks = lazy.Regexp(`[.,]?[0-9]+(?:[.,'’][0-9]+)*`)

// numberInText returns a cell's only number, such as the 45,25 of "45,25 €" or "(45,25)", or else "".
func numberInText(cell string) string {
	numbers := digitsAndMarks().FindAllString(cell, 2)
	if len(numbers) != 1 {
		return ""
	}
	return numbers[0]
}

func (s *sheet) evidenceIn(part cellPart, columns ...int) (found evidence) {
	point, comma := notations()
	for _, i := range columns {
		for _, r := range s.rows {
			written := part(r.cell(i))
			byPoint, byComma := point.read(written), comma.read(written)
			if byPoint != "" && byComma == "" && found.point == nil {
				found.point = &r
			}
			if byComma != "" && byPoint == "" && found.comma == nil {
				found.comma = &r
			}
		}
	}
	return found
}

// respellNumbers rewrites 1.200,5 as 1200.5 in the columns that the policy converts to numbers. Other columns stay
// as they are, since 1,2 may be a list and 1.200 a version.
func (s *sheet) respellNumbers(settings CSVSettings) error {
	if settings.Numbers == nil && settings.NumbersInText == nil {
		return nil
	}
	var columns []int
	for i, name := range s.header.cells {
		if i != s.key && name != "" {
			columns = append(columns, i)
		}
	}
	inFile := s.evidenceIn(wholeCell, columns...)
	for _, i := range columns {
		id := column.ID(s.header.cells[i])
		var err error
		switch {
		case slices.Contains(settings.NumbersInText, id):
			err = s.respellColumn(i, numberInText, inFile)
		case slices.Contains(settings.Numbers, id):
			err = cmp.Or(s.respellColumn(i, wholeCell, inFile), s.checkHasNumbers(i))
		case slices.Contains(settings.Numbers, "") || slices.Contains(settings.NumbersInText, ""):
			err = s.respellColumn(i, wholeCell, inFile)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkHasNumbers refuses a column in which every number has something beside it, such as its unit.
func (s *sheet) checkHasNumbers(i int) error {
	var failed error
	for _, r := range s.rows {
		if _, err := number.Parse(r.cell(i)); err == nil {
			return nil
		}
		if failed == nil && strings.ContainsAny(r.cell(i), "0123456789") {
			failed = failAt(r.line, "the policy reads the column %q as numbers, and %q is none; write only the number",
				s.header.cells[i], r.cell(i))
		}
	}
	return failed
}

// respellColumn rewrites a part of each cell of a column, if that is a number.
func (s *sheet) respellColumn(i int, part cellPart, inFile evidence) error {
	mark, err := s.decimalMark(i, inFile)
	if err != nil {
		return err
	}
	point, comma := notations()
	for _, r := range s.rows {
		written := part(r.cell(i))
		byPoint, byComma := point.read(written), comma.read(written)
		var plain string
		switch {
		case byPoint == "" && byComma == "": // such as n/a, which double() will refuse
			continue
		case byPoint == "" || byComma != "" && mark == ',':
			plain = byComma
		case byComma == "" || byComma == byPoint || mark == '.':
			plain = byPoint
		case s.separator == ',' && inFile.comma == nil && byPoint == written: // plain CSV has decimal points
			plain = byPoint
		default:
			return failAt(r.line, "%s in the column %q may be %s or %s; write it with no thousands mark, or with "+
				"more or fewer than three decimals", written, s.header.cells[i], number.Canonical(byPoint),
				number.Canonical(byComma))
		}
		r.cells[i] = strings.Replace(r.cells[i], written, plain, 1)
	}
	return nil
}

// decimalMark returns the mark that a column's cells show, or else the file's, or 0. Another column may hold versions
// or lists, so it counts only if the separator agrees: spreadsheets use semicolons where the mark is a comma.
func (s *sheet) decimalMark(i int, inFile evidence) (rune, error) {
	bare := s.evidenceIn(wholeCell, i)
	if bare.point != nil && bare.comma != nil {
		return 0, failAt(bare.comma.line, "the column %q has %s here and %s on line %d; use one decimal mark",
			s.header.cells[i], bare.comma.cells[i], bare.point.cells[i], bare.point.line)
	}
	if inColumn := cmp.Or(bare, s.evidenceIn(numberInText, i)); inColumn != (evidence{}) {
		return inColumn.mark(), nil
	}
	mark := inFile.mark()
	if mark == ',' && s.separator == ',' || mark == '.' && s.separator == ';' {
		return 0, nil
	}
	return mark, nil
}

// checkNoTotal refuses a last row that adds up the others, whose label would be a key with the largest amount of all.
func (s *sheet) checkNoTotal() error {
	if len(s.rows) < 2 {
		return nil
	}
	last, others := s.rows[len(s.rows)-1], s.rows[:len(s.rows)-1]
	if !slices.Contains([]string{"total", "totals", "grandtotal", "sum", "summe", "gesamt"},
		strings.TrimSuffix(loose(last.cells[s.key]), ":")) {
		return nil
	}
	for i, cell := range last.cells {
		total, err := number.Parse(cell)
		if err != nil {
			continue
		}
		sum := new(big.Rat)
		for _, r := range others {
			if amount, err := number.Parse(r.cell(i)); err == nil {
				sum.Add(sum, amount)
			}
		}
		if sum.Cmp(total) == 0 {
			return failAt(last.line, "this row is the total of the others, and would be read as an entry; remove it")
		}
	}
	return nil
}
