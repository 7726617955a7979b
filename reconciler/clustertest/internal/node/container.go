package node

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/reconciler/clustertest/internal/process"
)

const (
	exitNotStarted = 128
	exitKilled     = 137
	maxRestartWait = 10 * time.Second
)

type container struct {
	pod  *pod
	spec *corev1.Container
	init bool

	mu     sync.Mutex
	status corev1.ContainerStatus
}

// command is what a container runs. With no argv it has no process.
type command struct {
	argv []string
	env  environment
}

func newContainer(p *pod, spec *corev1.Container, init bool) *container {
	return &container{pod: p, spec: spec, init: init, status: corev1.ContainerStatus{
		Name:  spec.Name,
		Image: spec.Image,
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "PodInitializing"}},
	}}
}

func (c *container) sidecar() bool {
	return c.init && c.spec.RestartPolicy != nil && *c.spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

func (c *container) restarts(exitCode int32) bool {
	policy := c.pod.object.Spec.RestartPolicy
	switch {
	case c.sidecar():
		return true
	case policy == corev1.RestartPolicyNever:
		return false
	}
	return exitCode != 0 || policy == corev1.RestartPolicyAlways && !c.init
}

// run starts and restarts the container, and leaves it Terminated.
func (c *container) run(ctx context.Context) {
	var end *corev1.ContainerStateTerminated
	for attempt := int32(0); ; attempt++ {
		cmd, ok := c.prepare(ctx)
		if !ok {
			end = terminated(exitKilled, metav1.Now())
			break
		}
		end = c.execute(ctx, cmd, attempt)
		if ctx.Err() != nil || !c.restarts(end.ExitCode) {
			break
		}
		c.update(func(s *corev1.ContainerStatus) {
			s.LastTerminationState = corev1.ContainerState{Terminated: end}
			setWaiting(s, "CrashLoopBackOff", "back-off restarting failed container "+c.spec.Name)
		})
		sleep(ctx, min(time.Duration(attempt+1)*retryInterval, maxRestartWait))
	}
	c.update(func(s *corev1.ContainerStatus) {
		s.State, s.Started = corev1.ContainerState{Terminated: end}, new(false)
		s.Ready = c.init && end.ExitCode == 0
	})
}

// prepare waits until the image and the configuration can be had, or ctx ends.
func (c *container) prepare(ctx context.Context) (cmd command, ok bool) {
	pullReason := "ErrImagePull"
	waiting := func(reason string, err error) error {
		c.update(func(s *corev1.ContainerStatus) { setWaiting(s, reason, err.Error()) })
		return err
	}
	ok = retry(ctx, func() error {
		image, err := c.pod.node.images.pull(ctx, c.spec.Image, len(c.spec.Command) == 0)
		if err != nil {
			defer func() { pullReason = "ImagePullBackOff" }()
			return waiting(pullReason, fmt.Errorf("failed to pull image %q: %w", c.spec.Image, err))
		}
		if cmd.env, err = c.environment(ctx, image.Env); err != nil {
			return waiting("CreateContainerConfigError", err)
		}
		program, args := cmd.env.expandAll(c.spec.Command), cmd.env.expandAll(c.spec.Args)
		if len(program) == 0 {
			if program = image.Entrypoint; len(args) == 0 {
				args = image.Cmd
			}
			if len(image.Entrypoint)+len(image.Cmd) == 0 {
				args = nil // They are meant for a program that is not known here.
			}
		}
		cmd.argv = slices.Concat(program, args)
		return nil
	})
	return cmd, ok && ctx.Err() == nil
}

// execute runs the container once, until it exits or ctx ends.
func (c *container) execute(ctx context.Context, cmd command, attempt int32) *corev1.ContainerStateTerminated {
	start := metav1.Now()
	started := func(s *corev1.ContainerStatus) {
		s.ContainerID = fmt.Sprintf("process://%s/%s/%d", c.pod.object.UID, c.spec.Name, attempt)
		s.RestartCount, s.Started = attempt, new(true)
		s.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: start}}
		s.Ready = len(cmd.argv) == 0 || c.spec.ReadinessProbe == nil
	}
	if len(cmd.argv) == 0 {
		c.update(started)
		if c.init && !c.sidecar() {
			return terminated(0, start)
		}
		<-ctx.Done()
		return terminated(exitKilled, start)
	}

	child, err := c.spawn(cmd, c.logFile(attempt))
	if err != nil {
		c.update(func(s *corev1.ContainerStatus) { started(s); s.Ready = false })
		end := terminated(exitNotStarted, start)
		end.Reason, end.Message = "StartError", err.Error()
		return end
	}
	c.update(started)
	defer context.AfterFunc(ctx, child.Kill)()

	var prober sync.WaitGroup
	defer prober.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	if probe := c.spec.ReadinessProbe; probe != nil {
		prober.Go(func() { c.watchReadiness(running, probe, cmd.env) })
	}
	return terminated(int32(child.ExitCode()), start)
}

func (c *container) spawn(cmd command, log string) (*process.Process, error) {
	child := exec.Command(cmd.argv[0], cmd.argv[1:]...)
	child.Dir = filepath.Join(c.pod.dir, "work")
	if err := os.MkdirAll(child.Dir, 0o700); err != nil {
		return nil, err
	}
	// Of two entries with one name, the later counts.
	child.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + child.Dir, "HOSTNAME=" + c.pod.object.Name}
	for name, value := range cmd.env {
		child.Env = append(child.Env, name+"="+value)
	}
	return process.Start(child, log)
}

func (c *container) logFile(attempt int32) string {
	return filepath.Join(c.pod.dir, fmt.Sprintf("%s.%d.log", c.spec.Name, attempt))
}

func (c *container) update(change func(*corev1.ContainerStatus)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.status)
	select {
	case c.pod.changed <- struct{}{}:
	default:
	}
}

func (c *container) snapshot() corev1.ContainerStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.status.DeepCopy()
}

func setWaiting(s *corev1.ContainerStatus, reason, message string) {
	s.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
	s.Ready, s.Started = false, new(false)
}

func terminated(exitCode int32, start metav1.Time) *corev1.ContainerStateTerminated {
	end := &corev1.ContainerStateTerminated{ExitCode: exitCode, Reason: "Completed", StartedAt: start, FinishedAt: metav1.Now()}
	if exitCode != 0 {
		end.Reason = "Error"
	}
	return end
}
