package mark

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tollbar/tollbar/internal/state/store"
)

// List returns the marks that stand, oldest first.
func List(r store.Reader) (all []Mark, err error) {
	err = marks.Each(r, "", "", func(_ string, m row) bool {
		if r.Now().Before(m.Until) {
			all = append(all, m.Mark)
		}
		return true
	})
	slices.SortFunc(all, func(a, b Mark) int {
		return cmp.Or(cmp.Compare(a.Record, b.Record), cmp.Compare(a.Name, b.Name))
	})
	return all, err
}

// Find returns the digest of the mark that has an ID. If no mark has, it takes idOrName for a name, with a key.
func Find(r store.Reader, idOrName string, key []any) (digest string, err error) {
	if len(key) > 0 {
		return Digest(idOrName, key), nil
	}
	found, err := marks.IDsWhere(r, func(_ string, m row) bool {
		return strings.EqualFold(m.ID, strings.TrimSpace(idOrName))
	})
	if len(found) == 0 {
		return Digest(idOrName, []any{}), err
	}
	return found[0], err
}
