package sources

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"sluice.dev/sluice/gitstate/spec"
)

func TestAFaultReadsTheSameAtEveryPoll(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	answering := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(code)
			_, _ = fmt.Fprintf(w, `{"errors": [{"code": "UNKNOWN", "message": "request %d"}]}`, requests.Add(1))
		}
	}
	for message, handler := range map[string]http.HandlerFunc{
		"the server answered 500 Internal Server Error": answering(http.StatusInternalServerError),
		"access denied (403 Forbidden)":                 answering(http.StatusForbidden),
		"too many redirects": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/v2/" {
				http.Redirect(w, r, fmt.Sprint("/moved/", requests.Add(1)), http.StatusFound)
			}
		},
		"the connection failed": func(w http.ResponseWriter, _ *http.Request) {
			connection, _, err := http.NewResponseController(w).Hijack()
			check(err)
			_ = connection.(*net.TCPConn).SetLinger(0)
			connection.Close()
		},
	} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(handler)
			defer server.Close()
			p := pipelineOf(
				spec.Source{Name: "api", Image: server.Listener.Addr().String() + "/api"},
				spec.Source{Name: "redis", Chart: server.URL + "/redis"},
				spec.Source{Name: "policy", Git: server.URL + "/policy.git"},
			)
			f := newFinder(t, Options{})
			first, second := f.Discover(t.Context(), p), f.Discover(t.Context(), p)
			wantProblem(t, first, "api", message)
			if len(first.Problems) != 3 || first.Err().Error() != second.Err().Error() {
				t.Errorf("first:\n%v\nthen:\n%v", first.Err(), second.Err())
			}
		})
	}
}

func TestUnknownErrorsLoseWhatVaries(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"read tcp 127.0.0.1:51234->127.0.0.1:22: reset":  "read tcp 127.0.0.1:22: reset",
		"GET https://storage.test/a?signature=secret":    "GET https://storage.test/a",
		"expired: 2026-01-02T03:04:05Z":                  "expired",
		"request: 123e4567-e89b-12d3-a456-426614174000":  "request",
		"no token in bearer response:\n{\"secret\": 1}":  "no token in bearer response",
		"stream error: stream ID 7; INTERNAL_ERROR":      "the connection failed",
		"a server's\x1b[2Jwords stay text in a terminal": "a server's [2Jwords stay text in a terminal",
	} {
		if got := explain(errors.New(text)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
