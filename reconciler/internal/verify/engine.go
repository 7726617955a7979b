package verify

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"sync"
	"time"
	"unsafe"

	engine "github.com/argoproj/argo-rollouts/analysis"
	"github.com/argoproj/argo-rollouts/controller/metrics"
	"github.com/argoproj/argo-rollouts/metric"
	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	"github.com/argoproj/argo-rollouts/pkg/client/clientset/versioned"
	rolloutsclient "github.com/argoproj/argo-rollouts/pkg/client/clientset/versioned/typed/rollouts/v1alpha1"
	rolloutsinformers "github.com/argoproj/argo-rollouts/pkg/client/informers/externalversions"
	"github.com/argoproj/argo-rollouts/utils/record"
	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/sirupsen/logrus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	events "k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
)

var silenceUpstream = sync.OnceFunc(func() {
	logrus.SetOutput(io.Discard)
	logrus.SetLevel(logrus.PanicLevel)
})

// upstreamMetrics is required by the engine, and never served.
var upstreamMetrics = sync.OnceValue(func() *metrics.MetricsServer {
	return metrics.NewMetricsServer(metrics.ServerConfig{K8SRequestProvider: &metrics.K8sRequestsCountProvider{}})
})

type providerFunc = func(logrus.Entry, string, v1alpha1.Metric) (metric.Provider, error)

// runEngine gives one run an analysis controller of its own, until the run or
// ctx ends. The informers are never started: the run lives in memory, and the
// providers ask the API server themselves.
func runEngine(ctx context.Context, run *v1alpha1.AnalysisRun, secrets kubernetes.Interface, providers providerFunc, changed func(v1alpha1.AnalysisRunStatus)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	queue := &workQueue{
		TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[any]()),
		working:                    make(chan struct{}),
	}
	defer queue.ShutDown()

	kube := informers.NewSharedInformerFactory(secrets, 0)
	runs := rolloutsinformers.NewSharedInformerFactory(nil, 0).Argoproj().V1alpha1().AnalysisRuns()
	store := &memoryRun{ctx: ctx, run: run, index: runs.Informer().GetIndexer(), queue: queue, changed: changed, completed: stop}
	controller := engine.NewController(engine.ControllerConfig{
		KubeClientSet:        secrets,
		ArgoProjClientset:    memoryClientset{run: store},
		AnalysisRunInformer:  runs,
		JobInformer:          kube.Batch().V1().Jobs(),
		JobPodsInformer:      kube.Core().V1().Pods(),
		AnalysisRunWorkQueue: queue,
		MetricsServer:        upstreamMetrics(),
		Recorder:             noEvents{},
	})
	if err := setField(controller, "newProvider", providers); err != nil {
		return err
	}
	if err := store.index.Add(run); err != nil {
		return err
	}
	key := cache.MetaObjectToName(run).String()
	queue.Add(key)

	// Upstream's Run hangs if it is cancelled before its worker starts, and
	// panics if the queue is shut down first, so both come in that order.
	working, rest := context.WithCancel(context.WithoutCancel(ctx))
	defer rest()
	result := make(chan error, 1)
	go func() { result <- controller.Run(working, 1) }()
	<-queue.working

	// A Job's end is noticed by asking: often at first, since most are short.
	for started := time.Now(); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case <-time.After(min(200*time.Millisecond+time.Since(started)/20, 3*time.Second)):
			queue.Add(key)
		}
	}
	rest()
	queue.ShutDown()
	return <-result
}

// setField sets a field that upstream keeps private. It offers no other way to
// choose a provider's HTTP client, and without that a tenant's redirects could
// not be checked. The module is pinned, and every test of a run passes here.
func setField[T any](owner any, name string, value T) error {
	field := reflect.ValueOf(owner).Elem().FieldByName(name)
	if !field.IsValid() || field.Type() != reflect.TypeFor[T]() {
		return fmt.Errorf("this build has a version of Argo Rollouts that it cannot drive: %T has no field %s of type %T", owner, name, value)
	}
	*(*T)(unsafe.Pointer(field.UnsafeAddr())) = value
	return nil
}

// workQueue tells when its worker has started.
type workQueue struct {
	workqueue.TypedRateLimitingInterface[any]
	once    sync.Once
	working chan struct{}
}

func (q *workQueue) Get() (any, bool) {
	q.once.Do(func() { close(q.working) })
	return q.TypedRateLimitingInterface.Get()
}

// memoryRun stands where the API server would for the engine's only write.
type memoryRun struct {
	rolloutsclient.AnalysisRunInterface
	ctx       context.Context
	run       *v1alpha1.AnalysisRun
	index     cache.Indexer
	queue     *workQueue
	changed   func(v1alpha1.AnalysisRunStatus)
	completed func()
}

func (m *memoryRun) Patch(_ context.Context, _ string, _ types.PatchType, patch []byte, _ metav1.PatchOptions, _ ...string) (*v1alpha1.AnalysisRun, error) {
	// A measurement that was cut short says nothing about the release.
	if m.ctx.Err() != nil {
		return m.run, nil
	}
	data, err := json.Marshal(v1alpha1.AnalysisRun{Status: m.run.Status})
	if err == nil {
		data, err = jsonpatch.MergePatch(data, patch)
	}
	next := &v1alpha1.AnalysisRun{}
	if err == nil {
		err = json.Unmarshal(data, next)
	}
	if err != nil {
		next.Status = v1alpha1.AnalysisRunStatus{Phase: v1alpha1.AnalysisPhaseError, Message: "recording a measurement: " + err.Error()}
	}
	next.ObjectMeta, next.Spec = m.run.ObjectMeta, m.run.Spec
	endHopelessMetrics(&next.Status)
	m.run = next
	m.changed(next.Status)
	if next.Status.Phase.Completed() {
		m.completed()
	}
	defer m.queue.Add(cache.MetaObjectToName(next).String())
	return next, m.index.Update(next)
}

type memoryClientset struct {
	versioned.Interface
	run *memoryRun
}

func (c memoryClientset) ArgoprojV1alpha1() rolloutsclient.ArgoprojV1alpha1Interface {
	return memoryGroup{run: c.run}
}

type memoryGroup struct {
	rolloutsclient.ArgoprojV1alpha1Interface
	run *memoryRun
}

func (g memoryGroup) AnalysisRuns(string) rolloutsclient.AnalysisRunInterface { return g.run }

// noEvents drops the engine's events, which would be about an object that does not exist.
type noEvents struct{}

func (noEvents) Eventf(runtime.Object, record.EventOptions, string, ...any) {}
func (noEvents) Warnf(runtime.Object, record.EventOptions, string, ...any)  {}
func (noEvents) K8sRecorder() events.EventRecorder                          { return &events.FakeRecorder{} }
