package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/cmd/internal/child"
	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/reconciler/sources/registrytest"
)

const patience = 3 * time.Minute

// site is testdata/repository with a registry and controllers of its own. Its smoke test, which
// only prod runs, fails for tags that end in ".13". Every process starts in an empty folder, with
// no PATH, no HOME and no other variable than those in env.
type site struct {
	*testing.T
	namespace, keys, repo string
	registry              *registrytest.Registry
	// flags and env are for the CLI.
	flags, env []string
	// interval is the time between two polls of Git.
	interval string
}

var sites atomic.Int32

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, namespace: fmt.Sprintf("site%d", sites.Add(1)), keys: t.TempDir(), registry: registrytest.Start(), interval: "500ms"}
	t.Cleanup(s.registry.Close)
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// files gives the repository's first commit, and makes the clusters' keys.
func (s *site) files() map[string]string {
	files, tree := map[string]string{}, os.DirFS("testdata/repository")
	localize := strings.NewReplacer("$IMAGE", s.registry.Repository("api"), "$NAMESPACE", s.namespace)
	s.must(fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		files[name] = localize.Replace(string(text))
		return err
	}))
	for _, name := range clusters {
		key, err := gitstate.NewKey()
		s.must(err)
		private, err := key.Private()
		s.must(err)
		s.write(name, private)
		files["sluice/clusters/"+name+".yaml"] = "apiVersion: sluice.dev/v1\nkind: Cluster\n"
		files["sluice/clusters/"+name+".pub"] = key.Public() + "\n"
	}
	return files
}

// write keeps a credential in a file, and returns its path.
func (s *site) write(name string, data []byte) string {
	path := filepath.Join(s.keys, name)
	s.must(os.WriteFile(path, data, 0o600))
	return path
}

// push returns the image as a render pins it.
func (s *site) push(tag string) string {
	digest, err := s.registry.Push("api", tag)
	s.must(err)
	return s.registry.Repository("api") + ":" + tag + "@" + digest
}

func (s *site) system() string { return s.namespace + "-sluice" }

// access gives the flags that reach a cluster's controller.
func (s *site) access(cluster string) []string {
	return []string{"--kubeconfig", fleet.Cluster(cluster).Kubeconfig, "--namespace", s.system()}
}

func (s *site) controller(cluster string, flags ...string) *child.Process {
	cmd := exec.Command(program, slices.Concat(s.access(cluster), flags)...)
	cmd.Args = slices.Insert(cmd.Args, 1, "controller", "--repo", s.repo, "--cluster", cluster,
		"--key-file", filepath.Join(s.keys, cluster), "--cache-dir", s.TempDir(), "--interval", s.interval)
	cmd.Dir, cmd.Env = s.TempDir(), []string{}
	process, err := child.Start(cmd, filepath.Join(s.TempDir(), "log"))
	s.must(err)
	s.Cleanup(func() {
		_ = process.Stop(syscall.SIGTERM)
		if s.Failed() {
			s.Logf("The controller of %s logged:\n%s", cluster, process.Tail(40))
		}
	})
	return process
}

func (s *site) try(args ...string) (output string, status int) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, slices.Concat(args, s.flags, []string{"--repo", s.repo})...)
	cmd.Dir, cmd.Env = s.TempDir(), append([]string{}, s.env...)
	printed, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		s.Fatal(err)
	}
	return string(printed), cmd.ProcessState.ExitCode()
}

// sluice runs a command that must end with a status, and returns its output.
func (s *site) sluice(want int, args ...string) string {
	s.Helper()
	output, status := s.try(args...)
	if status != want {
		s.Fatalf("sluice %s ended with %d, want %d:\n%s", strings.Join(args, " "), status, want, output)
	}
	return output
}

func (s *site) wait(want int, stage string, release ...string) {
	s.Helper()
	s.sluice(want, append([]string{"wait", "app", stage, "--interval", s.interval}, release...)...)
}

func (s *site) contains(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(400 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain until %s:\n%s", what, s.sluice(0, "status"))
		}
	}
}

// stageStatus is the part of `sluice status -o json` that the tests read.
type stageStatus struct {
	Proposal struct{ Release, URL string }
	Clusters [1]struct {
		Release, Target, Phase, Health string
		Waiting                        []struct{ Reason, Message string }
	}
}

func (s *site) stage(name string) stageStatus {
	s.Helper()
	var report struct {
		Pipelines [1]struct{ Stages [2]stageStatus }
	}
	s.must(json.Unmarshal([]byte(s.sluice(0, "status", "-o", "json")), &report))
	return report.Pipelines[0].Stages[slices.Index(clusters, name)]
}

// runs asks the cluster itself.
func (s *site) runs(cluster, image string) {
	s.Helper()
	deployment, err := fleet.Cluster(cluster).Clientset.AppsV1().Deployments(s.namespace).Get(s.Context(), "api", metav1.GetOptions{})
	s.must(err)
	if got := deployment.Spec.Template.Spec.Containers[0].Image; got != image {
		s.Fatalf("%s runs %s, want %s", cluster, got, image)
	}
}
