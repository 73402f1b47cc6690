package tooldef

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Each edit reads its part of a schema again. maxHidingBytes bounds what is read in all, by these counts of passes.
const (
	maxHidingBytes    = 128 << 20
	passesPerSchema   = 10
	passesPerArgument = 4
)

// Hiding returns the definition as it was given, less the named arguments.
func (d *Definition) Hiding(arguments []string) json.RawMessage {
	if len(arguments) == 0 {
		return d.Raw
	}
	return editDefinition(d.Raw, func(definition json.RawMessage) json.RawMessage {
		return editInput(definition, func(schema json.RawMessage) json.RawMessage {
			return hideIn(schema, arguments, maxHidingBytes)
		})
	})
}

// edit returns a changed copy of a JSON value.
type edit = func(json.RawMessage) json.RawMessage

// editDefinition changes the object that has the tool's name, which OpenAI's chat form keeps under `function`.
func editDefinition(raw json.RawMessage, change edit) json.RawMessage {
	outer, _ := reading.Object(raw) // Parse has read it
	if strictjson.IsAbsent(outer.Get("name")) {
		return reading.Edit(raw, change, "function")
	}
	return reading.Edit(change(raw), change, "function")
}

func editInput(definition json.RawMessage, change edit) json.RawMessage {
	for _, key := range inputKeys {
		definition = reading.Edit(definition, change, key)
	}
	return definition
}

// editChildren changes the schemas in one keyword's value. change gets a schema or a list of them, with its name if
// the keyword gives it one.
func editChildren(
	keyword string, value json.RawMessage, change func(name *string, child json.RawMessage) json.RawMessage,
) json.RawMessage {
	switch schema.ContentOf(keyword) {
	case schema.Schemas:
		return change(nil, value)
	case schema.NamedSchemas:
		members, err := reading.Object(value)
		if err != nil {
			return value
		}
		for i, m := range members {
			members[i].Value = change(&m.Name, m.Value)
		}
		return members.JSON()
	case schema.Components:
		return reading.Edit(value, func(named json.RawMessage) json.RawMessage {
			return editChildren("$defs", named, change)
		}, "schemas")
	}
	return value
}

// hideIn removes arguments from a schema, through its combinators and local references. Once it has read room
// bytes, it leaves the rest as it is. The gate sets a bound argument whether the model has seen it or not.
func hideIn(root json.RawMessage, arguments []string, room int) json.RawMessage {
	references := []string{"#"}
	var hide func(schema json.RawMessage) json.RawMessage
	hide = func(schema json.RawMessage) json.RawMessage {
		room -= len(schema) * (passesPerSchema + passesPerArgument*len(arguments))
		if room < 0 {
			return schema
		}
		if choices, err := reading.Array(schema); err == nil {
			for i := range choices {
				choices[i] = hide(choices[i])
			}
			return strictjson.Join(choices)
		}
		object, _ := reading.Object(schema)
		target := cmp.Or(object.Text("$ref"), object.Text("ref"))
		if strings.HasPrefix(target, "#/") && !slices.Contains(references, target) {
			references = append(references, target)
		}
		for _, key := range []string{"allOf", "anyOf", "oneOf", "all_of", "any_of", "one_of", "then", "else"} {
			schema = reading.Edit(schema, hide, key)
		}
		for _, name := range arguments {
			for _, key := range []string{"properties", "required", "propertyOrdering", "property_ordering"} {
				schema = reading.Edit(schema, func(list json.RawMessage) json.RawMessage {
					return without(list, name)
				}, key)
			}
		}
		return schema
	}
	for i := 0; i < len(references) && room > 0; i++ {
		steps := strings.Split(references[i], "/")
		room -= len(root) * len(steps)
		root = reading.Edit(root, hide, steps[1:]...)
	}
	return root
}

// without removes a member from an object, or a string from an array.
func without(raw json.RawMessage, name string) json.RawMessage {
	if object, err := reading.Object(raw); err == nil {
		return object.Without(name).JSON()
	}
	items, err := reading.Array(raw)
	if err != nil {
		return raw
	}
	return strictjson.Join(slices.DeleteFunc(items, func(item json.RawMessage) bool {
		text, _ := strictjson.String(item)
		return text == name
	}))
}
