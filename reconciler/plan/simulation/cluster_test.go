package simulation

import (
	"fmt"
	"maps"
	"slices"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// cluster stands in for a controller, and calls the plan package as one does.
type cluster struct {
	name string
	// speed is how many ticks a deployment takes after the chaos.
	speed  int
	shares map[string]*share
	// view is its last poll, or nil.
	view                    *view
	unpushed                bool
	downUntil, offlineUntil int
}

// share is a cluster's record of one stage.
type share struct {
	facts   status.Stage
	standby plan.Standby
	journal journal
	// remaining is how many ticks the deployment under way still needs.
	remaining int
	decidedAt int
	left      bool
}

func (c *cluster) share(stage string) *share {
	if c.shares[stage] == nil {
		c.shares[stage] = &share{}
	}
	return c.shares[stage]
}

func (s *share) setHealth(health status.Health) {
	s.facts.Current().Health, s.journal.last().degraded = health, health == status.Degraded
}

// pollChance is how often in a hundred ticks a cluster reads Git. In between it acts on what it last read.
const pollChance = 45

func (w *world) turn(c *cluster) {
	if c.downUntil > w.tick {
		return
	}
	polled := c.offlineUntil <= w.tick && w.chance(pollChance)
	if polled {
		w.poll(c)
	} else if c.offlineUntil > w.tick {
		c.view = nil
	}
	for i := range w.head.Stages {
		stage := w.head.Stages[i].Name
		member := c.view != nil && c.view.stageOf(c.name) == stage
		if s := c.shares[stage]; member || s != nil && !s.left {
			if s = c.share(stage); w.work(c, stage, s) || c.view == nil || polled && w.mayHaveNews(c, s) {
				w.act(c, stage, s)
			}
		}
	}
	lost := w.calmFrom == 0 && w.chance(25)
	if c.unpushed && c.offlineUntil <= w.tick && !lost {
		w.branches[c.name], c.unpushed = w.snapshot(c, true), false
	}
}

// mayHaveNews saves most of the decisions that would be to carry on.
func (w *world) mayHaveNews(c *cluster, s *share) bool {
	current := s.facts.Current()
	if current != nil && current.Unfinished() {
		return w.calmFrom == 0 && w.chance(60)
	}
	return w.calmFrom == 0 || w.settled || s.decidedAt+c.speed/2 < w.tick
}

// poll reads Git. In the chaos some branches stay as they were, so a view may be one that never existed.
func (w *world) poll(c *cluster) {
	v := &view{head: w.head, branches: maps.Clone(w.branches)}
	if c.view != nil && w.calmFrom == 0 {
		for _, other := range w.clusters {
			if w.chance(20) {
				v.branches[other.name] = c.view.branches[other.name]
			}
		}
	}
	c.view = v
}

func (w *world) snapshot(c *cluster, lasting bool) *branch {
	b := &branch{facts: &status.Cluster{Name: c.name, Stages: map[status.StageKey]*status.Stage{}}, journals: map[string]journal{}}
	if c.name == watcher {
		b.facts.Watches = map[string]*status.Watch{pipeline: w.watch}
	}
	for stage, s := range c.shares {
		facts, j := s.facts, s.journal
		if lasting {
			facts.Deployments, j = slices.Clone(facts.Deployments), j.clone()
		}
		b.facts.Stages[status.StageKey{Pipeline: pipeline, Stage: stage}], b.journals[stage] = &facts, j
	}
	return b
}

// work takes the running deployment one tick further, and says whether it has finished.
func (w *world) work(c *cluster, stage string, s *share) (finished bool) {
	current := s.facts.Current()
	if s.facts.Hold != nil && (w.calmFrom > 0 || w.chance(12)) {
		s.facts.Hold, c.unpushed = nil, true
	}
	switch {
	case current == nil || s.facts.Vacant:
	case current.Phase != status.Failed && current.Health == status.Degraded && w.chance(20):
		s.setHealth(status.Healthy)
		c.unpushed = true
	case current.Unfinished() && (s.facts.Hold == nil || current.Cause == status.CauseHold):
		if s.remaining--; s.remaining > 0 {
			return false
		}
		s.setHealth(status.Healthy)
		current.Finished, c.unpushed = w.now(), true
		if !current.Cause.IsRollback() {
			current.Phase = status.Passed
			if f := w.flaws[current.Release.Name.Number-1]; f.stage == stage && f.outcome != status.Idle && w.chance(f.percent) {
				current.Phase = f.outcome
			}
			if current.Phase == status.Failed && w.chance(50) {
				s.setHealth(status.Degraded)
			}
		}
		s.journal.last().outcome = current.Phase
		w.log("%s %s: %s is %s", c.name, stage, current.Release.Name, current.Phase)
		return true
	}
	return false
}

func (w *world) decide(c *cluster, stage string, s *share) plan.Decision {
	v := c.view
	if v == nil {
		return plan.Offline(&s.facts, s.standby)
	}
	if v.reads[c.name] == nil {
		v.reads[c.name] = plan.Reads(v.Definitions, c.name)
	}
	v.now, v.branches[c.name] = w.now(), w.snapshot(c, false)
	from := func(names []string) plan.Decision {
		in := w.input(v, names)
		in.Reports[c.name] = status.Report{Cluster: v.branches[c.name].facts}
		return plan.Decide(in, pipeline).Cluster(stage, c.name)
	}
	d := from(v.reads[c.name])
	if w.chance(3) {
		if all := from(nil); all.Action != d.Action || !all.Next.Release.Same(d.Next.Release) {
			w.violate(c.name + " decides otherwise from all reports than from those it reads")
		}
	}
	if w.counts["decisions"]++; d.Action != plan.Leave {
		s.standby, s.left = d.Standby, false
	}
	return d
}

func (w *world) act(c *cluster, stage string, s *share) {
	current := s.facts.Current()
	busy := current != nil && current.Unfinished()
	s.decidedAt = w.tick
	d := w.decide(c, stage, s)
	if fault := c.view.judgeAction(c.name, stage, s, d.Action); fault != "" {
		w.violate(fmt.Sprintf("%s in %s %s", c.name, stage, fault))
	}
	switch {
	case d.Action == plan.Deploy:
		w.start(c, stage, s, d.Next)
		return
	case d.Action == plan.Interrupt:
		plan.Abandon(current, "the release was rejected", w.now())
		c.unpushed = true
	case d.Action == plan.Leave && s.facts.Hold == nil:
		if s.left, c.unpushed = true, true; busy {
			plan.Abandon(current, "the cluster left the stage", w.now())
			s.facts.Vacant, s.journal.vacant = true, true
		}
	}
	if c.view != nil {
		s.facts.Refusal = nil
	}
}

func (w *world) start(c *cluster, stage string, s *share, next status.Deployment) {
	r := next.Release.Name.Number
	c.unpushed = true
	if f := w.flaws[r-1]; f.stage == stage && f.outcome == status.Idle {
		s.facts.Refusal = &status.Refusal{Release: next.Release.ID(), Reason: status.ReasonInvalid}
		w.counts["refusals"]++
		return
	}
	w.log("%s %s: starts r%d, %s, attempt %d, wave %d of size %d", c.name, stage, r, next.Cause, next.Attempt, next.Wave, next.WaveSize)
	fault := c.view.judgeStart(c.name, stage, s, r, next.Cause)
	if w.settled {
		fault = "after the fleet had converged"
	}
	if fault != "" {
		w.violate(fmt.Sprintf("%s starts r%d in %s (%s) %s", c.name, r, stage, next.Cause, fault))
	}
	w.counts["starts: "+string(next.Cause)]++

	s.journal.runs, s.journal.vacant = append(s.journal.runs, c.view.newRun(c.name, stage, s.journal, r, next.Cause)), false
	plan.Start(&s.facts, next, w.now())
	s.remaining, s.standby.Fallback = c.speed, nil
	if w.calmFrom == 0 {
		s.remaining = 1 + w.rng.IntN(3)
	}
	if c.view == nil {
		w.counts["starts: without Git"]++
	} else if w.calmFrom == 0 && w.flaws[r-1].stage == stage {
		// The new Standby matters only if the release can fail. Often, Git goes away just then.
		if w.decide(c, stage, s); w.chance(15) {
			c.offlineUntil = w.tick + s.remaining + 2
		}
	}
}
