package plan_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// split reads a target: "prod/a", or "dev" for the stage dev on the cluster dev.
func split(target string) (stage, cluster string) {
	stage, cluster, _ = strings.Cut(target, "/")
	return stage, cmp.Or(cluster, stage)
}

func (w *world) facts(target string) *status.Stage {
	stage, cluster := split(target)
	stages, key := w.cluster(cluster).Stages, status.StageKey{Pipeline: w.pipeline, Stage: stage}
	if stages[key] == nil {
		stages[key] = &status.Stage{}
	}
	return stages[key]
}

// decide decides as a controller does. Every time, it checks rule 16: the branches that Reads names are enough.
func (w *world) decide(target string) plan.Decision {
	stage, cluster := split(target)
	in := w.input()
	in.Reports[cluster] = status.Report{Cluster: w.cluster(cluster)}
	all := plan.Decide(in, w.pipeline).Cluster(stage, cluster)

	reads := plan.Reads(in.Definitions, cluster)
	maps.DeleteFunc(in.Reports, func(name string, _ status.Report) bool { return !slices.Contains(reads, name) })
	few := plan.Decide(in, w.pipeline).Cluster(stage, cluster)
	if few.Action != all.Action || w.describeNext(few) != w.describeNext(all) || w.label(few.Standby.Fallback) != w.label(all.Standby.Fallback) {
		w.fatalf("%s decides %q from the reports of %v, but %q from all", target, w.describe(few), reads, w.describe(all))
	}
	w.standby[target] = all.Standby
	return all
}

func (w *world) start(target string, next status.Deployment) {
	facts := w.facts(target)
	plan.Start(facts, next, w.now)
	if w.history[target] == nil {
		w.history[target] = map[int]status.Deployment{}
	}
	for _, d := range facts.Deployments {
		w.history[target][d.Serial] = d
	}
	plan.Trim(facts, plan.Promoted(w.definitions.Pipelines[w.pipeline]), w.now)
}

func (w *world) finish(target string, phase status.Phase) {
	current := w.facts(target).Current()
	current.Health = status.Healthy
	if phase == status.Failed {
		current.Health = status.Degraded
	}
	if !current.Cause.IsRollback() {
		current.Phase = phase
	}
	if !phase.Busy() {
		current.Finished = w.now
	}
}

var outcomes = map[string]status.Phase{
	"start": status.Deploying, "soak": status.Soaking, "pass": status.Passed, "fail": status.Failed, "unverified": status.Unverified,
}

// deploy brings a release to an outcome. Unless it is under way already, the plan must say to deploy it.
func (w *world) deploy(target, release string, outcome status.Phase) {
	w.expectations++
	d := w.decide(target)
	current := w.facts(target).Current()
	switch {
	case d.Action == plan.Deploy && (release == "next" || release == w.label(&d.Next.Release)):
		w.start(target, d.Next)
		w.decide(target)
	case current == nil || !current.Unfinished() || outcome == status.Deploying || release != w.label(&current.Release):
		w.fatalf("%s does not deploy %s: %s%s", target, release, w.describe(d), w.detail)
	}
	if outcome != status.Deploying {
		w.finish(target, outcome)
	}
}

// happen carries out the commands that change a cluster or the time.
func (w *world) happen(verb string, args []string) bool {
	if outcome, ok := outcomes[verb]; ok {
		for _, target := range args[1:] {
			w.deploy(target, args[0], outcome)
		}
		return true
	}
	switch verb {
	case "use":
		w.pipeline = args[0]
	case "time":
		now, err := time.Parse(time.RFC3339, args[0])
		w.check(err)
		w.now = now
	case "wait":
		w.now = w.now.Add(w.duration(args[0]))
	case "silence", "hear":
		w.silent[args[0]] = verb == "silence"
	case "unreadable":
		w.commits[w.release(args[0]).Manifests.Commit].unreadable = true
	case "stream":
		w.stream(w.duration(args[0]), w.duration(args[2]), args[3:])
	case "restore":
		w.restore(args[0])
	default:
		return len(args) > 0 && w.change(verb, w.facts(args[0]), args[1:])
	}
	return true
}

func (w *world) change(verb string, facts *status.Stage, args []string) bool {
	current := facts.Current()
	switch verb {
	case "degrade":
		current.Health = status.Degraded
	case "recover":
		current.Health = status.Healthy
	case "fail-reverify":
		current.Phase, current.Withdrawn = status.Failed, status.WithdrawnReverified
	case "hold":
		facts.Hold = &status.Hold{Rollback: slices.Contains(args, "rollback")}
	case "unhold":
		facts.Hold = nil
	case "refuse":
		facts.Refusal = &status.Refusal{Release: w.release(args[0]).ID(), Reason: status.ReasonInvalid}
	case "interrupt":
		plan.Abandon(current, "rejected", w.now)
	case "outdate":
		facts.Outdated = true
	case "rebuild":
		plan.Abandon(current, "records lost", w.now)
		facts.Vacant, current.Health = true, status.Unknown
	default:
		return false
	}
	return true
}

func (w *world) restore(target string) {
	facts := w.facts(target)
	for _, r := range plan.Promoted(w.definitions.Pipelines[w.pipeline]) {
		if plan.Forgotten(facts, r) {
			found := slices.Collect(maps.Values(w.history[target]))
			plan.Restore(facts, slices.DeleteFunc(found, func(d status.Deployment) bool { return !d.Release.Same(r) }))
		}
	}
}

// stream cuts a release at every interval, while each TARGET=DURATION passes what it takes in that time.
func (w *world) stream(length, interval time.Duration, speeds []string) {
	for elapsed := time.Duration(0); elapsed < length; elapsed += time.Minute {
		w.now = w.now.Add(time.Minute)
		if elapsed%interval == 0 {
			w.publish("release", nil)
		}
		for _, speed := range speeds {
			target, takes, _ := strings.Cut(speed, "=")
			current := w.facts(target).Current()
			busy := current != nil && current.Unfinished()
			if busy && w.now.Sub(current.Started) >= w.duration(takes) {
				w.finish(target, status.Passed)
			} else if busy || elapsed%interval != 0 {
				continue
			}
			if d := w.plan().Cluster(split(target)); d.Action == plan.Deploy {
				w.start(target, w.decide(target).Next)
			}
		}
	}
}
