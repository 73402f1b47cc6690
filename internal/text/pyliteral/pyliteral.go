// Package pyliteral reads what Python's repr writes of plain data. It evaluates nothing.
package pyliteral

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/text/lazy"
	"github.com/tollbar/tollbar/internal/text/number"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

var (
	errSyntax = errors.New("it is not a Python literal")

	numeral   = lazy.Regexp(`^-?[0-9][0-9.]*(?:[eE][-+]?[0-9]+)?`)
	constants = map[string]any{"True": true, "False": false, "None": nil}
)

type parser struct {
	rest   string
	limits strictjson.Options
	values int // so far
}

// Parse returns a JSON value. Tuples and sets are lists, and a dict's keys are text.
func Parse(text string, limits strictjson.Options) (any, error) {
	p := &parser{rest: text, limits: limits}
	value, err := p.value(0)
	if p.isPastLimit() {
		return nil, fmt.Errorf("it has more than the limit of %d values (sizes.values); %w",
			limits.Values, strictjson.ErrTooManyValues)
	}
	if err != nil || strings.TrimSpace(p.rest) != "" {
		return nil, errSyntax
	}
	return value, nil
}

func (p *parser) isPastLimit() bool { return p.limits.Values > 0 && p.values > p.limits.Values }

func (p *parser) take(token string) (ok bool) {
	p.rest, ok = strings.CutPrefix(strings.TrimLeft(p.rest, " \t\r\n"), token)
	return ok
}

func (p *parser) value(depth int) (any, error) {
	p.values++
	if p.isPastLimit() {
		return nil, errSyntax
	}
	for _, pair := range []string{"[]", "()", "{}"} {
		if depth < p.limits.Depth && p.take(pair[:1]) {
			return p.container(pair[1:], depth+1)
		}
	}
	for _, quote := range []string{"'", `"`} {
		if p.take(quote) {
			return p.text(quote[0])
		}
	}
	for word, value := range constants {
		if p.take(word) {
			return value, nil
		}
	}
	found := numeral().FindString(p.rest)
	if digits, exponent := number.Size(found); !number.IsJSON(found) || digits > p.limits.Digits ||
		exponent > p.limits.Exponent {
		return nil, errSyntax
	}
	p.rest = p.rest[len(found):]
	return json.Number(found), nil
}

func (p *parser) container(end string, depth int) (any, error) {
	items, members := []any{}, map[string]any{}
	for more := true; !p.take(end); more = p.take(",") {
		item, err := p.value(depth)
		if err != nil || !more {
			return nil, errSyntax
		}
		if end != "}" || !p.take(":") {
			items = append(items, item)
			continue
		}
		if hasDict(item) {
			return nil, errSyntax
		}
		p.values-- // a key is not a value
		key, isText := item.(string)
		if !isText {
			key = string(strictjson.Canonical(item))
		}
		_, isTwice := members[key]
		members[key], err = p.value(depth)
		if err != nil || isTwice {
			return nil, errSyntax
		}
	}
	switch {
	case len(items) > 0 && len(members) > 0:
		return nil, errSyntax
	case end == "}" && len(items) == 0:
		return members, nil
	}
	return items, nil
}

// hasDict reports whether a value is or holds a dict, which Python allows in no key. As text, each such level
// would double the escapes of the one inside it.
func hasDict(value any) bool {
	_, isDict := value.(map[string]any)
	items, _ := value.([]any)
	return isDict || slices.ContainsFunc(items, hasDict)
}

func (p *parser) text(quote byte) (string, error) {
	var out strings.Builder
	for p.rest != "" && p.rest[0] != quote && p.rest[0] != '\n' {
		if strings.HasPrefix(p.rest, `\'`) || strings.HasPrefix(p.rest, `\"`) {
			out.WriteByte(p.rest[1])
			p.rest = p.rest[2:]
			continue
		}
		r, _, rest, err := strconv.UnquoteChar(p.rest, quote)
		if err != nil {
			return "", errSyntax
		}
		out.WriteRune(r)
		p.rest = rest
	}
	if !strings.HasPrefix(p.rest, string(quote)) {
		return "", errSyntax
	}
	p.rest = p.rest[1:]
	return out.String(), nil
}
