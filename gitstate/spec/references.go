package spec

import (
	"maps"
	"slices"
	"strings"
)

// invalidate gives a pipeline an error that comes from comparing it with other files.
func (l *load) invalidate(pipeline string, problem Problem) {
	if p := l.defs.Pipelines[pipeline]; !slices.Contains(p.Errors, problem) && len(p.Errors) <= maxProblems {
		p.Errors = append(p.Errors, problem)
		l.report(problem)
	}
}

func (l *load) checkClusterNames() {
	clusters := slices.Sorted(maps.Keys(l.defs.Clusters))
	for name, f := range l.pipelines {
		for _, r := range f.clusters {
			if !l.mayExist(r.name) && len(l.defs.Pipelines[name].Errors) <= maxProblems {
				l.invalidate(name, problemAt(r.Position, "%s: there is no cluster %s: %s is missing%s",
					r.field, quote(r.name), l.defs.ClusterFile(r.name), suggest(r.name, clusters)))
			}
		}
	}
}

// stageOf is a node in the graph of dependsOn.
type stageOf struct{ pipeline, stage string }

// checkDependencies looks for unknown pipelines, and for stages that wait for each other.
func (l *load) checkDependencies() {
	names := slices.Sorted(maps.Keys(l.defs.Pipelines))
	var nodes []stageOf
	needs := map[stageOf][]stageOf{}
	places := map[[2]stageOf]Position{}
	for _, name := range names {
		for _, r := range l.pipelines[name].dependencies {
			from := stageOf{name, r.stage}
			switch other := l.defs.Pipelines[r.name]; {
			case len(l.defs.Pipelines[name].Errors) > maxProblems:
			case other == nil:
				l.invalidate(name, problemAt(r.Position, "dependsOn: there is no pipeline %s%s", quote(r.name), suggest(r.name, names)))
			case r.name == name:
				l.invalidate(name, problemAt(r.Position, "dependsOn: a pipeline cannot depend on itself; after orders its stages"))
			default:
				nodes = append(nodes, from)
				for _, stage := range l.awaited(l.defs.Pipelines[name].Stage(r.stage), other) {
					to := stageOf{r.name, stage}
					needs[from], places[[2]stageOf{from, to}] = append(needs[from], to), r.Position
				}
			}
		}
	}
	_, cycles := sortGraph(nodes, func(node stageOf) []stageOf {
		all := slices.Clone(needs[node])
		if s := l.defs.Pipelines[node.pipeline].Stage(node.stage); s != nil {
			for _, upstream := range s.After {
				all = append(all, stageOf{node.pipeline, upstream})
			}
		}
		return all
	})
	for _, cycle := range cycles {
		steps := make([]string, len(cycle))
		for i, node := range cycle {
			steps[i] = node.pipeline + "/" + node.stage
		}
		for i, node := range cycle[:len(cycle)-1] {
			if at, crosses := places[[2]stageOf{node, cycle[i+1]}]; crosses {
				l.invalidate(node.pipeline, problemAt(at, "dependsOn: stages wait for each other in a cycle: %s", strings.Join(steps, " -> ")))
			}
		}
	}
}

// awaited gives the stages of another pipeline without which s cannot start on some cluster.
func (l *load) awaited(s *Stage, other *Pipeline) []string {
	if s == nil {
		return nil
	}
	var names []string
	twin := other.Stage(s.Name)
	for _, c := range l.defs.Clusters {
		if !s.selects(c) {
			continue
		}
		if twin != nil && twin.selects(c) {
			names = append(names, twin.Name)
		} else if name, ok := other.entrance(c); ok {
			names = append(names, name)
		}
	}
	return asSet(names)
}

// entrance gives the pipeline's first stage on a cluster, if all its other stages there come after that one.
func (p *Pipeline) entrance(c *Cluster) (string, bool) {
	first := ""
	behind := map[string]bool{}
	for i := range p.Stages {
		s := &p.Stages[i]
		behind[s.Name] = slices.ContainsFunc(s.After, func(name string) bool { return behind[name] })
		if s.selects(c) && !behind[s.Name] {
			if first != "" {
				return "", false
			}
			first, behind[s.Name] = s.Name, true
		}
	}
	return first, first != ""
}

func (s *Stage) selects(c *Cluster) bool {
	return slices.Contains(s.Clusters, c.Name) || s.ClusterSelector != nil && s.ClusterSelector.Matches(c.Labels)
}
