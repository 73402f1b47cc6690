// Package rawjson reads and edits JSON that has been checked, one level at a time, so that all else keeps its bytes.
package rawjson

import (
	"encoding/json"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Items returns the items of a list. It takes a lone object for a list of one, as Gemini does.
func Items(value json.RawMessage) []json.RawMessage {
	if len(value) > 0 && value[0] == '{' {
		return []json.RawMessage{value}
	}
	list, _ := strictjson.Checked.Array(value)
	return list
}

// Objects opens each of a value's items. One that is no object has no members.
func Objects(value json.RawMessage) (all []strictjson.Object) {
	for _, item := range Items(value) {
		all = append(all, strictjson.Members(item))
	}
	return all
}

// Encode returns the JSON of a value or of an opened object.
func Encode(value any) json.RawMessage {
	if o, isObject := value.(strictjson.Object); isObject {
		return o.JSON()
	}
	text, _ := strictjson.Marshal(value) // text, numbers and JSON that has been checked
	return text
}

// With sets a member to the JSON of a value.
func With(o strictjson.Object, name string, value any) strictjson.Object {
	return o.With(name, Encode(value))
}

// Edit changes each object in a member's list, and drops those for which change gives nil.
func Edit(o strictjson.Object, name string, change func(strictjson.Object) strictjson.Object) strictjson.Object {
	list := Items(o.Get(name))
	if list == nil {
		return o
	}
	return o.With(name, EditEach(list, change))
}

// EditEach changes each object of a list, and drops those for which change gives nil.
func EditEach(list []json.RawMessage, change func(strictjson.Object) strictjson.Object) json.RawMessage {
	var kept []json.RawMessage
	for _, item := range list {
		if changed := change(strictjson.Members(item)); changed != nil {
			kept = append(kept, changed.JSON())
		}
	}
	return strictjson.Join(kept)
}

// Has reports whether an object has a member that is not null.
func Has(o strictjson.Object, name string) bool { return !strictjson.IsAbsent(o.Get(name)) }
