package plan_test

import (
	"os"
	"regexp"
	"testing"
)

func TestTheRolloutExamplesAreValid(t *testing.T) {
	t.Parallel()
	const page = "../../docs/rollouts.md"
	data, err := os.ReadFile(page)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(data, -1)
	if err != nil || len(examples) == 0 {
		t.Fatalf("found no examples in %s: %v", page, err)
	}
	for _, example := range examples {
		w := newWorld(t)
		w.at = string(example[1])
		w.run("cluster dev staging lab demo prod-eu prod-us tier=prod canary=true addons=edge")
		w.block = "- {name: dev, clusters: [dev]}\n"
		w.run("pipeline ingress")
		w.block += string(example[1])
		w.run("pipeline shop; release; pass r1 dev")
	}
}
