package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// adapter shows JSON values to CEL without copying them.
type adapter struct{}

func (adapter) NativeToValue(value any) ref.Val { return fromJSON(value) }

func fromJSON(value any) ref.Val {
	switch v := value.(type) {
	case nil:
		return types.NullValue
	case bool:
		return types.Bool(v)
	case string:
		return types.String(v)
	case json.Number:
		return parseNumber(string(v))
	case []any:
		return types.NewDynamicList(adapter{}, value)
	case map[string]any:
		return &view{source: object(v)}
	case ref.Val:
		return v
	case error:
		return types.WrapErr(v)
	}
	return types.NewErr("%T is not a JSON value", value)
}

func toJSON(value ref.Val) (any, error) {
	switch v := value.(type) {
	case *types.Err:
		return nil, v
	case types.Null:
		return nil, nil
	case types.Bool:
		return bool(v), nil
	case types.String:
		return string(v), nil
	case anonymous:
		return "", nil
	case types.Int:
		return json.Number(strconv.FormatInt(int64(v), 10)), nil
	case types.Uint, decimal:
		return json.Number(number.Format(toRat(v))), nil
	case types.Timestamp:
		return v.UTC().Format(time.RFC3339Nano), nil
	case types.Duration:
		return v.Duration.String(), nil
	case *types.Optional:
		if !v.HasValue() {
			return nil, nil
		}
		return toJSON(v.GetValue())
	case traits.Lister:
		return listToJSON(v)
	case traits.Mapper:
		return mapToJSON(v)
	}
	return nil, fmt.Errorf("%s has no JSON form", kind(value))
}

func listToJSON(list traits.Lister) (any, error) {
	items := []any{}
	for it := list.Iterator(); it.HasNext() == types.True; {
		item, err := toJSON(it.Next())
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

func mapToJSON(m traits.Mapper) (any, error) {
	if v, ok := m.(*view); ok {
		if plain, ok := v.source.(object); ok {
			return map[string]any(plain), nil
		}
	}
	if failed, ok := m.Size().(*types.Err); ok {
		return nil, failed
	}
	members := map[string]any{}
	for it := m.Iterator(); it.HasNext() == types.True; {
		key := it.Next()
		name, err := keyOf(key)
		if err != nil {
			return nil, err
		}
		if members[name], err = toJSON(m.Get(key)); err != nil {
			return nil, err
		}
	}
	return members, nil
}

// keyOf returns the text by which a fact is found. Files and URLs have only
// text for keys, so 7 and "7" are the same key.
func keyOf(v ref.Val) (string, error) {
	value, err := toJSON(scalar(v))
	if err != nil {
		return "", err
	}
	switch key := value.(type) {
	case string:
		return key, nil
	case nil, map[string]any:
		return "", fmt.Errorf("%s cannot be a key", kind(v))
	}
	return string(strictjson.Canonical(value)), nil
}

const optionalKind = "an optional"

func kind(v ref.Val) string {
	switch v.(type) {
	case types.Null:
		return "null"
	case types.String, anonymous:
		return "text"
	case types.Int, types.Uint, decimal:
		return "a number"
	case types.Bool:
		return "a boolean"
	case types.Timestamp:
		return "a timestamp"
	case types.Duration:
		return "a duration"
	case *types.Optional:
		return optionalKind
	case traits.Lister:
		return "a list"
	case traits.Mapper:
		return "a map"
	}
	return "a " + v.Type().TypeName()
}

// elements returns the items of a list, or an error value.
func elements(v ref.Val) (items []ref.Val, failed ref.Val) {
	failed = eachElement(v, func(item ref.Val) { items = append(items, item) })
	return items, failed
}

// eachElement visits the items of a list. For a value of another kind it returns an error value.
func eachElement(v ref.Val, visit func(ref.Val)) (failed ref.Val) {
	list, ok := v.(traits.Lister)
	if !ok {
		return types.NewErr("expected a list, not %s", kind(v))
	}
	for it := list.Iterator(); it.HasNext() == types.True; {
		visit(it.Next())
	}
	return nil
}

// source is what stands behind a view.
type source interface {
	find(key string) ref.Val // nil when absent
	keys() ([]string, error)
}

type object map[string]any

func (o object) keys() ([]string, error) { return slices.Sorted(maps.Keys(o)), nil }

func (o object) find(key string) ref.Val {
	if value, ok := o[key]; ok {
		return fromJSON(value)
	}
	return nil
}

// view is a CEL map with text keys, read on demand and iterated in key order.
type view struct {
	source source
	only   ref.Val   // the value of a row that has one column
	at     *location // set for a map in the call's arguments, whose source is an object

	isRow   bool
	anyCase bool // keys that differ only by case are not looked for
}

// scalar returns the value of a row that has one column, as in facts.owner[id] == caller.user, or else v itself.
func scalar(v ref.Val) ref.Val {
	if row, ok := v.(*view); ok && row.only != nil {
		return row.only
	}
	return v
}

func (v *view) Type() ref.Type { return types.MapType }
func (v *view) Value() any     { return v.source }

// Find looks a key up for an expression. A failure is an error value that was not found.
func (v *view) Find(key ref.Val) (ref.Val, bool) {
	if _, isFact := v.source.(*factTable); isFact {
		key = toKey(key)
	}
	switch key := scalar(key).(type) {
	case types.String:
		value := v.find(string(key))
		return value, value != nil && !types.IsError(value)
	case types.Null:
		return nil, false
	case *types.Err:
		return key, false
	}
	return mismatched("compare", key, types.String("")), false
}

func (v *view) find(name string) ref.Val {
	if v.isRow {
		return findColumn(v.source.(object), name)
	}
	if v.at == nil {
		return v.source.find(name)
	}
	members := v.source.(object)
	if !v.anyCase {
		if failed := v.at.checkCase(members, name); failed != nil {
			return failed
		}
	}
	value, ok := members[name]
	if !ok {
		return nil
	}
	switch value.(type) {
	case []any, map[string]any:
		return v.at.member(name).NativeToValue(value)
	}
	return fromJSON(value) // which needs no location
}

// Get returns the value of one of the map's own keys, for a loop.
func (v *view) Get(key ref.Val) ref.Val {
	if value, _ := ownKeys(v).(*view).Find(key); value != nil {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (v *view) Contains(key ref.Val) ref.Val { return presence(v.Find(key)) }

// presence turns what Find returns into true, false or an error value.
func presence(value ref.Val, found bool) ref.Val {
	if value != nil && !found {
		return value
	}
	return types.Bool(found)
}

func (v *view) Size() ref.Val {
	if plain, ok := v.source.(object); ok {
		return types.Int(len(plain))
	}
	keys, err := v.source.keys()
	if err != nil {
		return types.WrapErr(err)
	}
	return types.Int(len(keys))
}

// Iterator goes through the keys in order. If they cannot be listed it panics, which CEL turns into an error of the
// whole expression; an empty loop would make all() hold. Where only some keys are known, the error is one more item, so
// that exists() and all() hold or fail only if the known keys settle it.
func (v *view) Iterator() traits.Iterator {
	keys, err := v.source.keys()
	if err == nil {
		return types.NewStringList(adapter{}, keys).Iterator()
	}
	if len(keys) == 0 {
		panic(interpreter.EvalCancelledError{Message: err.Error()})
	}
	return types.NewDynamicList(adapter{}, append(strictjson.List(keys), types.WrapErr(err))).Iterator()
}

func (v *view) Equal(other ref.Val) ref.Val { return types.Bool(equal(v, other) == types.True) }

func (v *view) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New("a map cannot be used here")
}

func (v *view) ConvertToType(to ref.Type) ref.Val {
	switch to {
	case types.TypeType:
		return types.MapType
	case types.MapType:
		return v
	}
	return types.NewErr("cannot turn a map into %s", to.TypeName())
}
