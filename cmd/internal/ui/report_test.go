package ui_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

func TestReportPrintsTheDashboardsFigures(t *testing.T) {
	t.Parallel()
	w := onGit(t).smallShop()
	w.await(w.serve()+"/delivery", "<td>2</td><td>0.5</td><td>1h 6m</td>")
	output, exit := w.sluice("report")
	if _, row, _ := strings.Cut(output, "\n"); exit != 0 || strings.Join(strings.Fields(row), " ") != "shop prod 2 0.5 1h 6m 0 0% - 0" {
		t.Errorf("report ends with %d:\n%s", exit, output)
	}
}

func TestReportReachesBackIntoHistory(t *testing.T) {
	t.Parallel()
	w := onGit(t)
	w.addCluster("dev", "")
	w.addPipeline("shop", devStage)
	w.save("Add the shop")
	now := ago(0)
	for age := 120; age > 0; age-- {
		at, phase := now.Add(12*time.Hour-time.Duration(age)*day), status.Passed
		if age == 80 {
			phase = status.Failed
		}
		w.deploy("shop/dev", "dev", w.cut("shop", fmt.Sprintf("1.%d.0", 120-age), at), at, phase)
		if plan.Trim(w.facts["dev"].Stages[stageKey("shop/dev")], nil, at); age%10 == 1 {
			w.publish()
		}
	}
	output, _ := w.sluice("report", "shop", "--days", "100", "-o", "json")
	var got struct{ Total map[string]float64 }
	if err := json.Unmarshal([]byte(output), &got); err != nil {
		t.Fatal(err, output)
	}
	want := map[string]float64{"delivered": 99, "perWeek": 6.93, "leadTimeSeconds": 360, "failed": 1, "failureRate": 0.01, "restoreSeconds": 86760, "unrestored": 0}
	if diff := cmp.Diff(want, got.Total); diff != "" {
		t.Error(diff)
	}
}
