package tooldef

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/check/strictjson"
)

// Hiding returns the definition as it was given, less the named arguments.
func (d *Definition) Hiding(arguments []string) json.RawMessage {
	if len(arguments) == 0 {
		return d.Raw
	}
	hide := func(definition json.RawMessage) json.RawMessage {
		for _, key := range inputKeys {
			definition = reading.Edit(definition, func(schema json.RawMessage) json.RawMessage { return hideIn(schema, arguments) }, key)
		}
		return definition
	}
	return reading.Edit(hide(d.Raw), hide, "function")
}

// hideIn follows the combinators and local references of a whole schema.
func hideIn(root json.RawMessage, arguments []string) json.RawMessage {
	references := []string{"#"}
	var hide func(schema json.RawMessage) json.RawMessage
	hide = func(schema json.RawMessage) json.RawMessage {
		if choices, err := reading.Array(schema); err == nil {
			for i := range choices {
				choices[i] = hide(choices[i])
			}
			return strictjson.Join(choices)
		}
		object, _ := reading.Object(schema)
		if target := object.Text("$ref"); strings.HasPrefix(target, "#/") && !slices.Contains(references, target) {
			references = append(references, target)
		}
		for _, key := range []string{"allOf", "anyOf", "oneOf", "then", "else"} {
			schema = reading.Edit(schema, hide, key)
		}
		for _, name := range arguments {
			schema = reading.Edit(schema, func(list json.RawMessage) json.RawMessage { return without(list, name) }, "properties")
			schema = reading.Edit(schema, func(list json.RawMessage) json.RawMessage { return without(list, name) }, "required")
		}
		return schema
	}
	for i := 0; i < len(references); i++ {
		root = reading.Edit(root, hide, strings.Split(references[i], "/")[1:]...)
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
