package demo

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"sluice.dev/sluice/gitstate/gittest"
	"sluice.dev/sluice/reconciler/clustertest"
	"sluice.dev/sluice/reconciler/sources/registrytest"
)

var clusters = []string{"dev", "staging", "prod"}

// startServers brings up what a user has before Sluice: a Git server, a registry and clusters.
func (d *demo) startServers(program string) (err error) {
	if program, err = exec.LookPath(program); err != nil {
		return fmt.Errorf("finding sluice: %w; run `make demo`, or give --sluice", err)
	}
	if d.dir, err = os.MkdirTemp("", "sluice-demo-"); err != nil {
		return err
	}
	for _, name := range []string{"bin", "fleet", "home", "keys", "logs", "tmp"} {
		if err := os.Mkdir(d.path(name), 0o700); err != nil {
			return err
		}
	}
	d.timed("", d.style(bold, "Starting three Kubernetes clusters, a Git server and an image registry"))
	d.say("The control planes are real. A stand-in node runs each container as a local process.")

	registry := registrytest.Start()
	d.registry, d.closers = registry.Host, append(d.closers, registry.Close)
	git, err := gittest.Start(d.path("git"))
	if err != nil {
		return err
	}
	d.closers = append(d.closers, git.Close)
	repo, err := git.Create("fleet")
	if err != nil {
		return err
	}
	d.repo = repo.URL

	// The stand-in nodes' clients would write into the story.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	fleet, err := clustertest.Start(d.ctx, d.path("kubernetes"), clusters...)
	if err != nil {
		return err
	}
	d.closers = append(d.closers, fleet.Stop)
	for _, name := range clusters {
		if err := os.Symlink(fleet.Cluster(name).Kubeconfig, d.path("keys", name+".kubeconfig")); err != nil {
			return err
		}
	}
	return d.installCommands(program)
}

// installCommands puts sluice and push-image on the PATH of the demo's shell, and writes the file that enters it.
func (d *demo) installCommands(program string) error {
	program, err := filepath.Abs(program)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	push := fmt.Sprintf("#!/bin/sh\nexec %s push-image --registry %s \"$@\"\n", shellWord(self), d.registry)
	enter := fmt.Sprintf("export PATH=%s:\"$PATH\"\ncd %s\n", shellWord(d.path("bin")), shellWord(d.clone()))
	return errors.Join(
		os.Symlink(program, d.path("bin", "sluice")),
		os.WriteFile(d.path("bin", "push-image"), []byte(push), 0o700),
		os.WriteFile(d.path("enter"), []byte(enter), 0o600),
	)
}
