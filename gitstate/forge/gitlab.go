package forge

import (
	"context"
	"errors"
	"net/http"
	"strings"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
	"golang.org/x/time/rate"
)

type gitLab struct {
	api     *gitlab.Client
	project string
}

func newGitLab(t *transport, project string) (*gitLab, error) {
	api, err := gitlab.NewClient("", gitlab.WithBaseURL(t.origin.String()), gitlab.WithHTTPClient(t.client()),
		gitlab.WithoutRetries(), gitlab.WithCustomLimiter(rate.NewLimiter(rate.Inf, 0)))
	return &gitLab{api: api, project: project}, err
}

func gitLabPages[T any](read func(gitlab.ListOptions) ([]T, *gitlab.Response, error)) ([]T, error) {
	return pages(func(page int) ([]T, int, error) {
		items, response, err := read(gitlab.ListOptions{Page: int64(page), PerPage: pageSize})
		if err != nil {
			return nil, 0, err
		}
		return items, int(response.NextPage), nil
	})
}

func username(user *gitlab.BasicUser) string {
	if user == nil {
		return ""
	}
	return user.Username
}

func fromGitLab(m *gitlab.BasicMergeRequest) pull {
	p := pull{
		PullRequest: PullRequest{
			Draft:  Draft{Base: m.TargetBranch, Branch: m.SourceBranch, Title: m.Title, Body: m.Description},
			Number: int(m.IID),
			URL:    m.WebURL,
			// A merge request is locked while it is being merged.
			State:  stateOf(m.State == "opened" || m.State == "locked", m.State == "merged", m.Description),
			Commit: m.SHA,
			Author: username(m.Author),
		},
		fork:             m.SourceProjectID != m.TargetProjectID,
		conflict:         m.HasConflicts,
		changesRequested: m.DetailedMergeStatus == "requested_changes",
		mergedBy:         username(m.MergeUser),
	}
	if m.UpdatedAt != nil {
		p.Updated = *m.UpdatedAt
	}
	return p
}

func oneFromGitLab(m *gitlab.MergeRequest, _ *gitlab.Response, err error) (pull, error) {
	if err != nil {
		return pull{}, err
	}
	return fromGitLab(&m.BasicMergeRequest), nil
}

func (g *gitLab) list(ctx context.Context, options gitlab.ListProjectMergeRequestsOptions) ([]pull, error) {
	requests, err := gitLabPages(func(page gitlab.ListOptions) ([]*gitlab.BasicMergeRequest, *gitlab.Response, error) {
		options.ListOptions = page
		return g.api.MergeRequests.ListProjectMergeRequests(g.project, &options, gitlab.WithContext(ctx))
	})
	return each(requests, fromGitLab), err
}

func (g *gitLab) open(ctx context.Context) ([]pull, error) {
	return g.list(ctx, gitlab.ListProjectMergeRequestsOptions{State: new("opened")})
}

func (g *gitLab) between(ctx context.Context, base, branch string) ([]pull, error) {
	return g.list(ctx, gitlab.ListProjectMergeRequestsOptions{State: new("all"), TargetBranch: &base, SourceBranch: &branch})
}

func (g *gitLab) containing(ctx context.Context, commit string) ([]pull, error) {
	requests, _, err := g.api.Commits.ListMergeRequestsByCommit(g.project, commit, gitlab.WithContext(ctx))
	if replied(err, http.StatusNotFound) && strings.Contains(err.Error(), "Commit Not Found") {
		return nil, nil
	}
	return each(requests, fromGitLab), err
}

func (g *gitLab) get(ctx context.Context, number int) (pull, error) {
	return oneFromGitLab(g.api.MergeRequests.GetMergeRequest(g.project, int64(number), nil, gitlab.WithContext(ctx)))
}

func (g *gitLab) create(ctx context.Context, d Draft) (pull, error) {
	return oneFromGitLab(g.api.MergeRequests.CreateMergeRequest(g.project, &gitlab.CreateMergeRequestOptions{
		TargetBranch: &d.Base, SourceBranch: &d.Branch, Title: &d.Title, Description: &d.Body, RemoveSourceBranch: new(true),
	}, gitlab.WithContext(ctx)))
}

func (g *gitLab) edit(ctx context.Context, number int, body string, closed bool) error {
	change := &gitlab.UpdateMergeRequestOptions{Description: &body}
	if closed {
		change.StateEvent = new("close")
	}
	_, _, err := g.api.MergeRequests.UpdateMergeRequest(g.project, int64(number), change, gitlab.WithContext(ctx))
	return err
}

func (g *gitLab) comments(ctx context.Context, number int) ([]string, error) {
	notes, err := gitLabPages(func(page gitlab.ListOptions) ([]*gitlab.Note, *gitlab.Response, error) {
		return g.api.Notes.ListMergeRequestNotes(g.project, int64(number), &gitlab.ListMergeRequestNotesOptions{ListOptions: page}, gitlab.WithContext(ctx))
	})
	return each(notes, func(n *gitlab.Note) string { return n.Body }), err
}

func (g *gitLab) comment(ctx context.Context, number int, text string) error {
	_, _, err := g.api.Notes.CreateMergeRequestNote(g.project, int64(number), &gitlab.CreateMergeRequestNoteOptions{Body: &text}, gitlab.WithContext(ctx))
	return err
}

// votes ignores the field "approved", which is true where no approval is required.
func (g *gitLab) votes(ctx context.Context, number int) (map[string]bool, error) {
	approvals, _, err := g.api.MergeRequestApprovals.GetConfiguration(g.project, int64(number), gitlab.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	votes := map[string]bool{}
	for _, approver := range approvals.ApprovedBy {
		votes[username(approver.User)] = true
	}
	return votes, nil
}

// pipeline says where a status belongs. It is a job of a pipeline, and only
// the merge request's latest pipeline can hold up its merge.
func (g *gitLab) pipeline(ctx context.Context, pr PullRequest) (id *int64, ref *string, err error) {
	request, _, err := g.api.MergeRequests.GetMergeRequest(g.project, int64(pr.Number), nil, gitlab.WithContext(ctx))
	if err == nil && request.HeadPipeline != nil && request.HeadPipeline.SHA == pr.Commit {
		return &request.HeadPipeline.ID, &request.HeadPipeline.Ref, nil
	}
	return nil, &pr.Branch, err
}

func (g *gitLab) statuses(ctx context.Context, pr PullRequest) ([]Status, error) {
	id, ref, err := g.pipeline(ctx, pr)
	if err != nil {
		return nil, err
	}
	statuses, err := gitLabPages(func(page gitlab.ListOptions) ([]*gitlab.CommitStatus, *gitlab.Response, error) {
		options := &gitlab.GetCommitStatusesOptions{ListOptions: page, PipelineID: id, Ref: ref}
		return g.api.Commits.GetCommitStatuses(g.project, pr.Commit, options, gitlab.WithContext(ctx))
	})
	return each(statuses, func(s *gitlab.CommitStatus) Status {
		verdict := Verdict(s.Status)
		if s.Status == string(gitlab.Failed) {
			verdict = Failure
		}
		return Status{Name: s.Name, Verdict: verdict, Description: s.Description}
	}), err
}

func (g *gitLab) setStatus(ctx context.Context, pr PullRequest, s Status) error {
	id, ref, err := g.pipeline(ctx, pr)
	if err != nil {
		return err
	}
	options := &gitlab.SetCommitStatusOptions{Name: &s.Name, Description: &s.Description, PipelineID: id, Ref: ref}
	post := func(state gitlab.BuildStateValue) error {
		options.State = state
		_, _, err := g.api.Commits.SetCommitStatus(g.project, pr.Commit, options, gitlab.WithContext(ctx))
		return err
	}
	if s.Verdict == Failure {
		return post(gitlab.Failed)
	}
	err = post(gitlab.BuildStateValue(s.Verdict))
	// GitLab refuses to go from pending to pending, so a new reason needs a new job.
	var reply *replyError
	if errors.As(err, &reply) && strings.Contains(reply.message, "Cannot transition status") {
		if err = post(gitlab.Canceled); err == nil {
			err = post(gitlab.BuildStateValue(s.Verdict))
		}
	}
	return err
}
