package classify

import (
	"encoding/json"
	"strings"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/policy/tooldef"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// maxCallValues bounds the values of a call that are looked at.
const maxCallValues = 2000

// statementWords start a statement of SQL, Cypher or GraphQL that may change something.
var statementWords = wordSet(`select insert update delete drop alter create truncate grant revoke merge with begin call
	copy do set pragma replace attach exec execute explain match mutation`)

// Call classifies a tool that has no definition, by its name and by the arguments of one call.
func Call(name string, args map[string]any) Class {
	d := describer{}
	input := d.schemaOf(args, 0)
	if d.values > maxCallValues {
		return Class{Ask: true, Reason: "its arguments are too many to classify"}
	}
	properties := input["properties"].(map[string]any)
	for key, value := range args {
		a := argument{path: []string{key}, words: split(key)}
		text, _ := value.(string)
		if a.isSelector() && !codeArguments.has(a.head()) && text != "" && !strings.ContainsAny(text, " \n;:/@") {
			properties[key] = map[string]any{"type": "string", "const": text} // the action that this call chose
		}
	}
	definition, err := tooldef.Parse(strictjson.Encode(map[string]any{"name": name, "inputSchema": input}))
	if err != nil {
		return Class{Ask: true, Reason: "its name or its arguments cannot be read"}
	}
	class := Tool(definition)
	class.Reason = strings.Replace(class.Reason, "its definition", "its name", 1)
	return class
}

// describer writes the schema that a call's arguments suggest.
type describer struct{ values int }

func (d *describer) schemaOf(value any, depth int) map[string]any {
	d.values++
	if d.values > maxCallValues || depth > 2*maxNesting {
		return map[string]any{}
	}
	switch value := value.(type) {
	case map[string]any:
		properties, required := map[string]any{}, []any{}
		for key, member := range value {
			properties[key], required = d.schemaOf(member, depth+1), append(required, key)
		}
		return map[string]any{"type": "object", "properties": properties, "required": required}
	case []any:
		items := []any{}
		for _, item := range value {
			items = append(items, d.schemaOf(item, depth+1))
		}
		return map[string]any{"type": "array", "prefixItems": items}
	case string:
		return schemaOfText(value)
	case json.Number:
		return map[string]any{"type": "number"}
	case bool:
		return map[string]any{"type": "boolean"}
	}
	return map[string]any{}
}

// schemaOfText says what a definition would have said of a text: that it is an address, or may be a statement.
func schemaOfText(text string) map[string]any {
	s := map[string]any{"type": "string"}
	text = strings.TrimSpace(text)
	start := fields(text[:min(len(text), 40)])
	_, _, errEmail := address.Email(text)
	switch {
	case strings.Contains(text, "://") && !strings.ContainsAny(text, " \n"):
		s["format"] = "uri"
	case errEmail == nil:
		s["format"] = "email"
	case len(start) > 0 && statementWords[start[0]], strings.HasPrefix(text, "--"), strings.HasPrefix(text, "/*"),
		strings.Contains(text, ";"):
		s["description"] = "SQL"
	}
	return s
}
