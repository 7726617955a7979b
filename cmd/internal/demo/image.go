package demo

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/spf13/cobra"
)

// pushCommand stands for "docker build" and "docker push". The demo puts it on PATH as push-image.
func pushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "push-image NAME:TAG",
		Short:   "Push an image to a running demo's registry",
		Example: "  push-image shop:1.3.0",
		Args:    cobra.ExactArgs(1),
		Hidden:  true,
	}
	registry := cmd.Flags().String("registry", "", "the registry's `HOST:PORT`")
	broken := cmd.Flags().Bool("broken", false, "build in a bug that the smoke test finds")
	_ = cmd.MarkFlagRequired("registry")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return pushImage(cmd.Context(), cmd.OutOrStdout(), *registry, args[0], *broken)
	}
	return cmd
}

func pushImage(ctx context.Context, out io.Writer, registry, reference string, broken bool) error {
	tag, err := name.NewTag(registry+"/acme/"+reference, name.Insecure, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("%q is not NAME:TAG, such as shop:1.3.0", reference)
	}
	script, err := example.ReadFile("example/image.sh")
	if err != nil {
		return err
	}
	discount := "10"
	if broken {
		discount = "100"
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: "amd64", Created: v1.Time{Time: time.Now()}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"sh", "-c", string(script), "app"},
			Env:        []string{"APP=" + tag.RepositoryStr(), "VERSION=" + tag.TagStr(), "DISCOUNT=" + discount},
		},
	})
	if err != nil {
		return err
	}
	if err := remote.Write(tag, image, remote.WithContext(ctx)); err != nil {
		return fmt.Errorf("pushing %s: %w", tag, err)
	}
	_, err = fmt.Fprintln(out, "Pushed", tag)
	return err
}
