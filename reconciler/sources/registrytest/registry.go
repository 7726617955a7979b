// Package registrytest runs an in-memory OCI registry on loopback, for tests and the demo.
package registrytest

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/registry"
)

// Registry serves images and charts over plain HTTP.
type Registry struct {
	// Host is "127.0.0.1:PORT".
	Host string

	front *httptest.Server
	// back takes this package's own pushes, so that they are neither recorded nor wrapped.
	back   *httptest.Server
	pushes atomic.Int64

	mu       sync.Mutex
	handler  http.Handler
	requests []string
}

// Start runs an empty registry until Close.
func Start() *Registry {
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	r := &Registry{handler: store, back: httptest.NewServer(store)}
	r.front = httptest.NewServer(http.HandlerFunc(r.serve))
	r.Host = r.front.Listener.Addr().String()
	return r
}

// Close stops the registry.
func (r *Registry) Close() {
	r.front.Close()
	r.back.Close()
}

// Repository gives the full name of a repository such as "acme/api".
func (r *Registry) Repository(repository string) string { return r.Host + "/" + repository }

// Wrap puts a handler in front of the registry, to add faults or authentication.
func (r *Registry) Wrap(wrap func(next http.Handler) http.Handler) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handler = wrap(r.handler)
}

// Requests lists the requests since the last call, each as "METHOD /path".
func (r *Registry) Requests() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := slices.Clone(r.requests)
	r.requests = r.requests[:0]
	return requests
}

func (r *Registry) serve(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	r.requests = append(r.requests, request.Method+" "+request.URL.Path)
	handler := r.handler
	r.mu.Unlock()
	handler.ServeHTTP(w, request)
}
