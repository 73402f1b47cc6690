package schema

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// keysPerSchema is the room that a tool has for shapes, for each of its subschemas. The sets of a schema can be
// exponentially many, so further shapes are made for each use.
const keysPerSchema = 16

// shape holds the keys that schemas declare at one place in a value.
type shape struct {
	members map[string]*place
	folded  map[string]string
	unnamed *place
	items   *place
}

// place is a member or an item. Its shape is made on first use, because a schema may refer to itself.
type place struct {
	own, shared nodes // the schemas that describe it
	kept        atomic.Pointer[shape]
}

// shapes holds one shape for each set of schemas, so that a recursive schema has a few, whatever paths callers take.
type shapes struct {
	mu    sync.Mutex
	known map[string]*shape
	room  int // for more keys and subschemas
}

// at returns the shape of a place, or nil if no schema describes it.
func (all *shapes) at(p *place) *shape {
	kept := p.kept.Load()
	if kept != nil || len(p.own)+len(p.shared) == 0 {
		return kept
	}
	described := withSiblings(slices.Concat(p.own, p.shared))
	key := setKey(described)
	all.mu.Lock()
	kept = all.known[key]
	all.mu.Unlock()
	if kept != nil {
		p.kept.Store(kept)
		return kept
	}

	s, keys := newShape(described)
	all.mu.Lock()
	defer all.mu.Unlock()
	if keys <= all.room {
		all.room -= keys
		all.known[key] = s
		p.kept.Store(s)
	}
	return s
}

// setKey returns a text that is the same for the same schemas in any order.
func setKey(set nodes) string {
	addresses := make([]string, len(set))
	for i, node := range set {
		addresses[i] = fmt.Sprintf("%p", node)
	}
	slices.Sort(addresses)
	return strings.Join(addresses, "")
}

// newShape returns the shape of a value that the schemas describe, and how many keys and subschemas that holds.
func newShape(described nodes) (s *shape, keys int) {
	named := map[string]nodes{}
	var unnamed, items nodes
	for _, node := range described {
		for _, name := range node.Required {
			named[name] = slices.Clip(named[name]) // being required declares it
		}
		for name, member := range node.Properties {
			named[name] = append(named[name], member)
		}
		unnamed, items = append(unnamed, unnamedSchemas(node)...), append(items, itemSchemas(node)...)
		keys += 1 + len(node.Required) + len(node.Properties)
	}
	s = &shape{
		members: map[string]*place{}, folded: map[string]string{}, unnamed: &place{own: unnamed}, items: &place{
			own: items,
		},
	}
	for name, members := range named {
		s.members[name] = &place{own: members, shared: unnamed}
		s.folded[strictjson.Fold(name)] = name
	}
	return s, keys + len(unnamed) + len(items)
}

// checkCase returns an error if a key in the value differs only by case from one that its shape has.
func (all *shapes) checkCase(s *shape, value any, d deadline) error {
	if s == nil {
		return nil
	}
	d.check()
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			if err := all.checkCaseAt(s.items, item, d); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, member := range v {
			inside, ok := s.members[key]
			if !ok {
				if name, ok := s.folded[strictjson.Fold(key)]; ok {
					return caseError(key, name)
				}
				inside = s.unnamed
			}
			if err := all.checkCaseAt(inside, member, d); err != nil {
				return err
			}
		}
	}
	return nil
}

func (all *shapes) checkCaseAt(p *place, value any, d deadline) error {
	if membersOf(value) == 0 {
		return nil
	}
	return all.checkCase(all.at(p), value, d)
}
