package deploy

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/gitstate/status"
)

// Health is a verdict on a group of objects.
type Health struct {
	State status.Health
	// Message is about the first of the worst objects. It has no times and no Pod names, so it rarely changes.
	Message string
	// Failed says that it will not recover by itself.
	Failed bool
	// Changed says that an object is missing or not as it was applied. Apply or repair before believing State.
	Changed bool
}

var (
	healthy = Health{State: status.Healthy}
	unknown = Health{State: status.Unknown}
	unseen  = progressing("its controller has not seen this revision yet")
)

func progressing(format string, args ...any) Health {
	return Health{State: status.Progressing, Message: clip(fmt.Sprintf(format, args...))}
}

func failed(format string, args ...any) Health {
	return Health{State: status.Degraded, Failed: true, Message: clip(fmt.Sprintf(format, args...))}
}

func (h Health) severity() int {
	switch {
	case h.Failed:
		return 3
	case h.State == status.Degraded:
		return 2
	case h.State == status.Progressing:
		return 1
	}
	return 0
}

// Health judges the objects that Apply or Repair returned, at that very
// revision. Its only write gives a completed Job its time to live.
func (s *Stage) Health(ctx context.Context, refs []Ref) (Health, error) {
	worst, changed := healthy, false
	for _, ref := range refs {
		if ref.Ceded || !ref.hasHealth() {
			continue
		}
		health, err := s.health(ctx, ref)
		if err != nil {
			return unknown, err
		}
		changed = changed || health.Changed
		if health.severity() > worst.severity() {
			worst = health
			worst.Message = ref.String() + ": " + health.Message
		}
	}
	worst.Changed = changed
	return worst, nil
}

func (r Ref) hasHealth() bool {
	return !builtIn(r.gvk().Group) || r.is(deploymentKind, statefulSetKind, daemonSetKind, replicaSetKind, jobKind, podKind, claimKind)
}

func (s *Stage) health(ctx context.Context, ref Ref) (Health, error) {
	o, err := s.lookUp(ctx, ref)
	if err != nil {
		return unknown, err
	}
	absent := Health{State: status.Progressing, Changed: true}
	switch {
	case ref.Expires && (o.live == nil || terminating(o.live) && hasTTL(o.live)):
		return healthy, nil
	case o.live == nil:
		absent.Message = "it is missing"
		return absent, nil
	case terminating(o.live):
		absent.Message = "it is being deleted"
		return absent, nil
	case s.foreign(o.live):
		absent.Message = fmt.Sprintf("%s has taken it over", ownerOf(o.live))
		return absent, nil
	}
	changed := ref.UID != o.live.GetUID() || ref.Generation != 0 && ref.Generation != o.live.GetGeneration()
	health, err := s.judge(ctx, o)
	if changed {
		// What has failed may be somebody's edit.
		health.Changed, health.Failed = true, false
	}
	return health, err
}

func (s *Stage) judge(ctx context.Context, o *object) (Health, error) {
	switch o.ref.gvk().GroupKind() {
	case deploymentKind:
		return s.deploymentHealth(ctx, o.live, o.ref.StalledAt), nil
	case statefulSetKind:
		return s.statefulSetHealth(ctx, o.live), nil
	case daemonSetKind:
		return s.daemonSetHealth(ctx, o.live), nil
	case replicaSetKind:
		return s.replicaSetHealth(ctx, o.live), nil
	case podKind:
		return podHealth(o.live, false), nil
	case jobKind:
		health := s.jobHealth(ctx, o.live)
		if health.State == status.Healthy && o.ref.Expires && !hasTTL(o.live) {
			return health, s.patch(ctx, o, map[string]any{"spec": map[string]any{ttlField: o.ref.TTL}})
		}
		return health, nil
	case claimKind:
		return s.claimHealth(ctx, o.live)
	case rolloutKind:
		return s.rolloutHealth(ctx, o)
	case apiServiceKind:
		return conditionHealth(o.live, "Available"), nil
	case crdKind:
		if names := conditionOf(o.live, "NamesAccepted"); names.status == "False" {
			return failed("%s", names), nil
		}
		return conditionHealth(o.live, "Established"), nil
	}
	return s.customHealth(ctx, o)
}

// condition is an entry of status.conditions. The zero value is one that is absent.
type condition struct {
	status, reason, message, updated string
	// stale says that it describes an earlier generation.
	stale bool
}

func conditionOf(u *unstructured.Unstructured, name string) condition {
	field, _, _ := unstructured.NestedFieldNoCopy(u.Object, "status", "conditions")
	entries, _ := field.([]any)
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		if c := (&unstructured.Unstructured{Object: fields}); text(c, "type") == name {
			observed := number(c, "observedGeneration")
			return condition{
				status: text(c, "status"), reason: text(c, "reason"), message: text(c, "message"), updated: text(c, "lastUpdateTime"),
				stale: observed != 0 && observed < u.GetGeneration(),
			}
		}
	}
	return condition{}
}

func (c condition) String() string {
	switch {
	case c.message != "":
		return c.message
	case c.reason != "":
		return c.reason
	}
	return "it gives no reason"
}

// conditionHealth waits for one condition to be true.
func conditionHealth(u *unstructured.Unstructured, name string) Health {
	switch c := conditionOf(u, name); {
	case c.status == "" || c.stale:
		return unseen
	case c.status != "True":
		return progressing("%s is %s: %s", name, c.status, c)
	}
	return healthy
}
