package reconciler_test

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler"
)

func TestAReplacedControllerDoesNotTakeItsSuccessorsWorkForDrift(t *testing.T) {
	w := newWorld(t, "dev")
	w.commit(version("1"), pipeline("", autoDev), files{"app/old.yaml": configMap("old", "1")})
	w.run("dev", quickResync, func(o *reconciler.Options) {
		o.Interval, o.PushInterval, o.LeaderElection.LeaseDuration = time.Hour, interval, time.Hour
	})
	w.await("dev", "r1 Passed")

	w.run("dev")
	w.commit(version("2"), files{"app/old.yaml": ""})
	w.await("dev", "r2 Passed")
	lull()
	w.expect("the objects", w.names("dev")+"="+w.value("dev", "version"), "version=2")
	w.awaitLogged("stands back")
}

func TestAControllerThatStoodBackTakesOverAgain(t *testing.T) {
	w := newWorld(t, "dev")
	w.commit(version("1"), pipeline("", autoDev))
	w.run("dev", func(o *reconciler.Options) { o.LeaderElection.LeaseDuration = time.Second })
	w.await("dev", "r1 Passed")
	stop := w.run("dev")
	w.awaitLogged("stands back")
	stop()
	w.commit(version("2"))
	w.await("dev", "r2 Passed Healthy #2")
}

func TestAFrozenLeaderStopsByItsOwnClockAndLeavesTheNextLeaseAlone(t *testing.T) {
	w := newWorld(t, "dev")
	elect := func(duration time.Duration) func(*reconciler.Options) {
		return func(o *reconciler.Options) {
			o.LeaderElection.Enable, o.LeaderElection.ReleaseOnCancel = true, true
			o.LeaderElection.LeaseDuration, o.LeaderElection.RetryPeriod = duration, interval
		}
	}
	var frozen atomic.Bool
	thawed := make(chan struct{})
	thaw := sync.OnceFunc(func() { close(thawed) })
	w.commit(version("1"), pipeline("", autoDev))
	w.run("dev", elect(5*time.Second), func(o *reconciler.Options) {
		o.Kubernetes = rest.CopyConfig(o.Kubernetes)
		o.Kubernetes.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if frozen.Load() && strings.Contains(r.URL.Path, "/leases") {
					<-thawed
				}
				return next.RoundTrip(r)
			})
		})
	})
	t.Cleanup(thaw)
	w.await("dev", "r1 Passed")

	frozen.Store(true)
	time.Sleep(5 * time.Second) // This is the Lease's own time.
	lull()
	w.commit(version("2"))
	lull()
	w.expect("the object", w.value("dev", "version"), "1")

	w.run("dev", elect(time.Hour))
	w.await("dev", "r2 Passed")
	holder := func() string {
		lease := must(w.homes["dev"].Clientset.CoordinationV1().Leases(w.system("dev")).Get(t.Context(), "sluice", metav1.GetOptions{}))(t)
		return *lease.Spec.HolderIdentity + " since " + lease.Spec.AcquireTime.String() + " #" + strconv.Itoa(int(*lease.Spec.LeaseTransitions))
	}
	successor := holder()
	thaw()
	lull()
	w.expect("the Lease", holder(), successor)
}

func TestANewLeaderOutbidsNumbersThatWerePushedButNeverStored(t *testing.T) {
	w := newWorld(t, "dev")
	w.commit(version("1"), pipeline("", autoDev))
	stop := w.run("dev")
	w.await("dev", "r1 Passed")
	w.commit(version("2"))
	w.await("dev", "r2 Passed")
	stop()

	tip, dying := w.tip("dev"), w.reader.Publisher("dev", w.keys["dev"], 1)
	for range 10 {
		must(dying.Publish(t.Context(), w.snapshot().Reports["dev"].Cluster, "Heartbeat"))(t)
	}
	w.awaitTrust("dev", status.Trusted)
	w.bare("update-ref", "refs/heads/sluice/status/dev", tip)
	w.awaitTrust("dev", status.Untrusted)

	w.commit(version("3"))
	w.run("dev")
	w.await("dev", "r3 Passed")
}
