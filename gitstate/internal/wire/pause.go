package wire

import (
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// A rate limit that names no time starts with firstPause, and doubles up to longestGuess.
	firstPause, longestGuess = 5 * time.Second, 5 * time.Minute
	longestPause             = time.Hour
)

// pause keeps all of a repository's readers and writers away from a server that has asked for that.
type pause struct {
	mu    sync.Mutex
	until time.Time
	cause string
	// limited counts the replies in a row that were 429.
	limited int
}

// check fails at once during a pause. Callers have their own ways to try again, and must not hang for minutes.
func (p *pause) check(now time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Before(p.until) {
		return fmt.Errorf("the server answered %s, and is left alone until %s", p.cause, p.until.UTC().Format(time.RFC3339))
	}
	return nil
}

// note starts a pause if the reply calls for one.
func (p *pause) note(response *http.Response, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wait, told := retryAfter(response.Header, now)
	switch code := response.StatusCode; {
	case code == http.StatusTooManyRequests:
		if !told {
			wait = min(firstPause<<min(p.limited, 16), longestGuess)
		}
		p.limited++
	case code < http.StatusInternalServerError && code != http.StatusForbidden:
		p.limited = 0
		return
	}
	if until := now.Add(min(wait, longestPause)); until.After(p.until) {
		p.until, p.cause = until, statusText(response.StatusCode)
	}
}

// retryAfter takes a date relative to the server's own clock.
func retryAfter(header http.Header, now time.Time) (wait time.Duration, told bool) {
	if seconds, err := strconv.ParseUint(header.Get("Retry-After"), 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	at, err := http.ParseTime(header.Get("Retry-After"))
	if err != nil {
		return 0, false
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date
	}
	return at.Sub(now), true
}
