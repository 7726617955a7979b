package spec

// Pipeline is one folder under pipelines/.
type Pipeline struct {
	Name string `yaml:"-"`

	// Manifests are the folders that travel with a release, as clean paths. A render sees only these.
	Manifests []string `yaml:"manifests"`
	// Sources are the images, charts and repositories whose versions a release pins.
	Sources []Source `yaml:"sources"`
	// SameTag names sources that must all have one tag before a release is cut.
	SameTag []string `yaml:"sameTag"`
	// Poll says when sources are looked at.
	Poll Schedule `yaml:"poll"`
	// Watcher is the cluster that cuts releases and opens pull requests. Loading fills in its default.
	Watcher string `yaml:"watcher"`
	// Stages have the pipeline's defaults applied. Each comes after those that it names.
	Stages []Stage `yaml:"stages"`

	// Promotions and Controls are keyed by stage.
	Promotions map[string]Promotion      `yaml:"-"`
	Controls   map[string]Control        `yaml:"-"`
	Rejections map[ReleaseName]Rejection `yaml:"-"`
	// Analysis holds the files of the pipeline's own AnalysisTemplates.
	Analysis Files `yaml:"-"`
	// Errors is not empty when pipeline.yaml or a Rejection is invalid. Nothing else here can be relied on then.
	Errors []Problem `yaml:"-"`
	// StageErrors holds, by stage, the faults of its Promotion and Control. They stop that stage only.
	StageErrors map[string][]Problem `yaml:"-"`
	Position    Position             `yaml:"-"`
}

// Stage returns the named stage, or nil.
func (p *Pipeline) Stage(name string) *Stage {
	for i := range p.Stages {
		if p.Stages[i].Name == name {
			return &p.Stages[i]
		}
	}
	return nil
}

// Source returns the named source, or nil.
func (p *Pipeline) Source(name string) *Source {
	for i := range p.Sources {
		if p.Sources[i].Name == name {
			return &p.Sources[i]
		}
	}
	return nil
}
