package reconciler

import (
	"context"
	"time"

	"sluice.dev/sluice/gitstate/status"
)

// soak is the end of rule 4. Only time between two healthy looks that were close together counts,
// so neither the controller's downtime nor the API server's does. A soak of zero is one last look.
func (t *turn) soak(ctx context.Context) error {
	current, work, soak := t.record.Facts.Current(), &t.record.Work, t.record.Policy.Soak
	health, err := t.health(ctx)
	if err != nil {
		return err
	}
	current.Health = health.State
	if health.State != status.Healthy {
		if t.wellAt = (time.Time{}); health.State == status.Degraded {
			work.Soaked, t.unsaved, current.SoakEnds = 0, 0, time.Time{}
		}
		t.await(health)
		return nil
	}

	every := min(max(soak/20, 200*time.Millisecond), 10*time.Second)
	if gap := time.Since(t.wellAt); gap <= 3*every+2*time.Second {
		t.unsaved += gap
	}
	t.wellAt, t.unwellSince, current.Message = time.Now(), time.Time{}, ""
	left := soak - work.Soaked - t.unsaved
	if left <= 0 {
		t.finish(status.Passed, "")
		return nil
	}
	if t.unsaved >= min(soak/10, time.Minute) || current.SoakEnds.IsZero() {
		work.Soaked, t.unsaved, current.SoakEnds = work.Soaked+t.unsaved, 0, now().Add(left.Round(time.Second))
	}
	current.Phase = status.Soaking
	t.comeBack(min(every, left))
	return nil
}
