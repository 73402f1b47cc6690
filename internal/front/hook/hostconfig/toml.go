package hostconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/tollbar/tollbar/internal/text/textfile"
)

// tomlFile is one of Codex's settings files. An edit changes or adds one line, or adds a table.
type tomlFile struct {
	path, text string
	values     map[string]any
}

// openTOML reads a file, which need not exist.
func openTOML(path string) (*tomlFile, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	f := &tomlFile{path: path, text: string(text)}
	f.values, err = parseTOML(f.text)
	if broken, is := errors.AsType[*toml.DecodeError](err); is { // its text may quote a secret
		line, _ := broken.Position()
		return nil, fmt.Errorf("%s is not TOML, at line %d; mend that first", path, line)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return f, nil
}

func parseTOML(text string) (map[string]any, error) {
	values := map[string]any{}
	err := toml.Unmarshal([]byte(strings.TrimPrefix(text, textfile.BOM)), &values)
	return values, err
}

func valueAt(value any, path ...string) any {
	for _, name := range path {
		table, _ := value.(map[string]any)
		value = table[name]
	}
	return value
}

// set gives a key in a table a text or a truth value.
func (f *tomlFile) set(table []string, key string, value any) error {
	if valueAt(f.values, append(slices.Clone(table), key)...) == value {
		return nil
	}
	wanted, _ := parseTOML(f.text) // a copy
	inner := wanted
	for _, name := range table {
		if _, is := inner[name].(map[string]any); !is {
			inner[name] = map[string]any{}
		}
		inner, _ = inner[name].(map[string]any)
	}
	inner[key] = value

	// TOML can write one value in many ways, so an edit counts only if it changes that value and no other.
	header, line := tomlHeader(table), key+" = "+string(encode(value))
	for _, text := range f.edits(header, key, line) {
		if got, err := parseTOML(text); err == nil && reflect.DeepEqual(got, wanted) {
			f.text, f.values = text, got
			return nil
		}
	}
	return fmt.Errorf("%s is written in a form that cannot be edited; set %s in its table %s yourself",
		f.path, line, header)
}

// edits returns the texts that might set a key: with a new table, with a line replaced, or with one more in a table.
func (f *tomlFile) edits(header, key, line string) []string {
	newline := "\n"
	if strings.Contains(f.text, "\r\n") {
		newline = "\r\n"
	}
	text := f.text
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += newline
	}
	all := []string{text + newline + header + newline + line + newline}
	lastName := strings.Trim(header[strings.LastIndexAny(header, "./")+1:], `[]"`)
	end := 0
	for old := range strings.Lines(text) {
		start := end
		end += len(old)
		if strings.HasPrefix(strings.TrimSpace(old), key) {
			all = append(all, text[:start]+line+newline+text[end:])
		} else if strings.Contains(old, lastName) {
			all = append(all, text[:end]+line+newline+text[end:])
		}
	}
	return all
}

func tomlHeader(table []string) string {
	names := slices.Clone(table)
	for i, name := range names {
		if strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_") != "" {
			names[i] = string(encode(name))
		}
	}
	return "[" + strings.Join(names, ".") + "]"
}
