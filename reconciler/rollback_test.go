package reconciler_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler"
)

func (w *world) brake(cluster string) reconciler.Brake {
	return reconciler.Brake{Kubernetes: w.homes[cluster].Config, Namespace: w.system(cluster)}
}

func TestAFailedCanaryReturnsAndTheOtherClustersNeverStart(t *testing.T) {
	w := newWorld(t, "dev", "staging", "prod", "asia")
	w.commit(version("1"), clusterFile("staging", `canary: "true"`, ""), pipeline("", autoDev,
		`name: fleet, after: [dev], clusters: [staging, prod, asia], waves: [{clusterSelector: {matchLabels: {canary: "true"}}}], onFailure: rollback, `+probed))
	w.runAll()
	w.commit(w.promotion("fleet", "r1"))
	w.await("fleet@prod", "r1 Passed")
	w.await("fleet@asia", "r1 Passed")

	w.failProbes("/staging/r2")
	w.commit(version("2"), files{"app/new.yaml": configMap("new", "2")})
	w.commit(w.promotion("fleet", "r2"))
	w.await("fleet@staging", "r1 RolledBack Healthy #3")
	w.awaitWaiting("fleet@prod", status.ReasonFailed, "r2 failed wave 1 of fleet, on staging")
	lull()
	w.expect("the canary", w.state("fleet@staging")+" "+w.value("staging", "version")+" "+w.value("staging", "new"), "r1 RolledBack Healthy #3 1 (absent)")
	w.expect("the others", w.state("fleet@prod")+", "+w.state("fleet@asia"), "r1 Passed Healthy Successful #1, r1 Passed Healthy Successful #1")
	w.expect("verifications of r1 on the canary", strconv.Itoa(w.probes("/staging/r1")), "1")

	// A failure in the last wave takes the whole stage back.
	w.failProbes("/asia/r2")
	w.commit(control("fleet", "retry: {release: r2, attempt: 2}"))
	w.await("fleet@asia", "r1 RolledBack")
	w.await("fleet@staging", "r1 RolledBack Healthy #5")
	w.awaitValue("prod", "version", "1")
}

func TestARollbackNeedsNeitherGitNorTheSameProcess(t *testing.T) {
	w := newWorld(t, "dev")
	release := w.stallProbe("/dev/r2", false)
	w.commit(version("1"), pipeline("", autoDev+", onFailure: rollback, "+probed))
	stop := w.run("dev")
	w.await("dev", "r1 Passed")
	w.commit(version("2"))
	w.until("probes", "1", func() string { return strconv.Itoa(w.probes("/dev/r2")) })

	w.server.SetDown(true)
	stop()
	w.run("dev")
	release()
	w.awaitValue("dev", "version", "1")

	w.server.SetDown(false)
	w.await("dev", "r1 RolledBack Healthy #3")
	w.until("the published log", "Phase:Failed", func() string { return w.logs("dev") })
}

func TestARejectedReleaseIsRolledBackAndSkippedLater(t *testing.T) {
	w := newWorld(t, "dev")
	w.commit(version("1"), pipeline("", autoDev+", onFailure: rollback, "+probed))
	w.runAll()
	w.await("dev", "r1 Passed")
	w.commit(version("2"))
	w.await("dev", "r2 Passed")
	w.commit(rejection("r2"))
	w.await("dev", "r1 RolledBack Healthy #3")

	w.failProbes("/dev/r3")
	w.commit(version("3"))
	w.await("dev", "r1 RolledBack Healthy #5")
	w.expect("dev", w.value("dev", "version"), "1")
}

func TestAHoldStopsDriftRepairAndGoesBackWithGitDown(t *testing.T) {
	w := newWorld(t, "dev")
	brake := w.brake("dev")
	w.commit(version("1"), pipeline("", autoDev))
	w.run("dev", quickResync)
	w.await("dev", "r1 Passed")
	if _, err := brake.Hold(t.Context(), appDev, "", true); err == nil || !strings.Contains(err.Error(), "no earlier release") {
		t.Errorf("going back from the first release: got %v", err)
	}
	if _, err := brake.Hold(t.Context(), status.StageKey{Pipeline: "app", Stage: "deb"}, "", false); err == nil || !strings.Contains(err.Error(), "it has app/dev") {
		t.Errorf("a mistyped stage: got %v", err)
	}
	w.commit(version("2"))
	w.await("dev", "r2 Passed")

	w.server.SetDown(true)
	must(brake.Hold(t.Context(), appDev, "incident 7", false))(t)
	lull()
	w.tamper("dev", "version", "by hand")
	lull()
	w.expect("while held", w.value("dev", "version"), "by hand")
	w.expect("the release to go back to", must(brake.Hold(t.Context(), appDev, "incident 7", true))(t).String(), "r1")
	w.awaitValue("dev", "version", "1")

	w.server.SetDown(false)
	w.await("dev", "r1 RolledBack Healthy #3")
	w.commit(version("3"))
	w.release("r3")
	w.awaitWaiting("dev", status.ReasonHeld, "incident 7")
	lull()
	w.expect("while held", w.value("dev", "version"), "1")
	w.expect("there was a hold", strconv.FormatBool(must(brake.Unhold(t.Context(), appDev))(t)), "true")
	w.await("dev", "r3 Passed Healthy #4")
}

func TestAFailureBeforeTheApplyIsRolledBackWithoutGit(t *testing.T) {
	w := newWorld(t, "dev")
	flag := filepath.Join(t.TempDir(), "fail")
	w.commit(version("1"), pipeline("", autoDev+", onFailure: rollback"))
	stop := w.run("dev")
	w.await("dev", "r1 Passed")
	w.commit(files{"app/hook.yaml": "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate, annotations: {sluice.dev/hook: before}}\nspec: " +
		jobSpec("until test -e "+flag+"; do sleep 1; done; exit 1", "")})
	w.await("dev", "r2 Deploying")

	stop()
	w.server.SetDown(true)
	w.run("dev")
	lull()
	w.check(os.WriteFile(flag, nil, 0o600))
	w.awaitLogged("RolledBack")
}

func TestARollbackWithoutGitCatchesUpWithNewVars(t *testing.T) {
	w := newWorld(t, "dev")
	release := w.stallProbe("/dev/r2", false)
	w.commit(version("${{ cluster.vars.domain }}"), clusterFile("dev", "", "vars: {domain: old}"), pipeline("", autoDev+", onFailure: rollback, "+probed))
	w.run("dev")
	w.await("dev", "r1 Passed")
	w.commit(control("dev", "paused: wait"), version("2"), clusterFile("dev", "", "vars: {domain: new}"))
	w.release("r2")
	w.commit(control("dev", ""))
	w.awaitValue("dev", "version", "2")

	w.server.SetDown(true)
	w.awaitLogged("Cannot read the repository")
	release()
	w.awaitValue("dev", "version", "old")
	w.server.SetDown(false)
	w.awaitValue("dev", "version", "new")
}
