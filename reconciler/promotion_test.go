package reconciler_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/gitstate/status"
)

const manualProd = `name: prod, after: [dev], clusters: [prod]`

func (w *world) image(cluster string) string {
	w.t.Helper()
	api := must(w.homes[cluster].Clientset.AppsV1().Deployments(w.namespace(cluster)).Get(w.t.Context(), "api", metav1.GetOptions{}))(w.t)
	return api.Spec.Template.Spec.Containers[0].Image
}

func TestAnImageCrossesThreeClustersThroughGitAlone(t *testing.T) {
	w := newWorld(t, "dev", "staging", "prod")
	digest := w.push("1.0.0")
	w.commit(deployment(`image: "$IMAGE"`),
		pipeline(withImage, autoDev+", "+probed, autoStaging+", "+probed, "name: prod, after: [staging], clusters: [prod]"))
	w.runAll()

	w.await("staging", "r1 Passed Healthy Successful")
	w.expect("prod before its promotion", w.state("prod"), "Idle")
	w.commit(w.promotion("prod", "r1"))
	w.await("prod", "r1 Passed Healthy")
	for cluster := range w.homes {
		w.expect("the image on "+cluster, w.image(cluster), w.registry.Repository("api")+":1.0.0@"+digest)
	}

	w.failProbes("/dev/r2")
	w.push("1.1.0")
	w.await("dev", "r2 Failed Healthy Failed")
	w.awaitWaiting("staging", status.ReasonUpstream, "failed on dev")
	lull()
	w.expect("staging", w.state("staging"), "r1 Passed Healthy Successful #1")

	crds := must(apiextensionsv1.NewForConfigOrDie(w.homes["staging"].Config).CustomResourceDefinitions().List(t.Context(), metav1.ListOptions{}))(t)
	if len(crds.Items) > 0 {
		t.Errorf("a CRD was installed: %s", crds.Items[0].Name)
	}
}

func TestEveryWayOfMergingDeploysTheRightRelease(t *testing.T) {
	w := newWorld(t, "dev", "prod")
	w.commit(version("1"), pipeline("", autoDev, manualProd))
	w.runAll()

	merges := [][][]string{
		{{"merge", "--no-ff", "-m", "Merge", "promote"}},
		{{"merge", "--squash", "promote"}, {"commit", "-m", "Squash"}},
		{{"rebase", "main", "promote"}, {"checkout", "main"}, {"merge", "--ff-only", "promote"}},
	}
	for i, merge := range merges {
		number := strconv.Itoa(i + 1)
		if i > 0 {
			w.commit(version(number))
		}
		w.await("dev", "r"+number+" Passed")
		// The branch starts behind main, as that of a pull request does.
		base := w.bare("rev-parse", "main")
		w.commit(files{"notes.txt": number})
		w.git("checkout", "-B", "promote", base)
		for path, content := range w.promotion("prod", "r"+number) {
			path = filepath.Join(w.repo.Clone, path)
			w.check(os.MkdirAll(filepath.Dir(path), 0o755))
			w.check(os.WriteFile(path, []byte(content), 0o644))
		}
		w.git("add", "-A")
		w.git("commit", "-m", "Promote")
		w.git("checkout", "main")
		for _, command := range merge {
			w.git(command...)
		}
		w.git("push", "origin", "main")
		w.await("prod", "r"+number+" Passed")
		w.expect("prod", w.value("prod", "version"), number)
	}

	w.git("revert", "--no-edit", "HEAD")
	w.git("push", "origin", "main")
	w.await("prod", "r2 Passed Healthy #4")
	w.expect("prod after the revert", w.value("prod", "version"), "2")
}

func TestAPromotionWithoutEvidenceWaitsAndSaysWhy(t *testing.T) {
	w := newWorld(t, "dev", "prod")
	release := w.stallProbe("/dev/r1", true)
	w.commit(version("1"), pipeline("", autoDev+", "+probed, manualProd))
	w.runAll()

	w.commit(w.promotion("prod", "r1"))
	w.awaitWaiting("prod", status.ReasonUpstream, "r1 has not passed dev: dev is")
	lull()
	w.expect("prod", w.value("prod", "version"), "(absent)")
	release()
	w.await("prod", "r1 Passed")
}

func TestEditsReachProductionOnlyAsARelease(t *testing.T) {
	w := newWorld(t, "dev", "prod")
	prod := func(folder string) string { return manualProd + ", render: {kustomize: app/" + folder + "}" }
	dev := autoDev + ", render: {kustomize: app/base}"
	w.commit(pipeline("", dev, prod("prod")), files{
		"app/base/kustomization.yaml":  "resources: [version.yaml]\n",
		"app/base/version.yaml":        configMap("version", "1"),
		"app/prod/kustomization.yaml":  "resources: [../base]\n",
		"app/other/kustomization.yaml": "resources: [../base, extra.yaml]\n",
		"app/other/extra.yaml":         configMap("extra", "here"),
	})
	w.run("dev")
	w.run("prod", quickResync)
	w.commit(w.promotion("prod", "r1"))
	w.await("prod", "r1 Passed")

	w.commit(files{"app/base/version.yaml": configMap("version", "2")})
	w.await("dev", "r2 Passed")
	w.commit(pipeline("", dev, prod("other")))
	w.await("dev", "r3 Passed")
	lull()
	w.expect("prod", w.value("prod", "version")+" "+w.value("prod", "extra"), "1 (absent)")

	w.commit(w.promotion("prod", "r2"))
	w.await("prod", "r2 Passed")
	w.expect("prod", w.value("prod", "version")+" "+w.value("prod", "extra"), "2 (absent)")
	w.commit(w.promotion("prod", "r3"))
	w.await("prod", "r3 Passed")
	w.expect("prod", w.value("prod", "extra"), "here")
}

func TestAnIdleControllerPushesNothing(t *testing.T) {
	w := newWorld(t, "dev", "staging")
	w.push("1.0.0")
	w.commit(deployment(`image: "$IMAGE"`), pipeline(withImage, autoDev, autoStaging+", "+probed))
	w.run("dev", quickResync)
	stop := w.run("staging", quickResync)
	w.await("staging", "r1 Passed")
	lull()

	before := w.tip("staging")
	w.push("1.1.0")
	w.await("staging", "r2 Passed")
	lull()
	if count := w.bare("rev-list", "--count", before+".."+w.tip("staging")); count != "1" && count != "2" {
		t.Errorf("one deployment took %s status commits", count)
	}

	pushes := w.server.Pushes()
	w.commit(files{"README.md": "An unrelated commit"})
	stop()
	w.run("staging", quickResync)
	lull()
	lull()
	w.expect("pushes", strconv.Itoa(w.server.Pushes()), strconv.Itoa(pushes))
	w.expect("dev", w.state("dev"), "r2 Passed Healthy #2")

	w.commit(config("heartbeat: 1s"))
	w.until("the last status commit", "Heartbeat", func() string { return w.bare("log", "-1", "--format=%s", "sluice/status/staging") })
}

func TestAnInvalidPipelineStopsOnlyItself(t *testing.T) {
	w := newWorld(t, "dev")
	w.commit(version("1"), pipeline("", autoDev+", onRemove: delete"), files{"other/a.yaml": configMap("other", "1")}, namedPipeline("other", "", autoDev))
	w.run("dev", quickResync)
	w.await("dev", "r1 Passed")

	w.commit(version("2"), pipeline("", autoDev+", sook: 1m"), files{"other/a.yaml": configMap("other", "2")})
	w.awaitValue("dev", "other", "2")
	w.awaitWaiting("dev", status.ReasonInvalid, "pipeline.yaml:10")
	w.tamper("dev", "version", "drifted")
	w.awaitValue("dev", "version", "1")

	w.commit(pipeline("", autoDev))
	w.await("dev", "r2 Passed")
}

func TestAFailingSourceShowsAndHoldsUpNoOtherPipeline(t *testing.T) {
	w := newWorld(t, "dev")
	w.commit(deployment(`image: "$IMAGE"`), pipeline(withImage, autoDev), files{"other/a.yaml": configMap("other", "1")}, namedPipeline("other", "", autoDev))
	w.runAll()
	problems := func() string {
		if watch := w.plan("app").Watch(); watch != nil {
			return "<" + strings.Join(watch.Problems, "; ") + ">"
		}
		return ""
	}
	w.await("other/dev", "r1 Passed")
	w.until("the watcher's problems", "source api: ", problems)

	w.push("1.0.0")
	w.await("dev", "r1 Passed")
	w.until("the watcher's problems", "<>", problems)
}

func TestANewWatcherContinuesFromTheHighestNumber(t *testing.T) {
	w := newWorld(t, "dev", "staging")
	w.commit(version("1"), pipeline("", autoDev, autoStaging))
	w.runAll()
	w.await("staging", "r1 Passed")

	w.commit(pipeline("watcher: staging", autoDev, autoStaging))
	w.until("dev's watches", "0", func() string { return strconv.Itoa(len(w.snapshot().Reports["dev"].Cluster.Watches)) })
	w.commit(version("2"))
	w.await("staging", "r2 Passed Healthy #2")
}

func TestRewrittenHistoryKeepsWhatRunsAndCutsAnew(t *testing.T) {
	w := newWorld(t, "dev", "prod")
	w.commit(version("1"), pipeline("", autoDev, manualProd))
	w.runAll()
	w.commit(w.promotion("prod", "r1"))
	w.await("prod", "r1 Passed")

	w.git("checkout", "--orphan", "squashed")
	w.git("commit", "-m", "Start again")
	w.git("push", "--force", "origin", "squashed:main")
	w.await("dev", "r2 Passed")
	w.expect("prod", w.state("prod")+" "+w.value("prod", "version"), "r1 Passed Healthy #1 1")
}

func TestADependencyPassesFirstOnTheSameCluster(t *testing.T) {
	w := newWorld(t, "dev")
	release := w.stallProbe("/dev/r1", true)
	w.commit(version("1"), pipeline("", autoDev+", dependsOn: [base]"), files{"base/a.yaml": configMap("base", "1")}, namedPipeline("base", "", autoDev+", "+probed))
	w.runAll()
	w.awaitWaiting("dev", status.ReasonDependency, "base")
	w.expect("the dependant", w.value("dev", "version"), "(absent)")
	release()
	w.await("dev", "r1 Passed")
}
