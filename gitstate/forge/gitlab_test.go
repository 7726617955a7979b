package forge

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// startGitLab serves what version 4 of GitLab's REST API does, as far as Sluice uses it.
func startGitLab(t *testing.T) *standIn {
	s := &standIn{}
	votes := func(p *standInPull) map[string]bool {
		votes := map[string]bool{}
		for _, review := range p.reviews {
			votes[review.user] = review.approves
		}
		return votes
	}
	show := func(p *standInPull) object {
		o := object{
			"id": 1000 + p.number, "iid": p.number, "state": "opened", "title": p.Title, "description": p.Body, "author": object{"username": p.author},
			"web_url": fmt.Sprintf("%s/acme/deploy/-/merge_requests/%d", s.url, p.number), "updated_at": "2026-01-02T03:04:05.000Z",
			"target_branch": p.Base, "source_branch": p.Branch, "sha": hashOf(p.Branch), "source_project_id": 7, "target_project_id": 7,
			"has_conflicts": p.conflict, "detailed_merge_status": "mergeable", "merge_user": nil, "head_pipeline": nil, "labels": []string{},
		}
		for _, approves := range votes(p) {
			if !approves {
				o["detailed_merge_status"] = "requested_changes"
			}
		}
		if p.fork {
			o["source_project_id"] = 8
		}
		if p.pipeline != 0 {
			o["head_pipeline"] = object{"id": p.pipeline, "sha": hashOf(p.Branch), "ref": fmt.Sprintf("refs/merge-requests/%d/head", p.number)}
		}
		if p.mergedBy != "" {
			o["state"], o["merge_user"] = "merged", object{"username": p.mergedBy}
		} else if p.closed {
			o["state"] = "closed"
		}
		return o
	}

	const project = " /api/v4/projects/acme%2Fdeploy"
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		answer(w, http.StatusNotFound, object{"message": "404 Project Not Found"})
	})
	mux.HandleFunc("GET"+project+"/merge_requests", func(w http.ResponseWriter, r *http.Request) {
		q := r.URL.Query()
		answer(w, http.StatusOK, s.paged(w, r, s.selected(show, func(p *standInPull) bool {
			return (!p.closed || q.Get("state") != "opened") && (!q.Has("source_branch") || q.Get("source_branch") == p.Branch)
		})))
	})
	mux.HandleFunc("POST"+project+"/merge_requests", func(w http.ResponseWriter, r *http.Request) {
		b := bodyOf(r)
		if p := s.openFrom(b["source_branch"]); p != nil {
			answer(w, http.StatusConflict, object{"message": []string{fmt.Sprint("Another open merge request already exists for this source branch: !", p.number)}})
			return
		}
		answer(w, http.StatusCreated, show(s.add(Draft{b["target_branch"], b["source_branch"], b["title"], b["description"]}, "watcher", false)))
	})
	mux.HandleFunc("GET"+project+"/merge_requests/{n}", s.withPull(func(w http.ResponseWriter, _ *http.Request, p *standInPull) {
		answer(w, http.StatusOK, show(p))
	}))
	mux.HandleFunc("PUT"+project+"/merge_requests/{n}", s.withPull(func(w http.ResponseWriter, r *http.Request, p *standInPull) {
		b := bodyOf(r)
		p.Body, p.closed = b["description"], p.closed || b["state_event"] == "close"
		answer(w, http.StatusOK, show(p))
	}))
	mux.HandleFunc("GET"+project+"/merge_requests/{n}/approvals", s.withPull(func(w http.ResponseWriter, _ *http.Request, p *standInPull) {
		by := []object{}
		for user, approves := range votes(p) {
			if approves {
				by = append(by, object{"user": object{"username": user}})
			}
		}
		answer(w, http.StatusOK, object{"approved": true, "approvals_required": 0, "approved_by": by})
	}))
	mux.HandleFunc("GET"+project+"/merge_requests/{n}/notes", s.withPull(func(w http.ResponseWriter, r *http.Request, p *standInPull) {
		answer(w, http.StatusOK, s.paged(w, r, each(p.comments, func(c string) object { return object{"body": c} })))
	}))
	mux.HandleFunc("POST"+project+"/merge_requests/{n}/notes", s.withPull(func(w http.ResponseWriter, r *http.Request, p *standInPull) {
		p.comments = append(p.comments, bodyOf(r)["body"])
		answer(w, http.StatusCreated, object{"id": len(p.comments)})
	}))
	mux.HandleFunc("GET"+project+"/repository/commits/{sha}/merge_requests", func(w http.ResponseWriter, r *http.Request) {
		answer(w, http.StatusOK, s.selected(show, func(p *standInPull) bool {
			return r.PathValue("sha") == hashOf(p.Branch) || r.PathValue("sha") == hashOf("merge "+p.Branch)
		}))
	})
	mux.HandleFunc("GET"+project+"/repository/commits/{sha}/statuses", func(w http.ResponseWriter, r *http.Request) {
		pipeline, _ := strconv.Atoi(r.URL.Query().Get("pipeline_id"))
		answer(w, http.StatusOK, s.paged(w, r, each(s.latestStatuses(r.PathValue("sha"), pipeline), func(l standInStatus) object {
			return object{"name": l.name, "status": l.state, "description": l.description}
		})))
	})
	mux.HandleFunc("POST"+project+"/statuses/{sha}", func(w http.ResponseWriter, r *http.Request) {
		b := bodyOf(r)
		pipeline, _ := strconv.Atoi(b["pipeline_id"])
		pending := slices.ContainsFunc(s.latestStatuses(r.PathValue("sha"), pipeline), func(l standInStatus) bool {
			return l.name == b["name"] && l.state == "pending"
		})
		switch {
		case !slices.Contains([]string{"pending", "running", "success", "failed", "canceled", "skipped"}, b["state"]):
			answer(w, http.StatusBadRequest, object{"error": "state does not have a valid value"})
		case pipeline != 0 && !strings.HasPrefix(b["ref"], "refs/merge-requests/"):
			answer(w, http.StatusNotFound, object{"message": "404 Pipeline for pipeline_id, sha and ref Not Found"})
		case pending && b["state"] == "pending":
			answer(w, http.StatusBadRequest, object{"message": "Cannot transition status via :enqueue from :pending"})
		default:
			s.statuses = append(s.statuses, standInStatus{r.PathValue("sha"), b["name"], b["state"], b["description"], pipeline})
			answer(w, http.StatusCreated, object{"name": b["name"], "status": b["state"]})
		}
	})
	s.serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/api/v4/") {
			http.Redirect(w, r, "/users/sign_in", http.StatusFound)
			return
		}
		w.Header().Set("X-Gitlab-Meta", `{"version":"1"}`)
		if r.Header.Get("Authorization") != "Bearer "+standInToken {
			answer(w, http.StatusUnauthorized, object{"message": "401 Unauthorized"})
			return
		}
		mux.ServeHTTP(w, r)
	})
	return s
}

func TestGitLabStatusFollowsTheLatestPipeline(t *testing.T) {
	t.Parallel()
	s := startGitLab(t)
	f := connect(t, s)
	pr := f.propose("a")
	status := Status{Name: "sluice/gates", Verdict: Pending, Description: "waiting"}
	check(t, f.SetStatus(t.Context(), *pr, status))
	s.change(pr.Number, func(p *standInPull) { p.pipeline = 31 })
	check(t, f.SetStatus(t.Context(), *pr, status))
	check(t, f.SetStatus(t.Context(), *pr, status))
	equal(t, "pipelines written to", each(s.statuses, func(s standInStatus) int { return s.pipeline }), []int{0, 31})
}
