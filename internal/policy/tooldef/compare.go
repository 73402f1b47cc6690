package tooldef

import (
	"maps"
	"slices"

	"github.com/tollbar/tollbar/internal/check/schema"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// meaning holds a digest of what each part of a definition means.
type meaning map[string]string

// defaultHints are what MCP takes for an annotation that is left out.
var defaultHints = map[string]any{
	"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": true,
}

// Meanings returns the Parts in a form that does not depend on how they are spelled. A nil Definition has none.
func (d *Definition) Meanings() map[string]any {
	if d == nil {
		return nil
	}
	return d.meaningsBy(schema.Meaning)
}

func (d *Definition) meaningsWithoutDescriptions() map[string]any {
	parts := d.meaningsBy(schema.MeaningWithoutDescriptions)
	delete(parts, "description")
	return parts
}

func (d *Definition) meaningsBy(meaningOf func(document any) any) map[string]any {
	parts := maps.Clone(d.Parts)
	for _, key := range append([]string{"inputSchema", "outputSchema"}, responseKeys...) {
		if parts[key] != nil {
			parts[key] = meaningOf(parts[key])
		}
	}
	if input, ok := parts["inputSchema"].(map[string]any); ok && takesNothing(input) {
		delete(parts, "inputSchema")
	}
	if hints, ok := parts["annotations"].(map[string]any); ok {
		hints = maps.Clone(hints)
		maps.DeleteFunc(hints, func(name string, value any) bool { return value == nil || value == defaultHints[name] })
		parts["annotations"] = hints
		if len(hints) == 0 {
			delete(parts, "annotations")
		}
	}
	return parts
}

// takesNothing reports whether the meaning of an input schema is that of having none.
func takesNothing(input map[string]any) bool {
	return len(input) == 0 || string(strictjson.Encode(input)) == `{"type":["object"]}`
}

func digestEach(parts map[string]any) meaning {
	digests := meaning{}
	for name, part := range parts {
		digests[name] = strictjson.Digest(part)
	}
	return digests
}

// Covers reports whether offered means the same as the tool that d pins.
func (d *Definition) Covers(offered *Definition) bool {
	if d == nil {
		return false
	}
	return d.Digest() == offered.Digest() || d.agrees(offered, d.meaning(), offered.meaning())
}

// CoversAllButDescriptions is Covers, but lets any description differ, in the schemas too.
func (d *Definition) CoversAllButDescriptions(offered *Definition) bool {
	return d != nil && d.agrees(offered, d.undescribed(), offered.undescribed())
}

// agrees compares the parts that both forms have. Only MCP's has a title, annotations and an output schema, and
// only the others have examples and a response. Within one form, every part counts.
func (d *Definition) agrees(offered *Definition, ours, theirs meaning) bool {
	if d.IsMCP == offered.IsMCP {
		return maps.Equal(ours, theirs)
	}
	hasMCPParts := slices.ContainsFunc(mcpOnlyKeys, func(key string) bool { return offered.Parts[key] != nil })
	compared := []string{"description", "inputSchema"}
	if d.IsMCP && hasMCPParts {
		compared = append(compared, mcpOnlyKeys...)
	}
	return !slices.ContainsFunc(compared, func(part string) bool { return ours[part] != theirs[part] })
}

// Same reports whether two definitions mean the same, whichever of them is taken for the pin. Either may be nil.
func Same(a, b *Definition) bool {
	if a == nil || b == nil || a.Name != b.Name {
		return false
	}
	return a.Digest() == b.Digest() || maps.Equal(a.meaning(), b.meaning())
}
