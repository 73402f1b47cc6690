package expr

import (
	"reflect"
	"slices"
	"unicode/utf8"
	"unsafe"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Many tools read JSON keys in any case, so a rule that looks for `force` must not pass over `Force`. Each list and
// map in the arguments carries its location, and so the check follows the value through any let, loop or function.

// location is where a list or a map stands in a call's arguments. It is also the adapter of a list's items.
type location struct {
	scope  *Scope
	parent *location // nil for the arguments themselves
	key    *string   // nil for an item of a list
}

// NativeToValue is fromJSON for the value at this location.
func (at *location) NativeToValue(value any) ref.Val {
	switch v := value.(type) {
	case []any:
		return types.NewDynamicList(&location{scope: at.scope, parent: at}, v)
	case map[string]any:
		return &view{source: object(v), at: at}
	}
	return fromJSON(value)
}

func (at *location) member(key string) *location { return &location{at.scope, at, &key} }

func (at *location) path() (keys []*string) {
	for ; at.parent != nil; at = at.parent {
		keys = append(keys, at.key)
	}
	slices.Reverse(keys)
	return keys
}

// checkCase returns an error value if a map in the arguments has a key that differs from name only by case.
// A key that the schema or the running expression spells too is a key of its own, as grep's -c and -C are.
func (at *location) checkCase(members object, name string) ref.Val {
	for _, key := range at.scope.otherCases(members, name) {
		if !at.scope.running.Fields[key] && !at.isDeclared(key) {
			return caseError(key, name)
		}
	}
	return nil
}

func caseError(key, name string) ref.Val {
	return types.NewErr("the key %.80q differs from %.80q only by case", key, name)
}

// maxScannedKeys is the size above which a map's keys are indexed, so that a loop of lookups stays linear.
const maxScannedKeys = 16

// otherCases returns the keys of a map that differ from name only by case.
func (s *Scope) otherCases(members object, name string) (keys []string) {
	folded := strictjson.Fold(name)
	if len(members) <= maxScannedKeys {
		for key := range members {
			if key == name || len(key) > utf8.UTFMax*len(name) { // one that is too long to match is not worth folding
				continue
			}
			if strictjson.Fold(key) == folded {
				keys = append(keys, key)
			}
		}
		return keys
	}
	identity := reflect.ValueOf(members).UnsafePointer()
	if s.folded == nil {
		s.folded = map[unsafe.Pointer]map[string][]string{}
	}
	if s.folded[identity] == nil {
		index := make(map[string][]string, len(members))
		for key := range members {
			form := strictjson.Fold(key)
			index[form] = append(index[form], key)
		}
		s.folded[identity] = index
	}
	for _, key := range s.folded[identity][folded] {
		if key != name {
			keys = append(keys, key)
		}
	}
	return keys
}

// ownKeys returns a map without the check of case, for a lookup by a key that came from that map.
func ownKeys(m ref.Val) ref.Val {
	v, ok := m.(*view)
	if !ok {
		return m
	}
	unchecked := *v
	unchecked.anyCase = true
	return &unchecked
}

// checkLoopKeys returns the range of a loop that compares its variable with names, or an error value if the range
// is a map in the arguments that has one of those names in another case. The names are as comparedWith gives them.
func checkLoopKeys(loopRange, names ref.Val) ref.Val {
	v, ok := loopRange.(*view)
	if !ok || v.at == nil {
		return loopRange
	}
	var wanted []string
	items, _ := elements(names)
	for _, item := range items {
		if let, ok := item.(traits.Lister); ok {
			item = lets{v.at.scope}.find(string(let.Get(types.IntZero).(types.String)))
		}
		b := v.at.scope.budget()
		b.spend(weight(item, b.stepsLeft()))
		wanted = append(wanted, texts(item)...)
	}
	for _, name := range wanted {
		v.at.scope.budget().spend(1 + int64(len(name))/8)
		for _, key := range v.at.scope.otherCases(v.source.(object), name) {
			if !slices.Contains(wanted, key) && !v.at.isDeclared(key) {
				return caseError(key, name)
			}
		}
	}
	return loopRange
}

func (at *location) isDeclared(key string) bool {
	declared := at.scope.Declared
	return declared != nil && declared.Spells(at.member(key).path())
}

// texts returns a text, the texts in a list at any depth, or a map's keys.
func texts(v ref.Val) (all []string) {
	switch v := v.(type) {
	case types.String:
		return []string{string(v)}
	case *view: // a fact may not be listable, and another part of the arguments is not the policy's word
	case traits.Iterable:
		for it := v.Iterator(); it.HasNext() == types.True; {
			all = append(all, texts(it.Next())...)
		}
	}
	return all
}
