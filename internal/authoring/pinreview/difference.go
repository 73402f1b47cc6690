package pinreview

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/state/control"
	"github.com/tollbar/tollbar/internal/text/strictjson"
)

// Difference is one place where two definitions differ. A side that has nothing there is nil.
type Difference struct {
	Path     string // dotted
	Was, Now json.RawMessage
}

// Differences returns how a change's definitions differ in meaning. It goes inside objects, so that one changed word in
// a large schema stands out.
func Differences(c control.PinChange) []Difference {
	return appendDifferences(nil, "", c.Pinned.Meanings(), c.Offered.Meanings())
}

func appendDifferences(found []Difference, path string, was, now any) []Difference {
	before, wasObject := was.(map[string]any)
	after, isObject := now.(map[string]any)
	if !wasObject || !isObject {
		d := Difference{Path: path}
		if was != nil || now == nil {
			d.Was = strictjson.Encode(was)
		}
		if now != nil {
			d.Now = strictjson.Encode(now)
		}
		return append(found, d)
	}
	all := map[string]any{}
	maps.Copy(all, before)
	maps.Copy(all, after)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if strictjson.Digest(holding(before, key)) != strictjson.Digest(holding(after, key)) {
			found = appendDifferences(found, strings.TrimPrefix(path+"."+key, "."), before[key], after[key])
		}
	}
	return found
}

// holding returns a member in a form that tells null from absent.
func holding(object map[string]any, key string) any {
	value, ok := object[key]
	return []any{ok, value}
}
