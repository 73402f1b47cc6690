package schema

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

type nodes = []*jsonschema.Schema

// subschemas picks the schemas out of keywords that may hold other things.
func subschemas(keywords ...any) (found nodes) {
	for _, keyword := range keywords {
		switch k := keyword.(type) {
		case *jsonschema.Schema:
			if k != nil {
				found = append(found, k)
			}
		case nodes:
			found = append(found, k...)
		}
	}
	return found
}

// siblings returns the subschemas that describe the same value as node.
// That leaves out `not`, which describes what the value is not.
func siblings(node *jsonschema.Schema) nodes {
	found := subschemas(node.Ref, node.RecursiveRef, node.AllOf, node.AnyOf, node.OneOf, node.If, node.Then, node.Else)
	if node.DynamicRef != nil {
		found = append(found, node.DynamicRef.Ref)
	}
	found = slices.AppendSeq(found, maps.Values(node.DependentSchemas))
	return append(found, subschemas(slices.Collect(maps.Values(node.Dependencies))...)...)
}

func itemSchemas(node *jsonschema.Schema) nodes {
	return subschemas(node.Items, node.Items2020, node.PrefixItems, node.AdditionalItems,
		node.UnevaluatedItems, node.Contains)
}

// unnamedSchemas returns the subschemas for members that `properties` does not name.
func unnamedSchemas(node *jsonschema.Schema) nodes {
	return slices.AppendSeq(subschemas(node.AdditionalProperties, node.UnevaluatedProperties),
		maps.Values(node.PatternProperties))
}

func children(node *jsonschema.Schema) nodes {
	all := slices.Concat(siblings(node), itemSchemas(node), unnamedSchemas(node), subschemas(node.Not))
	all = append(all, subschemas(node.PropertyNames, node.ContentSchema)...)
	return slices.AppendSeq(all, maps.Values(node.Properties))
}

// withSiblings follows references and combinators from each root.
func withSiblings(roots nodes) nodes { return reachable(roots, siblings) }

// reachable returns the roots and each schema that next leads to, once.
func reachable(roots nodes, next func(*jsonschema.Schema) nodes) (all nodes) {
	seen := map[*jsonschema.Schema]bool{}
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		if node := queue[0]; !seen[node] {
			seen[node] = true
			all, queue = append(all, node), append(queue, next(node)...)
		}
	}
	return all
}

// allowsUnnamed reports whether node itself says that further members are welcome.
func allowsUnnamed(node *jsonschema.Schema) bool {
	if allowed, ok := node.AdditionalProperties.(bool); ok && allowed {
		return true
	}
	return slices.ContainsFunc(subschemas(node.AdditionalProperties, node.UnevaluatedProperties),
		func(s *jsonschema.Schema) bool {
			return s.Bool == nil || *s.Bool
		})
}
