package spec

import (
	"os"
	"testing"
	"time"
)

func TestTheShopExampleLoads(t *testing.T) {
	defs := Load(os.DirFS("../../testdata/examples/shop"), DefaultPath)
	if len(defs.Problems) > 0 || len(defs.Clusters) != 3 || len(defs.Analysis) != 1 {
		t.Fatalf("got %d clusters, %d templates and problems %v", len(defs.Clusters), len(defs.Analysis), defs.Problems)
	}
	p := defs.Pipelines["shop"]
	prod := p.Stage("prod")
	if p.Watcher != "dev" || p.Stage("staging").Soak != 30*time.Minute || prod.Promotion != PromoteByPullRequest ||
		prod.Namespace != "shop" || !prod.ClusterSelector.Matches(defs.Clusters["prod-eu"].Labels) {
		t.Errorf("got %+v", p)
	}
}
