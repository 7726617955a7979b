package reconciler_test

import (
	"fmt"
	"strings"
	"testing"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/clustertest"
)

// These tests put Argo CD's CRD on the API server of dev, which no test expects to be without it.

func TestArgoCDIsPinnedToACommitAndJudgedAtIt(t *testing.T) {
	w := newWorld(t, "dev")
	argo := w.installArgo("dev")
	hook := files{"app/hook.yaml": "apiVersion: batch/v1\nkind: Job\nmetadata: {name: migrate, annotations: {sluice.dev/hook: before}}\nspec: " + jobSpec("true", "")}
	w.commit(version("1"), hook, files{"app/kept.yaml": configMap("kept", "1", `sluice.dev/prune: "false"`)},
		pipeline("", autoDev+", argocd: {}, onFailure: rollback, timeout: 1h, "+probed))
	w.run("dev", w.argoNamespace, quickResync)
	w.await("dev", "r1 Passed Healthy Successful")

	app, rendered := argo.get("app-dev"), func() string { return w.bare("show", "sluice/rendered/dev:app/dev/manifests.yaml") }
	pin := w.bare("rev-parse", "sluice/rendered/dev")
	w.expect("the source", fmt.Sprint(field(app, "spec.source.repoURL"), " ", field(app, "spec.source.targetRevision"), " ", field(app, "spec.project")), w.repo.URL+" "+pin+" default")
	for _, want := range []string{"argocd.argoproj.io/hook: PreSync", "Prune=false", "namespace: " + w.namespace("dev")} {
		w.until("the rendered branch", want, rendered)
	}

	argo.edit("app-dev", "spec.source.targetRevision", "main")
	w.until("the pin", pin, func() string { return field(argo.get("app-dev"), "spec.source.targetRevision") })
	w.tamper("dev", "version", "drifted")
	argo.edit("app-dev", "status.sync.status", "OutOfSync")
	w.awaitValue("dev", "version", "1")
	w.until("health", "Healthy", func() string { return field(argo.get("app-dev"), "status.health.status") })

	// Argo CD goes on saying Healthy, from before the sync.
	argo.asleep.Store(true)
	w.commit(version("degraded"))
	w.awaitValue("dev", "version", "degraded")
	lull()
	argo.asleep.Store(false)
	w.commit(pipeline("", autoDev+", argocd: {}, onFailure: rollback, timeout: 8s, "+probed))
	w.await("dev", "r1 RolledBack Healthy #3")
	if w.probes("/dev/r2") > 0 || strings.Contains(rendered(), "migrate") {
		t.Error("stale health was believed, or a hook was part of the rollback")
	}

	w.commit(version("unsyncable"))
	w.await("dev", "r1 RolledBack Healthy #5")
	w.expect("the failure", w.decision("dev").Facts.Deployments[1].Message, "Application app-dev: the sync ended as Failed: as the stand-in sees it")

	w.commit(version("4"), files{"app/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: hunter2}\n"})
	w.awaitWaiting("dev", status.ReasonInvalid, "SealedSecret")
	if history := w.bare("log", "-p", "sluice/rendered/dev", "sluice/status/dev"); strings.Contains(history, "password") {
		t.Error("the Secret was committed")
	}
}

func TestAStageWaitsForArgoCDAndTheRestWorks(t *testing.T) {
	w := newWorld(t, "dev")
	w.homes["dev"] = clustertest.New(t, "dev").Cluster("dev")
	w.commit(version("1"), pipeline("", autoDev+", argocd: {}"), files{"other/a.yaml": configMap("other", "1")}, namedPipeline("other", "", autoDev))
	w.run("dev", w.argoNamespace)
	w.awaitWaiting("dev", status.ReasonUnavailable, "has no Argo CD")
	w.await("other/dev", "r1 Passed")
	w.expect("the stage", w.state("dev"), "Idle")

	w.installArgo("dev")
	w.await("dev", "r1 Passed Healthy")
}

func TestATenantIsHeldToItsProjectsAndDestinations(t *testing.T) {
	w := newWorld(t, "dev")
	argo := w.installArgo("dev")
	argo.create("platform", `project: platform, destination: {name: edge-1, namespace: kube-system}`)
	argo.create("old", `project: shop, destination: {name: edge-1, namespace: `+w.namespace("dev")+`}, revisionHistoryLimit: 3, sources: [{repoURL: "https://example.com/old"}]`)
	through := func(fields string) files { return pipeline("", autoDev+", adopt: true, argocd: {"+fields+"}") }
	w.commit(version("1"), through(""),
		clusterFile("dev", "", `vars: {edge: edge-2}, tenants: [{pipelines: [app], namespaces: ["$ID-dev"], argocdProjects: [shop], argocdDestinations: ["edge-*"]}]`))
	w.run("dev", w.argoNamespace)
	w.awaitWaiting("dev", status.ReasonTenant, "uses project default")
	w.commit(through("project: shop"))
	w.awaitWaiting("dev", status.ReasonTenant, "deploys to in-cluster")
	w.commit(through("application: platform, project: shop"))
	w.awaitWaiting("dev", status.ReasonTenant, "uses project platform")

	uid := argo.get("old").GetUID()
	w.commit(through("application: old"))
	w.await("dev", "r1 Passed Healthy #1")
	w.commit(through(`application: old, destination: "${{ cluster.vars.edge }}"`))
	w.await("dev", "r1 Passed Healthy #2")
	app := argo.get("old")
	spec, _ := app.Object["spec"].(map[string]any)
	w.expect("the adopted Application", fmt.Sprint(app.GetUID(), spec["revisionHistoryLimit"], spec["sources"], field(app, "spec.destination.name")), fmt.Sprint(uid, 3, nil, "edge-2"))
	w.expect("this cluster", w.value("dev", "version"), "(absent)")

	w.commit(files{"app/far.yaml": inNamespace("default")})
	w.awaitWaiting("dev", status.ReasonTenant, "namespace default")
}

func TestAStageMovesToArgoCDAndBackWithoutRecreatingObjects(t *testing.T) {
	w := newWorld(t, "dev")
	argo := w.installArgo("dev")
	w.commit(version("1"), pipeline("", autoDev))
	w.run("dev", w.argoNamespace)
	w.await("dev", "r1 Passed")
	uid := string(w.object("dev", "version").UID)

	w.commit(pipeline("", autoDev+", argocd: {}"))
	w.await("dev", "r1 Passed Healthy #2")
	w.expect("Applications", argo.names(), "[app-dev]")
	w.commit(pipeline("", autoDev))
	w.await("dev", "r1 Passed Healthy #3")
	w.expect("Applications and the object", argo.names()+string(w.object("dev", "version").UID), "[]"+uid)
	for _, entry := range w.object("dev", "version").ManagedFields {
		if entry.Manager != "sluice/app/dev" {
			t.Errorf("%s would keep fields that a release drops", entry.Manager)
		}
	}

	w.commit(pipeline("", autoDev+", argocd: {}, onRemove: delete"))
	w.await("dev", "r1 Passed Healthy #4")
	w.commit(files{"sluice/pipelines/app/pipeline.yaml": ""})
	w.until("Applications", "[]", argo.names)
	w.awaitValue("dev", "version", "(absent)")
}

func TestARollbackThroughArgoCDWaitsForGit(t *testing.T) {
	w := newWorld(t, "dev")
	w.installArgo("dev")
	release := w.stallProbe("/dev/r2", false)
	w.commit(version("1"), pipeline("", autoDev+", argocd: {}, onFailure: rollback, "+probed))
	w.run("dev", w.argoNamespace)
	w.await("dev", "r1 Passed")
	w.commit(version("2"))
	w.awaitValue("dev", "version", "2")

	w.server.SetDown(true)
	w.awaitLogged("Cannot read the repository")
	release()
	w.awaitLogged("needs Git")
	w.server.SetDown(false)
	w.await("dev", "r1 RolledBack Healthy")
	w.expect("the object", w.value("dev", "version"), "1")
}

func TestASyncWhoseHookFailedIsNotRepairedAsDrift(t *testing.T) {
	w := newWorld(t, "dev")
	w.installArgo("dev")
	w.commit(version("1"), pipeline("", autoDev+", argocd: {}"))
	w.run("dev", w.argoNamespace, quickResync)
	w.await("dev", "r1 Passed")
	w.commit(version("unhookable"))
	w.await("dev", "r2 Failed")
	lull()
	w.expect("the object", w.value("dev", "version"), "1")
}
