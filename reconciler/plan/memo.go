package plan

import "sluice.dev/sluice/gitstate/spec"

// memo keeps an answer for each release, without the cost of hashing it. The zero value is ready.
type memo[T any] map[spec.ReleaseName][]answer[T]

type answer[T any] struct {
	release spec.Release
	value   T
}

func (m *memo[T]) get(r spec.Release, work func() T) T {
	for _, known := range (*m)[r.Name] {
		if known.release.Same(r) {
			return known.value
		}
	}
	value := work()
	if *m == nil {
		*m = memo[T]{}
	}
	(*m)[r.Name] = append((*m)[r.Name], answer[T]{r, value})
	return value
}
