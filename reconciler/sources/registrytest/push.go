package registrytest

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Option changes the configuration of a pushed image.
type Option func(*v1.ConfigFile)

// Entrypoint sets the image's command.
func Entrypoint(args ...string) Option {
	return func(c *v1.ConfigFile) { c.Config.Entrypoint = args }
}

// Env sets the image's environment, as "NAME=VALUE".
func Env(variables ...string) Option {
	return func(c *v1.ConfigFile) { c.Config.Env = variables }
}

// Created sets the image's creation time. The default is now.
func Created(at time.Time) Option {
	return func(c *v1.ConfigFile) { c.Created = v1.Time{Time: at} }
}

// Push adds an image without layers and returns its digest, which is new every
// time. Here and below, a repository may be given with or without the host.
func (r *Registry) Push(repository, tag string, options ...Option) (string, error) {
	image, err := r.image(runtime.GOARCH, options)
	if err != nil {
		return "", err
	}
	return r.put(repository, tag, image)
}

// PushIndex adds an image for arm64 and s390x and returns the index's digest.
func (r *Registry) PushIndex(repository, tag string, options ...Option) (string, error) {
	var index v1.ImageIndex = empty.Index
	for _, architecture := range []string{"arm64", "s390x"} {
		image, err := r.image(architecture, options)
		if err != nil {
			return "", err
		}
		platform := &v1.Platform{OS: "linux", Architecture: architecture}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return r.put(repository, tag, index)
}

// PushChart adds a packaged chart in the layout of "helm push" and returns the manifest's digest.
func (r *Registry) PushChart(repository, tag string, archive []byte) (string, error) {
	reference, err := r.reference(repository, tag)
	if err != nil {
		return "", err
	}
	var descriptors []v1.Descriptor
	for _, blob := range []v1.Layer{
		static.NewLayer([]byte("{}"), "application/vnd.cncf.helm.config.v1+json"),
		static.NewLayer(archive, "application/vnd.cncf.helm.chart.content.v1.tar+gzip"),
	} {
		if err := remote.WriteLayer(reference.Context(), blob); err != nil {
			return "", fmt.Errorf("pushing a chart to %s: %w", repository, err)
		}
		descriptor, err := partial.Descriptor(blob)
		if err != nil {
			return "", err
		}
		descriptors = append(descriptors, *descriptor)
	}
	manifest, err := json.Marshal(v1.Manifest{
		SchemaVersion: 2,
		Config:        descriptors[0],
		Layers:        descriptors[1:],
		Annotations:   map[string]string{"org.opencontainers.image.created": time.Now().UTC().Format(time.RFC3339Nano)},
	})
	if err != nil {
		return "", err
	}
	return r.put(repository, tag, rawManifest(manifest))
}

// Tag points a tag at a digest that the repository has.
func (r *Registry) Tag(repository, tag, digest string) error {
	reference, err := r.reference(repository, tag)
	if err != nil {
		return err
	}
	descriptor, err := remote.Get(reference.Context().Digest(digest))
	if err != nil {
		return err
	}
	return remote.Tag(reference, descriptor)
}

type rawManifest []byte

func (m rawManifest) RawManifest() ([]byte, error)        { return m, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

func (r *Registry) image(architecture string, options []Option) (v1.Image, error) {
	config := &v1.ConfigFile{
		OS:           "linux",
		Architecture: architecture,
		Created:      v1.Time{Time: time.Now()},
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       v1.Config{Labels: map[string]string{"push": strconv.FormatInt(r.pushes.Add(1), 10)}},
	}
	for _, option := range options {
		option(config)
	}
	return mutate.ConfigFile(empty.Image, config)
}

func (r *Registry) reference(repository, tag string) (name.Tag, error) {
	return name.NewTag(r.back.Listener.Addr().String() + "/" + strings.TrimPrefix(repository, r.Host+"/") + ":" + tag)
}

func (r *Registry) put(repository, tag string, manifest remote.Taggable) (string, error) {
	reference, err := r.reference(repository, tag)
	if err != nil {
		return "", err
	}
	if err := remote.Push(reference, manifest); err != nil {
		return "", fmt.Errorf("pushing %s:%s: %w", repository, tag, err)
	}
	digest, err := partial.Digest(manifest)
	return digest.String(), err
}
