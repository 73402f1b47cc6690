package ledger

import (
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tollbar/tollbar/internal/state/store"
)

// Searches keep what they have read of full segments, so that a page's time hardly grows with the ledger.
var (
	cachedTerms  = lazyCache[cacheKey, postings](256)
	cachedBounds = lazyCache[string, []blockBounds](4) // by stamps
	cachedCounts = lazyCache[countsKey, counted](64)
)

type cacheKey struct {
	stamps string
	term   term
}

// counted has how many of some records in full segments have each value of a field.
type counted struct {
	records *bitmap
	counts  map[string]int64
}

// countsKey tells most sets of records apart. A reader compares the records themselves.
type countsKey struct {
	cacheKey
	size, first int64
}

func lazyCache[K comparable, V any](size int) func() *lru.Cache[K, V] {
	return sync.OnceValue(func() *lru.Cache[K, V] {
		cache, _ := lru.New[K, V](size) // it fails only for a size below 1
		return cache
	})
}

// EmptyCache drops what this process's searches have kept.
func EmptyCache() {
	cachedTerms().Purge()
	cachedBounds().Purge()
	cachedCounts().Purge()
}

// CacheCleaner keeps erased values from staying in this process's cache, where no search would find them any more.
type CacheCleaner struct{ clearings int64 }

// Clean empties the cache if any process has erased or pruned records since the last call.
func (c *CacheCleaner) Clean(r store.Reader) error {
	p, _, err := indexProgress.Get(r)
	var clearings int64
	for _, s := range p {
		clearings += s.Clearings
	}
	if err == nil && clearings != c.clearings {
		c.clearings = clearings
		EmptyCache()
	}
	return err
}
