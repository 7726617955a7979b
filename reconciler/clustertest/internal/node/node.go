// Package node stands in for the scheduler, the kubelet and the container
// runtime of a cluster with one node. A container is a local process.
package node

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

const (
	nodeName = "node"
	loopback = "127.0.0.1"
	// retryInterval takes the place of the kubelet's back-offs, which reach minutes.
	retryInterval = time.Second
)

// Node runs every Pod of a cluster.
type Node struct {
	client  kubernetes.Interface
	dir     string
	images  images
	logs    *http.Server
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu   sync.Mutex
	pods map[types.UID]*pod
}

// Start registers the node and runs Pods below dir until Stop. It serves their
// logs to the API server with serving. ctx bounds only the registration.
func Start(ctx context.Context, client kubernetes.Interface, dir string, serving *tls.Config) (*Node, error) {
	listener, err := tls.Listen("tcp", net.JoinHostPort(loopback, "0"), serving)
	if err != nil {
		return nil, fmt.Errorf("listening for log requests: %w", err)
	}
	if err := register(ctx, client, listener.Addr().(*net.TCPAddr).Port); err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("registering the node: %w", err)
	}
	// client-go logs every request that is cut short, as many are when a Pod goes.
	ctx, cancel := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), klog.Logger{}))
	n := &Node{client: client, dir: dir, cancel: cancel, pods: map[types.UID]*pod{}}
	n.logs = n.logServer()
	n.workers.Go(func() { _ = n.logs.Serve(listener) })
	n.workers.Go(func() {
		for n.follow(ctx); sleep(ctx, retryInterval); {
			n.follow(ctx)
		}
	})
	return n, nil
}

// Stop kills all containers, and waits for them.
func (n *Node) Stop() {
	n.cancel()
	_ = n.logs.Close()
	n.workers.Wait()
}

func register(ctx context.Context, client kubernetes.Interface, port int) error {
	_, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName, Labels: map[string]string{
			corev1.LabelHostname:   nodeName,
			corev1.LabelOSStable:   "linux",
			corev1.LabelArchStable: runtime.GOARCH,
		}},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(port)}},
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	return err
}

// follow tracks the cluster's Pods until the watch breaks. An informer would
// log through every outage, and take up to a minute to return from one.
func (n *Node) follow(ctx context.Context) {
	pods := n.client.CoreV1().Pods(metav1.NamespaceAll)
	list, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	present := map[types.UID]bool{}
	for i := range list.Items {
		present[list.Items[i].UID] = true
		n.observe(ctx, &list.Items[i])
	}
	n.forget(func(uid types.UID) bool { return !present[uid] })

	watcher, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	if err != nil {
		return
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, ok := event.Object.(*corev1.Pod)
		switch {
		case !ok:
			return
		case event.Type == watch.Deleted:
			n.forget(func(uid types.UID) bool { return uid == object.UID })
		default:
			n.observe(ctx, object)
		}
	}
}

func (n *Node) observe(ctx context.Context, object *corev1.Pod) {
	if len(object.Spec.SchedulingGates) > 0 || object.Spec.NodeName != "" && object.Spec.NodeName != nodeName {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	p := n.pods[object.UID]
	if p == nil {
		p = n.startPod(ctx, object)
		n.pods[object.UID] = p
	}
	if object.DeletionTimestamp != nil {
		p.terminate()
	}
}

func (n *Node) forget(gone func(types.UID) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for uid, p := range n.pods {
		if gone(uid) {
			p.abandon()
			delete(n.pods, uid)
		}
	}
}

// sleep reports whether all of d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}

// retry calls try until it succeeds, and reports whether it did before ctx ended.
func retry(ctx context.Context, try func() error) bool {
	for try() != nil {
		if !sleep(ctx, retryInterval) {
			return false
		}
	}
	return true
}
