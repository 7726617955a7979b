package sources

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"
)

// policy says how a cache loads answers and how long it believes them.
type policy struct {
	// Loads belong to the Finder, so that a caller who gives up fails no other.
	lifetime context.Context
	timeout  time.Duration
	// An immutable answer is kept until it is evicted. Others, and failures, last for maxAge.
	immutable bool
	maxAge    time.Duration
}

// cache shares answers between callers, and evicts the least recently used above a total weight.
type cache[T any] struct {
	policy
	capacity int
	weigh    func(T) int
	flights  singleflight.Group

	mu      sync.Mutex
	entries *lru.Cache
	weight  int
}

type answer[T any] struct {
	value  T
	err    error
	at     time.Time
	weight int
}

// newCache counts entries if weigh is nil.
func newCache[T any](p policy, capacity int, weigh func(T) int) *cache[T] {
	c := &cache[T]{policy: p, capacity: capacity, weigh: weigh}
	c.entries = lru.NewWithEvictionFunc(0, func(_ lru.Key, evicted any) { c.weight -= evicted.(answer[T]).weight })
	return c
}

// get gives a fresh answer, or waits for the one load that all its callers share.
func (c *cache[T]) get(ctx context.Context, key string, load func(context.Context) (T, error)) (T, error) {
	if known := c.last(key); c.fresh(known) {
		return known.value, known.err
	}
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	done := c.flights.DoChan(key, func() (any, error) {
		if known := c.last(key); c.fresh(known) {
			return known.value, known.err
		}
		ctx, cancel := context.WithTimeout(c.lifetime, c.timeout)
		defer cancel()
		value, err := load(ctx)
		c.put(key, value, err)
		return value, err
	})
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case <-time.After(c.timeout):
		return none, context.DeadlineExceeded
	case result := <-done:
		return result.Val.(T), result.Err
	}
}

func (c *cache[T]) fresh(known answer[T]) bool {
	return !known.at.IsZero() && (c.immutable && known.err == nil || time.Since(known.at) < c.maxAge)
}

// last gives the latest answer, however old, or the zero value.
func (c *cache[T]) last(key string) answer[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, _ := c.entries.Get(key)
	known, _ := entry.(answer[T])
	return known
}

func (c *cache[T]) put(key string, value T, err error) {
	weight := 1
	if c.weigh != nil {
		// The floor bounds the number of light entries.
		weight = max(c.weigh(value), c.capacity/10_000, 1)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, answer[T]{value: value, err: err, at: time.Now(), weight: weight})
	c.weight += weight
	for c.weight > c.capacity && c.entries.Len() > 1 {
		c.entries.RemoveOldest()
	}
}

func (c *cache[T]) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}
