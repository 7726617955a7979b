package verify

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"sluice.dev/sluice/gitstate/spec"
)

const maxResponse = 8 << 20

// webClients makes one run's HTTP clients. Their connections end with the run.
type webClients struct {
	ctx              context.Context
	tenant           *spec.Tenant
	secure, insecure *http.Transport
}

func newWebClients(ctx context.Context, tenant *spec.Tenant) *webClients {
	transport := func(skipVerify bool) *http.Transport {
		return &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			TLSClientConfig:     &tls.Config{InsecureSkipVerify: skipVerify},
			TLSHandshakeTimeout: 10 * time.Second,
			IdleConnTimeout:     90 * time.Second,
			ForceAttemptHTTP2:   true,
		}
	}
	return &webClients{ctx: ctx, tenant: tenant, secure: transport(false), insecure: transport(true)}
}

func (w *webClients) close() {
	w.secure.CloseIdleConnections()
	w.insecure.CloseIdleConnections()
}

func (w *webClients) client(timeout time.Duration, insecure bool, headers []v1alpha1.WebMetricHeader) *http.Client {
	g := guard{ctx: w.ctx, tenant: w.tenant, headers: headers, next: w.secure}
	if insecure {
		g.next = w.insecure
	}
	return &http.Client{Timeout: timeout, Transport: g}
}

// withOAuth fetches tokens through the client too, so that its limits hold for
// the token URL. A token is as secret as what bought it, so hide is told of each.
func withOAuth(client *http.Client, config v1alpha1.OAuth2Config, hide func(string)) *http.Client {
	if config.TokenURL == "" {
		return client
	}
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, client)
	credentials := clientcredentials.Config{ClientID: config.ClientID, ClientSecret: config.ClientSecret, TokenURL: config.TokenURL, Scopes: config.Scopes}
	return oauth2.NewClient(ctx, hiddenTokens{credentials.TokenSource(ctx), hide})
}

type hiddenTokens struct {
	source oauth2.TokenSource
	hide   func(string)
}

func (h hiddenTokens) Token() (*oauth2.Token, error) {
	token, err := h.source.Token()
	if err == nil {
		h.hide(token.AccessToken)
	}
	return token, err
}

// guard sees every request, also each one that a redirect causes.
type guard struct {
	ctx     context.Context
	tenant  *spec.Tenant
	headers []v1alpha1.WebMetricHeader
	next    http.RoundTripper
}

func (g guard) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := admitHost(g.tenant, request.URL); err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	ctx, cancel := context.WithCancel(request.Context())
	detach := context.AfterFunc(g.ctx, cancel)
	release := func() {
		detach()
		cancel()
	}
	request = request.Clone(ctx)
	for _, header := range g.headers {
		request.Header.Set(header.Key, header.Value)
	}
	response, err := g.next.RoundTrip(request)
	if err != nil {
		release()
		return nil, err
	}
	response.Body = boundedBody{http.MaxBytesReader(nil, response.Body, maxResponse), release}
	return response, nil
}

type boundedBody struct {
	io.ReadCloser
	release func()
}

func (b boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.As(err, new(*http.MaxBytesError)) {
		err = fmt.Errorf("the response is larger than %d MiB", maxResponse>>20)
	}
	return n, err
}

func (b boundedBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
