// Package strictjson reads JSON so that no other reader can see something
// else in the same bytes: no duplicate keys, no broken text, no rounding.
//
// A value is nil, a bool, a string, a json.Number, a []any or a map[string]any.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tollbar/tollbar/internal/text/hint"
	"github.com/tollbar/tollbar/internal/text/number"
)

// Options bound what is accepted.
type Options struct {
	Bytes    int
	Values   int // 0 for any number
	Depth    int
	Digits   int
	Exponent int
	// LooseText reads broken Unicode as U+FFFD. It suits results, where tools
	// cut strings in the middle of a character, and never arguments.
	LooseText bool
}

// Default holds the limits of a policy that sets none.
var Default = Options{Bytes: 16 << 20, Values: 1_000_000, Depth: 128, Digits: 1000, Exponent: 1000}

// Checked opens again a part of what has already met its limits.
var Checked = Options{Bytes: 1 << 30, Depth: 10_000, Digits: 10_000, Exponent: 10_000, LooseText: true}

// Loose returns o with LooseText set.
func (o Options) Loose() Options {
	o.LooseText = true
	return o
}

// TooLarge returns the error for input of more than o.Bytes.
func (o Options) TooLarge() error {
	return fmt.Errorf("it is larger than the limit of %d bytes (sizes.event)", o.Bytes)
}

// Parse reads exactly one JSON value.
func (o Options) Parse(data []byte) (value any, err error) {
	err = o.read(data, func(r *reader) error {
		r.prepareToParse(data)
		value, err = r.value()
		return err
	})
	return value, err
}

// ParseMembers is Parse for an object whose members are each wanted once. It visits them in order, and builds no map
// of them. A later part of the text may still be refused.
func (o Options) ParseMembers(data []byte, visit func(name string, value any)) error {
	return o.read(data, func(r *reader) error {
		r.prepareToParse(data)
		if err := r.open('{', "an object", data); err != nil {
			return err
		}
		return r.members(visit)
	})
}

// Check fails if Parse would, but builds no value.
func (o Options) Check(data []byte) error {
	return o.read(data, func(r *reader) error {
		for {
			var err error
			if kind := r.tokens.PeekKind(); kind == '0' {
				_, err = r.number()
			} else {
				_, err = r.token()
			}
			if err != nil || r.tokens.StackDepth() == 0 {
				return err
			}
		}
	})
}

const (
	// smallText is the greatest size of a text whose strings and numbers are all parts of one copy of it. That saves
	// an allocation for each, but one that is kept holds the whole copy in memory.
	smallText = 512
	// largeText is the least size of a text for which Parse spends time to save memory.
	largeText = 16 << 10
	// Up to maxShared different strings and numbers, of up to maxSharedBytes each, are allocated once for a text.
	maxShared      = 4096
	maxSharedBytes = 32
)

type reader struct {
	Options
	input  bytes.Buffer
	tokens jsontext.Decoder

	source string // the copy of a small text

	// Set only for a large text.
	lengths map[int]int    // of its long arrays, as count returns them
	shared  map[string]any // its short strings and numbers, by their JSON
}

// prepareToParse chooses how the values of a text are allocated, by its size.
func (r *reader) prepareToParse(data []byte) {
	switch {
	case len(data) <= smallText:
		r.source = string(data)
	case len(data) >= largeText:
		r.lengths, _ = r.count(data) // read has held it to the limit
		r.shared = map[string]any{}
	}
}

var readers = sync.Pool{New: func() any { return new(reader) }}

// read lets consume take one value from data, and refuses anything after it.
func (o Options) read(data []byte, consume func(*reader) error) error {
	if len(data) > o.Bytes {
		return o.TooLarge()
	}
	if err := o.CheckValues(data); err != nil {
		return err
	}
	r := readers.Get().(*reader)
	r.Options, r.input = o, *bytes.NewBuffer(data)
	r.tokens.Reset(&r.input, jsontext.AllowInvalidUTF8(o.LooseText))
	err := consume(r)
	if err != nil {
		err = describe(err, data)
	} else if len(bytes.TrimLeft(data[r.tokens.InputOffset():], " \t\r\n")) > 0 {
		err = errors.New("more text follows the JSON value; in a stream, end each with a line feed and no comma")
	}
	if len(data) < 64<<10 { // a pooled reader keeps its input alive
		r.source, r.lengths, r.shared = "", nil, nil
		readers.Put(r)
	}
	return err
}

// ErrTooDeep is in the error for a text that is nested past the limit.
var ErrTooDeep = errors.New("it is nested deeper than the limit")

// token reads the next token, and checks its depth.
func (r *reader) token() (jsontext.Token, error) {
	token, err := r.tokens.ReadToken()
	if err == nil && r.tokens.StackDepth() > r.Depth {
		err = fmt.Errorf("%w of %d levels (sizes.depth)", ErrTooDeep, r.Depth)
	}
	return token, err
}

func (r *reader) value() (any, error) {
	if kind := r.tokens.PeekKind(); kind == '"' || kind == '0' {
		return r.scalar(kind)
	}
	token, err := r.token()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return r.object()
	case '[':
		return r.array()
	case 'n':
		return nil, nil
	}
	return token.Bool(), nil
}

// scalar reads a string or a number.
func (r *reader) scalar(kind jsontext.Kind) (value any, err error) {
	var raw []byte
	if kind == '0' {
		raw, err = r.number()
	} else {
		raw, err = r.tokens.ReadValue()
	}
	if err != nil {
		return nil, err
	}
	isShort := len(raw) <= maxSharedBytes
	if isShort {
		if known, ok := r.shared[string(raw)]; ok {
			return known, nil
		}
	}
	if kind == '0' {
		value = json.Number(r.literal(raw))
	} else {
		value = r.unquote(raw)
	}
	if isShort && r.shared != nil && len(r.shared) < maxShared {
		r.shared[string(raw)] = value
	}
	return value, nil
}

// literal returns the JSON of the scalar that has just been read.
func (r *reader) literal(raw []byte) string {
	if r.source == "" {
		return string(raw)
	}
	end := int(r.tokens.InputOffset())
	return r.source[end-len(raw) : end]
}

// unquote returns the text of the string that has just been read.
func (r *reader) unquote(raw []byte) string {
	// The decoder has checked the UTF-8 of all but loose text.
	if r.source != "" && bytes.IndexByte(raw, '\\') < 0 && (!r.LooseText || utf8.Valid(raw)) {
		quoted := r.literal(raw)
		return quoted[1 : len(quoted)-1]
	}
	text, _ := String(raw)
	return text
}

// name reads the name of a member. The kind is that of the next token.
func (r *reader) name(kind jsontext.Kind) (string, error) {
	if kind != '"' {
		_, err := r.tokens.ReadToken() // which says what is wrong
		return "", err
	}
	if r.shared == nil {
		raw, err := r.tokens.ReadValue()
		if err != nil {
			return "", err
		}
		return r.unquote(raw), nil
	}
	value, err := r.scalar('"')
	name, _ := value.(string)
	return name, err
}

func (r *reader) object() (any, error) {
	object := map[string]any{}
	if err := r.members(func(name string, value any) { object[name] = value }); err != nil {
		return nil, err
	}
	return object, nil
}

// members reads the rest of an object that has been opened.
func (r *reader) members(visit func(name string, value any)) error {
	for kind := r.tokens.PeekKind(); kind != '}'; kind = r.tokens.PeekKind() {
		name, err := r.name(kind)
		if err != nil {
			return err
		}
		value, err := r.value()
		if err != nil {
			return err
		}
		visit(name, value)
	}
	_, err := r.tokens.ReadToken()
	return err
}

// emptyArray stands for every empty array. It has no room, so nothing can change it.
var emptyArray any = []any{}

func (r *reader) array() (any, error) {
	array := make([]any, 0, r.lengths[int(r.tokens.InputOffset())])
	for r.tokens.PeekKind() != ']' {
		item, err := r.value()
		if err != nil {
			return nil, err
		}
		array = append(array, item)
	}
	_, err := r.tokens.ReadToken()
	if len(array) == 0 {
		return emptyArray, err
	}
	return array, err
}

// number reads a number's text, and checks its size.
func (r *reader) number() ([]byte, error) {
	raw, err := r.tokens.ReadValue()
	if err != nil || len(raw) == 1 {
		return raw, err
	}
	digits, exponent := number.Size(string(raw))
	switch {
	case digits > r.Digits:
		return nil, fmt.Errorf("a number has more than the limit of %d digits (sizes.digits)", r.Digits)
	case exponent > r.Exponent:
		return nil, fmt.Errorf("a number's exponent is past the limit of %d (sizes.exponent)", r.Exponent)
	}
	return raw, nil
}

// describe rewords the decoder's errors for the person or model who must mend them.
func describe(err error, data []byte) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON ends before it is complete")
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return fmt.Errorf("duplicate key %q; give each key once", hint.Clip(syntax.JSONPointer.LastToken(), 80))
	}
	if syntax.Err.Error() == "exceeded max depth" { // the decoder's own bound, far past ours
		return fmt.Errorf("%w (sizes.depth)", ErrTooDeep)
	}
	before := data[:min(int(syntax.ByteOffset), len(data))]
	place := fmt.Sprintf("column %d", len(before)-bytes.LastIndexByte(before, '\n'))
	if lines := bytes.Count(before, []byte("\n")); lines > 0 {
		place = fmt.Sprintf("line %d, %s", lines+1, place)
	}
	return fmt.Errorf("invalid JSON at %s: %w", place, syntax.Err)
}

// Kind names the type of the JSON text raw, for a message.
func Kind(raw []byte) string {
	switch jsontext.Value(raw).Kind() {
	case '{':
		return "an object"
	case '[':
		return "an array"
	case '"':
		return "a string"
	case '0':
		return "a number"
	case 't', 'f':
		return "a boolean"
	case 'n':
		return "null"
	}
	return "something else"
}
