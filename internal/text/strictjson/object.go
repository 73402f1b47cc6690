package strictjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Member is one name and its value, still as JSON text.
type Member struct {
	Name  string
	Value json.RawMessage
}

// Object is a JSON object opened one level deep. Editing it changes no other
// member's bytes or place.
type Object []Member

// Object opens a JSON object, and checks syntax and duplicate keys at every
// depth. The members point into data.
func (o Options) Object(data []byte) (Object, error) {
	object := make(Object, 0, 8)
	err := o.read(data, func(r *reader) error {
		if err := r.open('{', "an object", data); err != nil {
			return err
		}
		for {
			token, err := r.tokens.ReadToken()
			if err != nil || token.Kind() == '}' {
				return err
			}
			name := token.String()
			value, err := r.raw(data)
			if err != nil {
				return err
			}
			object = append(object, Member{name, value})
		}
	})
	if err != nil {
		return nil, err
	}
	return object, nil
}

// Array opens a JSON array, as Object opens an object.
func (o Options) Array(data []byte) ([]json.RawMessage, error) {
	items := []json.RawMessage{}
	err := o.read(data, func(r *reader) error {
		if err := r.open('[', "an array", data); err != nil {
			return err
		}
		for r.tokens.PeekKind() != ']' {
			item, err := r.raw(data)
			if err != nil {
				return err
			}
			items = append(items, item)
		}
		_, err := r.tokens.ReadToken()
		return err
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

func (r *reader) open(kind jsontext.Kind, want string, data []byte) error {
	token, err := r.tokens.ReadToken()
	if err == nil && token.Kind() != kind {
		return fmt.Errorf("expected %s, not %s", want, Kind(data))
	}
	return err
}

func (r *reader) raw(data []byte) (json.RawMessage, error) {
	value, err := r.tokens.ReadValue()
	if err != nil {
		return nil, err
	}
	end := int(r.tokens.InputOffset())
	return data[end-len(value) : end : end], nil
}

// Get returns the value of a member, or nil.
func (o Object) Get(name string) json.RawMessage {
	for _, m := range o {
		if m.Name == name {
			return m.Value
		}
	}
	return nil
}

// Text returns a member that is a string, or "".
func (o Object) Text(name string) string {
	text, _ := String(o.Get(name))
	return text
}

// With returns a copy of o in which name has the given value.
func (o Object) With(name string, value []byte) Object {
	edited := slices.Clone(o)
	if i := slices.IndexFunc(o, func(m Member) bool { return m.Name == name }); i >= 0 {
		edited[i].Value = value
		return edited
	}
	return append(edited, Member{name, value})
}

// Without returns a copy of o that lacks name.
func (o Object) Without(name string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return m.Name == name })
}

// JSON closes the object again.
func (o Object) JSON() json.RawMessage {
	size := len("{}\n") // a caller may end the line
	for _, m := range o {
		size += len(`"":,`) + len(m.Name) + len(m.Value)
	}
	out := append(make([]byte, 0, size), '{')
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(appendString(out, m.Name), ':'), m.Value...)
	}
	return append(out, '}')
}

// Edit changes the value at a path of keys. Where there is none, it returns raw.
func (o Options) Edit(
	raw json.RawMessage, change func(json.RawMessage) json.RawMessage, path ...string,
) json.RawMessage {
	if len(path) == 0 {
		return change(raw)
	}
	object, _ := o.Object(raw) // anything else has no members
	inner := object.Get(path[0])
	if inner == nil {
		return raw
	}
	return object.With(path[0], o.Edit(inner, change, path[1:]...)).JSON()
}

// ExactKeys fails if a member differs from one of the names only by case. A
// reader that ignores case would act on a member that was never judged.
func (o Object) ExactKeys(names ...string) error {
	for _, m := range o {
		if slices.Contains(names, m.Name) {
			continue
		}
		folded := Fold(m.Name)
		for _, name := range names {
			if folded == Fold(name) {
				return fmt.Errorf("key %q differs from %q only by case", m.Name, name)
			}
		}
	}
	return nil
}

// Fold returns the form that two keys share when a reader that ignores case
// could take one for the other. Going through upper case catches ſ and ı.
func Fold(key string) string {
	if isFolded(key) {
		return key
	}
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, key)
}

// isFolded reports whether a key is ASCII with no capitals, as most are.
func isFolded(key string) bool {
	for _, c := range []byte(key) {
		if c >= utf8.RuneSelf || 'A' <= c && c <= 'Z' {
			return false
		}
	}
	return true
}

// Members opens a part of checked JSON. Anything but an object has none.
func Members(raw json.RawMessage) Object {
	object, _ := Checked.Object(raw)
	return object
}

// IsAbsent reports whether a member is missing, or null as clients write that.
func IsAbsent(raw []byte) bool { return raw == nil || string(raw) == "null" }

// String decodes raw if it is a JSON string. Raw must have been checked.
func String(raw []byte) (string, bool) {
	if len(raw) < 2 || raw[0] != '"' {
		return "", false
	}
	if bytes.IndexByte(raw, '\\') < 0 && utf8.Valid(raw) {
		return string(raw[1 : len(raw)-1]), true
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(raw)), raw) // broken text becomes U+FFFD
	return string(text), true
}

// Join returns items as a JSON array.
func Join(items []json.RawMessage) json.RawMessage {
	out := []byte{'['}
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}
