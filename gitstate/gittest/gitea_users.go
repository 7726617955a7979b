//go:build unix

package gittest

import (
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"code.gitea.io/sdk/gitea"
	"golang.org/x/crypto/ssh"
)

// GiteaUser is an account. Its token serves the API, and Git as a password.
type GiteaUser struct {
	Name, Token string
	// API acts as this user, for whatever has no method here.
	API *gitea.Client

	server *Gitea
}

// GiteaRepo is a private repository whose default branch is main.
type GiteaRepo struct {
	Owner       *GiteaUser
	Name        string
	URL, SSHURL string
}

// NewUser makes an account whose token may read and write repositories and issues, and nothing else.
func (g *Gitea) NewUser(name string) (*GiteaUser, error) {
	_, _, err := g.admin.AdminCreateUser(gitea.CreateUserOption{Username: name, Email: name + "@example.com", Password: giteaPassword, MustChangePassword: new(false)})
	if err != nil {
		return nil, fmt.Errorf("making user %s: %w", name, err)
	}
	api, err := g.signIn(name)
	if err != nil {
		return nil, err
	}
	token, _, err := api.CreateAccessToken(gitea.CreateAccessTokenOption{Name: "sluice", Scopes: []gitea.AccessTokenScope{"write:repository", "write:issue"}})
	if err != nil {
		return nil, fmt.Errorf("making a token for %s: %w", name, err)
	}
	return &GiteaUser{Name: name, Token: token.Token, API: api, server: g}, nil
}

func newGiteaKey() (private []byte, public string, err error) {
	publicKey, privateKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, "", err
	}
	block, err := ssh.MarshalPrivateKey(privateKey, "")
	if err != nil {
		return nil, "", err
	}
	key, err := ssh.NewPublicKey(publicKey)
	if err != nil {
		return nil, "", err
	}
	return pem.EncodeToMemory(block), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))), nil
}

// NewSSHKey adds a key to the account, and returns its private half in OpenSSH's form.
func (u *GiteaUser) NewSSHKey() ([]byte, error) {
	private, public, err := newGiteaKey()
	if err == nil {
		_, _, err = u.API.CreatePublicKey(gitea.CreateKeyOption{Title: public[len(public)-16:], Key: public})
	}
	return private, err
}

// NewRepo makes a repository with a README on main, which the writers may write too.
func (u *GiteaUser) NewRepo(name string, writers ...*GiteaUser) (*GiteaRepo, error) {
	_, _, err := u.API.CreateRepo(gitea.CreateRepoOption{Name: name, Private: true, AutoInit: true, Readme: "Default", DefaultBranch: "main"})
	if err != nil {
		return nil, fmt.Errorf("making repository %s: %w", name, err)
	}
	for _, writer := range writers {
		if _, err := u.API.AddCollaborator(u.Name, name, writer.Name, gitea.AddCollaboratorOption{Permission: new(gitea.AccessModeWrite)}); err != nil {
			return nil, fmt.Errorf("letting %s write %s: %w", writer.Name, name, err)
		}
	}
	path := "/" + u.Name + "/" + name + ".git"
	return &GiteaRepo{Owner: u, Name: name, URL: u.server.URL + path, SSHURL: "ssh://git@" + u.server.SSHAddress + path}, nil
}

// Commit writes files as the owner and returns the commit. Empty content
// deletes a file. A branch that does not exist starts from main.
func (r *GiteaRepo) Commit(branch, message string, files map[string]string) (string, error) {
	type operation struct {
		Operation string `json:"operation"`
		Path      string `json:"path"`
		Content   string `json:"content"`
		SHA       string `json:"sha,omitempty"`
	}
	api, owner := r.Owner.API, r.Owner.Name
	change := struct {
		Branch    string      `json:"branch"`
		NewBranch string      `json:"new_branch"`
		Message   string      `json:"message"`
		Files     []operation `json:"files"`
	}{Branch: branch, NewBranch: branch, Message: message}
	start, _, err := api.GetRepoBranch(owner, r.Name, branch)
	if err != nil {
		change.Branch = "main"
		if start, _, err = api.GetRepoBranch(owner, r.Name, change.Branch); err != nil {
			return "", err
		}
	}
	tree, _, err := api.GetTrees(owner, r.Name, gitea.ListTreeOptions{Ref: start.Commit.ID, Recursive: true, ListOptions: gitea.ListOptions{PageSize: 1000}})
	if err != nil {
		return "", err
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		op := operation{Operation: "create", Path: path, Content: base64.StdEncoding.EncodeToString([]byte(files[path]))}
		if i := slices.IndexFunc(tree.Entries, func(e gitea.GitEntry) bool { return e.Path == path }); i >= 0 {
			op.Operation, op.SHA = "update", tree.Entries[i].SHA
		}
		if files[path] == "" {
			op.Operation = "delete"
		}
		change.Files = append(change.Files, op)
	}
	// The SDK has no call for several files.
	body, err := json.Marshal(change)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequest(http.MethodPost, r.Owner.server.URL+"/api/v1/repos/"+owner+"/"+r.Name+"/contents", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"token " + r.Owner.Token}}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var reply struct {
		Message string
		Commit  struct{ SHA string }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || response.StatusCode != http.StatusCreated {
		return "", fmt.Errorf("committing to %s: %s %s", branch, response.Status, reply.Message)
	}
	return reply.Commit.SHA, nil
}

// Approve approves a pull request that another user opened.
func (u *GiteaUser) Approve(r *GiteaRepo, number int) error {
	_, _, err := u.API.CreatePullReview(r.Owner.Name, r.Name, int64(number), gitea.CreatePullReviewOptions{State: gitea.ReviewStateApproved, Body: "Approved."})
	return err
}

// Decline closes a pull request without merging it.
func (u *GiteaUser) Decline(r *GiteaRepo, number int) error {
	_, _, err := u.API.EditPullRequest(r.Owner.Name, r.Name, int64(number), gitea.EditPullRequestOption{State: new(gitea.StateClosed)})
	return err
}

// Merge merges a pull request in a style (merge, squash or rebase), and leaves its branch behind.
func (u *GiteaUser) Merge(r *GiteaRepo, number int, style gitea.MergeStyle) error {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		merged, response, err := u.API.MergePullRequest(r.Owner.Name, r.Name, int64(number), gitea.MergePullRequestOption{Style: style})
		if merged || err != nil {
			return err
		}
		// Gitea answers 405 while it looks for conflicts.
		if response.StatusCode != http.StatusMethodNotAllowed || time.Now().After(deadline) {
			return fmt.Errorf("merging pull request %d: %s", number, response.Status)
		}
	}
}
