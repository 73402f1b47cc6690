package factfile

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// CSVSettings is what a policy says of a CSV file. Columns are given by their column.ID.
type CSVSettings struct {
	Key           string              // the name of the key's column, or "" for the first column under the first row
	Named         map[string]bool     // the fields that its expressions name
	Numbers       []string            // those that they convert to numbers, with "" for a column that cannot be told
	NumbersInText []string            // those that they convert after an edit, such as dropping a unit
	Compared      map[string][]string // the written texts that they compare each field with
	Dates         []string            // the fields that they take for dates
	LookedUpBy    []string            // the arguments that they use as this fact's key
	IsLoopedOver  bool                // they go through its keys, and would not notice a missing one
}

// record is one row of a CSV file, with tidy cells.
type record struct {
	line  int
	cells []string // without the empty ones at the end
	width int      // with them
}

func (r record) cell(i int) string {
	if i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

// sheet is the table in a CSV file.
type sheet struct {
	separator rune
	header    record
	key       int // its column
	rows      []record
	doubtful  []string // in the key's column, the cells that were skipped and may be entries
}

// lineError is a mistake on one line of a file.
type lineError struct {
	line    int
	message string
}

func (e *lineError) Error() string { return fmt.Sprintf("%d: %s", e.line, e.message) }

func failAt(line int, format string, args ...any) error {
	return &lineError{line, fmt.Sprintf(format, args...)}
}

// readCSV returns each row under its key. Cells are text, so 007 stays an id.
func readCSV(path string, settings CSVSettings) (*table, error) {
	data, isUnicode, err := textfile.ReadExport(path)
	if err != nil {
		return nil, err
	}
	t, err := parseCSV(string(data), isUnicode, settings)
	if _, hasLine := errors.AsType[*lineError](err); hasLine {
		return nil, fmt.Errorf("%s:%w", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func parseCSV(text string, isUnicode bool, settings CSVSettings) (*table, error) {
	if !isUnicode {
		if err := checkWestern(text); err != nil {
			return nil, err
		}
	}
	s, err := readSheet(text, settings.Key)
	if err != nil {
		return nil, err
	}
	if settings.Key == "" {
		if err := cmp.Or(s.checkHasHeader(settings), s.checkKeyIsFirst(settings.LookedUpBy)); err != nil {
			return nil, err
		}
	}
	if err := s.checkColumns(settings.Key != ""); err != nil {
		return nil, err
	}
	if err := s.checkRows(); err != nil {
		return nil, err
	}
	if err := s.respellNumbers(settings); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.checkNoTotal(), s.checkKeywords(settings.Compared), s.checkDates(settings.Dates)); err != nil {
		return nil, err
	}
	return s.table()
}

// notWestern matches what other encodings look like in Windows-1252, and Western text does not.
var notWestern = lazy.Regexp(strings.Join([]string{
	`[^\x00-\x7f\x{a0}«»‘’“”„–—…€]{4}`,             // a word in another script
	`[A-Za-z][ƒ†‡ˆ‰‹›˜¢¤¦¨©¬¯±³¶¸¹¼½¾][A-Za-zÀ-ÿ]`, // a sign inside a word
	`[ÂÃ][^\x00-\x7f]|â€`,                          // UTF-8
	`[\x{80}-\x{9f}\x{fffd}]`,                      // a byte that the encoding lacks
}, "|"))

// checkWestern refuses text that was read as Windows-1252 and was not. None of its keys would be found.
func checkWestern(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		isASCII := utf8.RuneCountInString(line) == len(line) // the pattern is slow, and matches no such line
		if !isASCII && notWestern().MatchString(line) {
			return failAt(number, "this is neither UTF-8 nor Windows-1252; save the file as UTF-8")
		}
	}
	return nil
}

// readSheet reads the header, and the rows below it that are not empty.
func readSheet(text, key string) (*sheet, error) {
	start, err := findHeader(text, key)
	if err != nil {
		return nil, err
	}
	rows, err := countRows(text[start.offset:], start.separator)
	if err != nil {
		return nil, err
	}
	s := &sheet{separator: start.separator, key: start.key, rows: make([]record, 0, rows)}
	reader := newReader(text[start.offset:], start.separator)
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if failed, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, failAt(start.line-1+failed.Line, `%v; put a cell that has a " in quotes, and double that "`,
				failed.Err)
		} else if err != nil {
			return nil, fmt.Errorf("%w; separate the cells with commas", err)
		}
		line, _ := reader.FieldPos(0)
		r := record{start.line - 1 + line, tidyCells(cells), len(cells)}
		switch {
		case len(r.cells) == 0:
		case s.header.cells == nil:
			s.header = r
		case key != "" && len(r.cells) > 1 && slices.Equal(r.cells, s.header.cells): // the header, again on each page
		default:
			s.rows = append(s.rows, r)
		}
	}
	if s.header.cells == nil {
		return nil, errors.New("it is empty; its first row must name the columns")
	}
	if key != "" {
		s.doubtful = start.keysAbove(text)
		if name := s.header.cells[s.key]; isValue(name) { // `key` may name the first entry of a list with no header
			s.doubtful = append(s.doubtful, name)
		}
	} else if !s.isKeyClearlyNamed() {
		s.doubtful = s.header.cells[:1]
	}
	return s, nil
}

// countRows returns how many records a text has before any mistake. It fails past maxValues, and keeps no record.
func countRows(text string, separator rune) (rows int, err error) {
	for line := range strings.Lines(text) { // the reader holds a whole record
		if strings.Count(line, string(separator)) > maxValues {
			return 0, errTooManyValues
		}
	}
	reader := newReader(text, separator)
	reader.ReuseRecord = true
	for values := 0; values <= maxValues; rows++ {
		cells, err := reader.Read()
		if err != nil {
			return rows, nil // readSheet meets the same end or mistake
		}
		values += 1 + len(cells)
	}
	return 0, errTooManyValues
}

func newReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// tidyCells tidies each cell, and drops the empty last columns that spreadsheets leave.
func tidyCells(cells []string) []string {
	for i := range cells {
		cells[i] = strings.TrimSpace(tidy(withoutInvisible(cells[i])))
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// checkColumns refuses a repeated name, and a missing one unless the column is empty or the policy names the key.
func (s *sheet) checkColumns(hasKey bool) error {
	for i, name := range s.header.cells {
		isUsed := func(r record) bool { return r.cell(i) != "" }
		if name == "" && !hasKey && (i == 0 || slices.ContainsFunc(s.rows, isUsed)) {
			return failAt(s.header.line, "column %d has no name; name it, or give the fact a `key`", i+1)
		}
		if name != "" && slices.Contains(s.header.cells[:i], name) {
			return failAt(s.header.line, "two columns are named %q; rename one", name)
		}
	}
	return nil
}

// rounded matches a long number as a spreadsheet saves it once it has dropped digits.
var rounded = lazy.Regexp(`^[0-9][.,][0-9]+E\+[0-9]{2}$`)

func (s *sheet) checkRows() error {
	width := len(s.header.cells)
	for _, r := range s.rows {
		key := r.cell(s.key)
		switch {
		case len(r.cells) > width || r.width < width:
			return failAt(r.line, "this row has %d cells and the header has %d; remove any note below the table, "+
				"and if there is a title above it, give the fact a `key`", r.width, width)
		case key == "":
			return failAt(r.line, "this row's key is empty; fill in %q, or remove the row", s.header.cells[s.key])
		case strings.Contains(key, "\n"):
			return failAt(r.line, "this row's key has a line break in it; give each key a row of its own")
		case strings.ContainsRune(key, '\ufffd'):
			return failAt(r.line, "the key %q has lost a character; export the file again, as UTF-8", key)
		case rounded().MatchString(key):
			return failAt(r.line,
				"a spreadsheet has rounded the key to %s; format its column as text, and enter it again", key)
		}
	}
	return nil
}

// cellSeparator joins a row's cells in a table. Text from a file has none.
const cellSeparator = "\x00"

// table sorts the rows by their keys, and packs each into one string.
func (s *sheet) table() (*table, error) {
	slices.SortFunc(s.rows, func(a, b record) int {
		return cmp.Or(strings.Compare(a.cells[s.key], b.cells[s.key]), a.line-b.line)
	})
	if err := s.checkRepeats(); err != nil {
		return nil, err
	}
	rows := slices.CompactFunc(s.rows, func(a, b record) bool { return a.cells[s.key] == b.cells[s.key] })
	keys, packed := make([]string, len(rows)), make([]string, len(rows))
	for i, r := range rows {
		keys[i], packed[i] = strings.Clone(r.cells[s.key]), strings.Join(r.cells, cellSeparator)
		rows[i].cells = nil // for the collector
	}
	names := s.header.cells
	value := func(i int) any { return unpack(names, packed[i]) }
	return &table{keys: keys, value: value, isTyped: true, doubtful: s.doubtful}, nil
}

// checkRepeats refuses the first row that repeats a key with other cells. The rows must be sorted by key, then by line.
func (s *sheet) checkRepeats() error {
	var earlier, repeat record
	for i := 1; i < len(s.rows); i++ {
		before, r := s.rows[i-1], s.rows[i]
		differs := before.cells[s.key] == r.cells[s.key] && !slices.Equal(before.cells, r.cells)
		if differs && (repeat.line == 0 || r.line < repeat.line) {
			earlier, repeat = before, r
		}
	}
	if repeat.line == 0 {
		return nil
	}
	return failAt(repeat.line, "the key %q is also on line %d; keep one of the rows", repeat.cells[s.key], earlier.line)
}

// unpack returns a packed row's cells by the names of their columns.
func unpack(names []string, packed string) map[string]any {
	row := make(map[string]any, len(names))
	for _, name := range names {
		var cell string
		cell, packed, _ = strings.Cut(packed, cellSeparator)
		if name != "" {
			row[name] = cell
		}
	}
	return row
}
