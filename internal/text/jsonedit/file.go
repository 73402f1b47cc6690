// Package jsonedit edits another program's JSON settings so that every byte outside the edit stays, comments and
// trailing commas too.
package jsonedit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// File is a JSON object in a file, with edits that are not yet saved.
type File struct {
	Path     string
	Original []byte // nil if there is no such file
	Root     *hujson.Value
	layout
}

// Open reads a file, which need not exist. If it cannot be parsed, the File still has its Original.
func Open(path string) (*File, error) {
	f := &File{Path: path}
	var err error
	f.Original, err = read(path)
	if err == nil {
		err = f.Parse()
	}
	if err != nil {
		return f, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return f, nil
}

func read(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch _, noLink := os.Lstat(path); {
	case errors.Is(noLink, fs.ErrNotExist):
		return nil, nil
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("it is a link to a file that does not exist")
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > int64(strictjson.Default.Bytes):
		return nil, fmt.Errorf("it is not a plain file of at most %d MiB", strictjson.Default.Bytes>>20)
	}
	return os.ReadFile(path)
}

// quotedInput matches the part of the parser's error that quotes a value, which may be a secret.
var quotedInput = lazy.Regexp(`(?s)invalid literal: .*`)

// bracketOrSkipped matches a bracket, or a string or a comment, whose own brackets do not count. One that is never
// closed takes the rest of the text, which would otherwise be searched again from each later opening.
var bracketOrSkipped = lazy.Regexp(`[][{}]|"(?s:[^"\\]|\\.)*"?|//.*|/\*(?s:.*?)(?:\*/|$)`)

// maxDepth keeps the parser, which has no limit, from overflowing its stack.
const maxDepth = 10_000

// isTooDeep reports whether a text is nested past maxDepth.
func isTooDeep(text string) bool {
	if strings.Count(text, "[")+strings.Count(text, "{") <= maxDepth {
		return false
	}
	for depth := 0; depth <= maxDepth; {
		match := bracketOrSkipped().FindStringIndex(text)
		if match == nil {
			return false
		}
		switch text[match[0]] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		text = text[match[1]:]
	}
	return true
}

// Parse sets Root from Original. An empty file is an empty object.
func (f *File) Parse() error {
	text := string(bytes.TrimPrefix(f.Original, []byte(textfile.BOM)))
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return errors.New("it is not UTF-8 text; save it as UTF-8")
	} else if strings.Trim(text, space) == "" {
		text = "{}\n"
	}
	if isTooDeep(text) {
		return fmt.Errorf("it is nested more than %d levels deep", maxDepth)
	}
	root, err := hujson.Parse([]byte(text + "\n")) // which ends a comment on the last line
	if err != nil {
		cause := strings.TrimPrefix(err.Error(), "hujson: ")
		return errors.New(quotedInput().ReplaceAllString(cause,
			`this value is not JSON; put text in quotes, and write \ as \\`))
	}
	root.AfterExtra = root.AfterExtra[:len(root.AfterExtra)-1]
	if Kind(&root) != '{' {
		return errors.New("it is not a JSON object")
	}
	f.Root, f.layout = &root, layoutOf(&root)
	// Of a repeated key, the program might read the one that was not edited.
	_, err = strictjson.Default.Loose().Object(Standard(&root))
	return err
}

// Bytes returns the file's text with its edits.
func (f *File) Bytes() []byte {
	if bytes.HasPrefix(f.Original, []byte(textfile.BOM)) {
		return append([]byte(textfile.BOM), f.Root.Pack()...)
	}
	return f.Root.Pack()
}

// CheckUnchanged fails if another program has written the file since it was read.
func (f *File) CheckUnchanged() error {
	now, err := read(f.Path)
	if err != nil || !bytes.Equal(now, f.Original) {
		return fmt.Errorf("%s has changed meanwhile; run this again", f.Path)
	}
	return nil
}

// Save replaces the file, or what it links to, in one step.
func (f *File) Save() error {
	if err := f.CheckUnchanged(); err != nil {
		return err
	}
	if err := textfile.Replace(f.Path, f.Bytes()); err != nil {
		return fmt.Errorf("cannot write %s: %w", f.Path, err)
	}
	return nil
}
