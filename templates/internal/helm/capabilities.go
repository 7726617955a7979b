package helm

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"helm.sh/helm/v4/pkg/chart/common"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"sluice.dev/sluice/gitstate/status"
)

// defaultKubeVersion matches the Kubernetes libraries in go.mod.
const defaultKubeVersion = "v1.37.0"

func capabilities(cluster status.Capabilities) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(cmp.Or(cluster.KubeVersion, defaultKubeVersion))
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's Kubernetes version: %w", err)
	}
	kinds := cluster.Kinds
	if len(kinds) == 0 {
		kinds = stableKinds()
	}
	var served common.VersionSet
	for groupVersion, names := range kinds {
		served = append(served, groupVersion)
		for _, name := range names {
			served = append(served, groupVersion+"/"+name)
		}
	}
	slices.Sort(served)
	return &common.Capabilities{KubeVersion: *version, APIVersions: served, HelmVersion: common.DefaultCapabilities.HelmVersion}, nil
}

// stableKinds is what a new cluster serves. Helm's own default also has removed
// beta versions, which charts then choose, and has no kinds, which charts ask for.
var stableKinds = sync.OnceValue(func() map[string][]string {
	kinds := map[string][]string{"apiregistration.k8s.io/v1": {"APIService"}}
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		_, isObject := reflect.New(goType).Interface().(metav1.Object)
		if isObject && strings.TrimLeft(kind.Version, "v0123456789") == "" {
			groupVersion := kind.GroupVersion().String()
			kinds[groupVersion] = append(kinds[groupVersion], kind.Kind)
		}
	}
	return kinds
})
