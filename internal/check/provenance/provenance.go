// Package provenance says whether a text holds a value: whole, and in any spelling that means the same.
package provenance

import (
	"encoding/hex"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/number"
)

// MaxValue is the longest value that can be trusted, in bytes.
const MaxValue = 4096

// Normal returns the form that all spellings of a value share.
func Normal(value string) string {
	normal, _ := classify(value)
	return normal
}

// classify also says whether the value is an address, an account or a number, and not just words.
func classify(value string) (normal string, isTyped bool) {
	value = strings.Trim(value, " \t\r\n")
	if !strings.ContainsAny(value, "@.:0123456789") || len(value) > MaxValue {
		return value, false
	}
	if email, _, err := address.Email(value); err == nil && !strings.Contains(value, "<") { // a name before it is more text
		return email, true
	}
	if iban, ok := address.IBAN(value); ok && len(iban) >= 15 {
		return iban, true
	}
	if number.IsJSON(value) && !strings.ContainsAny(value, "eE") {
		return number.Canonical(value), true
	}
	u, err := address.ParseURL(value)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" && (u.Scheme != "" || !address.IsHost(u.Host) || strings.HasPrefix(value, "/")) {
		return value, false
	}
	if address.Lower(value) == u.Host && address.IsFileName(u.Host) && !strings.HasPrefix(u.Host, "www.") {
		return value, false
	}
	normal = u.Host
	if rest, ok := strings.CutPrefix(u.Host, "www."); ok && strings.Contains(rest, ".") {
		normal = rest
	}
	if u.Port != "" && u.Port != u.DefaultPort() {
		normal += ":" + u.Port
	}
	normal = "//" + normal + strings.TrimSuffix(u.Path, "/")
	for _, part := range [][2]string{{"?", u.Query}, {"#", u.Fragment}} {
		if part[1] != "" {
			normal += part[0] + part[1]
		}
	}
	return normal, true
}

// Values flattens lists, and takes a map's keys. What is empty or null is left out.
func Values(value any) (all []string) {
	switch v := value.(type) {
	case string:
		if v != "" {
			return []string{v}
		}
	case json.Number:
		return []string{number.Canonical(v.String())}
	case bool:
		return []string{map[bool]string{true: "true", false: "false"}[v]}
	case []any:
		for _, item := range v {
			all = append(all, Values(item)...)
		}
	case map[string]any:
		return slices.DeleteFunc(slices.Sorted(maps.Keys(v)), func(key string) bool { return key == "" })
	}
	return all
}

// Leaves visits every key, string and number in a value, with the key that it stands under.
func Leaves(value any, field string, visit func(field, text string)) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			Leaves(item, field, visit)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			visit(field, key)
			Leaves(v[key], key, visit)
		}
	case string:
		visit(field, v)
	case json.Number:
		visit(field, number.Canonical(v.String()))
	}
}

// Echo tells whether a value could have been made from some arguments.
type Echo struct {
	letters strings.Builder
	words   map[string]bool
}

// NewEcho takes a call's arguments. Their names count too, unless they are plain ones such as a schema has.
func NewEcho(arguments map[string]any) *Echo {
	e := &Echo{words: map[string]bool{}}
	for name, argument := range arguments {
		if strings.ContainsFunc(name, isNotName) {
			e.add(name)
		}
		Leaves(argument, "", func(_, text string) {
			if e.add(text); strings.Contains(text, "%") {
				e.add(escaped.ReplaceAllStringFunc(text, unescape))
			}
		})
	}
	return e
}

// Each escape is decoded alone, or one stray % would hide the rest.
var escaped = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

func unescape(escape string) string {
	decoded, _ := hex.DecodeString(escape[1:]) // the pattern has checked it
	return string(decoded)
}

func (e *Echo) add(argument string) {
	e.letters.WriteString(squash(argument) + " ")
	e.words[squash(Normal(argument))] = true
	for word := range Words(argument) {
		e.words[squash(word)] = true
	}
}

// Has errs toward yes, since a tool may change a value's case or punctuation, take it out of a longer text,
// or join a name and a domain.
func (e *Echo) Has(value string) bool {
	normal := Normal(value)
	name, domain, isAddress := strings.Cut(normal, "@")
	return e.has(normal) || isAddress && e.has(name) && e.has(domain)
}

func (e *Echo) has(text string) bool {
	letters := squash(text)
	return e.words[letters] || len(letters) >= 5 && strings.Contains(e.letters.String(), letters)
}

func squash(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKD.String(text))
}
