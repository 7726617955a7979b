package cli

import (
	"testing"

	"sluice.dev/sluice/gitstate/status"
)

func TestAHoldIsLiftedOnItsOwnCluster(t *testing.T) {
	for flags, want := range map[kubeFlags]string{
		{namespace: "sluice-system"}:                                   "sluice unhold shop prod",
		{kubeconfig: "my config", context: "prod-eu", namespace: "cd"}: "sluice unhold shop prod --kubeconfig 'my config' --context prod-eu --namespace cd",
	} {
		if got := flags.unholdLine(status.StageKey{Pipeline: "shop", Stage: "prod"}); got != want {
			t.Errorf("%+v gives %q", flags, got)
		}
	}
}
