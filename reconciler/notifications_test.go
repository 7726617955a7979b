package reconciler_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/gitstate/status"
)

// inbox is a webhook's receiver.
type inbox struct {
	url  string
	down atomic.Bool

	mu   sync.Mutex
	told []string
}

func (i *inbox) String() string {
	i.mu.Lock()
	defer i.mu.Unlock()
	return strings.Join(i.told, "; ")
}

// subscribe makes a Secret for a webhook with the given fields besides.
func (w *world) subscribe(cluster, name string, fields map[string]string) *inbox {
	w.t.Helper()
	box := &inbox{}
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var event struct{ Title string }
		if box.down.Load() || json.NewDecoder(r.Body).Decode(&event) != nil {
			rw.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		box.mu.Lock()
		defer box.mu.Unlock()
		box.told = append(box.told, strings.TrimPrefix(event.Title, "app/dev on dev: "))
	}))
	w.t.Cleanup(server.Close)
	box.url = server.URL
	fields["type"], fields["address"], fields["signingKey"] = "webhook", server.URL+"/T0KEN", "sixteen-or-more-bytes"
	w.ensureNamespace(cluster, w.system(cluster))
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"sluice.dev/notify": "true"}}, StringData: fields}
	must(w.records(cluster).Create(w.t.Context(), secret, metav1.CreateOptions{}))(w.t)
	return box
}

func (w *world) kubernetesEvents(cluster string) (lines string) {
	for _, e := range must(w.homes[cluster].Clientset.CoreV1().Events(w.system(cluster)).List(w.t.Context(), metav1.ListOptions{}))(w.t).Items {
		lines += fmt.Sprintf("%s %s %.20s %s\n", e.Type, e.Reason, e.InvolvedObject.Name, e.Message)
	}
	return lines
}

func TestEachHappeningIsToldOnceThroughRestartsAndOutages(t *testing.T) {
	w := newWorld(t, "dev")
	all := w.subscribe("dev", "all", map[string]string{"events": "*"})
	quiet := w.subscribe("dev", "quiet", map[string]string{})
	w.subscribe("dev", "typo", map[string]string{"events": "faild"})
	quiet.down.Store(true)
	w.failProbes("/dev/r2")
	w.commit(version("1"), pipeline("", autoDev+", onFailure: rollback, "+probed, "name: gate, after: [dev], gate: true"))
	stop := w.run("dev")
	story := "app: r1 was cut; r1 started; r1 passed; app/gate: r1 was proposed"
	w.until("all events", story, all.String)
	w.commit(version("2"))
	story += "; app: r2 was cut; r2 started; r2 failed; r1 started; rolled back to r1"
	w.until("all events", story, all.String)
	for _, want := range []string{
		"Warning Failed sluice-stage-app-dev app/dev on dev: r2 failed: verification failed",
		"Normal ReleaseCut sluice-watch-app-",
		`Warning InvalidNotificationSecret typo unknown event "faild"; did you mean "failed"?`,
	} {
		w.until("Kubernetes Events", want, func() string { return w.kubernetesEvents("dev") })
	}
	w.await("dev", "r1 RolledBack Healthy")
	stop()
	w.expect("reports of the typo", fmt.Sprint(strings.Count(w.log(), "faild")), "1")

	// What was queued, and what happened meanwhile, is told by the next controller. It needs no Git.
	w.server.SetDown(true)
	quiet.down.Store(false)
	must(w.brake("dev").Hold(t.Context(), status.StageKey{Pipeline: "app", Stage: "dev"}, "incident", false))(t)
	stop = w.run("dev")
	story += "; held"
	w.until("all events", story, all.String)
	w.until("the default events", "held", quiet.String)
	w.expect("the default events", quiet.String(), "app/gate: r1 was proposed; r2 failed; rolled back to r1; held")
	stop()

	// A rebuilt cluster takes its past from Git, and tells only what it does now.
	w.server.SetDown(false)
	w.check(w.records("dev").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "sluice.dev/record"}))
	lull()
	w.run("dev")
	story += "; r1 started; r1 passed"
	w.until("all events", story, all.String)
	w.expect("all events", all.String(), story)
	if log := w.log(); strings.Contains(log, "T0KEN") || strings.Contains(log, quiet.url) || !strings.Contains(log, "503") {
		t.Error("the log should say why a notification failed, but not where it went")
	}
}
