package factfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/column"
	"github.com/tollbar/tollbar/internal/text/lazy"
)

const separators = ",;\t|"

// headerPlace is where a CSV file's table starts.
type headerPlace struct {
	offset, line int
	separator    rune
	key          int // its column
	cells        []string
}

// findHeader returns the first line, or with a key, the row that names that column.
func findHeader(text, key string) (headerPlace, error) {
	var named rune // by Excel's sep= line
	var best headerPlace
	offset, number := 0, 0
	for line := range strings.Lines(text) {
		place := headerPlace{offset: offset, line: number + 1, separator: named}
		offset, number = offset+len(line), number+1
		bare := strings.Trim(line, "\" \n")
		switch {
		case strings.Trim(bare, separators+" ") == "":
		case named == 0 && len(bare) == len("sep=;") && strings.HasPrefix(bare, "sep="):
			named = rune(bare[len("sep=")])
		case key == "":
			place.separator = separatorsFor(line, named)[0]
			return place, nil
		case strings.Contains(column.ID(loose(line)), column.ID(loose(key))):
			place = withKey(place, text[place.offset:], separatorsFor(line, named), key)
			var err error
			if best, err = chooseHeader(best, place); err != nil {
				return best, err
			}
		}
	}
	switch {
	case key == "":
		return headerPlace{offset: len(text), line: 1, separator: ','}, nil
	case best.cells == nil:
		return best, fmt.Errorf("no row names the column %q; add a header that does, or correct `key`", key)
	}
	return best, best.checkAbove(text)
}

// separatorsFor returns the separators that a line may have, the likeliest first.
func separatorsFor(line string, named rune) []rune {
	if named != 0 {
		return []rune{named}
	}
	var unquoted string
	for i, part := range strings.Split(line, `"`) {
		if i%2 == 0 {
			unquoted += part
		}
	}
	likeliest := ','
	for _, other := range separators {
		count := strings.Count(unquoted, string(other))
		if count > 0 && count >= strings.Count(unquoted, string(likeliest)) {
			likeliest = other
		}
	}
	return append([]rune{likeliest}, []rune(separators)...)
}

// withKey fills in a place if the row at the start of text names the key's column. An exact name beats a loose one.
func withKey(place headerPlace, text string, separators []rune, key string) headerPlace {
	for _, separator := range separators {
		cells, err := newReader(text, separator).Read()
		if err != nil {
			continue // a title need not be CSV
		}
		cells = tidyCells(cells)
		i := slices.Index(cells, key)
		if i < 0 {
			i = slices.IndexFunc(cells, func(cell string) bool {
				return column.ID(loose(cell)) == column.ID(loose(key))
			})
		}
		if i >= 0 {
			place.separator, place.key, place.cells = separator, i, cells
			break
		}
	}
	return place
}

// chooseHeader returns which of two rows that name the key is the header. The other may be an earlier line such as
// `IBAN;DE89…`, with which a bank names the account, or a later row that has the key's name as a value.
func chooseHeader(earlier, later headerPlace) (headerPlace, error) {
	switch {
	case earlier.cells == nil:
		return later, nil
	case later.cells == nil || slices.ContainsFunc(later.cells, isValue):
		return earlier, nil
	case len(later.cells) > len(earlier.cells) || slices.ContainsFunc(earlier.cells, isValue):
		return later, nil
	case later.key != earlier.key:
		return earlier, failAt(later.line,
			"this row and line %d could each be the header; remove what is above the table", earlier.line)
	}
	return earlier, nil
}

// keysAbove returns the cell in the key's column of each row that stands right above the header and could be
// an entry, as when the header was sorted with them. The nearest comes first.
func (p headerPlace) keysAbove(text string) (keys []string) {
	isLabel := func(cell string) bool { return loose(strings.TrimSuffix(cell, ":")) == loose(p.cells[p.key]) }
	above := strings.Split(strings.TrimSuffix(text[:p.offset], "\n"), "\n")
	for _, line := range slices.Backward(above) {
		cells, _ := newReader(line, p.separator).Read() // what is not CSV is no row
		cells = tidyCells(cells)
		if len(cells) != len(p.cells) || slices.ContainsFunc(cells, isLabel) { // as in `IBAN;DE89…`
			break
		}
		keys = append(keys, cells[p.key])
	}
	return keys
}

// checkAbove fails if the line above the header has what looks like a key.
func (p headerPlace) checkAbove(text string) error {
	keys := p.keysAbove(text)
	if len(keys) == 0 || !isValue(keys[0]) || strings.ContainsAny(keys[0], " =") {
		return nil
	}
	return failAt(p.line-1, "this row is above the header, and would be lost; move the header up, "+
		"or if this is a title, put an empty row below it")
}

var valueSign = lazy.Regexp(`[0-9@]|\w[./]\w`)

// isValue reports whether a cell looks like a number, a date, an id or an address, and so not like a column's name.
func isValue(cell string) bool { return valueSign().MatchString(cell) }

// Words by which a first row is known for a header. They may also end a longer name, as in "vendor_id".
var (
	keyWords = strings.Fields(`id key name number no nr code ref reference email mail address iban bic sku url uri
		domain hostname username ip uuid phone`)
	columnWords = strings.Fields(`account allowed allowlist amount blocked blocklist branch bucket category channel city
		client command comment company contact country currency customer database date denied denylist department
		description employee entry environment file folder group host item keyword label limit login member merchant
		model note order owner package path pattern payee person phrase price product project reason recipient region
		repo repository role sender service site status supplier symbol table tag team tenant term ticker title tool
		type user value vendor word`)
	wordStart = lazy.Regexp(`([a-z])([A-Z])`)
)

func isWordOf(words []string, word string) bool {
	return slices.Contains(words, word) || slices.Contains(words, strings.TrimSuffix(word, "s")) ||
		slices.Contains(words, strings.TrimSuffix(word, "es"))
}

// endsWithWordOf reports whether a cell is a name whose last word is one of these.
func endsWithWordOf(words []string, cell string) bool {
	spaced := strings.ToLower(wordStart().ReplaceAllString(cell, "$1 $2"))
	last := spaced[strings.LastIndexAny(spaced, " _-")+1:]
	return !isValue(cell) && isWordOf(words, strings.TrimSuffix(last, "."))
}

// isKeyName reports whether a cell is the usual name of a key's column. It may also be a firm, as "Secure Mail" is.
func isKeyName(cell string) bool { return endsWithWordOf(keyWords, cell) }

// isColumnName reports whether a cell is a usual name of a column, written as one word or as in code.
func isColumnName(cell string) bool {
	if strings.ContainsAny(cell, " -") {
		return isWordOf(keyWords, column.ID(cell)) // as "E-Mail" is
	}
	return isKeyName(cell) || endsWithWordOf(columnWords, cell)
}

// isKeyClearlyNamed reports whether the first cell cannot be an entry. "email" above other words can be one,
// and so can the host "mail" or the firm "Royal Mail" above anything.
func (s *sheet) isKeyClearlyNamed() bool {
	first := s.header.cells[0]
	id := column.ID(first)
	isOnlyAName := slices.Contains(keyWords, id) && id != "mail" || endsWithWordOf([]string{"id"}, first)
	return slices.Contains([]string{"id", "name", "username"}, id) || isOnlyAName && s.isOverValues(0)
}

// checkHasHeader fails unless something shows that the first row names the columns. If it were a blocklist's
// first entry, that entry would be lost.
func (s *sheet) checkHasHeader(settings CSVSettings) error {
	first := s.header.cells[0]
	if len(s.header.cells) == 1 && len(s.rows) > 0 && s.rows[0].looksLikeHeader() {
		return failAt(s.header.line,
			"this may be a title above the header; give the fact a `key`, the name of the key's column")
	}
	if first == "" || isColumnName(first) || settings.Named[column.ID(first)] {
		return nil
	}
	signs, doubts := 0, 0
	for i, cell := range s.header.cells {
		overValues := s.isOverValues(i)
		recurs := slices.ContainsFunc(s.rows, func(r record) bool { return r.cell(i) == cell })
		isName := isKeyName(cell) || isColumnName(cell)
		switch {
		case cell == "":
		case settings.Named[column.ID(cell)] && !recurs:
			return nil
		case isValue(cell) && (i == 0 || overValues), recurs:
			doubts++
		case overValues && isName:
			signs += 2
		case overValues, isName:
			signs++
		}
	}
	// One sign can mislead, as localhost above 10.0.0.1 does.
	// A lookup of that key then fails, but a loop would miss it.
	needed := 1
	if settings.IsLoopedOver {
		needed = 2
	}
	if signs >= needed && doubts == 0 {
		return nil
	}
	return failAt(s.header.line,
		"this row may be an entry, which would be lost as a header; if it is one, add a header above it, "+
			"and if it is the header, give the fact `key: %.80q`", first)
}

// checkKeyIsFirst fails if the policy looks rows up by an argument such as `iban`, and that names a later column.
// No key would be found, and a blocklist would stop nothing.
func (s *sheet) checkKeyIsFirst(lookedUpBy []string) error {
	first := s.header.cells[0]
	if slices.Contains(lookedUpBy, column.ID(first)) {
		return nil
	}
	for _, name := range s.header.cells[1:] {
		mayMeanFirst := column.ID(name) == "name" && isKeyName(first) // as `name` may hold a username
		if isKeyName(name) && slices.Contains(lookedUpBy, column.ID(name)) && !mayMeanFirst {
			return failAt(s.header.line, "the key may be the column %q or %q; give the fact a `key` that says which",
				first, name)
		}
	}
	return nil
}

// looksLikeHeader reports whether a row's first cell is just such a word as "name" or "id".
func (r record) looksLikeHeader() bool { return isWordOf(keyWords, strings.ToLower(r.cell(0))) }

// isOverValues reports whether a column has cells, all of which look like values.
func (s *sheet) isOverValues(i int) bool {
	filled := 0
	for _, r := range s.rows {
		cell := r.cell(i)
		if cell == "" {
			continue
		}
		if !isValue(cell) {
			return false
		}
		filled++
	}
	return filled > 0
}
