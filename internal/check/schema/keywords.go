package schema

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// JSON Schema's keywords, and those that OpenAPI and Gemini add, by what their values hold.
var (
	namedSchemaKeywords = []string{
		"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions",
	}
	schemaKeywords = []string{
		"additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "contentSchema", "else",
		"if", "items", "not",
		"oneOf", "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
	}
	numberKeywords = []string{
		"exclusiveMaximum", "exclusiveMinimum", "maxContains", "maxItems", "maxLength", "maxProperties", "maximum",
		"minContains", "minItems", "minLength", "minProperties", "minimum", "multipleOf",
	}
	keywords = slices.Concat(namedSchemaKeywords, schemaKeywords, numberKeywords, []string{
		"$anchor", "$comment", "$dynamicAnchor", "$dynamicRef", "$id", "$recursiveAnchor", "$recursiveRef",
		"$ref", "$schema", "const", "contentEncoding", "contentMediaType", "default", "dependentRequired", "deprecated",
		"description", "enum",
		"examples", "format", "id", "pattern", "readOnly", "required", "title", "type", "uniqueItems", "writeOnly",
		"components", "discriminator", "example", "externalDocs", "nullable", "propertyOrdering", "xml",
	})
)

// spellings maps each way to write a keyword to the standard one.
var spellings = sync.OnceValue(func() map[string]string {
	all := map[string]string{"ref": "$ref", "defs": "$defs", "x-nullable": "nullable"}
	capital := regexp.MustCompile(`[A-Z]`)
	for _, keyword := range keywords {
		snakeCase := strings.ToLower(capital.ReplaceAllString(keyword, "_$0"))
		all[keyword], all[snakeCase] = keyword, keyword
	}
	return all
})

// Keyword returns the standard spelling of a keyword, such as maxItems for max_items. It returns "" for any other name.
func Keyword(name string) string { return spellings()[name] }

// Content says where a keyword's value has schemas.
type Content int

// The kinds of content.
const (
	NoSchemas    Content = iota
	Schemas              // one schema, or a list of them
	NamedSchemas         // an object whose members are schemas
	Components           // OpenAPI's object, whose member `schemas` has named schemas
)

// ContentOf returns where a keyword's value has schemas. The keyword may be in any spelling.
func ContentOf(name string) Content {
	keyword := Keyword(name)
	switch {
	case slices.Contains(schemaKeywords, keyword):
		return Schemas
	case slices.Contains(namedSchemaKeywords, keyword):
		return NamedSchemas
	case keyword == "components":
		return Components
	}
	return NoSchemas
}
