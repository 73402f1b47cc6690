package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/hint"
)

// Ignored is a member of a schema that checks nothing, though its author may expect it to.
type Ignored struct {
	Path    []string // from the root to the member
	Message string
	Kind    IgnoredKind
}

// IgnoredKind says how surely a member was meant to check something.
type IgnoredKind int

// The kinds of ignored member.
const (
	Note        IgnoredKind = iota // it reads as an annotation, such as `unit`
	Ineffective                    // it reads as a check, such as `max_value`, or `maxLength` on an array
	Misspelt                       // it is close to a keyword that checks, or to a format
)

var (
	shortened = map[string]string{"max": "maximum", "min": "minimum", "regex": "pattern"}
	// foreignChecks are what other validators call their checks, beside the names that start with min or max.
	foreignChecks = []string{
		"allowed", "allowed_values", "allowedValues", "choices", "equals", "ge", "gt", "gte", "in", "le",
		"len", "length", "lt", "lte", "match", "matches", "options", "range", "regexp", "unique", "values",
	}

	// keywordsOfType holds the keywords that pass any value of another type.
	keywordsOfType = map[string][]string{
		"string": {"maxLength", "minLength", "pattern", "contentEncoding", "contentMediaType"},
		"number": {"exclusiveMaximum", "exclusiveMinimum", "maximum", "minimum", "multipleOf"},
		"array":  {"contains", "items", "maxItems", "minItems", "prefixItems", "uniqueItems"},
		"object": {
			"additionalProperties", "maxProperties", "minProperties", "patternProperties", "properties",
			"propertyNames",
		},
	}
	// companions holds the keywords that do nothing without another.
	companions = map[string]string{
		"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains",
		"contentSchema": "contentMediaType",
	}
	sinceDraft2019 = []string{
		"dependentRequired", "dependentSchemas", "maxContains", "minContains", "unevaluatedItems",
		"unevaluatedProperties",
	}
	sinceDraft2020 = []string{"prefixItems", "$dynamicRef"}
	// annotations are not expected to check anything.
	annotations = []string{
		"$anchor", "$comment", "$defs", "$id", "$schema", "components", "default", "definitions",
		"deprecated", "description",
		"discriminator", "example", "examples", "externalDocs", "id", "propertyOrdering", "readOnly", "title",
		"writeOnly", "xml",
	}
)

// FindIgnored returns what CompileStrict would ignore in a schema, such as `maximun: 100`.
func FindIgnored(document any) []Ignored {
	root, _ := document.(map[string]any)
	found := findIgnored(document, nil, dialectOf(root, modern))
	slices.SortFunc(found, func(a, b Ignored) int { return slices.Compare(a.Path, b.Path) })
	return found
}

func findIgnored(schema any, path []string, d dialect) (found []Ignored) {
	written, _ := schema.(map[string]any)
	s := map[string]any{} // under standard names
	for name, value := range written {
		s[Keyword(name)] = value
	}
	for name, value := range written {
		place := slices.Concat(path, []string{name})
		advice, kind := whyIgnored(name, value, s, d)
		if advice != "" {
			found = append(found, Ignored{place, fmt.Sprintf("JSON Schema would ignore `%s`%s", name, advice), kind})
		}
		mapChildren(name, value, func(child any, steps ...string) any {
			found = append(found, findIgnored(child, slices.Concat(place, steps), d)...)
			return child
		})
	}
	return found
}

// whyIgnored returns the end of a message about one member of the schema s, or "" if the member has its effect.
func whyIgnored(name string, value any, s map[string]any, d dialect) (string, IgnoredKind) {
	keyword := Keyword(name)
	_, isTuple := s["items"].([]any)
	switch {
	case keyword == "" && strings.HasPrefix(name, "x-"), slices.Contains(annotations, keyword):
		return "", Note
	case keyword == "", name == "ref" && value != nil && !isLocalReference(value):
		return whyUnknown(name)
	case value == nil && keyword != "const":
		return ", which has no value; give it one, or remove it", Ineffective
	case d >= draft7 && s["$ref"] != nil && !slices.Contains([]string{"$ref", "nullable", "type"}, keyword):
		return " beside `$ref` in this dialect; put both under `allOf`, or remove `$schema`", Ineffective
	case d >= draft7 && slices.Contains(sinceDraft2019, keyword), d != modern &&
		slices.Contains(sinceDraft2020, keyword):
		return " in this dialect; remove `$schema` to use 2020-12", Ineffective
	case companions[keyword] != "" && s[companions[keyword]] == nil:
		return fmt.Sprintf(" without `%s`; add that, or remove it", companions[keyword]), Ineffective
	case keyword == "if" && s["then"] == nil && s["else"] == nil:
		return " without `then` or `else`; add one, or remove it", Ineffective
	case keyword == "additionalItems" && !isTuple:
		return " unless `items` is a list; after `prefixItems`, write `items`", Ineffective
	case keyword == "exclusiveMinimum" && value == true && s["minimum"] == nil,
		keyword == "exclusiveMaximum" && value == true && s["maximum"] == nil:
		return " without a bound; write the number in place of `true`", Ineffective
	case keyword == "format":
		return whyFormatIgnored(value, s)
	}
	for _, kind := range slices.Sorted(maps.Keys(keywordsOfType)) {
		if slices.Contains(keywordsOfType[kind], keyword) && !allowsType(s, kind) {
			return fmt.Sprintf(" here, since it applies only to the type %s; remove it, or change `type`",
				kind), Ineffective
		}
	}
	return "", Note
}

func whyUnknown(name string) (string, IgnoredKind) {
	meant := cmp.Or(shortened[name], hint.Nearest(name, keywords))
	advice := "; remove it, or start its name with x-"
	if meant != "" {
		advice = fmt.Sprintf("; did you mean `%s`?", meant)
	}
	switch {
	case name == "note", name == "cost": // words of their own, though each is one letter from a keyword
		return advice, Note
	case meant != "" && !slices.Contains(annotations, meant):
		return advice, Misspelt
	case strings.HasPrefix(name, "min"), strings.HasPrefix(name, "max"), slices.Contains(foreignChecks, name):
		return advice, Ineffective
	}
	return advice, Note
}

func whyFormatIgnored(value any, s map[string]any) (string, IgnoredKind) {
	format, isText := value.(string)
	switch {
	case !isText, integerFormats[format] != nil, slices.Contains(openFormats, format):
		return "", Note
	case slices.Contains(textFormats, format) && allowsType(s, "string"):
		return "", Note
	case slices.Contains(textFormats, format):
		return fmt.Sprintf(" here, since %s applies only to the type string; remove it, or change `type`",
			format), Ineffective
	}
	meant := hint.Nearest(format, textFormats)
	if meant != "" {
		return fmt.Sprintf(", since there is no format %q; did you mean `%s`?", format, meant), Misspelt
	}
	known := strings.Join(textFormats, ", ")
	return fmt.Sprintf(", since the format %q cannot be checked; use a `pattern`, or one of %s",
		format, known), Ineffective
}

// allowsType reports whether a schema's `type` leaves room for some values of a kind.
func allowsType(s map[string]any, kind string) bool {
	types := typesOf(s)
	return types == nil || slices.Contains(types, any(kind)) || kind == "number" && slices.Contains(types, "integer")
}
