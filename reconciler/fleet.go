package reconciler

import (
	"context"

	"sluice.dev/sluice/gitstate/status"
)

// followFleet plays this cluster's part in a fleet that registers itself, for one term as leader.
func (c *controller) followFleet(context.Context) {}

// addFleetFacts completes the status that is about to be compared with the published one.
func (c *controller) addFleetFacts(facts, published *status.Cluster) {}

// compareFleet adds the fleet's changes that are worth a push.
func (n *news) compareFleet(old, now *status.Cluster) {}
