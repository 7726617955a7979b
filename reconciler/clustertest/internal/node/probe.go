package node

import (
	"context"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// probeInterval replaces periodSeconds until a container is ready.
	probeInterval = 250 * time.Millisecond
	// minProbeTimeout keeps a crowded machine from looking like a sick container.
	minProbeTimeout = 10 * time.Second
)

func (c *container) watchReadiness(ctx context.Context, probe *corev1.Probe, env environment) {
	ready, contrary := false, int32(0)
	for wait := seconds(probe.InitialDelaySeconds); sleep(ctx, wait); {
		threshold := probe.SuccessThreshold
		if ready {
			threshold = probe.FailureThreshold
		}
		if c.probe(ctx, probe, env) == ready {
			contrary = 0
		} else if contrary++; contrary >= threshold {
			ready, contrary = !ready, 0
			c.update(func(s *corev1.ContainerStatus) { s.Ready = ready })
		}
		if wait = probeInterval; ready {
			wait = seconds(probe.PeriodSeconds)
		}
	}
}

// probe always aims at loopback, whatever host the probe names.
func (c *container) probe(ctx context.Context, probe *corev1.Probe, env environment) bool {
	ctx, cancel := context.WithTimeout(ctx, max(seconds(probe.TimeoutSeconds), minProbeTimeout))
	defer cancel()
	switch {
	case probe.Exec != nil && len(probe.Exec.Command) > 0:
		child, err := c.spawn(command{argv: env.expandAll(probe.Exec.Command), env: env}, os.DevNull)
		if err != nil {
			return false
		}
		defer context.AfterFunc(ctx, child.Kill)()
		return child.ExitCode() == 0
	case probe.HTTPGet != nil:
		return c.probeHTTP(ctx, probe.HTTPGet)
	case probe.TCPSocket != nil:
		connection, err := localTransport.DialContext(ctx, "tcp", c.address(probe.TCPSocket.Port))
		return err == nil && connection.Close() == nil
	}
	return false
}

func (c *container) probeHTTP(ctx context.Context, get *corev1.HTTPGetAction) bool {
	url := strings.ToLower(string(get.Scheme)) + "://" + c.address(get.Port) + "/" + strings.TrimPrefix(get.Path, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	response, err := localTransport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode >= http.StatusOK && response.StatusCode < http.StatusBadRequest
}

func (c *container) address(port intstr.IntOrString) string {
	number := port.IntValue()
	for _, named := range c.spec.Ports {
		if port.Type == intstr.String && named.Name == port.StrVal {
			number = int(named.ContainerPort)
		}
	}
	return net.JoinHostPort(loopback, strconv.Itoa(number))
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }
