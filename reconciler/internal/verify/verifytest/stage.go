// Package verifytest drives a Verifier against a real API server, for the
// package's own tests and for the comparison with Argo Rollouts.
package verifytest

import (
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/clustertest"
	"sluice.dev/sluice/reconciler/internal/verify"
	"sluice.dev/sluice/templates/analysis"
)

// Stage is a namespace and a Verifier. Like the controller, it keeps each Progress.State for the next call.
type Stage struct {
	*testing.T
	Cluster *clustertest.Cluster
	Request verify.Request
	Options verify.Options

	verifier *verify.Verifier
	shutDown func()
}

// New makes a stage in a namespace of its own.
func New(t *testing.T, cluster *clustertest.Cluster) *Stage {
	s := &Stage{T: t, Cluster: cluster}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "stage-"}}
	s.Must(cluster.Client.Create(t.Context(), namespace))
	s.Request = verify.Request{Key: status.StageKey{Pipeline: "shop", Stage: "dev"}, Namespace: namespace.Name, Config: cluster.Config}
	s.Must(client.IgnoreAlreadyExists(cluster.Client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: s.Meta("default")})))
	t.Cleanup(s.Restart)
	return s
}

// Must ends the test on an error.
func (s *Stage) Must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// Meta names an object in the stage's namespace.
func (s *Stage) Meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: s.Request.Namespace, Name: name}
}

// Secret creates or replaces a Secret.
func (s *Stage) Secret(name string, data map[string]string) {
	s.Helper()
	secret := &corev1.Secret{ObjectMeta: s.Meta(name), StringData: data}
	if s.Cluster.Client.Update(s.Context(), secret.DeepCopy()) != nil {
		s.Must(s.Cluster.Client.Create(s.Context(), secret))
	}
}

// Use starts afresh with a run of the named template in a file.
func (s *Stage) Use(file, name string) {
	s.Helper()
	pipeline := &spec.Pipeline{Analysis: spec.Files{"t.yaml": []byte(file)}}
	stage := &spec.Stage{Verifier: s.Request.Verifier, Verify: []spec.Verification{{Template: name}}}
	run, err := analysis.Resolve(&spec.Definitions{}, pipeline, stage, nil)
	s.Must(err)
	s.Request.ID, s.Request.Run, s.Request.State = string(uuid.NewUUID()), run, nil
}

// UseSpec is Use for the lines of a template's spec.
func (s *Stage) UseSpec(lines ...string) {
	s.Helper()
	s.Use("apiVersion: argoproj.io/v1alpha1\nkind: AnalysisTemplate\nmetadata: {name: t}\nspec:\n  "+strings.Join(lines, "\n  "), "t")
}

// Verifier returns the running Verifier, starting one with Options if need be.
func (s *Stage) Verifier() *verify.Verifier {
	if s.verifier == nil {
		v := verify.New(s.Options)
		ctx, cancel := context.WithCancel(context.Background())
		ended := make(chan error)
		go func() { ended <- v.Run(ctx) }()
		s.verifier, s.shutDown = v, func() {
			cancel()
			s.Must(<-ended)
		}
	}
	return s.verifier
}

// Restart ends the Verifier, so that the next call gets one that knows nothing.
func (s *Stage) Restart() {
	if s.verifier != nil {
		s.verifier = nil
		s.shutDown()
	}
}

// Sync calls Sync once.
func (s *Stage) Sync() verify.Progress {
	s.Helper()
	return s.keep(s.Verifier().Sync(s.Context(), s.Request))
}

// Stop calls Stop once.
func (s *Stage) Stop() verify.Progress {
	s.Helper()
	return s.keep(s.Verifier().Stop(s.Context(), s.Request))
}

func (s *Stage) keep(progress verify.Progress, err error) verify.Progress {
	s.Helper()
	s.Must(err)
	s.Request.State = progress.State
	return progress
}

// Eventually waits for a condition.
func (s *Stage) Eventually(what string, holds func() bool) {
	s.Helper()
	condition := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(s.Context(), 100*time.Millisecond, 3*time.Minute, true, condition) != nil {
		s.Fatalf("gave up waiting until %s; the state is %s", what, s.Request.State)
	}
}

// Finish waits for the run's end.
func (s *Stage) Finish() (progress verify.Progress) {
	s.Helper()
	s.Eventually("the run ends", func() bool {
		progress = s.Sync()
		return progress.Summary.Phase.Done()
	})
	return progress
}

// Expect waits for the run's end, and checks its phase and that each part is in its summary or its log.
func (s *Stage) Expect(phase status.VerificationPhase, parts ...string) verify.Progress {
	s.Helper()
	progress := s.Finish()
	text := Text([]any{progress.Summary, progress.Metrics})
	if progress.Summary.Phase != phase {
		s.Errorf("phase = %s, want %s: %s", progress.Summary.Phase, phase, text)
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("%q is not in %s", part, text)
		}
	}
	return progress
}

// Jobs lists the Jobs in the stage's namespace.
func (s *Stage) Jobs() []batchv1.Job {
	s.Helper()
	list, err := s.Cluster.Clientset.BatchV1().Jobs(s.Request.Namespace).List(s.Context(), metav1.ListOptions{})
	s.Must(err)
	return list.Items
}

// Text gives a value as JSON.
func Text(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// InstallRolloutsCRDs installs the definitions in the pinned Argo Rollouts module.
func InstallRolloutsCRDs(ctx context.Context, cluster *clustertest.Cluster, pattern string) error {
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/argoproj/argo-rollouts").Output()
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "manifests", "crds", pattern+"-crd.yaml"))
	if err != nil {
		return err
	}
	return cluster.InstallCRDs(ctx, files...)
}
