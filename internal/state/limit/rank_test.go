package limit

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/tollbar/tollbar/internal/state/store"
	"github.com/tollbar/tollbar/internal/testing/testkit"
)

func BenchmarkFullest(b *testing.B) {
	inForce := InForce{"daily": {ID: "daily", Max: json.Number("1000")}}
	for _, size := range []int{1000, 100_000} {
		s, err := store.Open(b.Context(), b.TempDir(), time.Now, nil)
		testkit.Check(b, err)
		testkit.Check(b, s.Update(b.Context(), store.Written, func(tx store.Tx) (err error) {
			for i := range size {
				c := counter{Limit: "daily", Per: []any{fmt.Sprintf("user-%06d", i)}, Max: "1000"}
				c.Total.add(big.NewRat(int64(i%1000), 1))
				err = errors.Join(err, putCounter(tx, counterID(c.Limit, c.Per), c))
			}
			return err
		}))
		testkit.Check(b, IndexKeys(b.Context(), s))
		for name, q := range map[string]Query{"page": {Count: 60}, "search": {Count: 60, Search: "user-000007"}} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					if found, _, err := Fullest(s.View(b.Context()), inForce, q); err != nil || len(found) == 0 {
						b.Fatal(found, err)
					}
				}
			})
		}
		testkit.Check(b, s.Close())
	}
}
