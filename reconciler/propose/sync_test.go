package propose_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"code.gitea.io/sdk/gitea"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/gitstate/status"
	"sluice.dev/sluice/reconciler/propose"
)

func TestANewerReleaseReplacesTheProposal(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.deploy(1, status.Verifying, "dev")
		r.expect()
		r.equal("requests with nothing to propose", r.reads.Load(), int32(0))
		r.pass(1)
		r.expect("r1")
		r.pass(2)
		r.pass(3)
		r.expect("r3")
		r.equal("branches", r.branches(), []string{"r3"})
		want := status.Proposal{Release: r.release(3).Name, Branch: prefix + "r3"}
		if r.gitea != nil {
			want.URL = r.pull("r3").HTMLURL
			comments, _, err := person.API.ListIssueComments(person.Name, r.gitea.Name, r.pull("r1").Index, gitea.ListIssueCommentOptions{})
			r.check(err)
			r.contains(comments[0].Body, "Replaced by r3", want.URL)
		}
		r.equal("record", r.previous, map[string]status.Proposal{"prod": want})

		// Replaced is not declined, also for a watcher that has forgotten.
		r.reject(3)
		r.reject(2)
		r.restart()
		if r.gitea != nil {
			r.expect("r1-2")
		} else {
			r.expect("r1")
		}
	})
}

func TestAnApprovedPullRequestStaysWhileItCanBeMerged(t *testing.T) {
	r := onGitea(t, true)
	r.pass(1)
	r.pass(2)
	r.expect("r2")
	commit := r.pull("r2").Head.Sha
	r.check(person.Approve(r.gitea, int(r.pull("r2").Index)))
	r.pass(3)
	r.commit("Something else", map[string]string{"notes": "x"})
	r.expect("r2")
	r.restart()
	r.expect("r2")
	r.equal("commit", r.pull("r2").Head.Sha, commit)

	r.setByHand(1)
	for deadline := time.Now().Add(2 * time.Minute); r.waiting()[0] == "r2" && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		r.check(r.trySync())
	}
	r.expect("r3")
}

func TestADeclinedReleaseIsNotProposedAgain(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.pass(1)
		r.expect("r1")
		r.decline("r1")
		r.expect()
		r.equal("record", r.previous["prod"], status.Proposal{Settled: r.release(1).Name})

		if r.gitea == nil { // Only the former watcher's status can tell.
			r.facts["eu"].Watches = map[string]*status.Watch{"shop": {Proposals: r.previous}}
		}
		r.restart()
		r.expect()
		r.pass(2)
		r.expect("r2")
		r.equal("branches", r.branches(), []string{"r2"})
	})
}

func TestADeclineIsNoticedAfterARestart(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.pass(1)
		r.expect("r1")
		stored := r.previous
		r.restart()
		r.decline("r1")
		if r.gitea == nil {
			r.previous = stored
		} else {
			_, _, err := person.API.DeleteRepoBranch(person.Name, r.gitea.Name, prefix+"r1")
			r.check(err)
		}
		r.expect()
	})
}

func TestARestartOpensNoDuplicate(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.pass(1)
		old, in := r.read()
		r.expect("r1")
		record, writes := r.previous, r.writes.Load()

		// A snapshot from before the push shows no branch, which is neither a decline nor a reason to push.
		for _, previous := range []map[string]status.Proposal{record, nil} {
			r.restart()
			got, err := r.proposer.Sync(r.Context(), old, in, "shop", previous)
			r.check(err)
			r.equal("settled", got["prod"].Settled, spec.ReleaseName{})
		}
		r.restart()
		r.expect("r1")
		r.equal("record", r.previous, record)
		r.equal("writes", r.writes.Load(), writes)
	})
}

func TestMergedWithTheBranchLeftBehind(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.pass(1)
		r.expect("r1")
		r.merge("r1", gitea.MergeStyleSquash)
		r.expect() // The stage has that release.
		r.equal("branches", r.branches(), []string(nil))

		r.pass(2)
		r.expect("r2")
		r.merge("r2", gitea.MergeStyleMerge)
		r.restart()
		r.pass(3)
		r.expect("r3")
		r.merge("r3", gitea.MergeStyleSquash) // It would conflict had it not started from the main branch.
		r.expect()
		r.equal("branches", r.branches(), []string(nil))
		r.equal("record", r.previous["prod"], status.Proposal{Settled: r.release(3).Name})

		requests := r.reads.Load()
		r.expect()
		r.equal("requests with nothing to follow", r.reads.Load(), requests)
	})
}

func TestAPullRequestIsLeftAloneWhileItIsBeingMerged(t *testing.T) {
	r := onGitea(t, false)
	r.pass(1)
	r.expect("r1")
	body := r.pull("r1").Body
	const file = "sluice/pipelines/shop/promotions/prod.yaml"
	content, _, err := person.API.GetFile(person.Name, r.gitea.Name, prefix+"r1", file)
	r.check(err)
	r.commit("Squash it without telling the forge", map[string]string{file: string(content)})
	r.expect("r1")
	r.equal("body", r.pull("r1").Body, body)
	r.expect() // After a minute, no merge is coming.
}

func TestNothingIsProposedOnASnapshotFromBeforeAMerge(t *testing.T) {
	r := onGitea(t, false)
	r.pass(1)
	r.expect("r1")
	r.check(person.Approve(r.gitea, int(r.pull("r1").Index)))
	r.pass(2)
	r.expect("r1")

	old, in := r.read()
	r.merge("r1", gitea.MergeStyleSquash)
	for range 2 {
		var err error
		in.Now = in.Now.Add(10 * time.Second)
		r.previous, err = r.proposer.Sync(r.Context(), old, in, "shop", r.previous)
		r.check(err)
	}
	r.expect("r2")
}

func TestAPersonsOlderReleaseStays(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.pass(1)
		r.pass(2)
		r.expect("r2")
		// No watcher sees the merge, and no cluster starts the release.
		r.merge("r2", gitea.MergeStyleSquash)
		r.setByHand(1)
		for range 2 {
			r.restart()
			r.expect()
		}
		r.pass(3)
		r.expect("r3")
		// The proposal conflicts with what a person sets now, so it is made afresh.
		r.setByHand(2)
		r.expect("r3-2")
		r.merge("r3-2", gitea.MergeStyleSquash)
	})
}

func TestABadReleaseIsWithdrawn(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.pass(1)
		r.expect("r1")
		r.reject(1)
		r.expect()

		d := r.pass(2)
		r.expect("r2")
		d.Health = status.Degraded
		r.expect("r2")
		d.Phase, d.Withdrawn = status.Failed, status.WithdrawnReverified
		r.expect()
		r.equal("branches", r.branches(), []string(nil))
		r.equal("record", r.previous, map[string]status.Proposal(nil))
	})
}

func TestDoubtClosesNothing(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.pass(1)
		r.expect("r1")
		record, dev := r.previous, r.facts["dev"]
		delete(r.facts, "dev")
		r.expect("r1")
		r.facts["dev"] = dev
		r.commit("Break", map[string]string{pipelineFile: "kind: ["})
		r.expect("r1")
		r.equal("record", r.previous, record)

		withoutProd, _, _ := strings.Cut(pipeline, "    - {name: prod")
		r.commit("Remove the stage", map[string]string{pipelineFile: withoutProd})
		r.expect()
	})
}

func TestAPersonsPullRequestIsAdoptedAndNeverClosed(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.pass(1)
		theirs := r.submit(spec.Promotion{Release: r.release(1)})
		r.expect("r1")
		r.equal("record", r.previous["prod"], status.Proposal{Release: r.release(1).Name, Branch: theirs.Branch, URL: theirs.URL})
		r.pass(2)
		r.reject(1)
		r.expect("r1", "r2")
		if r.gitea != nil {
			r.equal("gates", r.gates("r1"), "failure: r1 is rejected: leaks memory")
			r.contains(r.pull("r1").Body, "Ready to merge")
		}
	})
}

func TestTheRevertAfterAnAutomaticRollback(t *testing.T) {
	rollBack := func(r *rig, from, to int) {
		r.pass(from)
		r.setByHand(from)
		r.deploy(from, status.Failed, "eu").Withdrawn = status.WithdrawnRolledBack
		r.deploy(to, status.RolledBack, "eu").Cause = status.CauseFailure
	}
	onBoth(t, func(r *rig) {
		r.pass(1).Withdrawn = status.WithdrawnDegraded // Going back needs no upstream evidence.
		r.submit(spec.Promotion{Release: r.release(1), Override: "first"})
		r.merge("r1", gitea.MergeStyleSquash)
		r.deploy(1, status.Passed, "eu", "us", "asia")
		leftover := []string{"r1"}
		if r.gitea != nil {
			leftover = nil
		}

		rollBack(r, 2, 1)
		r.expect(append(leftover, "r1-revert-r2")...)
		if r.gitea != nil {
			r.equal("title", r.pull("r1-revert-r2").Title, "Roll shop/prod back from r2 to r1")
			r.contains(r.gates("r1-revert-r2"), "success")
		}
		r.decline("r1-revert-r2")
		r.expect(leftover...)
		r.equal("reverted", r.previous["prod"].Reverted, r.release(2).Name)

		rollBack(r, 3, 1)
		r.pass(4)
		r.expect(append(leftover, "r1-revert-r3", "r4")...)
		r.merge("r1-revert-r3", gitea.MergeStyleSquash)
		r.expect(append(leftover, "r4-2")...)
		s, _ := r.read()
		r.equal("promoted", s.Definitions.Pipelines["shop"].Promotions["prod"].Release, r.release(1))
		r.equal("reverted", r.previous["prod"].Reverted, r.release(3).Name)
	})
}

func TestTheGatesStatus(t *testing.T) {
	r := onGitea(t, false)
	d := r.pass(1)
	r.expect("r1")
	r.equal("gates", r.gates("r1"), "success: r1 has passed dev")
	writes := r.writes.Load()
	r.now = r.now.Add(24 * time.Hour)
	r.expect("r1")
	r.equal("writes without a change", r.writes.Load(), writes)

	d.Health = status.Degraded
	r.expect("r1")
	r.equal("gates", r.gates("r1"), "pending: r1 has not passed dev: dev is degraded")
	r.contains(r.pull("r1").Body, "Not ready")

	d.Health = status.Healthy
	r.commit("Pause", map[string]string{"sluice/pipelines/shop/controls/prod.yaml": "apiVersion: sluice.dev/v1\nkind: Control\nspec: {paused: moving}\n"})
	r.expect("r1")
	r.contains(r.gates("r1"), "success")
	r.contains(r.pull("r1").Body, "prod is paused (moving)")

	r.deploy(2, status.Soaking, "dev")
	r.submit(spec.Promotion{Release: r.release(2)})
	r.submit(spec.Promotion{Release: r.release(2), Override: "incident"})
	_, err := r.gitea.Commit(prefix+"r1", "Slip in", map[string]string{"apps/shop/more.yaml": "x"})
	r.check(err)
	r.expect("r1", "r2", "r2-2")
	r.equal("gates", []string{r.gates("r1"), r.gates("r2"), r.gates("r2-2")}, []string{
		`failure: the watcher's pull request also changes "apps/shop/more.yaml"`,
		"pending: r2 has not passed dev: dev is soaking",
		"success: override skips upstream evidence: incident",
	})

	_, err = r.gitea.Commit(prefix+"r1", "Rewrite", map[string]string{
		"apps/shop/more.yaml": "", promotionFile: r.promotion(spec.Promotion{Release: r.release(1), Override: "x"})[promotionFile],
	})
	r.check(err)
	r.restart()
	r.expect("r1", "r2", "r2-2")
	r.equal("gates", r.gates("r1"), "failure: the watcher's pull request sets override")

	// A person's commit is not lost when the pull request is replaced.
	r.pass(3)
	r.expect("r2", "r2-2", "r3")
	r.equal("branches", r.branches(), []string{"r1", "r2", "r2-2", "r3"})
}

// TestUnderBranchProtection uses the rule for the main branch that docs/forges.md gives.
func TestUnderBranchProtection(t *testing.T) {
	r := onGitea(t, false)
	d := r.pass(1)
	r.expect("r1")
	number := r.pull("r1").Index
	// Bringing the branch up to date changes its commit, but not whose it is.
	r.commit("Something else", map[string]string{"notes": "x"})
	_, err := person.API.UpdatePullRequest(person.Name, r.gitea.Name, number)
	r.check(err)
	_, _, err = person.API.CreateBranchProtection(person.Name, r.gitea.Name, gitea.CreateBranchProtectionOption{
		RuleName: "main", RequiredApprovals: 1, EnableStatusCheck: true, StatusCheckContexts: []string{propose.GatesStatus},
		EnableMergeWhitelist: true, MergeWhitelistUsernames: []string{person.Name},
	})
	r.check(err)
	r.check(person.Approve(r.gitea, int(number)))

	d.Health = status.Degraded
	r.expect("r1")
	for deadline := time.Now().Add(2 * time.Minute); !r.pull("r1").Mergeable && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	merged, _, err := person.API.MergePullRequest(person.Name, r.gitea.Name, number, gitea.MergePullRequestOption{Style: gitea.MergeStyleRebase})
	r.check(err)
	r.equal("merged while pending", merged, false)

	d.Health = status.Healthy
	r.expect("r1")
	r.merge("r1", gitea.MergeStyleRebase)
	r.expect()
	r.equal("branches", r.branches(), []string(nil))
}

func TestAForgeThatFails(t *testing.T) {
	r := onGitea(t, false)
	r.pass(1)
	var once sync.Once
	r.fault.Store(new(func(w http.ResponseWriter, request *http.Request, forge http.Handler) {
		if request.Method == http.MethodPost {
			once.Do(func() { // One 504, after the pull request was made.
				w.WriteHeader(http.StatusGatewayTimeout)
				w = httptest.NewRecorder()
			})
		}
		forge.ServeHTTP(w, request)
	}))
	r.expect("r1")
	r.equal("pull requests", len(r.pulls(gitea.StateAll)), 1)

	record := r.previous
	r.pass(2)
	r.fault.Store(new(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusGatewayTimeout) }))
	r.contains(r.trySync().Error(), "shop/prod", "504")
	r.equal("record", r.previous, record)

	// The new pull request is refused. The old one stays, and the forge is asked ever more rarely.
	r.fault.Store(new(func(w http.ResponseWriter, request *http.Request, forge http.Handler) {
		if request.Method == http.MethodPost {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		forge.ServeHTTP(w, request)
	}))
	r.writes.Store(0)
	for range 20 {
		r.contains(r.trySync().Error(), "may write pull requests")
	}
	if writes := r.writes.Load(); writes > 8 {
		t.Errorf("%d writes were tried in ten minutes", writes)
	}
	r.equal("waiting", r.waiting(), []string{"r1"})

	r.fault.Store(nil)
	r.restart()
	r.expect("r2")
	r.equal("branches", r.branches(), []string{"r2"})
}

func TestPipelinesShareOneListing(t *testing.T) {
	r := onGitea(t, false)
	names, files := []string{"a", "b", "c", "d"}, map[string]string{}
	for _, name := range names {
		files["sluice/pipelines/"+name+"/pipeline.yaml"] = strings.Replace(pipeline, "name: shop", "name: "+name, 1)
	}
	r.content = r.commit("More pipelines", files)
	r.pass(1)
	for _, name := range names {
		r.facts["dev"].Stages[status.StageKey{Pipeline: name, Stage: "dev"}] = r.facts["dev"].Stages[status.StageKey{Pipeline: "shop", Stage: "dev"}]
	}
	for range 2 {
		r.reads.Store(0)
		r.writes.Store(0)
		s, in := r.read()
		var all sync.WaitGroup
		for _, name := range names {
			all.Go(func() {
				if got, err := r.proposer.Sync(t.Context(), s, in, name, nil); err != nil || got["prod"].URL == "" {
					t.Errorf("%s: %+v, %v", name, got, err)
				}
			})
		}
		all.Wait()
		r.now = r.now.Add(50 * time.Second)
	}
	r.equal("open", len(r.waiting()), len(names))
	r.equal("reads and writes of a quiet round", []int32{r.reads.Load(), r.writes.Load()}, []int32{1, 0})
}
