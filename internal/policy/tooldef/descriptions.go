package tooldef

import (
	"encoding/json"
	"slices"

	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// DescribedAs returns d in its own form, with the descriptions that reviewed has. A description that has no
// counterpart there is left out, so no text of d's own remains.
func (d *Definition) DescribedAs(reviewed *Definition) (*Definition, error) {
	return Parse(editDefinition(d.Raw, func(definition json.RawMessage) json.RawMessage {
		members, err := reading.Object(definition)
		if err != nil {
			return definition
		}
		if description := reviewed.Parts["description"]; description != nil {
			members = members.With("description", strictjson.Encode(description))
		} else if members.Get("description") != nil {
			members = members.With("description", strictjson.Encode(""))
		}
		definition = editInput(members.JSON(), func(input json.RawMessage) json.RawMessage {
			return describe(input, reviewed.input)
		})
		for _, key := range append([]string{"outputSchema"}, responseKeys...) {
			counterpart := reviewed.Parts[key]
			if counterpart == nil {
				counterpart = reviewed.Output()
			}
			definition = reading.Edit(definition, func(output json.RawMessage) json.RawMessage {
				return describe(output, counterpart)
			}, key)
		}
		return definition
	}))
}

// describe gives a schema, and each one in it, the description of its counterpart in another schema.
func describe(raw json.RawMessage, counterpart any) json.RawMessage {
	members, err := reading.Object(raw)
	if err != nil {
		return raw
	}
	written, _ := counterpart.(map[string]any)
	reviewed := map[string]any{}
	for name, value := range written {
		if value != nil {
			reviewed[schema.Keyword(name)] = value
		}
	}
	for i, m := range members {
		members[i].Value = describeInside(m.Name, m.Value, reviewed[schema.Keyword(m.Name)])
	}
	if text, ok := reviewed["description"].(string); ok {
		members = members.With("description", strictjson.Encode(text))
	} else if members.Text("description") != "" {
		members = members.Without("description")
	}
	return members.JSON()
}

// describeInside is describe for the schemas in one keyword's value.
func describeInside(keyword string, value json.RawMessage, counterpart any) json.RawMessage {
	named, _ := counterpart.(map[string]any)
	if schema.ContentOf(keyword) == schema.Components {
		named, _ = named["schemas"].(map[string]any)
	}
	return editChildren(keyword, value, func(name *string, child json.RawMessage) json.RawMessage {
		if name != nil {
			return describe(child, named[*name])
		}
		items, err := reading.Array(child)
		if err != nil {
			return describe(child, counterpart)
		}
		counterparts, _ := counterpart.([]any)
		return describeEach(items, counterparts)
	})
}

// describeEach pairs each schema of a list with the first free counterpart that has its meaning, since the branches
// of a combinator may come in any order.
func describeEach(items []json.RawMessage, counterparts []any) json.RawMessage {
	outlines := make([]string, len(counterparts))
	for i, counterpart := range counterparts {
		outlines[i] = strictjson.Digest(schema.MeaningWithoutDescriptions(counterpart))
	}
	for i, item := range items {
		value, _ := reading.Parse(item) // it is part of a definition that was parsed
		var counterpart any
		n := slices.Index(outlines, strictjson.Digest(schema.MeaningWithoutDescriptions(value)))
		if n >= 0 {
			counterpart, outlines[n] = counterparts[n], ""
		}
		items[i] = describe(item, counterpart)
	}
	return strictjson.Join(items)
}
