package reconciler

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/discovery"

	"sluice.dev/sluice/gitstate/status"
)

const rolloutsIntegration = "rollouts"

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

func (a *abilities) rollouts() status.Integration {
	switch {
	case a.options.Rollouts == IntegrationDisabled:
		return status.IntegrationDisabled
	case slices.Contains(a.capabilities().Kinds["argoproj.io/v1alpha1"], "AnalysisRun"):
		return status.IntegrationAvailable
	}
	return status.IntegrationMissing
}

// rolloutsUsable says why a stage cannot have "verifier: rollouts" here.
func (a *abilities) rolloutsUsable() error {
	switch a.rollouts() {
	case status.IntegrationDisabled:
		return fmt.Errorf("the Argo Rollouts integration is disabled on cluster %s; enable it, or use verifier: builtin", a.options.Cluster)
	case status.IntegrationMissing:
		return fmt.Errorf("cluster %s has no Argo Rollouts (the AnalysisRun CRD is missing); install it, or use verifier: builtin", a.options.Cluster)
	}
	return nil
}

// followAbilities publishes changes, and warns once each time that Argo Rollouts is found missing.
func (c *controller) followAbilities(ctx context.Context) {
	var reported status.Integration
	for {
		if now := c.abilities.rollouts(); now != reported {
			if now == status.IntegrationMissing {
				c.Log.Info("Warning: Argo Rollouts is not installed. Only stages with verifier: rollouts need it, and it is found without a restart")
			} else {
				c.Log.Info("Integration", "rollouts", now)
			}
			reported = now
			c.wakeAll()
		}
		signal(c.changed)
		if !sleep(ctx, min(max(c.Interval, 2*time.Second), time.Minute)) {
			return
		}
		if err := c.abilities.refresh(ctx); err != nil {
			c.Log.V(1).Info("Cannot list the cluster's APIs", "error", err.Error())
		}
	}
}
