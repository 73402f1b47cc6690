//go:build unix

package store

import (
	"fmt"
	"maps"
	"path/filepath"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func TestGetAllReturnsTheRowsThatExist(t *testing.T) {
	for name, openStore := range map[string]func(*testing.T) Store{
		"sqlite":   func(t *testing.T) Store { return open(t, t.TempDir()) },
		"postgres": func(t *testing.T) Store { return open(t, testkit.Database(t)) },
		"overlay": func(t *testing.T) Store {
			s, err := OpenOverlay(t.Context(), filepath.Join(t.TempDir(), "state"), time.Now, connect)
			testkit.Check(t, err)
			t.Cleanup(func() { s.Close() })
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := openStore(t)
			id := func(n int) string { return fmt.Sprintf("'é$1 %d", n) }
			testkit.Check(t, s.Update(t.Context(), Written, func(tx Tx) (err error) {
				for n := 0; n < 4*idsPerQuery && err == nil; n += 2 {
					err = numbers.Put(tx, "", id(n), n)
				}
				return err
			}))
			for _, count := range []int{0, 1, idsPerQuery, idsPerQuery + 1, 3 * idsPerQuery} {
				var ids []string
				want := map[string]int{}
				for n := range count {
					ids = append(ids, id(n), id(n))
					if n%2 == 0 {
						want[id(n)] = n
					}
				}
				got, err := numbers.GetAll(s.View(t.Context()), ids)
				if err != nil || !maps.Equal(got, want) {
					t.Errorf("of %d ids it found %v: %v", count, got, err)
				}
			}
		})
	}
}
