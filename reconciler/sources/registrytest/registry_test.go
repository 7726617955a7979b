package registrytest_test

import (
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"sluice.dev/sluice/reconciler/sources/registrytest"
)

func TestAPushedImageCanBePulledByItsDigest(t *testing.T) {
	registry := registrytest.Start()
	defer registry.Close()
	digest, err := registry.Push("acme/api", "1.0.0", registrytest.Entrypoint("serve"), registrytest.Env("A=b"))
	if err != nil {
		t.Fatal(err)
	}
	reference, err := name.NewDigest(registry.Repository("acme/api") + "@" + digest)
	if err != nil {
		t.Fatal(err)
	}
	image, err := remote.Image(reference)
	if err != nil {
		t.Fatal(err)
	}
	file, err := image.ConfigFile()
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(file.Config.Entrypoint, []string{"serve"}) || !slices.Equal(file.Config.Env, []string{"A=b"}) {
		t.Errorf("got the configuration %+v", file.Config)
	}
}
