package sources

import (
	"context"
	"errors"
	"regexp"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

var garHosts = regexp.MustCompile(`^(([a-z]+\.)?gcr\.io|[a-z0-9-]+-docker\.pkg\.dev)$`)

func gcpIdentity(ctx context.Context) (oauth2.TokenSource, error) {
	return google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
}

func gcpCloud(identity func(context.Context) (oauth2.TokenSource, error)) cloud {
	return cloud{name: "gcp", hosts: garHosts, login: func(ctx context.Context, _ string) (cloudToken, error) {
		source, err := identity(ctx)
		if err != nil {
			return cloudToken{}, err
		}
		token, err := source.Token()
		if err != nil {
			return cloudToken{}, oauthFailure(err)
		}
		return cloudToken{username: "oauth2accesstoken", password: token.AccessToken, expires: token.Expiry}, nil
	}}
}

// oauthFailure leaves out the server's description, which has trace ids and times.
func oauthFailure(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return plainError(scrub(explainStatus(refusal.Response.StatusCode) + ": " + refusal.ErrorCode))
	}
	return err
}
