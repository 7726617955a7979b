package reconciler_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/gittest"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/reconciler"
	"sluice.dev/sluice/reconciler/clustertest"
	"sluice.dev/sluice/reconciler/sources/registrytest"
)

const interval = 300 * time.Millisecond

type files = map[string]string

// world is a repository, a registry, an endpoint to verify against, and controllers.
// In its files, $ID is its own prefix for namespaces, $IMAGE its image and $PROBE that endpoint.
type world struct {
	t        *testing.T
	id       string
	server   *gittest.Server
	repo     *gittest.Repo
	reader   *gitstate.Repository
	registry *registrytest.Registry
	probe    *httptest.Server
	keys     map[string]*gitstate.Key
	homes    map[string]*clustertest.Cluster

	mu sync.Mutex
	// answer replies to the probe. The default passes.
	answer func(w http.ResponseWriter, r *http.Request)
	probed []string
	logged strings.Builder
}

var worlds atomic.Int32

// newWorld enrols clusters. One that is not named after an API server of the fleet lives on prod's.
func newWorld(t *testing.T, clusters ...string) *world {
	t.Helper()
	t.Parallel()
	w := &world{
		t: t, id: fmt.Sprintf("w%d", worlds.Add(1)), server: gittest.New(t), registry: registrytest.Start(),
		keys: map[string]*gitstate.Key{}, homes: map[string]*clustertest.Cluster{},
	}
	w.probe = httptest.NewServer(http.HandlerFunc(w.serveProbe))
	w.repo = must(w.server.Create("fleet"))(t)
	w.reader = must(gitstate.Open(gitstate.Options{URL: w.repo.URL}))(t)
	t.Cleanup(func() {
		w.probe.CloseClientConnections()
		w.probe.Close()
		w.registry.Close()
		w.reader.Close()
		if t.Failed() {
			t.Log("The controllers logged:\n" + w.log())
		}
	})

	initial := files{"sluice/analysis/probe.yaml": probeTemplate}
	for _, name := range clusters {
		w.keys[name] = must(gitstate.NewKey())(t)
		if w.homes[name] = fleet.Cluster(name); w.homes[name] == nil {
			w.homes[name] = fleet.Cluster("prod")
		}
		maps.Copy(initial, clusterFile(name, "", ""))
		initial["sluice/clusters/"+name+".pub"] = w.keys[name].Public() + "\n"
	}
	w.commit(initial)
	return w
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) commit(changes ...files) string {
	w.t.Helper()
	expand := strings.NewReplacer("$ID", w.id, "$IMAGE", w.registry.Repository("api"), "$PROBE", w.probe.URL)
	all := files{}
	for _, change := range changes {
		for path, content := range change {
			all[path] = expand.Replace(content)
		}
	}
	return must(w.repo.Commit("Change", all))(w.t)
}

func (w *world) git(args ...string) string {
	w.t.Helper()
	return must(w.repo.Git(args...))(w.t)
}

// bare runs git in the served repository.
func (w *world) bare(args ...string) string {
	w.t.Helper()
	return must(w.repo.Bare(args...))(w.t)
}

func (w *world) push(tag string) string {
	w.t.Helper()
	return must(w.registry.Push("api", tag))(w.t)
}

func (w *world) system(cluster string) string { return w.id + "-sluice-" + cluster }

func (w *world) options(cluster string) reconciler.Options {
	log := funcr.New(func(_, args string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		fmt.Fprintf(&w.logged, "%s %s %s\n", time.Now().Format("04:05.000"), cluster, args)
	}, funcr.Options{})
	return reconciler.Options{
		Cluster: cluster, Kubernetes: w.homes[cluster].Config, Namespace: w.system(cluster), Key: w.keys[cluster],
		Git: gitstate.Options{URL: w.repo.URL}, Interval: interval, Log: log,
	}
}

func (w *world) log() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.logged.String()
}

// run starts a cluster's controller, which has that cluster's credentials and no others.
func (w *world) run(cluster string, changes ...func(*reconciler.Options)) (stop func()) {
	options := w.options(cluster)
	for _, change := range changes {
		change(&options)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := reconciler.Run(ctx, options); err != nil {
			w.t.Errorf("the controller of %s: %v", cluster, err)
		}
	}()
	stop = func() { cancel(); <-done }
	w.t.Cleanup(stop)
	return stop
}

func (w *world) runAll() {
	for cluster := range w.homes {
		w.run(cluster)
	}
}

func quickResync(o *reconciler.Options) { o.Resync = interval }

func (w *world) serveProbe(rw http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	w.probed = append(w.probed, r.URL.Path)
	answer := w.answer
	w.mu.Unlock()
	if answer == nil {
		verdict(rw, true)
	} else {
		answer(rw, r)
	}
}

func verdict(w http.ResponseWriter, ok bool) { _, _ = fmt.Fprintf(w, `{"ok": %t}`, ok) }

func (w *world) onProbe(answer func(http.ResponseWriter, *http.Request)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answer = answer
}

// failProbes makes verification fail for paths, which are /CLUSTER/RELEASE, and pass for all others.
func (w *world) failProbes(paths ...string) {
	w.onProbe(func(rw http.ResponseWriter, r *http.Request) { verdict(rw, !slices.Contains(paths, r.URL.Path)) })
}

// stallProbe makes the verification of a path wait until the returned function is called.
func (w *world) stallProbe(path string, then bool) (release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	w.t.Cleanup(release)
	w.onProbe(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == path {
			<-released
		}
		verdict(rw, then || r.URL.Path != path)
	})
	return release
}

func (w *world) probes(path string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(w.probed), func(p string) bool { return p != path }))
}

// promotion gives the file that promotes a release which the watcher has cut.
func (w *world) promotion(stage, name string) files {
	w.t.Helper()
	text := must(spec.Promotion{Release: w.release(name)}.Marshal())(w.t)
	return files{"sluice/pipelines/app/promotions/" + stage + ".yaml": string(text)}
}

func (w *world) keyFile(cluster string) string {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), cluster)
	w.check(os.WriteFile(path, must(w.keys[cluster].Private())(w.t), 0o600))
	return path
}
