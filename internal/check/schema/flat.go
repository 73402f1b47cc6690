package schema

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// maxFlat bounds the subschemas of a flat schema, since each validator copies them all.
const maxFlat = 64

// isFlat reports whether a schema is small, and has subschemas only under `properties`. Many tools' schemas are so.
// Each of those subschemas is applied at most once, to a member of its own, so they need no guards to bound the work.
func isFlat(root *jsonschema.Schema) bool {
	all := reachable(nodes{root}, children)
	for _, node := range all {
		if len(children(node)) != len(node.Properties) {
			return false
		}
	}
	return len(all) <= maxFlat
}

// unguarded returns a copy of a flat schema that has no guards, which cost more than most subschemas do. Its costly
// keywords still keep to the deadline.
func (v *validator) unguarded(node *jsonschema.Schema) *jsonschema.Schema {
	s := new(*node)
	s.Properties = mapValues(s.Properties, v.unguarded)
	v.boundKeywords(s)
	screenRange(s)
	if isPlainString(s) {
		s.DraftVersion = 6 // it means the same there, and in later drafts the library copies each string
	}
	return s
}

// isPlainString reports whether a schema takes only strings, and says nothing of what they encode.
func isPlainString(s *jsonschema.Schema) bool {
	return s.Types != nil && slices.Equal(s.Types.ToStrings(), []string{"string"}) &&
		s.ContentEncoding == nil && s.ContentMediaType == nil
}

// fitsFlat reports whether a value fits the flat schema that the validator is for.
func (v *validator) fitsFlat(root *jsonschema.Schema, value any, d deadline) bool {
	d.check()
	v.progress = progress{deadline: d}
	if v.flat == nil {
		v.flat = v.unguarded(root)
	}
	return v.flat.Validate(value) == nil
}
