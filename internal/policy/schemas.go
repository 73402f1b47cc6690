package policy

import (
	"cmp"
	"slices"
	"strings"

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
		"$dynamicAnchor", "$dynamicRef", "contentEncoding", "contentMediaType", "contentSchema", "deprecated", "readOnly", "writeOnly",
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
		path := l.path(n)
		if l.Sealed {
			return nil
		}
		var err error
		l.Files = append(l.Files, path)
		if document, err = yamldoc.ReadData(path); err != nil {
			n.Fail("%v", err)
			return nil
		}
		l.digest.Write(strictjson.Canonical(document))
		// The file may be someone else's, so its slips do not stop the policy.
		eachUnknownKeyword(yamldoc.Parse("", strictjson.Encode(document)).Root, func(f yamldoc.Field, meant string) {
			if meant != "" {
				l.warn(n, 0, ignoredKeyword+"; did you mean `%s`?", f.Name, meant)
			}
		})
	}
	eachUnknownKeyword(n, func(f yamldoc.Field, meant string) {
		if meant != "" {
			f.Key.Fail(ignoredKeyword+"; did you mean `%s`?", f.Name, meant)
		} else {
			l.warn(f.Key, 0, ignoredKeyword+"; remove it, or start its name with x-", f.Name)
		}
	})
	compiled, err := l.compileSchema(document)
	if err != nil {
		n.Fail("this schema cannot be used: %v", err)
	}
	return compiled
}

const ignoredKeyword = "JSON Schema would ignore `%s`"

// eachUnknownKeyword finds the likes of `maximun: 100`, with the keyword that was meant, if any.
func eachUnknownKeyword(n *yamldoc.Node, found func(f yamldoc.Field, meant string)) {
	if !n.IsMap() {
		return
	}
	for _, f := range n.Pairs() {
		switch {
		case slices.Contains(namedSchemaKeywords, f.Name) && f.Value.IsMap():
			for _, member := range f.Value.Pairs() {
				eachUnknownKeyword(member.Value, found)
			}
		case slices.Contains(schemaKeywords, f.Name):
			for _, inner := range f.Value.OneOrMany() {
				eachUnknownKeyword(inner, found)
			}
		case !slices.Contains(keywords, f.Name) && !strings.HasPrefix(f.Name, "x-"):
			found(f, cmp.Or(shortened[f.Name], hint.Nearest(f.Name, keywords)))
		}
	}
}
