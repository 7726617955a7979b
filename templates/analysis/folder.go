package analysis

import (
	"maps"
	"slices"

	"sluice.dev/sluice/gitstate/spec"
)

// folder is the files of one analysis/ folder, by path.
type folder []*file

func readFolder(files spec.Files) folder {
	var f folder
	for _, path := range slices.Sorted(maps.Keys(files)) {
		f = append(f, readFile(path, files[path]))
	}
	return f
}

func (f folder) problems() []spec.Problem {
	var problems []spec.Problem
	first := map[[2]string]*template{}
	for _, file := range f {
		problems = slices.Concat(problems, file.faults, file.warnings)
		for _, t := range file.templates {
			problems = append(problems, t.faults...)
			if key := [2]string{t.kind, t.name}; first[key] == nil {
				first[key] = t
			} else {
				problems = append(problems, definedTwice(first[key], t))
			}
		}
	}
	return problems
}

func definedTwice(first, second *template) spec.Problem {
	at := first.at("metadata.name")
	return errorAt(second.at("metadata.name"), "%s %q is already defined at %s:%d", second.kind, second.name, at.File, at.Line)
}

// find returns the template of the first of the kinds that has the name. It
// returns faults instead if that template is broken, or if a broken file may
// hold it: falling back to another folder would run the wrong check.
func (f folder) find(name string, kinds ...string) (*template, []spec.Problem) {
	for _, kind := range kinds {
		var found *template
		for _, file := range f {
			for _, t := range file.templates {
				if t.name != name || t.kind != kind {
					continue
				}
				if found != nil {
					return nil, []spec.Problem{definedTwice(found, t)}
				}
				found = t
			}
		}
		if found != nil && len(found.faults) > 0 {
			return nil, found.faults
		}
		if found != nil {
			return found, nil
		}
	}
	for _, file := range f {
		if file.mayHide(name) {
			return nil, file.faults
		}
	}
	return nil, nil
}

// library is the folders in which a stage's templates are looked up, in order.
type library []folder

// find returns the template that is named at a place, or why there is none.
func (l library) find(at spec.Position, name string, kinds ...string) (*template, []spec.Problem) {
	for _, f := range l {
		if t, faults := f.find(name, kinds...); t != nil || faults != nil {
			return t, faults
		}
	}
	var names []string
	for _, file := range slices.Concat(l...) {
		for _, t := range file.templates {
			if t.name == name {
				return nil, []spec.Problem{errorAt(at, "template %q has kind %s, so it needs clusterScope: %t", name, t.kind, t.kind == kindCluster)}
			}
			names = append(names, t.name)
		}
	}
	slices.Sort(names)
	return nil, []spec.Problem{errorAt(at, "template %q is in neither the pipeline's analysis folder nor the shared one%s", name, suggest(name, slices.Compact(names)))}
}
