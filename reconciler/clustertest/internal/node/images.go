package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const pullTimeout = 30 * time.Second

// localTransport reaches only loopback, wherever a redirect or a token realm
// points. Like the kubelet's probes, it accepts any certificate.
var localTransport = &http.Transport{
	DisableKeepAlives: true,
	TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
	DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if !isLoopback(address) {
			return nil, fmt.Errorf("the stand-in node does not connect to %s, only to loopback", address)
		}
		return (&net.Dialer{}).DialContext(ctx, network, address)
	},
}

func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// images decides which images can be pulled.
type images struct {
	mu      sync.Mutex
	failing map[*string]bool // by pointer, so that equal marks are lifted one by one
}

// FailPulls makes images whose reference contains substring unpullable, until restore.
func (n *Node) FailPulls(substring string) (restore func()) {
	i := &n.images
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.failing == nil {
		i.failing = map[*string]bool{}
	}
	i.failing[&substring] = true
	return func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		delete(i.failing, &substring)
	}
}

func (i *images) marked(image string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	for substring := range i.failing {
		if strings.Contains(image, *substring) {
			return true
		}
	}
	return false
}

// pull looks an image up if its registry is on loopback, and takes any other on
// trust. It never reads a layer.
func (i *images) pull(ctx context.Context, image string, wantConfig bool) (v1.Config, error) {
	if i.marked(image) {
		return v1.Config{}, errors.New("not found")
	}
	if registry, _, ok := strings.Cut(image, "/"); !ok || !isLoopback(registry) {
		return v1.Config{}, nil
	}
	ref, err := name.ParseReference(image, name.Insecure)
	if err != nil {
		return v1.Config{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	options := []remote.Option{remote.WithContext(ctx), remote.WithTransport(localTransport)}
	if _, err := remote.Head(ref, options...); err != nil || !wantConfig {
		return v1.Config{}, err
	}
	found, err := remote.Image(ref, options...)
	if err != nil {
		return v1.Config{}, err
	}
	file, err := found.ConfigFile()
	if err != nil {
		return v1.Config{}, err
	}
	return file.Config, nil
}
