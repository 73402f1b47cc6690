// Package tooldef reads tool definitions in the MCP, OpenAI, Anthropic and
// Gemini forms, and tells whether one has changed.
package tooldef

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/text/strictjson"
	"github.com/tollbar/tollbar/internal/text/textfile"
)

// MaxName is the longest name that a tool may have, in bytes.
const MaxName = 256

// maxWrappers bounds the objects around a list of definitions, since each level reads the whole list again.
const maxWrappers = 8

// Definitions come from a server or a file, and are not bound by an event's sizes.
var reading = strictjson.Options{Bytes: textfile.MaxSize, Depth: 256, Digits: 1000, Exponent: 1000, LooseText: true}

// inputKeys are the places where the forms keep the arguments' schema.
var inputKeys = []string{"inputSchema", "input_schema", "parametersJsonSchema", "parameters_json_schema", "parameters"}

// responseKeys are the places where Gemini's form describes a result to the model.
var responseKeys = []string{"response", "responseJsonSchema", "response_json_schema"}

var (
	mcpOnlyKeys    = []string{"title", "annotations", "outputSchema"}
	describingKeys = append([]string{"description"}, mcpOnlyKeys...)
)

// Definition is what a model is told about a tool. It does not change.
type Definition struct {
	Name string
	Raw  json.RawMessage // as it was given
	// Parts holds what a pin covers, under MCP's names where it has them.
	Parts map[string]any
	IsMCP bool

	input       any // as it was written
	digest      func() string
	meaning     func() meaning
	undescribed func() meaning // the meaning, less every description
}

// ambiguousError is a definition that has a name, but that two readers could
// take for different tools.
type ambiguousError struct {
	name string
	error
}

// Parse reads one definition.
func Parse(raw json.RawMessage) (*Definition, error) {
	value, err := reading.Parse(raw)
	if err != nil {
		return nil, err
	}
	members, _ := value.(map[string]any)
	if function, ok := members["function"].(map[string]any); ok && members["name"] == nil {
		members = function
	}
	name, _ := members["name"].(string)
	if name == "" || len(name) > MaxName {
		return nil, fmt.Errorf("it needs a name of 1 to %d bytes", MaxName)
	}
	var keys strictjson.Object
	for key := range members {
		keys = append(keys, strictjson.Member{Name: key})
	}
	if err := keys.ExactKeys(slices.Concat([]string{"name"}, describingKeys, inputKeys)...); err != nil {
		return nil, ambiguousError{name, err}
	}
	d := &Definition{Name: name, Raw: raw, Parts: map[string]any{}, IsMCP: members["inputSchema"] != nil}
	for _, part := range describingKeys {
		if value := members[part]; value != nil && value != "" {
			d.Parts[part] = value
		}
	}
	for _, key := range inputKeys {
		if members[key] == nil {
			continue
		}
		if d.Input() != nil {
			return nil, ambiguousError{name, errors.New("it has two input schemas")}
		}
		d.input, d.Parts["inputSchema"] = members[key], members[key]
		if key == "parameters" { // it may be in Gemini's dialect
			d.Parts["inputSchema"] = schema.Standard(d.input)
		}
	}
	if !d.IsMCP {
		for _, key := range append([]string{"input_examples"}, responseKeys...) {
			if members[key] != nil {
				d.Parts[key] = members[key]
			}
		}
	}
	d.digest = sync.OnceValue(func() string { return strictjson.Digest(d.Parts) })
	d.meaning = sync.OnceValue(func() meaning { return digestEach(d.Meanings()) })
	d.undescribed = sync.OnceValue(func() meaning { return digestEach(d.meaningsWithoutDescriptions()) })
	return d, nil
}

// Input returns the schema of the arguments, or nil.
func (d *Definition) Input() any { return d.Parts["inputSchema"] }

// Parameters is Input, but for a function that is declared with none it returns a schema of no arguments.
func (d *Definition) Parameters() any {
	if d.Input() == nil {
		return map[string]any{"type": "object", "properties": map[string]any{}}
	}
	return d.Input()
}

// Output returns the schema of the result, or nil.
func (d *Definition) Output() any { return d.Parts["outputSchema"] }

// Footprint estimates the bytes that a definition holds once its schemas are compiled. A nil Definition has none.
func (d *Definition) Footprint() int {
	if d == nil {
		return 0
	}
	return len(d.Raw) + schema.Footprint(d.Input()) + schema.Footprint(d.Output())
}

// Digest identifies the parts that a pin covers, as they are written. A nil Definition has "".
func (d *Definition) Digest() string {
	if d == nil {
		return ""
	}
	return d.digest()
}

// split returns each definition in a list. It takes an array, or the objects
// that wrap one: a tools/list reply, a model request, Gemini's declarations.
func split(data json.RawMessage, wrappers int) (each []json.RawMessage, err error) {
	if strictjson.Kind(data) == "an object" {
		if wrappers == maxWrappers {
			return nil, fmt.Errorf("the list is wrapped in more than the limit of %d objects; send a plain array",
				maxWrappers)
		}
		wrapper, err := reading.Object(data)
		if err != nil {
			return nil, err
		}
		for _, key := range []string{"tools", "result", "functionDeclarations", "function_declarations"} {
			if inner := wrapper.Get(key); inner != nil {
				return split(inner, wrappers+1)
			}
		}
		return nil, errors.New(`expected an array of tools, or an object with "tools"`)
	}
	items, err := reading.Array(data)
	for _, item := range items {
		group, _ := reading.Object(item) // Parse reports an item that is not an object
		if group.Get("functionDeclarations") == nil && group.Get("function_declarations") == nil {
			each = append(each, item)
			continue
		}
		declared, err := split(item, wrappers)
		if err != nil {
			return nil, err
		}
		each = append(each, declared...)
	}
	return each, err
}
