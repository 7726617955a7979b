package spec

import "sync"

// maxMemo bounds a memo, so that years of edits cannot fill a controller's memory.
const maxMemo = 4096

// memo remembers what a pure function gave. Windows and Sources are plain values, so their compiled forms live here.
type memo[K comparable, V any] struct {
	mu      sync.RWMutex
	results map[K]memoResult[V]
}

type memoResult[V any] struct {
	value V
	err   error
}

func (m *memo[K, V]) get(key K, compute func(K) (V, error)) (V, error) {
	m.mu.RLock()
	result, known := m.results[key]
	m.mu.RUnlock()
	if known {
		return result.value, result.err
	}
	result.value, result.err = compute(key)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.results == nil || len(m.results) >= maxMemo {
		m.results = map[K]memoResult[V]{}
	}
	m.results[key] = result
	return result.value, result.err
}
