// Package cache is an LRU cache that is bounded in bytes too, for values whose size a caller chooses.
package cache

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Cache holds the values that were used last. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	sizeOf   func(V) int
	maxBytes int

	mu      sync.Mutex
	entries *simplelru.LRU[K, entry[V]]
	bytes   int
}

type entry[V any] struct {
	value V
	bytes int
}

// New returns a cache of at most so many values, whose sizes add up to at most so many bytes.
func New[K comparable, V any](maxCount, maxBytes int, sizeOf func(V) int) *Cache[K, V] {
	c := &Cache[K, V]{sizeOf: sizeOf, maxBytes: maxBytes}
	// This fails only for a count of 0.
	c.entries, _ = simplelru.NewLRU(maxCount, func(_ K, e entry[V]) { c.bytes -= e.bytes })
	return c
}

// Get returns a value, if the cache has it.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, found := c.entries.Get(key)
	return e.value, found
}

// Add keeps a value, and drops the oldest others until there is room for it.
func (c *Cache[K, V]) Add(key K, value V) {
	e := entry[V]{value, c.sizeOf(value)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, e)
	c.bytes += e.bytes
	for c.bytes > c.maxBytes && c.entries.Len() > 1 {
		c.entries.RemoveOldest()
	}
}

// Len returns the number of values.
func (c *Cache[K, V]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries.Len()
}

// Remove drops a value.
func (c *Cache[K, V]) Remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}

// RemoveFunc drops the chosen values.
func (c *Cache[K, V]) RemoveFunc(chosen func(V) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.entries.Keys() {
		if e, _ := c.entries.Peek(key); chosen(e.value) {
			c.entries.Remove(key)
		}
	}
}

// Purge drops every value.
func (c *Cache[K, V]) Purge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
}
