package reconciler_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"sluice.dev/sluice/reconciler/clustertest"
	"sluice.dev/sluice/templates"
)

// fleet is shared: each test has its own repository and namespaces.
var fleet *clustertest.Fleet

func TestMain(m *testing.M) {
	templates.ServeIfWorker()
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	os.Exit(withFleet(m))
}

func withFleet(m *testing.M) int {
	dir, err := os.MkdirTemp("", "sluice-test")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		fleet, err = clustertest.Start(context.Background(), dir, "dev", "staging", "prod")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer fleet.Stop()
	return m.Run()
}
