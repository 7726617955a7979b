package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/internal/deploy"
	"sluice.dev/sluice/reconciler/internal/store"
	"sluice.dev/sluice/reconciler/internal/verify"
)

// A verification that ends in Error runs again after a wait that doubles between these.
const (
	firstErrorWait = 10 * time.Second
	lastErrorWait  = 10 * time.Minute
)

// followInterval is a fallback: the built-in verifier wakes the stage when a run changes.
const followInterval = 2 * time.Second

// verify runs the deployment's verification. Without a verdict the deployment
// stays at this step as Unverified, so that it can be run again (rule 7).
func (t *turn) verify(ctx context.Context) error {
	current, work, policy := t.record.Facts.Current(), &t.record.Work, t.record.Policy
	if work.Check == nil {
		if policy.Analysis.Digest == "" {
			current.Verification = nil
			t.verified()
			return nil
		}
		if work.Checked.Digest == policy.Analysis.Digest && !t.due(t.errorRetry()) {
			return nil
		}
		if current.Phase == status.Deploying {
			current.Phase, current.Verification = status.Verifying, &status.Verification{Phase: status.VerificationRunning}
		}
	}
	return t.followCheck(ctx, func(summary status.Verification) {
		switch summary.Phase {
		case status.VerificationSuccessful:
			t.verified()
		case status.VerificationFailed:
			t.fail("verification failed: " + summary.Message)
		default:
			if current.Unfinished() {
				t.finish(status.Unverified, "")
			}
			current.Message, work.Step = "the verification gave no verdict: "+summary.Message, store.StepVerify
			t.due(t.errorRetry())
		}
	})
}

func (t *turn) verified() {
	current := t.record.Facts.Current()
	if current.Phase == status.Deploying && t.record.Policy.Soak == 0 {
		t.finish(status.Passed, "") // It was healthy a moment ago.
		return
	}
	if current.Phase == status.Unverified {
		current.Phase, current.Message, current.Finished = status.Verifying, "", time.Time{}
	}
	t.stopClocks()
	t.record.Work.Step = store.StepSoak
}

// reverify runs the verification of a passed release on the stage's schedule. A failure withdraws the pass (rule 6).
func (t *turn) reverify(ctx context.Context) error {
	current, work, policy := t.record.Facts.Current(), &t.record.Work, t.record.Policy
	if current.Phase != status.Passed {
		return nil
	}
	if work.Check == nil {
		if policy.Reverify == "" || policy.Analysis.Digest == "" {
			return nil
		}
		schedule, err := spec.ParseSchedule(policy.Reverify)
		if err != nil {
			return err
		}
		if !t.due(schedule.Next(cmp.Or(work.Checked.At, current.Finished))) && !t.due(t.errorRetry()) {
			return nil
		}
	}
	return t.followCheck(ctx, func(summary status.Verification) {
		if summary.Phase == status.VerificationFailed {
			current.Withdrawn = status.WithdrawnReverified
			t.finish(status.Failed, "a scheduled verification failed: "+summary.Message)
		}
		t.comeBack(0)
	})
}

// due says whether a time has come, and otherwise asks for a turn then. The zero time never comes.
func (t *turn) due(at time.Time) bool {
	wait := time.Until(at)
	if wait > 0 {
		t.comeBack(wait)
	}
	return wait <= 0 && !at.IsZero()
}

// pullBackLastCheck keeps a clock that ran ahead from putting off the next verification by as much.
func (t *turn) pullBackLastCheck() {
	checked := &t.record.Work.Checked
	if present := time.Now().UTC(); cmp.Or(checked.At, t.record.Facts.Current().Finished).After(present) {
		checked.At = present
	}
}

func (t *turn) errorRetry() time.Time {
	checked := t.record.Work.Checked
	if checked.Errors == 0 {
		return time.Time{}
	}
	return checked.At.Add(backoff(firstErrorWait, lastErrorWait, checked.Errors))
}

// followCheck starts a verification or looks at the one under way, and calls ended once it has a result.
func (t *turn) followCheck(ctx context.Context, ended func(status.Verification)) error {
	current, work := t.record.Facts.Current(), &t.record.Work
	if work.Check == nil {
		// The run's identity is stored first, so that a restart finds its Jobs instead of making new ones.
		t.record.Checks++
		work.Check = &store.Check{ID: string(uuid.NewUUID()), Analysis: t.record.Policy.Analysis, Started: now()}
		if err := t.save(ctx); err != nil {
			return err
		}
	}
	check := *work.Check
	request, err := t.checkRequest()
	if err != nil {
		return err
	}
	progress := verify.Progress{Summary: status.Verification{Phase: status.VerificationError, Message: check.Analysis.Problem}}
	if check.Analysis.Run != nil {
		if progress, err = t.verifier.Sync(ctx, request); err != nil {
			return fmt.Errorf("verifying %s: %w", current.Release.Name, err)
		}
	}
	if !progress.Summary.Phase.Done() {
		check.State = progress.State
		work.Check = &check
		// A deployment that has a result keeps it while it is verified again.
		if current.Phase == status.Verifying {
			current.Verification = t.publishable(progress.Summary)
		}
		t.comeBack(followInterval)
		return nil
	}

	if err := t.keepLog(ctx, progress); err != nil {
		return err
	}
	errors := 0
	if progress.Summary.Phase == status.VerificationError {
		errors = work.Checked.Errors + 1
	}
	work.Check, work.Checked = nil, store.Checked{At: time.Now().UTC(), Digest: check.Analysis.Digest, Errors: errors}
	current.Verification = t.publishable(progress.Summary)
	t.log.Info("Verified", "release", current.Release.Name, "verification", progress.Summary.Phase, "message", progress.Summary.Message)
	ended(progress.Summary)
	if err := t.save(ctx); err != nil {
		return err
	}
	t.forgetCheck(ctx, request)
	return nil
}

// stopCheck aborts the verification under way. Its log is kept, though it earns nothing.
func (t *turn) stopCheck(ctx context.Context) error {
	request, err := t.checkRequest()
	if err != nil || request.Run == nil {
		return err
	}
	progress, err := t.verifier.Stop(ctx, request)
	if deploy.Unreachable(err) {
		return err
	}
	defer t.forgetCheck(ctx, request)
	if err != nil {
		return err
	}
	return t.keepLog(ctx, progress)
}

func (t *turn) forgetCheck(ctx context.Context, request verify.Request) {
	if request.Run == nil {
		return
	}
	if err := t.verifier.Forget(ctx, request); err != nil {
		t.log.Error(err, "Cannot clean up old verifications. The next one tries again")
	}
}

func (t *turn) checkRequest() (verify.Request, error) {
	work := t.record.Work
	actor, err := t.actor(work.Namespace)
	if err != nil {
		return verify.Request{}, err
	}
	return verify.Request{
		Key: t.key, ID: work.Check.ID, Namespace: work.Namespace, Config: actor.Config(), Tenant: t.record.Policy.Tenant,
		Verifier: work.Check.Analysis.Verifier, Run: work.Check.Analysis.Run, State: work.Check.State,
	}, nil
}

func (t *turn) keepLog(ctx context.Context, progress verify.Progress) error {
	if t.WithholdLogs {
		return nil
	}
	current := t.record.Facts.Current()
	return t.store.PutLog(ctx, status.Log{
		Pipeline: t.key.Pipeline, Stage: t.key.Stage, Release: current.Release.Name, Serial: current.Serial, Run: t.record.Checks,
		Phase: progress.Summary.Phase, Message: progress.Summary.Message, Started: t.record.Work.Check.Started, Finished: now(),
		Metrics: progress.Metrics,
	})
}

// publishable leaves measured values out of the status of a cluster that withholds its logs.
func (t *turn) publishable(summary status.Verification) *status.Verification {
	if t.WithholdLogs {
		summary.Metrics = append([]status.Metric(nil), summary.Metrics...)
		for i := range summary.Metrics {
			summary.Metrics[i].Value = ""
		}
	}
	return &summary
}
