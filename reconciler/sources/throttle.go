package sources

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// maxWait is the longest pause that a caller sits out. Longer ones fail at once, to free the caller.
	maxWait = 5 * time.Second
	// maxPause keeps one absurd Retry-After from silencing a registry for good.
	maxPause = time.Hour
	// maxGuess is the longest pause when the server names none.
	maxGuess = 5 * time.Minute
)

// throttle paces the requests to one host, and pauses them all when it asks for that.
type throttle struct {
	host    string
	limiter *rate.Limiter

	mu     sync.Mutex
	until  time.Time
	reason error
	guess  time.Duration
}

func newThrottle(host string, perSecond float64) *throttle {
	return &throttle{host: host, limiter: rate.NewLimiter(rate.Limit(perSecond), max(1, int(4*perSecond)))}
}

// wait returns when a request may go out.
func (t *throttle) wait(ctx context.Context) error {
	for turn := false; ; turn = true {
		t.mu.Lock()
		pause, reason := time.Until(t.until), t.reason
		t.mu.Unlock()
		switch {
		case pause > maxWait:
			return reason
		case pause > 0:
			if err := sleep(ctx, pause); err != nil {
				return err
			}
		case turn:
			return nil
		}
		// A pause may begin while this waits for its turn, hence the loop.
		if err := t.limiter.Wait(ctx); err != nil {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return plainf("too many requests are waiting for %s; poll its sources less often", t.host)
		}
	}
}

// observe starts a pause and returns its reason, if the response asks for one.
func (t *throttle) observe(response *http.Response) error {
	now := time.Now()
	pause, named := retryAfter(response.Header.Get("Retry-After"), now)
	limited := response.StatusCode == http.StatusTooManyRequests || named && response.StatusCode == http.StatusServiceUnavailable

	t.mu.Lock()
	defer t.mu.Unlock()
	if !limited {
		// A registry may limit only some requests, so one success is not the end of it.
		if now.Sub(t.until) > maxGuess {
			t.guess = 0
		}
		return nil
	}
	if !named {
		if now.After(t.until) {
			t.guess = min(max(2*t.guess, time.Second), maxGuess)
		}
		pause = t.guess
	}
	if until := now.Add(pause); until.After(t.until) {
		t.until, t.reason = until, plainf("%s is limiting requests", t.host)
		if named && pause > maxWait {
			shown := until.Add(time.Minute - 1).Truncate(time.Minute).UTC()
			t.reason = plainf("%s is limiting requests until %s", t.host, shown.Format(time.RFC3339))
		}
	}
	return t.reason
}

func retryAfter(header string, now time.Time) (time.Duration, bool) {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxPause), true
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(max(at.Sub(now), 0), maxPause), true
	}
	return 0, false
}
