package forge

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	retries        = 3
	firstBackoff   = 500 * time.Millisecond
	requestTimeout = time.Minute
	// longestWait is how long a call waits for a rate limit to end. Beyond it, calls fail without a request.
	longestWait = 20 * time.Second
	maxReply    = 64 << 20
)

// transport lies under all three SDKs. It alone holds the token, and turns
// every refusal into a replyError, so that the SDKs' own errors do not matter.
type transport struct {
	next    http.RoundTripper
	origin  *url.URL
	token   func(context.Context) (string, error)
	backoff time.Duration

	mu           sync.Mutex
	limitedUntil time.Time
}

func network(ca []byte) (http.RoundTripper, error) {
	t := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second}
	if len(ca) == 0 {
		return t, nil
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM(ca) {
		return nil, errors.New("the CA bundle for the forge holds no PEM certificate")
	}
	t.TLSClientConfig = &tls.Config{RootCAs: pool}
	return t, nil
}

func (t *transport) client() *http.Client {
	return &http.Client{Transport: t, CheckRedirect: func(r *http.Request, via []*http.Request) error {
		// A write that is redirected into a read would look like success.
		if len(via) > 5 || r.Method != via[0].Method {
			return errors.New("the forge says that the repository has moved; correct its URL")
		}
		return nil
	}}
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		defer r.Body.Close()
		var err error
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	if r.URL.Scheme != t.origin.Scheme || !strings.EqualFold(r.URL.Host, t.origin.Host) {
		return nil, fmt.Errorf("refusing to follow the forge from %s to %s://%s", t.origin.Host, r.URL.Scheme, r.URL.Host)
	}
	for attempt := 0; ; attempt++ {
		if err := t.awaitLimit(r.Context()); err != nil {
			return nil, err
		}
		response, err := t.send(r, body)
		var reply *replyError
		limited := errors.As(err, &reply) && reply.limited
		// What a rate limit refused was not carried out, so even a POST may be sent again.
		again := limited || unanswered(err) && r.Method != http.MethodPost
		if !again || attempt == retries || sleep(r.Context(), jittered(t.backoff<<attempt)) != nil {
			return response, err
		}
	}
}

func (t *transport) send(original *http.Request, body []byte) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(original.Context(), requestTimeout)
	defer cancel()
	r := original.Clone(ctx)
	r.Body, r.GetBody, r.ContentLength = nil, nil, int64(len(body))
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
	r.Header.Set("User-Agent", "sluice")
	r.Header.Del("Private-Token")
	var token string
	if t.token != nil {
		var err error
		if token, err = t.token(ctx); err != nil {
			return nil, fmt.Errorf("getting a token for %s: %w", t.origin.Host, err)
		}
	}
	if token = strings.TrimSpace(token); strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("the token for %s has a space, a line break or a character that is not ASCII in it", t.origin.Host)
	} else if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}

	response, err := t.next.RoundTrip(r)
	if err != nil {
		return nil, &networkError{host: t.origin.Host, cause: err}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReply+1))
	switch {
	case err != nil:
		return nil, &networkError{host: t.origin.Host, cause: err}
	case len(data) > maxReply:
		return nil, fmt.Errorf("%s sent a reply of more than %d MiB", t.origin.Host, maxReply>>20)
	}
	limited := t.noteLimit(response, data)
	if response.StatusCode >= http.StatusBadRequest {
		return nil, newReplyError(t.origin.Host, response.StatusCode, data, token, limited)
	}
	response.Body, response.Request = io.NopCloser(bytes.NewReader(data)), original
	return response, nil
}

// noteLimit remembers when the forge wants to be asked again, and says whether a rate limit refused this request.
func (t *transport) noteLimit(response *http.Response, body []byte) bool {
	header := response.Header
	// Times are taken relative to the forge's own clock.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	var wait time.Duration
	told := false
	for _, prefix := range []string{"X-RateLimit-", "RateLimit-"} {
		if reset, err := strconv.ParseInt(header.Get(prefix+"Reset"), 10, 64); err == nil && header.Get(prefix+"Remaining") == "0" {
			wait, told = time.Unix(reset, 0).Sub(now), true
		}
	}
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		wait, told = time.Duration(seconds)*time.Second, true
	} else if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		wait, told = at.Sub(now), true
	}
	limited := response.StatusCode == http.StatusTooManyRequests ||
		response.StatusCode == http.StatusForbidden && (told || bytes.Contains(body, []byte("rate limit")))
	if limited && !told {
		wait = time.Minute // What GitHub asks for when it names no time.
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if until := time.Now().Add(min(wait, time.Hour)); until.After(t.limitedUntil) {
		t.limitedUntil = until
	}
	return limited
}

func (t *transport) awaitLimit(ctx context.Context) error {
	t.mu.Lock()
	until := t.limitedUntil
	t.mu.Unlock()
	if time.Until(until) > longestWait {
		return fmt.Errorf("%s has set a rate limit until %s", t.origin.Host, until.UTC().Format(time.RFC3339))
	}
	return sleep(ctx, time.Until(until))
}

func jittered(d time.Duration) time.Duration { return d + rand.N(d/2+1) }

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return ctx.Err()
}
