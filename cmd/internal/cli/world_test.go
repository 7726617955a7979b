package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/gittest"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
	"sluice.dev/sluice/reconciler/sources/registrytest"
	"sluice.dev/sluice/templates"
)

// TestMain keeps the tests away from the user's own configuration and credentials.
func TestMain(m *testing.M) {
	templates.ServeIfWorker()
	home, err := os.MkdirTemp("", "sluice-home")
	if err != nil {
		panic(err)
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		for _, prefix := range []string{"GIT", "GH_", "CI_", "SLUICE_", "XDG_", "SSH_", "DOCKER_", "REGISTRY_"} {
			if strings.HasPrefix(name, prefix) {
				_ = os.Unsetenv(name)
			}
		}
	}
	_ = os.Setenv("HOME", home)
	_ = os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	code := m.Run()
	_ = os.RemoveAll(home)
	os.Exit(code)
}

const (
	pipelineFile  = "sluice/pipelines/shop/pipeline.yaml"
	promotionFile = "sluice/pipelines/shop/promotions/prod.yaml"
	controlFile   = "sluice/pipelines/shop/controls/prod.yaml"
	manifestFile  = "apps/shop/pod.yaml"
)

func document(kind, rest string) string {
	return "apiVersion: sluice.dev/v1\nkind: " + kind + "\n" + rest
}

func shop(image string) map[string]string {
	return map[string]string{
		"README.md":                 "The shop.\n",
		"sluice/clusters/dev.yaml":  document("Cluster", "metadata: {name: dev}\n"),
		"sluice/clusters/prod.yaml": document("Cluster", "metadata: {name: prod, labels: {tier: prod}}\n"),
		manifestFile:                "apiVersion: v1\nkind: Pod\nmetadata:\n  name: api\nspec:\n  containers:\n    - {name: api, image: \"" + image + "\"}\n",
		pipelineFile: document("Pipeline", `metadata: {name: shop}
spec:
  manifests: [apps/shop]
  sources:
    - {name: api, image: "`+image+`"}
  defaults:
    render: {directory: apps/shop}
  stages:
    - {name: dev, clusters: [dev], promotion: auto}
    - name: prod
      after: [dev]
      clusterSelector: {matchLabels: {tier: prod}}
`),
	}
}

// world is a real Git server and a registry, with clusters whose facts the test publishes.
type world struct {
	*testing.T
	server   *gittest.Server
	repo     *gittest.Repo
	registry *registrytest.Registry
	files    map[string]string
	cache    string
	head     string
	state    *gitstate.Repository

	facts      map[string]*status.Cluster
	publishers map[string]*gitstate.Publisher
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWorld(t *testing.T, options ...gittest.Option) *world {
	w := &world{T: t, server: gittest.New(t, options...)}
	w.repo = must(w.server.Create("deploy"))
	w.start(w.repo.URL, "", func(files map[string]string) (string, error) { return w.repo.Commit("Start", files) })
	return w
}

func (w *world) start(url, token string, commit func(map[string]string) (string, error)) {
	w.registry, w.cache = registrytest.Start(), w.TempDir()
	w.Cleanup(w.registry.Close)
	w.files, w.facts, w.publishers = shop(w.registry.Repository("api")), map[string]*status.Cluster{}, map[string]*gitstate.Publisher{}
	w.state = must(gitstate.Open(gitstate.Options{URL: url, Credentials: func(context.Context, string) (gitstate.Credentials, error) {
		return gitstate.Credentials{Password: token}, nil
	}}))
	w.Cleanup(func() { _ = w.state.Close() })
	for _, name := range []string{"dev", "prod"} {
		w.files["sluice/clusters/"+name+".pub"] = w.newCluster(name).Public() + "\n"
	}
	w.head = must(commit(w.files))
	must(w.state.Read(w.Context(), nil))
}

func (w *world) newCluster(name string) *gitstate.Key {
	key := must(gitstate.NewKey())
	w.publishers[name] = w.state.Publisher(name, key, 0)
	w.facts[name] = &status.Cluster{Name: name, Stages: map[status.StageKey]*status.Stage{}, Watches: map[string]*status.Watch{}}
	return key
}

// report publishes a change to a cluster's account of the stage of its own name, and of its watch.
func (w *world) report(cluster string, change func(*status.Stage, *status.Watch)) {
	key := status.StageKey{Pipeline: "shop", Stage: cluster}
	var facts status.Cluster
	stage, watch := new(status.Stage), new(status.Watch)
	_ = json.Unmarshal(must(json.Marshal(w.facts[cluster].Stages[key])), stage)
	_ = json.Unmarshal(must(json.Marshal(w.facts[cluster].Watches["shop"])), watch)
	change(stage, watch)
	facts.Name, facts.Stages, facts.Watches = cluster, map[status.StageKey]*status.Stage{key: stage}, map[string]*status.Watch{"shop": watch}
	w.facts[cluster] = &facts
	must(w.publishers[cluster].Publish(w.Context(), &facts, "Report"))
}

// cut makes release rN, with version 1.N.0.
func (w *world) cut(n int) spec.Release {
	tag := fmt.Sprintf("1.%d.0", n)
	r := spec.Release{Name: spec.ReleaseName{Number: n}, Manifests: spec.Manifests{Commit: w.head}, Artifacts: map[string]spec.Artifact{
		"api": {Repository: w.registry.Repository("api"), Tag: tag, Digest: must(w.registry.Push("api", tag))},
	}}
	w.report("dev", func(_ *status.Stage, watch *status.Watch) {
		watch.Releases = append([]status.Cut{{Release: r, Time: time.Now()}}, watch.Releases...)
	})
	return r
}

func (w *world) deploy(cluster string, r spec.Release, phase status.Phase) spec.Release {
	w.report(cluster, func(stage *status.Stage, _ *status.Watch) {
		plan.Start(stage, status.Deployment{Release: r, Attempt: 1, Cause: status.CauseAuto, Wave: 1, WaveSize: 1}, time.Now())
		stage.Deployments[0].Phase, stage.Deployments[0].Health = phase, status.Healthy
	})
	return r
}

func (w *world) passed(n int, clusters ...string) spec.Release {
	r := w.cut(n)
	for _, cluster := range clusters {
		w.deploy(cluster, r, status.Passed)
	}
	return r
}

func (w *world) commit(name, content string) {
	w.head = must(w.repo.Commit("Edit", map[string]string{name: content}))
}

func (w *world) onMain(name string) string {
	content, _ := w.repo.Bare("show", "main:"+name)
	return content
}

func (w *world) git(args ...string) string { return must(w.repo.Git(args...)) }

func writeFile(dir, name, content string) {
	file := filepath.Join(dir, name)
	must(0, os.MkdirAll(filepath.Dir(file), 0o700))
	must(0, os.WriteFile(file, []byte(content), 0o600))
}

// sluice runs a command in the clone, against the server, and checks its exit status.
func (w *world) sluice(exit int, line string, more ...string) result {
	w.Helper()
	return run(w.T, exit, append(append(strings.Fields(line), more...), "-C", w.repo.Clone, "--repo", w.repo.URL, "--cache-dir", w.cache)...)
}

type result struct {
	*testing.T
	stdout, stderr string
}

func run(t *testing.T, exit int, args ...string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if got := Run(t.Context(), args, &stdout, &stderr); got != exit {
		t.Fatalf("sluice %s: exit status %d, want %d\n%s%s", strings.Join(args, " "), got, exit, &stdout, &stderr)
	}
	t.Logf("sluice %s\n%s%s", strings.Join(args, " "), &stdout, &stderr)
	return result{t, stdout.String(), stderr.String()}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (r result) says(parts ...string) result {
	r.Helper()
	contains(r.T, r.stdout+r.stderr, parts...)
	return r
}

func (r result) omits(part string) result {
	r.Helper()
	if strings.Contains(r.stdout+r.stderr, part) {
		r.Errorf("%q should not be in:\n%s%s", part, r.stdout, r.stderr)
	}
	return r
}
