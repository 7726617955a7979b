package demo

import (
	"fmt"
	"net/http"
	"sync"
)

// slowVersion of the gateway gets slower with each measurement, except in dev, which has no traffic.
const slowVersion = "2.3.0"

// latencies stands in for a monitoring system, with made-up figures.
func latencies() http.Handler {
	var mu sync.Mutex
	asked := map[string]int{}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		n, query := asked[r.URL.RawQuery], r.URL.Query()
		asked[r.URL.RawQuery]++
		milliseconds := 180 + n*n*7%23
		if query.Get("version") == slowVersion && query.Get("cluster") != "dev" {
			milliseconds += 6 * n * n
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"p99": %d}`, milliseconds)
	})
}
