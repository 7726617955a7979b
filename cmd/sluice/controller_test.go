package main

import (
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/gitstate/gittest"
)

func (s *site) onPlainGit() *gittest.Server {
	server := gittest.New(s.T)
	repo, err := server.Create("fleet")
	s.must(err)
	_, err = repo.Commit("Add the app", s.files())
	s.must(err)
	s.repo = repo.URL
	return server
}

func TestAFailedJobIsReadFromGitAlone(t *testing.T) {
	s := newSite(t)
	s.onPlainGit()
	s.push("1.0.13")
	dev, prod := s.controller("dev"), s.controller("prod")
	s.wait(0, "dev", "r1")
	s.sluice(0, "promote", "app", "prod", "--push")
	s.wait(1, "prod", "r1")
	s.eventually("the log is published", func() bool {
		output, _ := s.try("logs", "app", "prod")
		return strings.Contains(output, "the cart")
	})

	s.must(dev.Stop(syscall.SIGTERM))
	s.must(prod.Stop(syscall.SIGTERM))
	s.contains(s.sluice(0, "logs", "app", "prod", "--cluster", "prod", "--release", "r1"), "testing 1.0.13", "the cart of 1.0.13 is empty")
}

func TestSIGTERMEndsTheControllerCleanly(t *testing.T) {
	s := newSite(t)
	s.onPlainGit()
	image := s.push("1.0.0")
	controller := s.controller("dev")
	s.wait(0, "dev", "r1")
	if err := controller.Stop(syscall.SIGTERM); err != nil {
		t.Fatalf("after SIGTERM: %v, want exit status 0", err)
	}
	s.runs("dev", image)
	leases, err := fleet.Cluster("dev").Clientset.CoordinationV1().Leases(s.system()).List(t.Context(), metav1.ListOptions{})
	s.must(err)
	if len(leases.Items) != 1 {
		t.Fatalf("there are %d Leases, want 1", len(leases.Items))
	}
	if holder := leases.Items[0].Spec.HolderIdentity; holder != nil && *holder != "" {
		t.Errorf("%s still holds the Lease, so its successor has to wait", *holder)
	}

	image = s.push("1.1.0")
	s.controller("dev")
	s.wait(0, "dev", "r2")
	s.runs("dev", image)
}

func TestAHoldNeedsNoGitAndStopsDeploymentsUntilLifted(t *testing.T) {
	s := newSite(t)
	server := s.onPlainGit()
	first := s.push("1.0.0")
	s.controller("dev")
	s.wait(0, "dev", "r1")

	server.SetDown(true)
	s.sluice(0, append([]string{"hold", "app", "dev", "--reason", "disks are full"}, s.access("dev")...)...)
	server.SetDown(false)
	s.eventually("the hold shows", func() bool {
		output, _ := s.try("why", "app", "dev")
		return strings.Contains(output, "disks are full")
	})
	second := s.push("1.1.0")
	s.eventually("r2 waits for the hold", func() bool {
		dev := s.stage("dev").Clusters[0]
		return dev.Release == "r1" && dev.Target == "r2" && len(dev.Waiting) == 1 && dev.Waiting[0].Reason == "Held"
	})
	s.runs("dev", first)

	s.sluice(0, append([]string{"unhold", "app", "dev"}, s.access("dev")...)...)
	s.wait(0, "dev", "r2")
	s.runs("dev", second)
}
