// Package gitlayer measures gitstate and the planner against real Git over HTTP. docs/performance.md has the
// figures and the method. Run it with -bench . -benchtime 1x. A benchmark fails on wrong behaviour, never on time.
package gitlayer
