package gitstate_test

import (
	"net/http"
	"testing"
	"time"

	"sluice.dev/sluice/gitstate"
	"sluice.dev/sluice/gitstate/status"
)

func TestAPollKeepsWhatIsNotFollowedForAWhile(t *testing.T) {
	w := newWorld(t)
	r, dev, prod := w.reader(), w.publisher("dev"), w.publisher("prod")
	runs := func(s *gitstate.Snapshot, cluster string) int {
		return s.Reports[cluster].Cluster.Stages[shopDev].Current().Release.Name.Number
	}
	// dev is of interest only while prod runs r3.
	follow := func(s *gitstate.Snapshot) []string {
		if runs(s, "prod") == 3 {
			return []string{"dev"}
		}
		return []string{"prod"}
	}
	poll := func(what string, wantDev, wantProd int, wantWhole bool) {
		t.Helper()
		s, whole, err := r.Poll(t.Context(), nil, follow)
		check(err)
		if runs(s, "dev") != wantDev || runs(s, "prod") != wantProd || whole != wantWhole {
			t.Fatalf("%s: dev runs r%d and prod r%d, whole: %t", what, runs(s, "dev"), runs(s, "prod"), whole)
		}
	}
	w.publish(dev, 1)
	w.publish(prod, 1)
	poll("at first", 1, 1, true)
	w.publish(dev, 2)
	w.publish(prod, 2)
	poll("following prod", 1, 2, false)
	w.publish(prod, 3)
	poll("on news that makes dev matter", 2, 3, true)

	w.publish(prod, 4)
	for range 19 {
		poll("following dev", 2, 3, false)
	}
	poll("the twentieth time", 2, 4, true)

	w.publish(dev, 3)
	w.server.SetDown(true)
	_, _, err := r.Poll(t.Context(), nil, follow)
	wantError(t, err, "HTTP 503")
	w.server.SetDown(false)
	poll("after an error", 3, 4, true)
}

func TestARateLimitKeepsReadersAndWritersAway(t *testing.T) {
	w := newWorld(t)
	r := w.reader()
	p := r.Publisher("dev", w.keys["dev"], 0)
	w.publish(p, 1)
	refuse := func(code int, retryAfter string) {
		w.once("git-receive-pack", func(out http.ResponseWriter, _ *http.Request, _ http.Handler) {
			out.Header().Set("Retry-After", retryAfter)
			out.WriteHeader(code)
		})
		wantError(t, errorOf(p.Publish(t.Context(), running(2), "")), http.StatusText(code))
	}
	start, pushes := time.Now(), w.server.Pushes()
	refuse(http.StatusServiceUnavailable, "1")
	for errorOf(p.Publish(t.Context(), running(2), "")) != nil && time.Since(start) < time.Minute {
		time.Sleep(20 * time.Millisecond)
	}
	equal(t, "waited", time.Since(start) >= time.Second, true)
	equal(t, "pushes", w.server.Pushes(), pushes+1)
	w.expect(r, status.Trusted, "r2")

	requests := w.server.Requests()
	refuse(http.StatusTooManyRequests, "3600")
	wantError(t, errorOf(r.Read(t.Context(), nil)), "HTTP 429 Too Many Requests, and is left alone until")
	wantError(t, errorOf(p.Publish(t.Context(), running(3), "")), "left alone")
	equal(t, "requests", w.server.Requests(), requests+1)
}
