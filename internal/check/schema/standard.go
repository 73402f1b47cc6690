package schema

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

const draft7URL = "http://json-schema.org/draft-07/schema#"

var (
	draft4URL  = lazy.Regexp(`^https?://json-schema\.org/draft-04/schema#?$`)
	openAPIURL = lazy.Regexp(`^https://spec\.openapis\.org/oas/3\.[0-9]/dialect/base$`)
)

// Standard returns a schema as standard JSON Schema. It reads the forms of OpenAPI, draft-04 and Gemini by their plain
// meaning, since a validator would refuse some of them and ignore others. The document is not changed.
// Pins compare this form, so it must lose no text that a model could read.
// A schema that is too large to Compile is returned as it is.
func Standard(document any) any {
	if checkSize(document) != nil {
		return document
	}
	return standard(document, modern)
}

// dialect groups the drafts by what they do differently.
type dialect int

const (
	modern    dialect = iota // 2020-12
	draft2019                // a tuple is a list under `items`
	draft7                   // also draft-06; what stands beside $ref is ignored
	draft4                   // an id has no $
)

// dialectOf returns the dialect that a schema declares, or else the one around it.
func dialectOf(s map[string]any, outer dialect) dialect {
	declared, _ := s["$schema"].(string)
	switch {
	case declared == "":
		return outer
	case draft4URL().MatchString(declared):
		return draft4
	case strings.Contains(declared, "//json-schema.org/draft-0"):
		return draft7
	case strings.Contains(declared, "//json-schema.org/draft/2019-09/"):
		return draft2019
	}
	return modern
}

// translator holds what is needed to keep references pointing at schemas that move.
type translator struct {
	moved     map[string]string // JSON pointers, from old to new
	referrers []map[string]any
}

func standard(document any, byDefault dialect) any {
	t := &translator{moved: map[string]string{}}
	translated := t.translate(document, "", "", byDefault)
	for _, s := range t.referrers {
		if pointer, hasMoved := t.moved[pointerIn(s["$ref"])]; hasMoved {
			s["$ref"] = "#" + (&url.URL{Fragment: pointer}).EscapedFragment()
		}
	}
	return translated
}

// pointerIn returns the JSON pointer of a reference within the document, or "".
func pointerIn(reference any) string {
	text, _ := reference.(string)
	fragment, isLocal := strings.CutPrefix(text, "#")
	pointer, err := url.PathUnescape(fragment)
	if !isLocal || err != nil {
		return ""
	}
	return pointer
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

func pointerTo(base string, path ...string) string {
	for _, step := range path {
		base += "/" + pointerEscaper.Replace(step)
	}
	return base
}

// nullRejecting holds the keywords, other than `type` and `enum`, that can refuse null.
var nullRejecting = []string{"$ref", "allOf", "anyOf", "const", "not", "oneOf"}

// translate returns the standard form of the schema that was at one pointer, and will be at another.
func (t *translator) translate(schema any, from, to string, d dialect) any {
	written, isObject := schema.(map[string]any)
	if from != to {
		t.moved[from] = to
	}
	if !isObject {
		return schema
	}
	if from == "" || written["$id"] != nil { // elsewhere, $schema has no effect
		d = dialectOf(written, d)
	}
	isNullable := written["nullable"] == true || written["x-nullable"] == true

	s, unlessNull := map[string]any{}, map[string]any{}
	var twins []any // keywords that were written in two spellings, of which both apply
	for _, name := range slices.Sorted(maps.Keys(written)) {
		value := written[name]
		keyword := standardName(name, written, d)
		if value == nil && Keyword(name) != "" && keyword != "const" && keyword != "default" {
			continue // an SDK's unset field
		}
		holder, place := s, to
		if isNullable && slices.Contains(nullRejecting, keyword) {
			holder, place = unlessNull, to+"/anyOf/0"
		}
		if _, isTaken := holder[keyword]; isTaken {
			holder = map[string]any{}
			twins = append(twins, holder)
		}
		holder[keyword] = mapChildren(name, value, func(child any, path ...string) any {
			return t.translate(child, pointerTo(from+"/"+name, path...), pointerTo(place+"/"+keyword, path...), d)
		})
		if keyword == "$ref" {
			t.referrers = append(t.referrers, holder)
		}
	}
	for _, twin := range twins {
		readNumbers(twin.(map[string]any))
		s["allOf"] = append(slices.Clone(asList(s["allOf"])), twin)
	}

	readIdentifiers(s, from, d)
	readNumbers(s)
	readExclusiveBounds(s)
	readTypes(s)
	readRequired(s, written)
	if isNullable {
		allowNull(s, unlessNull)
	}
	if examples, ok := s["examples"].(map[string]any); ok { // OpenAPI names them
		s["examples"] = []any{examples}
	}
	return s
}

// standardName returns the name under which a member of a schema goes into its standard form.
func standardName(name string, written map[string]any, d dialect) string {
	keyword := Keyword(name)
	_, isTuple := written["items"].([]any)
	_, isObject := written[name].(map[string]any)
	switch {
	case keyword == "", name == "ref" && !isLocalReference(written[name]), name == "defs" &&
		(!isObject || written["$defs"] != nil):
		return name
	case d == modern && isTuple && keyword == "items":
		return "prefixItems"
	case d == modern && isTuple && keyword == "additionalItems":
		return "items"
	}
	return keyword
}

func isLocalReference(value any) bool {
	text, _ := value.(string)
	return strings.HasPrefix(text, "#")
}

// readIdentifiers turns draft-04 into draft-07, which has all that is left of it once it is translated. OpenAPI's own
// dialects are 2020-12 with more annotations.
func readIdentifiers(s map[string]any, pointer string, d dialect) {
	declared, _ := s["$schema"].(string)
	if openAPIURL().MatchString(declared) {
		delete(s, "$schema")
	} else if draft4URL().MatchString(declared) {
		s["$schema"] = draft7URL
	}
	if id, ok := s["id"].(string); ok && d == draft4 && s["$id"] == nil {
		s["$id"] = id
		delete(s, "id")
	}
	if s["$id"] == "#"+pointer { // generators for the older drafts write this, and 2020-12 forbids it
		delete(s, "$id")
	}
}

// readNumbers reads bounds that are in strings, which is how Protocol Buffers write 64-bit integers in JSON.
func readNumbers(s map[string]any) {
	for _, keyword := range numberKeywords {
		text, isText := s[keyword].(string)
		if !isText || len(text) > strictjson.Default.Digits {
			continue
		}
		if text != "" && strings.Trim(text, "0123456789") == "" { // JSON forbids zeros in front
			s[keyword] = json.Number(number.Canonical(text))
		} else {
			s[keyword] = unquote(text)
		}
	}
}

// unquote returns the number or the boolean that a text spells, or else the text.
func unquote(text string) any {
	value, _ := strictjson.Default.Parse([]byte(text)) // nil if it is not JSON
	switch value.(type) {
	case json.Number, bool:
		return value
	}
	return text
}

// readExclusiveBounds reads `exclusiveMinimum: true` as a mark on `minimum`, and likewise for the maximum.
func readExclusiveBounds(s map[string]any) {
	for bound, exclusive := range map[string]string{"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"} {
		isExclusive, isMark := s[exclusive].(bool)
		if isMark && isExclusive && s[bound] != nil {
			s[exclusive] = s[bound]
			delete(s, bound)
		} else if isMark {
			delete(s, exclusive)
		}
	}
}

// typesOf returns the standard names of the types that a schema allows, or nil if it names none.
func typesOf(s map[string]any) (types []any) {
	only, _ := s["type"].(string)
	if strings.EqualFold(only, "TYPE_UNSPECIFIED") || only == "any" {
		return nil
	}
	for _, written := range asList(s["type"]) {
		name, isText := written.(string)
		name = strings.ToLower(name)
		switch {
		case !isText:
			types = append(types, written) // for the compiler to refuse
		case name == "file": // Swagger 2
			types = append(types, "string")
		default:
			types = append(types, name)
		}
	}
	return distinct(types)
}

// readTypes puts types in lower case. Gemini's `enum` holds only strings, so it also reads "101" as an integer's value.
func readTypes(s map[string]any) {
	if len(asList(s["type"])) == 0 {
		return
	}
	types := typesOf(s)
	_, isList := s["type"].([]any)
	switch {
	case types == nil:
		delete(s, "type")
		return
	case isList:
		s["type"] = types
	default:
		s["type"] = types[0]
	}
	values, hasEnum := s["enum"].([]any)
	if !hasEnum || slices.Contains(types, "string") {
		return
	}
	values = slices.Clone(values)
	for i, value := range values {
		if text, isText := value.(string); isText {
			values[i] = unquote(text)
		}
	}
	s["enum"] = values
}

// readRequired moves each property's `required: true` into the object's list, which it leaves with no name twice.
func readRequired(s, written map[string]any) {
	if _, isMark := s["required"].(bool); isMark {
		delete(s, "required")
	}
	required, isList := s["required"].([]any)
	if !isList && s["required"] != nil {
		return
	}
	properties, _ := written["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		property, _ := properties[name].(map[string]any)
		if property["required"] == true {
			required = append(slices.Clip(required), name)
		}
	}
	if len(required) > 0 {
		s["required"] = distinct(required)
	}
}

// allowNull applies `nullable: true` to a schema. The keywords in unlessNull apply to any other value.
func allowNull(s, unlessNull map[string]any) {
	if _, isMark := s["nullable"].(bool); isMark {
		delete(s, "nullable")
	}
	if types := asList(s["type"]); len(types) > 0 {
		s["type"] = distinct(append(slices.Clone(types), "null"))
	}
	if values, ok := s["enum"].([]any); ok {
		s["enum"] = distinct(append(slices.Clone(values), nil))
	}
	if len(unlessNull) > 0 {
		s["anyOf"] = []any{unlessNull, map[string]any{"type": "null"}}
	}
}

// distinct returns the values in their order, each once.
func distinct(values []any) (kept []any) {
	seen := map[string]bool{}
	for _, value := range values {
		key := string(strictjson.Canonical(value))
		if !seen[key] {
			seen[key], kept = true, append(kept, value)
		}
	}
	return kept
}
