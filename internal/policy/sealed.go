package policy

import (
	"fmt"
	"strings"

	"github.com/tollbar/tollbar/internal/check/schema"
)

// maxSealedSchema bounds the values in a schema under a sealed policy, where a few references or aliases could
// otherwise double the work again and again.
const maxSealedSchema = 2000

func (p *Policy) compileSchema(document any, compile func(any) (*schema.Schema, error)) (*schema.Schema, error) {
	if !p.Sealed {
		return compile(document)
	}
	standard := schema.Standard(document) // where every reference is a $ref
	if roomAfter(standard, standard, maxSealedSchema) < 0 {
		return nil, fmt.Errorf("here a schema may have %d values once each $ref is written out, "+
			"so it cannot refer to itself", maxSealedSchema)
	}
	return compile(document)
}

// roomAfter counts the values in a part of a schema, and in what it refers to, until there is no room.
func roomAfter(root, part any, room int) int {
	room--
	if room < 0 {
		return room
	}
	switch part := part.(type) {
	case []any:
		for _, item := range part {
			room = roomAfter(root, item, room)
		}
	case map[string]any:
		for key, member := range part {
			if reference, isText := member.(string); isText && key == "$ref" {
				member = pointedAt(root, reference)
			}
			room = roomAfter(root, member, room)
		}
	}
	return room
}

// pointedAt follows a reference such as #/$defs/name.
// One of another form gives nil, and only the validator's time limit bounds it.
func pointedAt(root any, reference string) any {
	start, path, hasPath := strings.Cut(reference, "/")
	if start != "#" {
		return nil
	} else if !hasPath {
		return root
	}
	for name := range strings.SplitSeq(path, "/") {
		members, _ := root.(map[string]any)
		root = members[name]
	}
	return root
}
