package source

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/textfile"
)

// readCSV returns each row under its first cell. Cells stay text: 007 is an
// id, and nobody can tell what 1,234 is.
func readCSV(path string) (map[string]any, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	rows := newCSVReader(string(data))
	table, lines := map[string]any{}, map[string]int{}
	var header []string
	for {
		cells, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf(`%s: %w; put a cell that has a " in quotes, and double that "`, path, err)
		}
		line, _ := rows.FieldPos(0)
		width := len(cells)
		if cells = trimCells(cells); len(cells) == 0 {
			continue
		}
		key := cells[0]
		switch {
		case header == nil:
			header, err = cells, checkHeader(cells)
		case len(cells) > len(header) || width < len(header):
			err = fmt.Errorf("this row has %d cells and the header has %d; the first row must name the columns, with no title or note above or below the table", width, len(header))
		case key == "":
			err = fmt.Errorf("the first cell is the row's key, and is empty; fill in %q", header[0])
		case lines[key] > 0:
			err = fmt.Errorf("the key %q is also on line %d; keep one of the rows", key, lines[key])
		default:
			table[key], lines[key] = newRow(header, cells), line
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, line, err)
		}
	}
	if header == nil {
		return nil, fmt.Errorf("%s is empty; its first row must name the columns", path)
	}
	return table, nil
}

// newCSVReader takes the separator from Excel's sep= line, or else from the header.
func newCSVReader(text string) *csv.Reader {
	first, rest, _ := strings.Cut(strings.TrimLeft(text, " \n"), "\n")
	separator := ','
	if named := strings.TrimPrefix(strings.Trim(first, `" `), "sep="); len(named) == 1 && strings.Contains(first, "sep=") {
		separator, text = rune(named[0]), "\n"+rest
	} else {
		var unquoted string
		for i, part := range strings.Split(first, `"`) {
			if i%2 == 0 {
				unquoted += part
			}
		}
		for _, other := range ";\t|" {
			if count := strings.Count(unquoted, string(other)); count > 0 && count >= strings.Count(unquoted, string(separator)) {
				separator = other
			}
		}
	}
	rows := csv.NewReader(strings.NewReader(text))
	rows.Comma, rows.FieldsPerRecord, rows.TrimLeadingSpace = separator, -1, separator != '\t'
	return rows
}

// trimCells drops the padding, and the empty last columns, that spreadsheets leave.
func trimCells(cells []string) []string {
	for i := range cells {
		cells[i] = strings.TrimSpace(cells[i])
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

func checkHeader(header []string) error {
	for i, name := range header {
		if name == "" {
			return fmt.Errorf("column %d has no name; name it or remove it", i+1)
		}
		if slices.Contains(header[:i], name) {
			return fmt.Errorf("two columns are named %q; rename one", name)
		}
	}
	return nil
}

func newRow(header, cells []string) map[string]any {
	row := make(map[string]any, len(header))
	for i, name := range header {
		row[name] = ""
		if i < len(cells) {
			row[name] = cells[i]
		}
	}
	return row
}
