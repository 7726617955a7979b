package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
)

const (
	tombstoneLife  = 30 * 24 * time.Hour
	membersAtOnce  = 4
	clusterAPIName = "Cluster API"
)

// registration is one pass over the Clusters.
type registration struct {
	*Agent
	Input
	self *spec.Cluster
	keys map[string]*memberKey // by the Cluster's UID
	old  map[string]status.Member
	now  *status.Fleet

	providers providers
	settings  func() (*settings, error)
	argocd    func() (*argoSecrets, error)
	itself    func() (types.NamespacedName, error)
}

// stale keeps the records, and says why they may be out of date.
func stale(old *status.Fleet, why error) *status.Fleet {
	if old == nil {
		return nil
	}
	return &status.Fleet{Members: old.Members, Waiting: old.Waiting, Problems: []string{"its records are kept as they were: " + public(why)}}
}

func (a *Agent) register(ctx context.Context, in Input, self *spec.Cluster, old *status.Fleet) *status.Fleet {
	r := &registration{Agent: a, Input: in, self: self, now: &status.Fleet{Members: map[string]status.Member{}}}
	if old != nil {
		r.old = old.Members
	}
	clusters, err := r.survey(ctx)
	if a.warn(clusterAPIName, err); err != nil {
		return stale(old, err)
	}
	chosen := r.chooseAll(clusters)
	r.unlabelCopies(ctx, clusters)
	r.removeOthers(ctx, chosen)
	if self.Registers == nil {
		return nil
	}
	r.providers = a.listProviders(ctx, in, chosen)
	r.settings = sync.OnceValues(func() (*settings, error) { return a.readSettings(ctx) })
	r.argocd = sync.OnceValues(func() (*argoSecrets, error) { return a.listArgoSecrets(ctx) })
	r.itself = sync.OnceValues(func() (types.NamespacedName, error) { return a.ownCluster(ctx) })

	records := make([]status.Member, len(chosen))
	var group errgroup.Group
	group.SetLimit(membersAtOnce)
	for i, cluster := range chosen {
		group.Go(func() error { records[i] = r.enroll(ctx, cluster); return nil })
	}
	_ = group.Wait() // Each member's faults are in its record.
	a.swept = true
	for i, cluster := range chosen {
		r.now.Members[cluster.GetName()] = records[i]
	}
	if len(r.now.Members) == 0 {
		r.now.Members = nil
	}
	slices.Sort(r.now.Problems)
	return r.now
}

// survey changes nothing. It gives the Clusters, and fails unless it is sure that there are no others.
func (r *registration) survey(ctx context.Context) ([]*unstructured.Unstructured, error) {
	clusters, err := r.listClusters(ctx, r.Input)
	if err != nil {
		return nil, err
	}
	if r.keys, err = r.listKeys(ctx); err != nil {
		return nil, err
	}
	listed := map[string]bool{}
	for _, cluster := range clusters {
		listed[string(cluster.GetUID())] = true
	}
	lost := false
	for uid := range r.keys {
		lost = lost || !listed[uid]
	}
	for _, record := range r.old {
		lost = lost || record.Deleted.IsZero() && !listed[record.UID]
	}
	if resource, _ := r.clusters(); lost {
		if err := r.confirmListing(ctx, resource.GroupResource(), errNoClusterAPI); err != nil {
			return nil, err
		}
	}
	return clusters, nil
}

// chooseAll gives the Clusters that are members.
func (r *registration) chooseAll(clusters []*unstructured.Unstructured) (chosen []*unstructured.Unstructured) {
	byName := map[string][]*unstructured.Unstructured{}
	for _, cluster := range clusters {
		if limits, name := r.self.Registers, cluster.GetName(); limits.AllowsName(name) && limits.AllowsNamespace(cluster.GetNamespace()) {
			byName[name] = append(byName[name], cluster)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if cluster := r.choose(name, byName[name]); cluster != nil {
			chosen = append(chosen, cluster)
		}
	}
	return chosen
}

// choose settles who has a name. A member keeps it; a newcomer gets it only if nobody else wants it.
func (r *registration) choose(name string, rivals []*unstructured.Unstructured) *unstructured.Unstructured {
	holder := slices.IndexFunc(rivals, func(cluster *unstructured.Unstructured) bool {
		uid := string(cluster.GetUID())
		return r.keys[uid] != nil || r.old[name].UID == uid && r.old[name].Deleted.IsZero()
	})
	var conflict error
	if known := r.Definitions.Clusters[name]; len(rivals) > 1 {
		var namespaces []string
		for _, cluster := range rivals {
			namespaces = append(namespaces, cluster.GetNamespace())
		}
		slices.Sort(namespaces)
		outcome := "none is registered"
		if holder >= 0 {
			outcome = "only the one in " + rivals[holder].GetNamespace() + " is registered"
		}
		conflict = faultf("Clusters in namespaces %s are all named %s, and %s; rename them", strings.Join(namespaces, ", "), name, outcome)
	} else if holder < 0 && known != nil && known.Management != "" && known.Management != r.Cluster {
		conflict = faultf("Cluster %s/%s is not registered, because %s has registered that name; rename it", rivals[0].GetNamespace(), name, known.Management)
	}
	if r.warn("the name "+name, conflict); conflict != nil {
		r.now.Problems = append(r.now.Problems, conflict.Error())
	}
	switch {
	case holder >= 0:
		return rivals[holder]
	case conflict != nil:
		return nil
	case !ready(rivals[0]):
		r.now.Waiting = append(r.now.Waiting, name)
		return nil
	}
	return rivals[0]
}

// removeOthers leaves a tombstone for each member that is not among the chosen, and takes back what was made for it.
func (r *registration) removeOthers(ctx context.Context, chosen []*unstructured.Unstructured) {
	staying := map[string]bool{}
	for _, cluster := range chosen {
		staying[string(cluster.GetUID())] = true
	}
	leaving := map[string]identity{}
	for name, record := range r.old {
		if record.Deleted.IsZero() && !staying[record.UID] {
			leaving[record.UID] = identity{name: name, namespace: record.Namespace, uid: record.UID}
			record = status.Member{Namespace: record.Namespace, UID: record.UID, Deleted: time.Now().UTC().Truncate(time.Second)}
			r.Log.Info("A member has left the fleet", "member", name)
		}
		if time.Since(record.Deleted) < tombstoneLife {
			r.now.Members[name] = record
		}
	}
	for uid, key := range r.keys {
		if !staying[uid] {
			leaving[uid] = key.identity
		}
	}
	for _, id := range leaving {
		// The key goes last, because it is the reminder to try again.
		err := r.removeArgoSecret(ctx, id)
		if err == nil {
			err = r.removeBootstrap(ctx, r.Input, id)
		}
		if err == nil {
			err = r.removeKey(ctx, id)
		}
		if r.warn("member "+id.name, err); err != nil {
			r.now.Problems = append(r.now.Problems, fmt.Sprintf("cleaning up after %s: %s", id.name, public(err)))
		}
	}
}

// enroll does every step that it can for one member, and gives its record.
func (r *registration) enroll(ctx context.Context, cluster *unstructured.Unstructured) status.Member {
	id := identityOf(cluster)
	record := r.old[id.name]
	if record.UID != id.uid || !record.Deleted.IsZero() {
		record = status.Member{Namespace: id.namespace, UID: id.uid}
		r.Log.Info("Registering a member", "member", id.name, "namespace", id.namespace)
	}
	record.Problems = nil
	step := func(topic string, err error) bool {
		if r.warn(topic, err); err != nil {
			record.Problems = append(record.Problems, public(err))
		}
		return err == nil
	}
	r.providers.copyLabels(cluster, r.self.Registers, &record)

	key, err := r.keyOf(ctx, id, r.keys[id.uid])
	if !step("the key of "+id.name, err) {
		return record
	}
	// A member whose key was replaced goes on counting: it is the same cluster.
	record.Key = key.public
	if report := r.Reports[id.name]; report.Trust == status.Trusted && report.Key == key.public {
		record.Reported = true
	}
	admin, err := r.readAccess(ctx, cluster)
	if step("the kubeconfig of "+id.name, err) {
		record.API = admin.public()
		// A file may stand for a controller that someone installed, with a key of its own.
		if file := r.Definitions.Clusters[id.name]; file == nil || file.Management != "" || slices.Contains(file.Keys, key.public) {
			record.Bootstrapped = step(r.bootstrap(ctx, cluster, key, record.API)) || record.Bootstrapped
		}
	}
	switch {
	case !r.self.Registers.ArgoCD && (record.ArgoCD || !r.swept):
		record.ArgoCD = !step("Argo CD for "+id.name, r.removeArgoSecret(ctx, id)) && record.ArgoCD
	case r.self.Registers.ArgoCD && admin != nil:
		labels := r.self.Member(id.name, record.Labels, "").Labels
		record.ArgoCD = step(r.keepArgoSecret(ctx, id, labels, admin)) || record.ArgoCD
	}
	return record
}
