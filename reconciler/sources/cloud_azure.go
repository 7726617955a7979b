package sources

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

var acrHosts = regexp.MustCompile(`^[a-z0-9-]+\.azurecr\.(io|cn|us)$`)

// azureIdentity is what Microsoft Entra Workload ID puts into a Pod.
type azureIdentity struct {
	authority, tenant, client, tokenFile string
}

func azureIdentityFromEnvironment() azureIdentity {
	return azureIdentity{
		authority: cmp.Or(os.Getenv("AZURE_AUTHORITY_HOST"), "https://login.microsoftonline.com"),
		tenant:    os.Getenv("AZURE_TENANT_ID"),
		client:    os.Getenv("AZURE_CLIENT_ID"),
		tokenFile: os.Getenv("AZURE_FEDERATED_TOKEN_FILE"),
	}
}

// token is good for container registries only.
func (i azureIdentity) token(ctx context.Context, client *http.Client) (*oauth2.Token, error) {
	if i.tenant == "" || i.client == "" || i.tokenFile == "" {
		return nil, plainError("AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_FEDERATED_TOKEN_FILE must be set; enable workload identity for the Pod")
	}
	assertion, err := os.ReadFile(i.tokenFile)
	if err != nil {
		return nil, err
	}
	config := clientcredentials.Config{
		ClientID:  i.client,
		TokenURL:  strings.TrimSuffix(i.authority, "/") + "/" + url.PathEscape(i.tenant) + "/oauth2/v2.0/token",
		Scopes:    []string{"https://containerregistry.azure.net/.default"},
		AuthStyle: oauth2.AuthStyleInParams,
		EndpointParams: url.Values{
			"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
			"client_assertion":      {strings.TrimSpace(string(assertion))},
		},
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	return token, oauthFailure(err)
}

func azureCloud(client *http.Client, identity azureIdentity) cloud {
	return cloud{name: "azure", hosts: acrHosts, login: func(ctx context.Context, host string) (cloudToken, error) {
		token, err := identity.token(ctx, client)
		if err != nil {
			return cloudToken{}, err
		}
		form := url.Values{"grant_type": {"access_token"}, "service": {host}, "tenant": {identity.tenant}, "access_token": {token.AccessToken}}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+host+"/oauth2/exchange", strings.NewReader(form.Encode()))
		if err != nil {
			return cloudToken{}, err
		}
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		answer, err := exchange[oauth2.Token](client, request)
		if err != nil {
			return cloudToken{}, err
		}
		if answer.RefreshToken == "" {
			return cloudToken{}, errNoToken
		}
		// The token lasts three hours, and the null GUID marks it as one.
		return cloudToken{username: "00000000-0000-0000-0000-000000000000", password: answer.RefreshToken, expires: time.Now().Add(time.Hour)}, nil
	}}
}
