package spec

import (
	"slices"
	"strings"
)

// sortStages checks the graph and puts each stage after its upstream, moving as few as it can.
func (d *decoder) sortStages(stages []*Stage) []Stage {
	var names []string
	byName := map[string]*Stage{}
	for i, s := range stages {
		if byName[s.Name] != nil {
			d.errorf(&s.Name, "there is already a stage named %s", quote(s.Name))
		} else if s.Name != "" {
			names, byName[s.Name] = append(names, s.Name), s
		}
		if i > 0 && !d.has(&s.After) && !d.has(&s.AfterAny) {
			d.errorf(s, "stage %s must say what it follows, such as \"after: [%s]\"; \"after: []\" makes it another first stage", quote(s.Name), exampleName(stages[i-1].Name))
		}
	}
	upstream := func(name string) []string {
		if s := byName[name]; s != nil {
			return s.Upstream()
		}
		return nil
	}
	for _, s := range stages {
		for i, name := range s.Upstream() {
			if byName[name] == nil && validLabel(name) == nil {
				d.errorf(&s.Upstream()[i], "stage %s follows %s, but there is no such stage%s", quote(s.Name), quote(name), d.suggest(name, names))
			}
		}
	}
	order, cycles := sortGraph(names, upstream)
	for _, cycle := range cycles {
		d.errorf(&byName[cycle[0]].Upstream()[0], "stages follow each other in a cycle: %s", strings.Join(cycle, " -> "))
	}
	var sorted []Stage
	for _, name := range order {
		if s := byName[name]; s != nil {
			sorted = append(sorted, *s)
		}
	}
	return sorted
}

// exampleName gives a stage's name for use in an example.
func exampleName(name string) string {
	if validLabel(name) != nil {
		return "STAGE"
	}
	return name
}

// sortGraph lists each node after those that it needs, and otherwise in the
// given order. Each cycle that it meets ends with the node that it starts with.
func sortGraph[N comparable](nodes []N, needs func(N) []N) (order []N, cycles [][]N) {
	var trail []N
	finished := map[N]bool{}
	var visit func(N)
	visit = func(node N) {
		if done, seen := finished[node]; seen {
			if !done {
				cycles = append(cycles, append(slices.Clone(trail[slices.Index(trail, node):]), node))
			}
			return
		}
		finished[node], trail = false, append(trail, node)
		for _, needed := range needs(node) {
			visit(needed)
		}
		finished[node], trail = true, trail[:len(trail)-1]
		order = append(order, node)
	}
	for _, node := range nodes {
		visit(node)
	}
	return order, cycles
}
