package ui

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/lru"
)

const (
	// patience is how long a page waits for a part. After that it says so, and a live update brings the part.
	patience    = 200 * time.Millisecond
	loadTimeout = 2 * time.Minute
	// retryAfter is how long a failure to load is believed.
	retryAfter = 5 * time.Second
	mostKept   = 64
	mostAtOnce = 4
)

// background loads what needs the network or a render, so that no page hangs on either.
type background[T any] struct {
	ctx   context.Context
	slots chan struct{}

	mu      sync.Mutex
	entries *lru.Cache
}

// loaded is the last value that could be loaded, and the error of a later try.
type loaded[T any] struct {
	Value T
	Err   error
	// Pending says that the first try has not ended.
	Pending bool
	at      time.Time
}

type entry[T any] struct {
	loaded[T]
	// running is closed when the load that is under way ends, and nil if there is none.
	running chan struct{}
}

func newBackground[T any](ctx context.Context) *background[T] {
	return &background[T]{ctx: ctx, slots: make(chan struct{}, mostAtOnce), entries: lru.New(mostKept)}
}

// get starts a load if there has been none, or if stale says so of the last. Meanwhile the old value is served.
func (b *background[T]) get(key string, stale func(value T, age time.Duration) bool, load func(context.Context) (T, error)) loaded[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	kept, _ := b.entries.Get(key)
	e, known := kept.(*entry[T])
	if !known {
		e = &entry[T]{loaded: loaded[T]{Pending: true}}
		b.entries.Add(key, e)
	}
	if age := time.Since(e.at); e.running == nil && (!known || e.Err != nil && age > retryAfter || e.Err == nil && stale(e.Value, age)) {
		running := make(chan struct{})
		e.running = running
		go b.run(e, load)
		b.mu.Unlock()
		select {
		case <-running:
		case <-time.After(patience):
		}
		b.mu.Lock()
	}
	return e.loaded
}

func (b *background[T]) run(e *entry[T], load func(context.Context) (T, error)) {
	ctx, cancel := context.WithTimeout(b.ctx, loadTimeout)
	defer cancel()
	var value T
	var err error
	select {
	case b.slots <- struct{}{}:
		value, err = load(ctx)
		<-b.slots
	case <-ctx.Done():
		err = ctx.Err()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if e.Err, e.Pending, e.at = err, false, time.Now(); err == nil {
		e.Value = value
	}
	close(e.running)
	e.running = nil
}
