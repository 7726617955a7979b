package reconciler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"sluice.dev/sluice/reconciler/internal/store"
)

const leaseName = "sluice"

// campaign waits for the Lease and leads while it holds it. It gives the Lease up only after all work has stopped.
func (p *process) campaign(ctx context.Context, lock resourcelock.Interface) error {
	ctx, lapse := context.WithCancel(ctx)
	defer lapse()
	lease := &timedLease{Interface: lock, duration: p.LeaderElection.LeaseDuration, lapse: lapse}
	elected := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lease, Name: leaseName, ReleaseOnCancel: p.LeaderElection.ReleaseOnCancel,
		LeaseDuration: p.LeaderElection.LeaseDuration, RenewDeadline: p.LeaderElection.RenewDeadline, RetryPeriod: p.LeaderElection.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { elected <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("setting up leader election: %w", err)
	}
	holding, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() { defer close(resigned); elector.Run(holding) }()
	defer func() { resign(); <-resigned }()

	select {
	case <-ctx.Done():
		return nil
	case term := <-elected:
		defer context.AfterFunc(term, lapse)()
		return p.takeTurns(ctx)
	}
}

// takeTurns leads until ctx ends. It stands back for a while whenever another process claims the
// records, which the Lease cannot prevent if that one does not take part in the election.
func (p *process) takeTurns(ctx context.Context) error {
	for {
		err := p.lead(ctx)
		if !errors.Is(err, store.ErrReplaced) {
			return err
		}
		p.Log.Info("Warning: another controller works on this cluster's records, so this one stands back. Run only one, or all with --leader-elect",
			"for", p.LeaderElection.LeaseDuration.String())
		if !sleep(ctx, jittered(p.LeaderElection.LeaseDuration)) {
			return nil
		}
	}
}

// timedLease lapses when a successor may hold the Lease. The elector alone would let a process that
// was frozen, or cut off, work on for two more renew deadlines, and then release its successor's Lease.
type timedLease struct {
	resourcelock.Interface
	duration time.Duration
	lapse    func()
	// timer is nil until the Lease has been won.
	timer *time.Timer
	ends  time.Time
}

func (l *timedLease) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.extend(func() error { return l.Interface.Create(ctx, record) })
}

func (l *timedLease) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.extend(func() error { return l.Interface.Update(ctx, record) })
}

func (l *timedLease) extend(write func() error) error {
	asked := time.Now()
	if l.timer != nil && asked.After(l.ends) {
		return errors.New("the Lease has lapsed")
	}
	if err := write(); err != nil {
		return err
	}
	if l.timer != nil {
		l.timer.Stop()
	}
	l.ends = asked.Add(l.duration)
	l.timer = time.AfterFunc(time.Until(l.ends), l.lapse)
	return nil
}
