package clustertest_test

import (
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"
)

func TestImagesOnLoopbackAreLookedUp(t *testing.T) {
	s := newSpace(t, cluster)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/app:1")
	must(t, err)
	image, err := mutate.Config(empty.Image, v1.Config{
		Entrypoint: []string{"sh", "-c"},
		Cmd:        []string{"echo $GREETING"},
		Env:        []string{"GREETING=hello"},
	})
	must(t, err)
	digest, err := image.Digest()
	must(t, err)
	run := func(pod, image string, args ...string) *corev1.Pod {
		return s.pod(pod, once(corev1.Container{Name: "main", Image: image, Args: args}))
	}

	early := run("early", tag.String())
	s.untilWaiting(early, "ImagePullBackOff")
	s.untilPhase(early, corev1.PodPending)
	must(t, remote.Write(tag, image))
	s.untilPhase(early, corev1.PodSucceeded)
	s.wantLog("early", corev1.PodLogOptions{}, "hello\n")

	s.untilPhase(run("pinned", tag.String()+"@"+digest.String(), "echo $(GREETING) again"), corev1.PodSucceeded)
	s.wantLog("pinned", corev1.PodLogOptions{}, "hello again\n")

	wrong := run("wrong", tag.String()+"@sha256:"+strings.Repeat("0", 64))
	s.untilWaiting(wrong, "ImagePullBackOff")
	must(t, cluster.Client.Delete(t.Context(), wrong))
	s.pods(2)
}

func TestArgumentsAloneStartNoProcess(t *testing.T) {
	s := newSpace(t, cluster)
	c := shell("main", "")
	c.Args = []string{"--port=80"}
	s.untilReady(s.pod("idle", once(c)), corev1.ConditionTrue)
	s.wantLog("idle", corev1.PodLogOptions{}, "")
}
