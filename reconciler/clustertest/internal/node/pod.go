package node

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// pod is the worker for one Pod, from its binding to its deletion.
type pod struct {
	node       *Node
	object     *corev1.Pod // as first seen; never changed
	api        typedcorev1.PodInterface
	dir        string
	init, main []*container
	changed    chan struct{}
	terminate  context.CancelFunc // the Pod is being deleted
	abandon    context.CancelFunc // the Pod is gone
}

func (n *Node) startPod(ctx context.Context, object *corev1.Pod) *pod {
	p := &pod{
		node:    n,
		object:  object,
		api:     n.client.CoreV1().Pods(object.Namespace),
		dir:     filepath.Join(n.dir, object.Namespace, string(object.UID)),
		changed: make(chan struct{}, 1),
	}
	for i := range object.Spec.InitContainers {
		p.init = append(p.init, newContainer(p, &object.Spec.InitContainers[i], true))
	}
	for i := range object.Spec.Containers {
		p.main = append(p.main, newContainer(p, &object.Spec.Containers[i], false))
	}
	exists, abandon := context.WithCancel(ctx)
	wanted, terminate := context.WithCancel(exists)
	p.abandon, p.terminate = abandon, terminate
	n.workers.Go(func() { p.live(exists, wanted) })
	return p
}

// live takes the Pod through its life. exists ends when the object is gone or
// the node stops; wanted ends as soon as the object's deletion is asked for.
func (p *pod) live(exists, wanted context.Context) {
	defer func() { _ = os.RemoveAll(p.dir) }()
	if retry(wanted, func() error { return p.bind(wanted) }) {
		var reporter sync.WaitGroup
		reporter.Go(func() {
			for range p.changed {
				retry(exists, func() error { return p.report(exists) })
			}
		})
		p.runContainers(wanted)
		close(p.changed)
		reporter.Wait()
	}
	<-wanted.Done()
	retry(exists, func() error {
		options := metav1.NewDeleteOptions(0)
		options.Preconditions = metav1.NewUIDPreconditions(string(p.object.UID))
		return p.api.Delete(exists, p.object.Name, *options)
	})
}

// bind is the scheduler. Labels are read anew, so a test may add one to the node.
func (p *pod) bind(ctx context.Context) error {
	if p.object.Spec.NodeName != "" {
		return nil
	}
	if selector := p.object.Spec.NodeSelector; len(selector) > 0 {
		node, err := p.node.client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !labels.SelectorFromSet(selector).Matches(labels.Set(node.Labels)) {
			const why = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector."
			return errors.Join(errors.New("the node lacks a selected label"), p.updateStatus(ctx, func(status *corev1.PodStatus) {
				setCondition(status, corev1.PodScheduled, false, corev1.PodReasonUnschedulable, why)
			}))
		}
	}
	err := p.api.Bind(ctx, &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: p.object.Name, UID: p.object.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: nodeName},
	}, metav1.CreateOptions{})
	if apierrors.IsConflict(err) { // An earlier try got through, or the Pod is on its way out.
		return nil
	}
	return err
}

// runContainers returns when no container runs or will run again.
func (p *pod) runContainers(ctx context.Context) {
	var sidecars, main sync.WaitGroup
	defer sidecars.Wait()
	ctx, stopSidecars := context.WithCancel(ctx)
	defer stopSidecars()

	for _, c := range p.init {
		if c.sidecar() {
			sidecars.Go(func() { c.run(ctx) })
			for c.snapshot().ContainerID == "" && sleep(ctx, probeInterval) {
			}
		} else if c.run(ctx); !succeeded(c.snapshot()) {
			return
		}
	}
	for _, c := range p.main {
		main.Go(func() { c.run(ctx) })
	}
	main.Wait()
}
