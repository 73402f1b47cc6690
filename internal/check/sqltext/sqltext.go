// Package sqltext says what a text of SQL would do, from PostgreSQL's own parser.
package sqltext

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tollbar/tollbar/internal/hint"
)

// Read returns the statements in a text as a JSON value. Each is followed by those inside it.
func Read(text string) (any, error) {
	tree, err := parseTree(text)
	if err != nil {
		return nil, err
	}
	var r reader
	for _, raw := range tree.children("stmts") {
		kind, body := raw.child("stmt").unwrap()
		r.statement(kind, body, nil)
	}
	if len(r.found) == 0 { // all() would hold
		return nil, errors.New("the SQL has no statement")
	}
	statements := make([]any, len(r.found))
	for i, s := range r.found {
		if s.kind == "do" {
			return nil, errors.New("the gate cannot see what a DO block does; send plain statements")
		}
		statements[i] = s.value()
	}
	return statements, nil
}

func parseTree(text string) (tree node, err error) {
	defer func() {
		if cause := recover(); cause != nil { // how the WebAssembly parser reports a fault
			err = fmt.Errorf("the SQL parser failed: %v", cause)
		}
	}()
	switch {
	case len(text) > maxBytes:
		return nil, errTooLong
	case strings.ContainsRune(text, 0): // the parser would stop there
		return nil, errors.New("SQL may not have a NUL in it")
	case !utf8.ValidString(text):
		return nil, errors.New("SQL must be UTF-8")
	}
	scanned, err := scan(text)
	if err != nil {
		return nil, unreadable(err)
	}
	if err := checkSize(text, scanned); err != nil {
		return nil, err
	}
	encoded, err := parse(text)
	if err != nil {
		return nil, unreadable(err)
	}
	decoder := json.NewDecoder(strings.NewReader(encoded))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return nil, unreadable(err)
	}
	return tree, nil
}

func unreadable(err error) error {
	return fmt.Errorf("the SQL cannot be read: %s", hint.Clip(err.Error(), 200))
}
