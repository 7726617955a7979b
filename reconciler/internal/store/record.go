package store

import (
	"encoding/json"
	"slices"
	"time"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/deploy"
	"sluice.dev/sluice/reconciler/plan"
	"sluice.dev/sluice/templates/analysis"
)

// Record is all that a cluster knows of one stage. It is enough to carry on without Git.
// Copies share everything but the list of deployments: replace the rest, never edit it.
type Record struct {
	Key status.StageKey `json:"key"`
	// Facts is what the cluster publishes.
	Facts status.Stage `json:"facts"`
	// Left says that the cluster is no part of the stage any more. The past is kept in case it returns.
	Left   bool   `json:"left,omitempty"`
	Policy Policy `json:"policy"`
	Work   Work   `json:"work"`
	// Inventory is every object that the stage may own. It grows before an apply and shrinks after a prune.
	Inventory []deploy.Ref `json:"inventory,omitempty"`
	// Applications names those of Argo CD that the stage may own, as Inventory does for objects.
	Applications []string `json:"applications,omitempty"`
	// Renders are those of the running release and of the one to fall back to.
	Renders []Render `json:"renders,omitempty"`
	// Checks counts the stage's verifications.
	Checks int `json:"checks,omitempty"`
}

func (r Record) clone() *Record {
	r.Facts.Deployments = slices.Clone(r.Facts.Deployments)
	return &r
}

// Render gives the stored render of a release.
func (r *Record) Render(release spec.Release) (Render, bool) {
	id := release.ID()
	for _, render := range r.Renders {
		if render.Release == id {
			return render, true
		}
	}
	return Render{}, false
}

// Policy is the stage's settings as last read at the head of the main branch.
type Policy struct {
	Timeout  time.Duration      `json:"timeout,omitempty"`
	Soak     time.Duration      `json:"soak,omitempty"`
	Adopt    bool               `json:"adopt,omitempty"`
	OnRemove spec.RemovalPolicy `json:"onRemove,omitempty"`
	Standby  plan.Standby       `json:"standby"`
	Tenant   *spec.Tenant       `json:"tenant,omitempty"`
	ArgoCD   *spec.ArgoCD       `json:"argocd,omitempty"`
	// Barred says that no tenant covers the pipeline any more, so nothing may be touched.
	Barred   bool     `json:"barred,omitempty"`
	Analysis Analysis `json:"analysis"`
	Reverify string   `json:"reverify,omitempty"`
}

// Analysis is a stage's verification, resolved for the running release. The zero value verifies nothing.
type Analysis struct {
	Verifier spec.Verifier `json:"verifier,omitempty"`
	Run      *analysis.Run `json:"run,omitempty"`
	// Problem says why there is no Run although the stage asks for one.
	Problem string `json:"problem,omitempty"`
	// Digest changes with any of the above.
	Digest string `json:"digest,omitempty"`
}

// Step is the next thing to do for the current deployment.
type Step string

// The steps, in order.
const (
	StepBefore Step = "BeforeHooks"
	StepApply  Step = "Apply"
	StepHealth Step = "Health"
	StepAfter  Step = "AfterHooks"
	StepPrune  Step = "Prune"
	StepVerify Step = "Verify"
	StepSoak   Step = "Soak"
	StepDone   Step = "Done"
)

// Work is the progress of the current deployment.
type Work struct {
	Step Step `json:"step,omitempty"`
	// ID tells this deployment's hooks from earlier ones.
	ID        string `json:"id,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Backward says that the release is older than the one before: no hooks run, and more is spared.
	Backward bool `json:"backward,omitempty"`
	// Settings is the digest of the cluster's vars and labels that the render was last compared with.
	Settings string `json:"settings,omitempty"`

	// Pin is set for a deployment through Argo CD.
	Pin *Pin `json:"pin,omitempty"`
	// Objects and Hooks are what the render holds.
	Objects []deploy.Ref `json:"objects,omitempty"`
	Hooks   []deploy.Ref `json:"hooks,omitempty"`
	// Applied lets drift be repaired. Settled lets what the render lacks be pruned.
	Applied bool `json:"applied,omitempty"`
	Settled bool `json:"settled,omitempty"`

	Check   *Check        `json:"check,omitempty"`
	Checked Checked       `json:"checked,omitzero"`
	Soaked  time.Duration `json:"soaked,omitempty"`
}

// Pin is the commit of the rendered branch that an Application is to deploy.
type Pin struct {
	// Wish is the stage's field as written. Target has its expressions and defaults filled in.
	Wish       spec.ArgoCD `json:"wish"`
	Target     spec.ArgoCD `json:"target"`
	Repository string      `json:"repository"`
	Commit     string      `json:"commit"`
}

// Check is a verification under way.
type Check struct {
	ID       string    `json:"id"`
	Analysis Analysis  `json:"analysis"`
	Started  time.Time `json:"started"`
	// State lets the verifier resume.
	State json.RawMessage `json:"state,omitempty"`
}

// Checked is the last verification that ended.
type Checked struct {
	At     time.Time `json:"at"`
	Digest string    `json:"digest"`
	// Errors counts the runs in a row that ended in Error.
	Errors int `json:"errors,omitempty"`
}
