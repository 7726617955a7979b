package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"sluice.dev/sluice/reconciler/clustertest"
	"sluice.dev/sluice/templates"
)

var (
	// program is a link to this test binary, which is the real program when it runs under the name sluice.
	program string
	// fleet is shared: each test has its own repository and namespaces.
	fleet    *clustertest.Fleet
	clusters = []string{"dev", "prod"}
)

func TestMain(m *testing.M) {
	templates.ServeIfWorker()
	if filepath.Base(os.Args[0]) == "sluice" {
		main()
	}
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func runTests(m *testing.M) (int, error) {
	dir, err := os.MkdirTemp("", "sluice-program")
	if err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	self, err := os.Executable()
	if err != nil {
		return 1, err
	}
	program = filepath.Join(dir, "sluice")
	if err := os.Symlink(self, program); err != nil {
		return 1, err
	}
	if fleet, err = clustertest.Start(context.Background(), dir, clusters...); err != nil {
		return 1, err
	}
	defer fleet.Stop()
	return m.Run(), nil
}
