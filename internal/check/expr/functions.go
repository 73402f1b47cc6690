package expr

import (
	"maps"
	"slices"
	"unicode"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// library declares what a policy has beyond CEL's own library.
func library() []cel.EnvOption {
	dyn, text, list := cel.DynType, cel.StringType, cel.ListType(cel.DynType)
	same := cel.TypeParamType("T")
	unary := func(name string, in, out *cel.Type, f func(ref.Val) ref.Val) cel.EnvOption {
		return cel.Function(name, cel.Overload(name+"_1", []*cel.Type{in}, out), cel.SingletonUnaryBinding(f))
	}
	// The table `operations` has its code.
	operation := func(name string, out *cel.Type, in ...*cel.Type) cel.EnvOption {
		return cel.Function(name, cel.Overload(name+"_operation", in, out))
	}
	inScope := func(name string, out *cel.Type, f func(*Scope, string, string) (any, error)) cel.EnvOption {
		return cel.Function(name,
			cel.Overload(name+"_3", []*cel.Type{dyn, dyn, dyn}, out, cel.FunctionBinding(withScope(name, f))))
	}
	return []cel.EnvOption{
		unary(numberFunc, dyn, dyn, toNumber),
		unary(keyFunc, dyn, text, toKey),
		unary(ownKeysFunc, dyn, dyn, ownKeys),
		cel.Function(mapFunc,
			cel.Overload("@map_3", []*cel.Type{same, dyn, dyn}, same, cel.FunctionBinding(newBuiltMap))),
		cel.Function(loopKeysFunc,
			cel.Overload("@loopKeys_2", []*cel.Type{same, dyn}, same, cel.BinaryBinding(checkLoopKeys))),
		cel.Function(nameFunc,
			cel.Overload("@name_3", []*cel.Type{same, dyn, dyn}, same, cel.FunctionBinding(markAnonymous))),
		cel.Function(neededNameFunc,
			cel.Overload("@neededName_3", []*cel.Type{same, dyn, dyn}, same, cel.FunctionBinding(needName))),
		cel.Function(useFunc, cel.Overload("@use_1", []*cel.Type{same}, same)),
		operation("sum", dyn, list),
		operation("min", dyn, list),
		operation("max", dyn, list),
		operation("glob", cel.BoolType, text, text),
		unary("iban", text, text, onText("an IBAN", iban)),
		unary("validIban", text, cel.BoolType, onText("an IBAN", validIban)),
		unary("email", text, dyn, onText("an address", email)),
		unary("url", text, dyn, onText("a URL", url)),
		operation("urls", list, text),
		operation("field", list, dyn, text),
		inScope("path", text, (*Scope).path),
		inScope("within", cel.BoolType, (*Scope).within),
		inScope("disposable", cel.BoolType, (*Scope).disposable),
		inScope("shell", dyn, (*Scope).shell),
		inScope("sql", list, (*Scope).sql),
		cel.Function("concerns", cel.Overload("concerns_2", []*cel.Type{dyn, list}, list, cel.BinaryBinding(concerns))),
		cel.Function("origin", cel.Overload("origin_2", []*cel.Type{dyn, dyn}, text, cel.BinaryBinding(originOf))),
		cel.Function("trusted",
			cel.Overload("trusted_3", []*cel.Type{dyn, dyn, text}, cel.BoolType, cel.FunctionBinding(trusted))),
		cel.Function("marked",
			cel.Overload("marked_3", []*cel.Type{dyn, text, list}, cel.BoolType, cel.FunctionBinding(marked))),
		cel.Function("called",
			cel.MemberOverload("session_called", []*cel.Type{dyn, text}, cel.IntType, cel.BinaryBinding(called))),
	}
}

func hasFunction(name string) bool { return environment().HasFunction(name) }

func functionNames() []string {
	env := environment()
	names := slices.Collect(maps.Keys(env.Functions()))
	for _, macro := range env.Macros() {
		names = append(names, macro.Function())
	}
	return slices.DeleteFunc(names, func(name string) bool { return !unicode.IsLetter(rune(name[0])) })
}

func toNumber(v ref.Val) ref.Val {
	v = scalar(v)
	if text, ok := v.(types.String); ok {
		return parseNumber(string(text))
	}
	if r := toRat(v); r != nil {
		return fromRat(r)
	}
	return types.NewErr("cannot make a number of %s", kind(v))
}

func toKey(v ref.Val) ref.Val {
	key, err := keyOf(v)
	if err != nil {
		return types.WrapErr(err)
	}
	return types.String(key)
}

// meteredElements is elements, and charges for each as it is read, since that parses a number.
func meteredElements(b *Budget, list ref.Val) (items []ref.Val, failed ref.Val) {
	failed = eachElement(list, func(item ref.Val) {
		b.spend(scalarWeight(item))
		b.allocate(itemBytes + 8*words(item))
		items = append(items, item)
	})
	return items, failed
}

func sum(b *Budget, list, _ ref.Val) ref.Val {
	items, failed := meteredElements(b, list)
	if failed != nil {
		return failed
	}
	return sumOf(b, items)
}

// sumOf adds up each half of a long list apart. A running total of unlike fractions would be large at every addition.
func sumOf(b *Budget, items []ref.Val) ref.Val {
	const short = 16
	if half := len(items) / 2; len(items) > short {
		items = []ref.Val{sumOf(b, items[:half]), sumOf(b, items[half:])}
	}
	var total ref.Val = types.IntZero
	for _, item := range items {
		if types.IsError(item) {
			return item
		}
		total = add(b, total, item)
		if types.IsError(total) {
			break
		}
	}
	return total
}

// extreme returns min for -1 and max for +1.
func extreme(direction int) operator {
	return func(b *Budget, list, _ ref.Val) ref.Val {
		items, failed := meteredElements(b, list)
		if failed != nil {
			return failed
		}
		if len(items) == 0 {
			return types.NewErr("an empty list has no min or max")
		}
		best := items[0]
		for _, item := range items {
			order, failed := compare(b, item, best)
			if failed != nil {
				return failed
			}
			if order == direction {
				best = item
			}
		}
		return best
	}
}

func called(receiver, pattern ref.Val) ref.Val {
	if v, ok := receiver.(*view); ok {
		if s, ok := v.source.(session); ok {
			s.budget().spend(lookupSteps + length(pattern))
			count, err := s.Inputs.Called(string(pattern.(types.String)))
			if err != nil {
				return types.WrapErr(err)
			}
			return types.Int(count)
		}
	}
	return types.NewErr("only session has called()")
}
