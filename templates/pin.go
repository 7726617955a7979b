package templates

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/templates/internal/manifest"
)

// labelFields hold users' own keys, among which "image" is not an image to pull.
var labelFields = []string{"annotations", "labels", "matchLabels", "nodeSelector", "selector"}

type pinner struct {
	release spec.Release
	// sources is keyed by each canonical repository that stands for them.
	sources map[string][]spec.Source
	used    map[string]bool
}

// pin gives the images of sources their release's version, and names the sources that it used.
func pin(objects []*manifest.Object, sources []spec.Source, release spec.Release) ([]string, error) {
	p := pinner{release: release, sources: map[string][]spec.Source{}, used: map[string]bool{}}
	for _, source := range sources {
		if source.Image == "" {
			continue
		}
		spellings := map[string]bool{}
		for _, spelling := range append([]string{source.Image}, source.Aliases...) {
			repository, _ := splitImage(spelling)
			spellings[repository] = true
		}
		for repository := range spellings {
			p.sources[repository] = append(p.sources[repository], source)
		}
	}
	for _, object := range objects {
		if err := p.walk(object.Object); err != nil {
			return nil, problem(object.Position, "%s %s: %v", object.GetKind(), object.GetName(), err)
		}
	}
	return slices.Sorted(maps.Keys(p.used)), nil
}

func (p pinner) walk(value any) error {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if err := p.walk(item); err != nil {
				return err
			}
		}
	case map[string]any:
		if manifest.HoldsData(value) || value["kind"] == crdKind.Kind && value["apiVersion"] != nil {
			return nil
		}
		holder, field := value, "image"
		if volume, ok := value["image"].(map[string]any); ok {
			holder, field = volume, "reference"
		}
		if image, ok := holder[field].(string); ok {
			var err error
			if holder[field], err = p.image(image); err != nil {
				return err
			}
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if slices.Contains(labelFields, key) {
				continue
			}
			if err := p.walk(value[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p pinner) image(image string) (string, error) {
	repository, tag := splitImage(image)
	sources := p.sources[repository]
	if len(sources) == 0 {
		return image, nil
	}
	if len(sources) > 1 {
		// The tag can tell sources of one repository apart.
		i := slices.IndexFunc(sources, func(s spec.Source) bool { return tag != "" && p.release.Artifacts[s.Name].Tag == tag })
		if i < 0 {
			return "", fmt.Errorf("image %s could be source %s or %s; give each source an alias, and use that", image, sources[0].Name, sources[1].Name)
		}
		sources = sources[i:]
	}
	source := sources[0]
	artifact, ok := p.release.Artifacts[source.Name]
	if !ok {
		return "", fmt.Errorf("the release has no version of source %s", source.Name)
	}
	p.used[source.Name] = true
	if artifact.Tag == "" && artifact.Digest == "" {
		return image, nil
	}
	// The repository is the reviewed pipeline's, whatever the artifact claims.
	pinned := source.Image
	if artifact.Tag != "" {
		pinned += ":" + artifact.Tag
	}
	if artifact.Digest != "" {
		pinned += "@" + artifact.Digest
	}
	return pinned, nil
}

// splitImage gives an image's tag, and its repository as a container runtime would spell it out.
func splitImage(image string) (repository, tag string) {
	name, _, _ := strings.Cut(strings.TrimSpace(image), "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name, tag = name[:colon], name[colon+1:]
	}
	host, path, found := strings.Cut(name, "/")
	if !found || !strings.ContainsAny(host, ".:") && host != "localhost" {
		host, path = "docker.io", name
	}
	host = strings.TrimSuffix(strings.ToLower(host), ":443")
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		host = "docker.io"
	}
	if host == "docker.io" && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	return host + "/" + path, tag
}
