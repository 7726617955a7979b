package reconciler

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/discovery"

	"sluice.dev/sluice/gitstate/status"
)

// abilities follows what the API server serves, so that a CRD installed later needs no restart.
type abilities struct {
	client  discovery.DiscoveryInterface
	options *Options

	refreshing sync.Mutex
	mu         sync.Mutex
	known      status.Capabilities
	at         time.Time
}

func newAbilities(client discovery.DiscoveryInterface, options *Options) *abilities {
	return &abilities{client: client, options: options}
}

// refresh asks the API server, unless someone did while the caller waited for its turn.
func (a *abilities) refresh(ctx context.Context) error {
	asked := time.Now()
	a.refreshing.Lock()
	defer a.refreshing.Unlock()
	if a.at.After(asked) || ctx.Err() != nil {
		return ctx.Err()
	}
	started := time.Now()
	version, err := a.client.ServerVersion()
	if err != nil {
		return err
	}
	_, lists, err := a.client.ServerGroupsAndResources()
	var partial *discovery.ErrGroupDiscoveryFailed
	if err != nil && !errors.As(err, &partial) {
		return err
	}

	old := a.capabilities()
	found := status.Capabilities{KubeVersion: version.GitVersion, Kinds: map[string][]string{}}
	for _, list := range lists {
		var kinds []string
		for _, resource := range list.APIResources {
			if !strings.Contains(resource.Name, "/") {
				kinds = append(kinds, resource.Kind)
			}
		}
		if slices.Sort(kinds); len(kinds) > 0 {
			found.Kinds[list.GroupVersion] = slices.Compact(kinds)
		}
	}
	if partial != nil {
		// An aggregated API that is down for a moment must not change what charts render.
		for group := range partial.Groups {
			if kinds := old.Kinds[group.String()]; kinds != nil {
				found.Kinds[group.String()] = kinds
			}
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.at = started; !reflect.DeepEqual(old, found) {
		a.known = found
	}
	return nil
}

func (a *abilities) capabilities() status.Capabilities {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.known
}
