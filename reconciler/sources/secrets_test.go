package sources

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"

	"sluice.dev/sluice/gitstate/spec"
	"sluice.dev/sluice/reconciler/sources/registrytest"
)

func secret(name string, pairs ...string) corev1.Secret {
	s := corev1.Secret{Data: map[string][]byte{}}
	s.Name = name
	for i := 0; i < len(pairs); i += 2 {
		s.Data[pairs[i]] = []byte(pairs[i+1])
	}
	return s
}

func dockerSecret(key, password string) corev1.Secret {
	auth := base64.StdEncoding.EncodeToString([]byte("ci:" + password))
	return secret(key, corev1.DockerConfigJsonKey, fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, key, auth))
}

func loginFor(t *testing.T, keychain authn.Keychain, repository string) (*authn.AuthConfig, error) {
	authenticator, err := authn.Resolve(t.Context(), keychain, must(name.NewRepository(repository)))
	if err != nil {
		return nil, err
	}
	return authenticator.Authorization()
}

func TestRegistryCredentialsMatchByHostAndPath(t *testing.T) {
	t.Parallel()
	for _, hub := range []string{"docker.io", "https://index.docker.io/v1/", "registry-1.docker.io"} {
		keychain, _, faults := FromSecrets([]corev1.Secret{
			dockerSecret(hub, "hub"),
			dockerSecret("ghcr.io", "host"),
			dockerSecret("ghcr.io/acme/", "acme\n"),
			dockerSecret("https://GHCR.io:443/v2/acme/api", "api"),
			dockerSecret("registry.test:5000", "port"),
			secret("legacy", corev1.DockerConfigKey, "\ufeff"+`{"quay.io": {"username": "ci", "password": "legacy"}}`),
			secret("flux", "url", "oci://charts.test/flux", "username", "ci", "password", "flux"),
			secret("argo", "url", "charts.test/argo", "enableOCI", "true", "username", "ci", "password", "argo"),
			secret("git", "url", "https://git.test", "username", "ci", "password", "git"),
		})
		check(errors.Join(faults...))
		for repository, want := range map[string]string{
			"nginx": "hub", "docker.io/acme/api": "hub", "registry-1.docker.io/acme/api": "hub",
			"ghcr.io/acme/api": "api", "ghcr.io/acme/api/sub": "api", "ghcr.io/acme/api2": "acme", "ghcr.io/acme-corp/api": "host",
			"ghcr.io.test/acme/api": "", "eu.ghcr.io/acme/api": "", "registry.test:5000/api": "port", "registry.test/api": "",
			"quay.io/api": "legacy", "charts.test/flux/redis": "flux", "charts.test/argo/redis": "argo", "git.test/api": "",
		} {
			if got := must(loginFor(t, keychain, repository)).Password; got != want {
				t.Errorf("%s got the password %q, want %q", repository, got, want)
			}
		}
	}
}

func TestRepositoryCredentialsMatchBySchemeHostAndPath(t *testing.T) {
	t.Parallel()
	var secrets []corev1.Secret
	for password, url := range map[string]string{"acme": "https://git.test/acme/\n", "policy": "https://git.test/acme/policy.git", "ssh": "git@git.test:acme"} {
		secrets = append(secrets, secret(password, "url", url, "username", "ci", "password", password))
	}
	_, credentials, faults := FromSecrets(secrets)
	check(errors.Join(faults...))
	for url, want := range map[string]string{
		"https://git.test/acme/policy": "policy", "https://GIT.test:443/acme/policy.git/": "policy", "https://git.test/acme/policy2": "acme",
		"ssh://git@git.test:22/acme/policy.git": "ssh", "git@git.test:acme/policy": "ssh",
		"https://git.test/acme-corp/policy": "", "https://git.test/acme/../other": "", "http://git.test/acme/policy": "",
		"https://git.test:8443/acme/policy": "", "https://git.test@other.test/acme": "", "not a URL": "",
	} {
		if got := must(credentials(t.Context(), url)).Password; got != want {
			t.Errorf("%s got the password %q, want %q", url, got, want)
		}
	}
}

func TestAGitHubAppTokenOutlivesAReadingOfTheSecrets(t *testing.T) {
	t.Parallel()
	var issued atomic.Int32
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
		_, _ = fmt.Fprintf(w, `{"token": "token%d", "expires_at": %q}`, issued.Add(1), time.Now().Add(time.Hour).Format(time.RFC3339))
	}))
	defer hub.Close()
	key := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048)))})
	app := secret("app", "url", hub.URL+"/acme", "githubAppID", "1", "githubAppInstallationID", "2", "githubAppPrivateKey", string(key), "githubAppBaseURL", hub.URL+"/api/v3")
	for range 2 {
		_, credentials, _ := FromSecrets([]corev1.Secret{app})
		if got := must(credentials(t.Context(), hub.URL+"/acme/policy")); got.Username != "x-access-token" || got.Password != "token1" {
			t.Errorf("got %+v", got)
		}
	}
}

func TestFaultySecretsAreNamedAndNotQuoted(t *testing.T) {
	t.Parallel()
	for message, faulty := range map[string]corev1.Secret{
		"is not JSON":        secret("z", corev1.DockerConfigJsonKey, "hunter2"),
		"is malformed":       secret("z", corev1.DockerConfigJsonKey, `{"auths": {"quay.io": {"auth": "hunter2"}}}`),
		"helpers":            secret("z", corev1.DockerConfigJsonKey, `{"auths": {"quay.io": {}}, "credsStore": "desktop"}`),
		"wildcards":          secret("z", corev1.DockerConfigJsonKey, `{"auths": {"*.quay.io": {"password": "hunter2"}}}`),
		"other credentials":  secret("z", corev1.DockerConfigJsonKey, `{"auths": {"ghcr.io": {"password": "hunter2"}}}`),
		"applies to nothing": secret("z", "password", "hunter2"),
		"url must be":        secret("z", "url", "ftp://ci:hunter2@git.test", "username", "ci", "password", "hunter2"),
	} {
		keychain, _, faults := FromSecrets([]corev1.Secret{faulty, dockerSecret("ghcr.io", "good")})
		err := errors.Join(faults...)
		wantError(t, err, message)
		wantError(t, err, "Secret z")
		if strings.Contains(fmt.Sprint(err), "hunter2") || must(loginFor(t, keychain, "ghcr.io/api")).Password != "good" {
			t.Errorf("%v quotes the password, or spoiled the good Secret", err)
		}
	}
}

// requireToken makes the registry want a bearer token, which it gives for the current password.
func requireToken(registry *registrytest.Registry, password *atomic.Value) {
	intercept(registry, func(w http.ResponseWriter, r *http.Request) bool {
		token := fmt.Sprint("for-", password.Load())
		if _, given, _ := r.BasicAuth(); r.URL.Path == "/token" && given == password.Load() {
			_, _ = fmt.Fprintf(w, `{"token": %q}`, token)
			return true
		}
		if r.Header.Get("Authorization") == "Bearer "+token {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+registry.Host+`/token",service="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
}

// rotating is a keychain whose password changes, as the controller's does with its Secrets.
type rotating struct{ atomic.Value }

func (r *rotating) Get(string) (string, string, error) { return "ci", r.Load().(string), nil }

func TestAnUnchangedSourceCostsOneListingAndOneHEADAndFollowsRotation(t *testing.T) {
	t.Parallel()
	registry, source := newRegistry(t, "1.0.0", "1.1.0", "latest")
	var wanted atomic.Value
	var held rotating
	wanted.Store("first")
	held.Store("first")
	requireToken(registry, &wanted)
	f := newFinder(t, Options{Keychain: authn.NewKeychainFromHelper(&held)})
	wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "api", "1.1.0")
	registry.Requests()
	wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "api", "1.1.0")
	wantRequests(t, registry, "GET /v2/acme/api/tags/list", "HEAD /v2/acme/api/manifests/1.1.0")

	wanted.Store("second")
	wantProblem(t, f.Discover(t.Context(), pipelineOf(source)), "api", "access denied")
	held.Store("second")
	wantTag(t, f.Discover(t.Context(), pipelineOf(source)), "api", "1.1.0")
}

func TestRegistryCredentialsDoNotFollowARedirectToStorage(t *testing.T) {
	t.Parallel()
	registry, _ := newRegistry(t)
	archive := chartArchive("1.0.0", "")
	artifact := spec.Artifact{Digest: must(registry.PushChart("redis", "1.0.0", archive))}
	var seen, password atomic.Value
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen.Store(r.Header.Get("Authorization"))
		_, _ = w.Write(archive)
	}))
	defer storage.Close()
	intercept(registry, func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, "/blobs/") {
			return false
		}
		http.Redirect(w, r, storage.URL, http.StatusTemporaryRedirect)
		return true
	})
	password.Store("hunter2")
	requireToken(registry, &password)
	keychain, _, _ := FromSecrets([]corev1.Secret{dockerSecret(registry.Host, "hunter2")})
	must(newFinder(t, Options{Keychain: keychain}).Fetch(t.Context(), spec.Source{Chart: "oci://" + registry.Repository("redis")}, artifact))
	if seen.Load() != "" {
		t.Errorf("the storage saw the authorization %q", seen.Load())
	}
}

func TestAnIdentityTokenDoesNotFollowARedirect(t *testing.T) {
	t.Parallel()
	registry, source := newRegistry(t, "1.0.0")
	other, _ := newRegistry(t)
	var password atomic.Value
	password.Store("unused")
	requireToken(registry, &password)
	intercept(registry, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/token" {
			// By name, or the library would refuse the address first.
			http.Redirect(w, r, "http://"+strings.Replace(other.Host, "127.0.0.1", "localhost", 1), http.StatusTemporaryRedirect)
		}
		return r.URL.Path == "/token"
	})
	config := fmt.Sprintf(`{"auths": {%q: {"identitytoken": "hunter2"}}}`, registry.Host)
	keychain, _, _ := FromSecrets([]corev1.Secret{secret("token", corev1.DockerConfigJsonKey, config)})
	wantProblem(t, newFinder(t, Options{Keychain: keychain}).Discover(t.Context(), pipelineOf(source)), "api", "another host")
	wantRequests(t, other)
}
