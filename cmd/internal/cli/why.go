package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/plan"
)

// explanation is the JSON of `sluice why`.
type explanation struct {
	Pipeline string `json:"pipeline"`
	stageReport
	// Blocked says that something waits or has failed.
	Blocked bool `json:"blocked"`
	// Notes are about the stage as a whole.
	Notes []string `json:"notes"`
}

func (a *app) whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why PIPELINE STAGE",
		Short: "Explain what a stage waits for",
		Long:  "Names every closed gate of a stage, with when it opens or the command that opens it. It exits with 1 if something waits or has failed.",
		Example: `  sluice why shop prod
  sluice why shop prod --at +12h`,
		Args:              arguments(2, 2),
		ValidArgsFunction: a.completeNames,
	}
	output := outputFlag(cmd)
	at := cmd.Flags().String("at", "", atUsage)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		now, err := clock(*at)
		if err != nil {
			return err
		}
		s, err := a.read(cmd.Context())
		if err != nil {
			return err
		}
		v, err := newView(s, now(), args[0], args[1])
		if err != nil {
			return err
		}
		e := v.explain()
		if output.json() {
			err = a.out.json(e)
		} else {
			a.printExplanation(v, e)
		}
		if err == nil && e.Blocked {
			return errNegative
		}
		return err
	}
	return cmd
}

func (e *explanation) note(blocks bool, format string, args ...any) {
	e.Blocked, e.Notes = e.Blocked || blocks, append(e.Notes, fmt.Sprintf(format, args...))
}

func (v *view) explain() explanation {
	stage := v.plan.Stage(v.key.Stage)
	e := explanation{Pipeline: v.key.Pipeline, stageReport: newStageReport(v.snapshot, v.pipeline, v.plan, stage), Notes: []string{}}
	for _, m := range e.Clusters {
		e.Blocked = e.Blocked || len(m.Waiting) > 0 || m.troubled() || v.snapshot.Reports[m.Name].Trust != status.Trusted
	}
	for _, problem := range stage.Problems {
		e.note(true, "%s", problem)
	}
	if problems := v.pipeline.StageErrors[v.key.Stage]; len(problems) > 0 {
		e.note(true, "%v", problems[0])
		return e
	}
	v.explainWatcher(&e)
	v.explainTolerance(&e)
	v.explainPromotion(&e)
	if e.Paused != "" && !e.mentions(status.ReasonPaused) {
		e.note(false, "%s is paused (%s); run `sluice resume %s %s`", e.Name, e.Paused, e.Pipeline, e.Name)
	}
	return e
}

func (m memberReport) troubled() bool {
	return m.Phase == status.Failed || m.Phase == status.Unverified || m.Health == status.Degraded
}

func (e *explanation) mentions(reason status.Reason) bool {
	return slices.ContainsFunc(e.Clusters, func(m memberReport) bool {
		return slices.ContainsFunc(m.Waiting, func(w plan.Wait) bool { return w.Reason == reason })
	})
}

func (v *view) explainWatcher(e *explanation) {
	watcher := v.pipeline.Watcher
	if len(v.plan.Releases()) == 0 {
		e.note(true, "%s", joinText(": ", "watcher "+watcher+" has cut no release yet", v.snapshot.Reports[watcher].Problem))
	}
	if watch := v.plan.Watch(); watch != nil {
		for _, problem := range watch.Problems {
			e.note(len(v.stage.Upstream()) == 0, "watcher %s: %s", watcher, problem)
		}
	}
}

// explainTolerance says when a cluster's trouble does not hold up the stages behind.
func (v *view) explainTolerance(e *explanation) {
	r := v.plan.Running(e.Name)
	if r == nil || !v.plan.Passed(e.Name, *r) {
		return
	}
	var lost []string
	for _, m := range e.Clusters {
		if m.Release != r.Name || m.Phase != status.Passed || m.troubled() {
			lost = append(lost, m.Name)
		}
	}
	if len(lost) > 0 {
		e.note(false, "%s has passed %s without %s", r.Name, e.Name, some(lost, 3))
	}
}

// explainPromotion covers what no cluster waits for, because it takes a person.
func (v *view) explainPromotion(e *explanation) {
	promotion, newest := v.promotion(), v.plan.Newest(e.Name)
	taken := v.plan.Running(e.Name)
	if promotion != nil {
		taken = &promotion.Release
		if lack := v.plan.Lack(e.Name, *taken); v.stage.Gate && lack != "" {
			e.note(true, "%s does not pass the gate: %s", taken.Name, lack)
		} else if v.stage.Gate {
			e.note(false, "the gate passes %s", describe(*taken))
		}
	}
	ahead := func(r *spec.Release) bool { return r != nil && (taken == nil || r.Compare(*taken) > 0) }
	if v.stage.Promotion == spec.PromoteAuto {
		switch latest := v.latest(); {
		case promotion != nil:
			e.note(ahead(newest), "a Promotion pins %s to %s; run `sluice unpin %s %s` to let it take releases by itself", e.Name, taken.Name, e.Pipeline, e.Name)
		case v.stage.Gate && latest != nil && !v.plan.Passed(e.Name, *latest):
			e.note(true, "%s does not pass the gate: %s", latest.Name, v.plan.Lack(e.Name, *latest))
		}
		return
	}
	if ahead(newest) {
		e.note(true, "%s can be promoted; run `sluice promote %s %s`", describe(*newest), e.Pipeline, e.Name)
		for _, g := range closedGates(v.input, v.key, spec.Promotion{Release: *newest}) {
			e.note(true, "once promoted, %s would wait: %s", newest.Name, g)
		}
	}
	if e.Proposal != nil {
		e.note(true, "%s", e.Proposal)
	}
	if latest := v.latest(); ahead(latest) && (newest == nil || !newest.Same(*latest)) {
		e.note(true, "%s cannot be promoted yet: %s", describe(*latest), v.obstacle(*latest))
	}
}

// latest is the newest release that the watcher has cut, or nil.
func (v *view) latest() *spec.Release {
	for _, r := range v.plan.Releases() {
		if r.Name.Hotfix == 0 {
			return &r
		}
	}
	return nil
}

// obstacle says why a release is not one that the stage could take.
func (v *view) obstacle(r spec.Release) string {
	// A gate names only the stage before, which will never see a release that failed further up.
	if failure := v.failureUpstream(r); failure != "" && !slices.ContainsFunc(v.stage.Upstream(), func(name string) bool { return v.plan.Failed(name, r) }) {
		return failure
	}
	var reasons []string
	for _, g := range closedGates(v.input, v.key, spec.Promotion{Release: r}) {
		if slices.Contains([]status.Reason{status.ReasonUpstream, status.ReasonRejected, status.ReasonFailed, status.ReasonInvalid}, g.Reason) {
			reasons = append(reasons, g.Message)
		}
	}
	if len(reasons) > 0 {
		return strings.Join(reasons, "; ")
	}
	for _, name := range v.stage.Upstream() {
		if lack := v.plan.Lack(name, r); lack != "" {
			return fmt.Sprintf("%s has not passed %s: %s", r.Name, name, lack)
		}
	}
	return "only a Promotion that names it can move it"
}

func (a *app) printExplanation(v *view, e explanation) {
	// Clusters of which the same is to be said share a paragraph.
	var texts []string
	clusters := map[string][]string{}
	for _, m := range e.Clusters {
		text := strings.Join(v.explainMember(m), "\n")
		if clusters[text] == nil {
			texts = append(texts, text)
		}
		clusters[text] = append(clusters[text], m.Name)
	}
	for _, text := range texts {
		state, details, _ := strings.Cut(text, "\n")
		a.out.line("%s: %s", some(clusters[text], 10), state)
		a.out.block("  ", details)
	}
	for _, note := range e.Notes {
		a.out.line("%s", note)
	}
	if !e.Blocked {
		a.out.line("No gate holds %s back.", v.key)
	}
}

// explainMember gives a cluster's state, and then a line for each thing that there is to know.
func (v *view) explainMember(m memberReport) []string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, oneLine(fmt.Sprintf(format, args...))) }
	switch known := v.snapshot.Reports[m.Name]; {
	case known.Trust != status.Trusted:
		add("is %s", known.Trust)
	case m.Release.IsZero():
		add("has deployed nothing yet")
	default:
		add("runs %s: %s, %s", m.Release, m.Phase, m.Health)
	}
	if m.Message != "" {
		add("%s", m.Message)
	}
	if silent(v.snapshot, m.Name) {
		add("it has been silent since %s; see whether its controller runs", when(v.snapshot.Reports[m.Name].Time))
	}
	if m.Phase == status.Soaking && !m.SoakEnds.IsZero() {
		add("the soak ends at %s", when(m.SoakEnds))
	}
	if verification := m.Verification; verification != nil && verification.Phase != status.VerificationSuccessful {
		add("%s", joinText(": ", "verification is "+string(verification.Phase), verification.Message))
		if verification.Phase.Done() {
			add("run `sluice logs %s %s` for its output", v.key.Pipeline, v.key.Stage)
		}
	}
	if m.Phase == status.Unverified {
		add("%s has no verdict, so it goes no further; run `sluice retry %s %s %s` to try it again", m.Release, v.key.Pipeline, v.key.Stage, m.Release)
	}
	for _, w := range m.Waiting {
		add("waits (%s): %s", w.Reason, waitText(w))
	}
	if !m.starts.IsZero() {
		add("starts %s when it next reads the repository", m.starts)
	}
	return lines
}
