package schema

import (
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Meaning returns a form that two schemas share if they differ only in spelling, or in the order of a list that is a
// set. Schemas that share it accept the same values and say the same words. It is for comparing, not for compiling.
func Meaning(document any) any { return meaning(document, true) }

// MeaningWithoutDescriptions is Meaning, but leaves out the `description` of the schema and of each schema in it.
func MeaningWithoutDescriptions(document any) any { return meaning(document, false) }

type normalizer struct {
	keepsDescriptions bool
	// isPositional says that a reference points into a list, so that the order of lists is part of the meaning.
	isPositional bool
}

func meaning(document any, keepsDescriptions bool) any {
	if document == true { // unlike {}, it takes undeclared arguments
		return document
	}
	if checkSize(document) != nil { // too large to rewrite, so it is compared as it is written
		return document
	}
	document = standard(document, modern)
	return normalizer{keepsDescriptions, refersByPosition(document)}.normalize(document)
}

var listIndex = lazy.Regexp(`(/|%2[fF])([0-9+-]|%3[0-9]|%2[bBdD])+(/|%2[fF]|$)`)

func refersByPosition(value any) bool {
	switch v := value.(type) {
	case []any:
		return slices.ContainsFunc(v, refersByPosition)
	case map[string]any:
		for name, member := range v {
			text, _ := member.(string)
			isReference := name == "$ref" || name == "$dynamicRef" || name == "$recursiveRef"
			if isReference && listIndex().MatchString(text) || refersByPosition(member) {
				return true
			}
		}
	}
	return false
}

func (n normalizer) normalize(schema any) any {
	written, isObject := schema.(map[string]any)
	if schema == true {
		return map[string]any{}
	} else if !isObject {
		return schema
	}
	s := map[string]any{}
	for keyword, value := range written {
		if !n.saysNothing(keyword, value) {
			value = mapChildren(keyword, value, func(child any, _ ...string) any { return n.normalize(child) })
			s[keyword] = n.ordered(keyword, value)
		}
	}
	if labelsItsValues(written) {
		s["enum"] = written["enum"]
	}
	return s
}

// labelsItsValues reports whether a schema has a list such as `enumNames`, which goes with its `enum` by position.
func labelsItsValues(s map[string]any) bool {
	for name, value := range s {
		_, isList := value.([]any)
		if isList && name != "enum" && strings.Contains(strings.ToLower(name), "enum") {
			return true
		}
	}
	return false
}

// saysNothing reports whether a schema would be the same without a keyword.
func (n normalizer) saysNothing(keyword string, value any) bool {
	switch v := value.(type) {
	case string:
		return keyword == "description" && (v == "" || !n.keepsDescriptions)
	case bool:
		return !v &&
			slices.Contains([]string{"nullable", "uniqueItems", "deprecated", "readOnly", "writeOnly"}, keyword)
	case []any:
		return len(v) == 0 && keyword == "required"
	case map[string]any:
		return len(v) == 0 && ContentOf(keyword) == NamedSchemas
	}
	return false
}

// ordered sorts the value of a keyword in which order means nothing.
func (n normalizer) ordered(keyword string, value any) any {
	if value == true && ContentOf(keyword) == Schemas {
		return map[string]any{}
	}
	switch keyword {
	case "type":
		return sorted(asList(value))
	case "required":
		return sorted(value)
	case "allOf", "anyOf", "oneOf", "enum", "examples":
		if !n.isPositional {
			return sorted(value)
		}
	case "dependentRequired", "dependencies":
		if lists, ok := value.(map[string]any); ok {
			lists = maps.Clone(lists)
			for name, list := range lists {
				lists[name] = sorted(list)
			}
			return lists
		}
	}
	return value
}

// sorted returns a sorted copy of a list, and any other value as it is. Repeats stay, since `oneOf` counts them.
func sorted(value any) any {
	items, isList := value.([]any)
	if !isList {
		return value
	}
	byKey := map[string][]any{}
	for _, item := range items {
		key := string(strictjson.Canonical(item))
		byKey[key] = append(byKey[key], item)
	}
	result := []any{}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		result = append(result, byKey[key]...)
	}
	return result
}
