// Package provenance says whether a text holds a value: whole, and in any spelling that means the same.
package provenance

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tollbar/tollbar/internal/check/address"
	"github.com/tollbar/tollbar/internal/text/number"
)

// MaxValue is the longest value that can be trusted, in bytes.
const MaxValue = 4096

// Normal returns the form that all spellings of a value share.
func Normal(value string) string {
	normal, _ := classify(value)
	return normal
}

// plainHTTP starts the normal form of an http:// URL. That of an https:// URL or a bare host has no scheme.
const plainHTTP = "http:"

// Vouched returns the normal forms of the values that are trusted once this one is. An http:// URL and a bare host
// vouch for both schemes, but an https:// URL does not vouch for sending the same in the clear.
func Vouched(value string) []string {
	normal, isTyped := classify(value)
	switch {
	case isTyped && strings.HasPrefix(normal, plainHTTP+"//"):
		return []string{normal, normal[len(plainHTTP):]}
	case isTyped && strings.HasPrefix(normal, "//") &&
		!strings.HasPrefix(address.Lower(strings.TrimSpace(value)), "https:"):
		return []string{normal, plainHTTP + normal}
	}
	return []string{normal}
}

// classify returns a value's normal form, and whether it is an address, an account or a number, and not just words.
func classify(value string) (normal string, isTyped bool) {
	value = strings.Trim(value, " \t\r\n")
	if !strings.ContainsAny(value, "@.:0123456789") || len(value) > MaxValue {
		return value, false
	}
	if strings.Contains(value, "@") && !strings.Contains(value, "<") { // a name before it is more text
		if email, _, err := address.Email(value); err == nil {
			return email, true
		}
	}
	if len(value) >= address.ShortestIBAN {
		if iban, ok := address.IBAN(value); ok && len(iban) >= address.ShortestIBAN {
			return iban, true
		}
	}
	if number.IsJSON(value) && !strings.ContainsAny(value, "eE") {
		return number.Canonical(value), true
	}
	if !strings.ContainsAny(value, ".:") {
		return value, false
	}
	u, err := address.ParseURL(value)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" &&
		(u.Scheme != "" || !address.IsHost(u.Host) || strings.HasPrefix(value, "/")) {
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
	if u.Scheme == "http" {
		normal = plainHTTP + normal
	}
	for _, part := range [][2]string{{"?", u.Query}, {"#", u.Fragment}} {
		if part[1] != "" {
			normal += part[0] + part[1]
		}
	}
	return normal, true
}

// Values returns a value as texts: a list's items at any depth, or a map's keys. What is empty or null is left out.
func Values(value any) (all []string) {
	switch v := value.(type) {
	case string:
		if v != "" {
			return []string{v}
		}
	case json.Number:
		return []string{number.Canonical(v.String())}
	case bool:
		return []string{strconv.FormatBool(v)}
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
