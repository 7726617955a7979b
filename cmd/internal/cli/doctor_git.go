package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/forge"
	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/templates/analysis"
)

const controllerLog = "kubectl --namespace sluice-system logs deployment/sluice"

// checkGit tries the user's own credentials.
func (d *doctor) checkGit(ctx context.Context, cluster string) {
	s, err := d.read(ctx, strings.Fields(cluster)...)
	if err != nil {
		d.check("git-read", "").fail("see that `git ls-remote` works here; over HTTPS set SLUICE_GIT_TOKEN, over SSH give --ssh-key", "%v", err)
		return
	}
	d.snapshot = s
	d.check("git-read", "").pass("%s has %s at %.10s", gitstate.Redact(d.remote.url), s.Branch, s.Head())
	if err := d.remote.CheckPush(ctx); err != nil {
		d.check("git-push", "").fail("get write access to the repository, which the commands that change something need", "%v", err)
	} else {
		d.check("git-push", "").pass("you may push; rules for single branches were not tried")
	}

	c := d.check("forge", "")
	found, err := d.remote.openForge(ctx, s.Definitions.Config.Forge)
	if err == nil {
		_, err = found.List(ctx)
	}
	switch {
	case err == nil:
		c.pass("your token can read pull requests")
	case errors.Is(err, forge.ErrNone):
		c.pass("there is none, so promotions are branches for you to merge")
	case errors.Is(err, errNoToken):
		c.warn("set SLUICE_GIT_TOKEN, GITHUB_TOKEN, GITLAB_TOKEN or GITEA_TOKEN", "you have no token, so commands push a branch and open no pull request")
	default:
		c.fail("use a token that may read and write pull requests, and check forge in config.yaml", "%v", err)
	}
}

func (d *doctor) checkDefinitions() {
	defs, c := d.snapshot.Definitions, d.check("definitions", "")
	const fix, most = "mend it, run `sluice validate`, and push", 10
	v := newValidation(slices.Concat(defs.Problems, analysis.CheckFiles(defs)))
	for _, problem := range v.Problems[:min(len(v.Problems), most)] {
		if problem.Warning {
			c.warn(fix, "%v", problem)
		} else {
			c.fail(fix, "%v", problem)
		}
	}
	switch {
	case len(v.Problems) > most && !v.Valid:
		c.fail("`sluice validate` lists them", "in all, %s", v.tally())
	case !v.Valid:
	case len(defs.Pipelines) == 0:
		c.warn("run `sluice init`, commit and push", "there is no pipeline on %s", d.snapshot.Branch)
	default:
		c.pass("%s and %s", count(len(defs.Pipelines), "pipeline"), count(len(defs.Clusters), "cluster"))
	}
}

// checkReports judges a cluster by its status branch. With integrations, it goes by what that says of them too.
func (d *doctor) checkReports(name string, integrations bool) {
	defs, known, c := d.snapshot.Definitions, d.snapshot.Reports[name], d.check("enrollment", name)
	add := "run `" + shellLine("sluice", "cluster", "add", name) + "`"
	enroll := fmt.Sprintf("take the fingerprint from the controller's log, and run `%s --fingerprint SHA256:...`", shellLine("sluice", "cluster", "enroll", name))
	switch {
	case known.Trust == status.Trusted:
		c.pass("an enrolled key signs its status")
	case defs.Hidden(name) != "":
		c.fail("mend that first", "%s", defs.Hidden(name))
	case defs.Clusters[name] != nil && defs.Clusters[name].Management != "":
		c.fail("see `sluice cluster list`, its ClusterResourceSet on "+defs.Clusters[name].Management+", and "+controllerLog, "%s", known.Problem)
	case defs.Clusters[name] == nil && known.Key == "":
		c.fail(add, "there is no %s on %s", defs.ClusterFile(name), d.snapshot.Branch)
	case known.Trust == status.Missing:
		c.fail("install its controller, or see why that cannot push: "+controllerLog, "it has a key, but has never reported")
	case known.Trust == status.NotEnrolled && known.Key == "":
		c.fail(add, "it has no key in %s", defs.KeyFile(name))
	case defs.Clusters[name] == nil || known.Trust == status.NotEnrolled:
		c.fail(enroll, "something reports under its name, with a key that is not enrolled")
	default:
		c.fail("a running controller repairs its branch by itself; if its key has changed, "+enroll, "its status is not trusted: %s", known.Problem)
	}
	if known.Cluster == nil {
		return
	}
	if seen := d.check("last-seen", name); silent(d.snapshot, name) {
		seen.fail("see whether its controller runs and can push: "+controllerLog, "%s, so it has missed two heartbeats", when(known.Time))
	} else {
		seen.pass("%s", when(known.Time))
	}
	for _, pipeline := range sortedKeys(known.Cluster.Watches) {
		for _, problem := range known.Cluster.Watches[pipeline].Problems {
			d.check("watcher", name).fail("compare with `"+shellLine("sluice", "discover", pipeline)+"`, and check the cluster's credentials", "%s: %s", pipeline, problem)
		}
	}
	if integrations {
		d.checkIntegrations(name, func(i integration) status.Integration { return known.Cluster.Integrations[i.name] })
	}
}

// duty is a stage that a cluster takes part in.
type duty struct {
	key      status.StageKey
	pipeline *spec.Pipeline
	stage    *spec.Stage
}

func (d *doctor) duties(cluster string) (duties []duty) {
	defs := d.snapshot.Definitions
	for _, name := range sortedKeys(defs.Pipelines) {
		p := defs.Pipelines[name]
		for i := range p.Stages {
			key := status.StageKey{Pipeline: name, Stage: p.Stages[i].Name}
			if len(p.Errors) == 0 && slices.Contains(clustersOf(defs, key), cluster) {
				duties = append(duties, duty{key, p, &p.Stages[i]})
			}
		}
	}
	return duties
}

// integration is an outside controller that only some stages need.
type integration struct {
	name, title, resource string
	neededBy              func(*spec.Stage) bool
}

var integrations = []integration{
	{"argocd", "Argo CD", "applications", func(s *spec.Stage) bool { return s.ArgoCD != nil }},
	{"rollouts", "Argo Rollouts", "analysisruns", func(s *spec.Stage) bool { return s.Verifier == spec.VerifierRollouts && len(s.Verify) > 0 }},
}

func (d *doctor) checkIntegrations(cluster string, state func(integration) status.Integration) {
	c, needed := d.check("integrations", cluster), false
	for _, i := range integrations {
		var stages []string
		for _, duty := range d.duties(cluster) {
			if i.neededBy(duty.stage) {
				stages, needed = append(stages, duty.key.String()), true
			}
		}
		if len(stages) == 0 {
			continue
		}
		switch state(i) {
		case status.IntegrationAvailable:
			c.pass("%s is there for %s", i.title, some(stages, 3))
		case status.IntegrationDisabled:
			c.fail("set the chart's integrations."+i.name+"=required", "%s is disabled, and needed by %s", i.title, some(stages, 3))
		default:
			c.fail("install "+i.title+", or let those stages do without it", "%s is missing, and needed by %s", i.title, some(stages, 3))
		}
	}
	if !needed {
		c.pass("no stage here needs Argo CD or Argo Rollouts")
	}
}
