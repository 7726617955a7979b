package spec

import (
	"path"
	"reflect"
	"slices"
	"strings"
)

const defaultPoll = "2m"

// pipelineSpec is a Pipeline as it is written, before its defaults are applied.
type pipelineSpec struct {
	Manifests []string `yaml:"manifests"`
	Sources   []Source `yaml:"sources"`
	SameTag   []string `yaml:"sameTag"`
	Poll      Schedule `yaml:"poll"`
	Watcher   string   `yaml:"watcher"`
	Defaults  entry    `yaml:"defaults"`
	Stages    []entry  `yaml:"stages"`
}

// pipelineFile is pipeline.yaml, with the names in it that only other files can confirm.
type pipelineFile struct {
	pipeline               Pipeline
	clusters, dependencies []reference
}

// reference is a use of a name, in a field of a stage.
type reference struct {
	Position
	field, stage, name string
}

// ParsePipeline reads a pipeline.yaml alone, given its path from the top of the repository.
// Its faults are in Errors. Whether the clusters and pipelines that it names exist is not checked.
func ParsePipeline(file string, data []byte) *Pipeline {
	d := newDecoder(file)
	p := d.readPipeline(data).pipeline
	p.Errors = errorsOf(d.problems)
	return &p
}

func (d *decoder) readPipeline(data []byte) pipelineFile {
	folder := path.Dir(d.file)
	f := pipelineFile{pipeline: Pipeline{Name: path.Base(folder), Position: Position{File: d.file}}}
	p := &f.pipeline
	if err := validLabel(p.Name); err != nil {
		d.lineError(0, "rename the pipeline's folder: %v", err)
	}
	doc := d.open(data, "Pipeline", p.Name)
	var written pipelineSpec
	if doc == nil || !d.spec(doc, &written) {
		return f
	}
	p.Position = doc.Position
	p.Manifests, p.Sources, p.SameTag = written.Manifests, written.Sources, written.SameTag
	if p.Poll = written.Poll; p.Poll.IsZero() {
		p.Poll, _ = ParseSchedule(defaultPoll)
	}
	d.checkManifests(p.Manifests, path.Dir(path.Dir(folder)))
	d.checkSources(p.Sources, p.SameTag)

	if len(written.Stages) == 0 {
		d.errorf(&written.Stages, "a pipeline needs at least one stage")
	}
	stages := d.readStages(written.Defaults, written.Stages)
	for _, s := range stages {
		d.checkStage(p, s)
		f.clusters = append(f.clusters, d.references("clusters", s.Name, s.Clusters)...)
		f.dependencies = append(f.dependencies, d.references("dependsOn", s.Name, s.DependsOn)...)
	}
	p.Stages = d.sortStages(stages)

	switch p.Watcher = written.Watcher; {
	case p.Watcher != "":
		if d.check(&written.Watcher, "watcher", ValidName(p.Watcher)) {
			f.clusters = append(f.clusters, reference{Position: d.at(&written.Watcher), field: "watcher", name: p.Watcher})
		}
	case len(p.Stages) > 0 && len(p.Stages[0].Clusters) == 1:
		p.Watcher = p.Stages[0].Clusters[0]
	case len(p.Stages) > 0 && (p.Stages[0].Gate || p.Stages[0].ClusterSelector != nil || len(p.Stages[0].Clusters) > 1):
		d.errorf(&written.Watcher, "watcher is missing: name the cluster that cuts releases, because the first stage does not name exactly one")
	}
	return f
}

func (d *decoder) references(field, stage string, names []string) []reference {
	var found []reference
	for i, name := range names {
		if ValidName(name) == nil {
			found = append(found, reference{Position: d.at(&names[i]), field: field, stage: stage, name: name})
		}
	}
	return found
}

func (d *decoder) checkManifests(folders []string, root string) {
	d.checkLiteralPaths("manifests", folders)
	reserved := []string{root}
	if root == "." {
		reserved = []string{clustersFolder, pipelinesFolder, analysisFolder}
	}
	for i, folder := range folders {
		for _, own := range reserved {
			if inside(folder, own) {
				d.errorf(&folders[i], "manifests: %s is inside %s/, whose files do not travel with a release; move it out", quote(folder), own)
			}
		}
	}
}

// SameContent says whether p, the pipeline at the head, deploys what a release's
// own pipeline does (rule 2). Order, positions and removed stages do not count.
func (p *Pipeline) SameContent(released *Pipeline) bool {
	if released == nil || !slices.Equal(asSet(p.Manifests), asSet(released.Manifests)) || len(p.Sources) != len(released.Sources) {
		return false
	}
	for _, s := range p.Sources {
		if old := released.Source(s.Name); old == nil || !reflect.DeepEqual(s.content(), old.content()) {
			return false
		}
	}
	for i := range p.Stages {
		s := &p.Stages[i]
		if old := released.Stage(s.Name); old == nil || s.Namespace != old.Namespace || !s.Render.same(old.Render) {
			return false
		}
	}
	return true
}

func asSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (s Source) content() Source {
	s.Position, s.Aliases, s.Paths = Position{}, asSet(s.Aliases), asSet(s.Paths)
	return s
}

func (r *Render) same(other *Render) bool {
	if r == nil || other == nil {
		return r == other
	}
	a, b := *r, *other
	a.Position, a.Helm = b.Position, b.Helm
	return a == b && r.Helm.same(other.Helm)
}

func (h *Helm) same(other *Helm) bool {
	if h == nil || other == nil {
		return h == other
	}
	return h.Chart == other.Chart && h.ReleaseName == other.ReleaseName &&
		slices.Equal(h.ValuesFiles, other.ValuesFiles) && string(h.Values) == string(other.Values)
}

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
				d.errorf(&s.Upstream()[i], "stage %s follows %s, but there is no such stage%s", quote(s.Name), quote(name), suggest(name, names))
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
