package expr

import (
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/tollbar/tollbar/internal/glob"
)

// library declares what a policy has beyond CEL's own library.
func library() []cel.EnvOption {
	dyn, text, list := cel.DynType, cel.StringType, cel.ListType(cel.DynType)
	unary := func(name string, in, out *cel.Type, f func(ref.Val) ref.Val) cel.EnvOption {
		return cel.Function(name, cel.Overload(name+"_1", []*cel.Type{in}, out), cel.SingletonUnaryBinding(f))
	}
	return []cel.EnvOption{
		unary(numberFunc, dyn, dyn, toNumber),
		unary(keyFunc, dyn, text, toKey),
		unary("sum", list, dyn, sum),
		unary("min", list, dyn, extreme(-1)),
		unary("max", list, dyn, extreme(+1)),
		unary("iban", text, text, iban),
		unary("validIban", text, cel.BoolType, validIban),
		cel.Function("glob", cel.Overload("glob_2", []*cel.Type{text, text}, cel.BoolType,
			cel.BinaryBinding(func(s, pattern ref.Val) ref.Val {
				return types.Bool(glob.Match(string(pattern.(types.String)), string(s.(types.String))))
			}))),
		cel.Function("called", cel.MemberOverload("session_called", []*cel.Type{dyn, text}, cel.IntType, cel.BinaryBinding(called))),
	}
}

func hasFunction(name string) bool {
	env, _ := environment() // Compile has checked the error
	return env.HasFunction(name)
}

func functionNames() []string {
	env, _ := environment()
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

func sum(list ref.Val) ref.Val {
	items, failed := elements(list)
	if failed != nil {
		return failed
	}
	var total ref.Val = types.IntZero
	for _, item := range items {
		if total = add(total, item); types.IsError(total) {
			break
		}
	}
	return total
}

// extreme returns min for -1 and max for +1.
func extreme(direction int) func(ref.Val) ref.Val {
	return func(list ref.Val) ref.Val {
		items, failed := elements(list)
		if failed != nil {
			return failed
		}
		if len(items) == 0 {
			return types.NewErr("an empty list has no min or max")
		}
		best := items[0]
		for _, item := range items {
			order, failed := compare(item, best)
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
			count, err := s.World.Called(string(pattern.(types.String)))
			if err != nil {
				return types.WrapErr(err)
			}
			return types.Int(count)
		}
	}
	return types.NewErr("only session has called()")
}

// iban drops spaces and hyphens and raises the case. It leaves the check
// digits to validIban.
func iban(v ref.Val) ref.Val {
	text, ok := scalar(v).(types.String)
	if !ok {
		return types.NewErr("an IBAN is text, not %s", kind(v))
	}
	normal := strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r) || r == '-':
			return -1
		case 'a' <= r && r <= 'z': // not ToUpper, which would make an S of ſ
			return r - 'a' + 'A'
		}
		return r
	}, string(text))
	const letters, digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123456789"
	if len(normal) < 5 || len(normal) > 34 || strings.Trim(normal[:2], letters) != "" ||
		strings.Trim(normal[2:4], digits) != "" || strings.Trim(normal, letters+digits) != "" {
		return types.NewErr("that is not an IBAN, which is two letters, two digits, and up to 30 letters or digits")
	}
	return types.String(normal)
}

// validIban applies ISO 7064 MOD 97-10.
func validIban(v ref.Val) ref.Val {
	parsed := iban(v)
	normal, ok := parsed.(types.String)
	if !ok {
		return parsed
	}
	var digits strings.Builder
	for _, r := range normal[4:] + normal[:4] {
		value, _ := new(big.Int).SetString(string(r), 36)
		digits.WriteString(value.String())
	}
	n, _ := new(big.Int).SetString(digits.String(), 10)
	return types.Bool(n.Mod(n, big.NewInt(97)).Int64() == 1)
}
