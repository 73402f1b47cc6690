package policy

import (
	"slices"

	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/check/strictjson"
	"github.com/tollbar/tollbar/internal/hint"
	"github.com/tollbar/tollbar/internal/yamldoc"
)

// JSON Schema's keywords, by what their values hold.
var (
	namedSchemaKeywords = []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
	schemaKeywords      = []string{
		"additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not", "oneOf",
		"prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
	}
	keywords = slices.Concat(namedSchemaKeywords, schemaKeywords, []string{
		"$anchor", "$comment", "$id", "$ref", "$schema", "const", "default", "dependencies", "dependentRequired", "description",
		"enum", "example", "examples", "exclusiveMaximum", "exclusiveMinimum", "format", "id", "maxContains", "maxItems",
		"maxLength", "maxProperties", "maximum", "minContains", "minItems", "minLength", "minProperties", "minimum",
		"multipleOf", "pattern", "required", "title", "type", "uniqueItems",
	})
	shortened = map[string]string{"max": "maximum", "min": "minimum", "regex": "pattern"}
)

// readSchema compiles a schema that is inline or in a file.
func (l *loader) readSchema(n *yamldoc.Node) *schema.Schema {
	if n == nil {
		return nil
	}
	document := n.Value()
	if n.IsText() {
		var err error
		if document, err = yamldoc.ReadData(l.path(n)); err != nil {
			n.Fail("%v", err)
			return nil
		}
		l.digest.Write(strictjson.Canonical(document))
	}
	checkKeywords(n)
	compiled, err := schema.Compile(document)
	if err != nil {
		n.Fail("this schema cannot be used: %v", err)
	}
	return compiled
}

// checkKeywords catches `maximun: 100`, which JSON Schema would ignore.
func checkKeywords(n *yamldoc.Node) {
	if !n.IsMap() {
		return
	}
	for _, f := range n.Pairs() {
		switch {
		case slices.Contains(namedSchemaKeywords, f.Name) && f.Value.IsMap():
			for _, member := range f.Value.Pairs() {
				checkKeywords(member.Value)
			}
		case slices.Contains(schemaKeywords, f.Name):
			for _, inner := range f.Value.OneOrMany() {
				checkKeywords(inner)
			}
		case !slices.Contains(keywords, f.Name):
			meant, ok := shortened[f.Name]
			if !ok {
				meant = hint.Nearest(f.Name, keywords)
			}
			if meant != "" {
				f.Key.Fail("JSON Schema would ignore `%s`; did you mean `%s`?", f.Name, meant)
			}
		}
	}
}
