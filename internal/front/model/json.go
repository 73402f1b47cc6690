package model

import (
	"encoding/json"
	"slices"
	"strconv"

	"github.com/tollbar/tollbar/internal/event/history"
	"github.com/tollbar/tollbar/internal/text/rawjson"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Messages are edited one level at a time, so that all else keeps its bytes.
type (
	raw    = json.RawMessage
	object = strictjson.Object
	fields = map[string]any
)

var (
	open     = strictjson.Members
	items    = rawjson.Items
	objects  = rawjson.Objects
	encode   = rawjson.Encode
	with     = rawjson.With
	edit     = rawjson.Edit
	editEach = rawjson.EditEach
	has      = rawjson.Has
	textOf   = history.TextOf
	camel    = history.Camel
)

// editIndexed is edit for a change that also takes each object's index.
func editIndexed(o object, name string, change func(index string, item object) object) object {
	n := -1
	return edit(o, name, func(item object) object {
		n++
		return change(strconv.Itoa(n), item)
	})
}

// list returns objects as a JSON list.
func list(all []object) raw {
	var texts []raw
	for _, o := range all {
		texts = append(texts, o.JSON())
	}
	return strictjson.Join(texts)
}

// number returns the whole number in a member, or 0 if there is none.
func number(o object, name string) int {
	n, _ := strconv.Atoi(string(o.Get(name)))
	return n
}

// appendTo adds entries to the list in a member.
func appendTo(o object, name string, entries ...object) object {
	return o.With(name, list(slices.Concat(objects(o.Get(name)), entries)))
}
