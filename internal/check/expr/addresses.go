package expr

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/check/provenance"
)

// onText adapts a Go function from text to a JSON value into a CEL function. Its errors call the operand what.
func onText(what string, read func(string) (any, error)) func(ref.Val) ref.Val {
	return func(v ref.Val) ref.Val {
		text, ok := scalar(v).(types.String)
		if !ok {
			return types.NewErr("%s is text, not %s", what, kind(v))
		}
		value, err := read(string(text))
		if err != nil {
			return types.WrapErr(err)
		}
		return fromJSON(value)
	}
}

func iban(text string) (any, error) {
	normal, ok := address.IBAN(text)
	if !ok {
		return nil, errors.New("that is not an IBAN, which is two letters, two digits, and up to 30 letters or digits")
	}
	return normal, nil
}

func validIban(text string) (any, error) {
	normal, err := iban(text)
	return err == nil && address.ValidIBAN(normal.(string)), err
}

func email(text string) (any, error) {
	whole, domain, err := address.Email(text)
	return map[string]any{"address": whole, "domain": domain}, err
}

func url(text string) (any, error) {
	u, err := address.ParseURL(text)
	port := cmp.Or(strings.TrimLeft(u.Port, "0"), u.DefaultPort(), "0")
	path := decodeUnreserved(u.Path)
	parts := map[string]any{
		"scheme": u.Scheme, "host": u.Host, "port": json.Number(port), "path": path, "query": u.Query,
	}
	if dotSegment().MatchString(path) {
		return &view{source: unclearURL{parts}}, err
	}
	return parts, err
}

// urls implements urls(). The search reports its work, which depends on the text.
func urls(b *Budget, v, _ ref.Val) ref.Val {
	text, ok := scalar(v).(types.String)
	if !ok {
		return types.NewErr("what urls() reads is text, not %s", kind(v))
	}
	b.spend(1 + length(text)/8)
	spend := func(steps int) bool {
		b.spend(int64(steps))
		return true
	}
	found := []any{}
	for span := range address.URLsAndFiles(string(text), spend) {
		if !span.IsFile {
			b.allocate(3 * itemBytes)
			found = append(found, string(text[span.Start:span.End]))
		}
	}
	return fromJSON(found)
}

// trusted implements trusted(), given the session, a value and a source. It asks about every item, so that an approver
// hears of each.
func trusted(args ...ref.Val) ref.Val {
	value, err := toJSON(args[1])
	source, isText := args[2].(types.String)
	if err != nil || !isText {
		return types.NewErr("trusted() takes a value or a list, and perhaps a source as text")
	}
	if hasMap(value) { // only its keys would be checked, and its values would pass unseen
		return types.NewErr("trusted() takes a value or a list, not a map; name the field to check")
	}
	all, s := true, scopeOf(args[0])
	for _, item := range provenance.Values(value) {
		s.budget().spend(trustSteps + int64(len(item)+len(source))/4)
		isTrusted, err := s.Inputs.Trusted(item, string(source))
		if err != nil {
			return types.WrapErr(err)
		}
		all = all && isTrusted
	}
	return types.Bool(all)
}

func hasMap(value any) bool {
	members, _ := value.(map[string]any)
	list, _ := value.([]any)
	return len(members) > 0 || slices.ContainsFunc(list, hasMap)
}
