package schema

import (
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// never is the schema `false`.
var never = &jsonschema.Schema{Bool: new(false)}

// blank is a schema with no keywords. It comes from the compiler, since dynamic references read its private fields.
var blank = sync.OnceValue(func() jsonschema.Schema {
	compiler := jsonschema.NewCompiler()
	_ = compiler.AddResource(location, true) // MustCompile would report a failure
	s := *compiler.MustCompile(location)
	s.Bool = nil
	return s
})

// blankAt returns a schema with no keywords, which stands where node does.
func blankAt(node *jsonschema.Schema) *jsonschema.Schema {
	s := blank()
	s.Location, s.DynamicAnchor, s.RecursiveAnchor = node.Location, node.DynamicAnchor, node.RecursiveAnchor
	return &s
}

// guardOf returns the schema that stands in for a subschema, and leads to it through a guard.
func (v *validator) guardOf(e edge) *jsonschema.Schema {
	if e.node == nil {
		return nil
	}
	if v.guards[e] == nil {
		v.guards[e] = blankAt(e.node)
		v.guards[e].Extensions = []jsonschema.SchemaExt{&guard{edge: e, owner: v}}
	}
	return v.guards[e]
}

// bodyOf returns the validator's own copy of a subschema. It is made on first use, so a call pays only for the part
// of a schema that it reaches.
func (v *validator) bodyOf(node *jsonschema.Schema) *jsonschema.Schema {
	if v.bodies[node] == nil {
		v.bodies[node] = new(*node)
		v.instrument(v.bodies[node])
	}
	return v.bodies[node]
}

// instrument puts guards in front of a schema's subschemas, and has its costly keywords keep to the deadline. It sets
// the schema's fields, but changes nothing that they point to.
func (v *validator) instrument(s *jsonschema.Schema) {
	var self, member guarder
	self = func(node *jsonschema.Schema) *jsonschema.Schema { return v.guardOf(edge{node, false}) }
	member = func(node *jsonschema.Schema) *jsonschema.Schema { return v.guardOf(edge{node, true}) }

	s.Ref, s.RecursiveRef, s.Not = self(s.Ref), self(s.RecursiveRef), self(s.Not)
	s.If, s.Then, s.Else = self(s.If), self(s.Then), self(s.Else)
	s.AllOf, s.AnyOf, s.OneOf = self.list(s.AllOf), self.list(s.AnyOf), self.list(s.OneOf)
	s.DependentSchemas, s.Dependencies = mapValues(s.DependentSchemas, self), mapValues(s.Dependencies, self.mixed)
	if s.DynamicRef != nil {
		s.DynamicRef = &jsonschema.DynamicRef{Ref: self(s.DynamicRef.Ref), Anchor: s.DynamicRef.Anchor}
	}

	s.Properties, s.PropertyNames = mapValues(s.Properties, member), member(s.PropertyNames)
	s.AdditionalProperties, s.UnevaluatedProperties = member.mixed(s.AdditionalProperties),
		member(s.UnevaluatedProperties)
	s.Items, s.AdditionalItems = member.mixed(s.Items), member.mixed(s.AdditionalItems)
	s.PrefixItems, s.Items2020 = member.list(s.PrefixItems), member(s.Items2020)
	s.Contains, s.UnevaluatedItems, s.ContentSchema = member(s.Contains), member(s.UnevaluatedItems),
		member(s.ContentSchema)

	patterns := s.PatternProperties
	s.PatternProperties = map[jsonschema.Regexp]*jsonschema.Schema{}
	for re, node := range patterns {
		s.PatternProperties[until(&v.deadline, re)] = member(node)
	}
	v.boundKeywords(s)
}

// boundKeywords has the costly keywords of a schema's copy keep to the deadline.
func (v *validator) boundKeywords(s *jsonschema.Schema) {
	if s.Pattern != nil {
		s.Pattern = until(&v.deadline, s.Pattern)
	}
	if s.Format != nil && s.Format.Name == "regex" {
		s.Format = regexFormat(&v.deadline)
	}
	if s.Enum != nil {
		s.Enum, s.Format = nil, v.enumFormat(s.Enum.Values, s.Format)
	}
	if s.UniqueItems {
		s.UniqueItems, s.Extensions = false, []jsonschema.SchemaExt{uniqueItems{v}}
	}
}

// guarder returns the stand-in for a subschema.
type guarder func(*jsonschema.Schema) *jsonschema.Schema

func (g guarder) list(all nodes) (guarded nodes) {
	for _, node := range all {
		guarded = append(guarded, g(node))
	}
	return guarded
}

// mixed guards the schemas in a keyword that may hold other things.
func (g guarder) mixed(keyword any) any {
	switch k := keyword.(type) {
	case *jsonschema.Schema:
		return g(k)
	case nodes:
		return g.list(k)
	}
	return keyword
}

func mapValues[V any](all map[string]V, change func(V) V) map[string]V {
	changed := make(map[string]V, len(all))
	for name, value := range all {
		changed[name] = change(value)
	}
	return changed
}
