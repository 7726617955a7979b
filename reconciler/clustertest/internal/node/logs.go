package node

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"
)

// logServer answers the one kubelet request that pods/log needs.
func (n *Node) logServer() *http.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", n.serveLog)
	// A killed API server breaks handshakes off, which is no news.
	return &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
}

func (n *Node) serveLog(w http.ResponseWriter, r *http.Request) {
	c := n.findContainer(r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container"))
	if c == nil {
		http.Error(w, "no such container on this node", http.StatusNotFound)
		return
	}
	query := r.URL.Query()
	attempt, err := c.loggedAttempt(query.Get("previous") == "true")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	file, err := os.Open(c.logFile(attempt))
	if errors.Is(err, fs.ErrNotExist) {
		return // A container without a process says nothing.
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer file.Close()

	if lines, err := strconv.Atoi(query.Get("tailLines")); err == nil {
		if err := seekTail(file, lines); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
	rest := &io.LimitedReader{R: file, N: math.MaxInt64}
	if limit, err := strconv.ParseInt(query.Get("limitBytes"), 10, 64); err == nil {
		rest.N = limit
	}
	w.Header().Set("Content-Type", "text/plain")
	for {
		status := c.snapshot()
		more := query.Get("follow") == "true" && status.State.Running != nil && status.RestartCount == attempt
		if _, err := io.Copy(w, rest); err != nil || !more || rest.N == 0 {
			return
		}
		if http.NewResponseController(w).Flush() != nil || !sleep(r.Context(), probeInterval) {
			return
		}
	}
}

func (n *Node) findContainer(namespace, pod, name string) *container {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, p := range n.pods {
		if p.object.Namespace != namespace || p.object.Name != pod {
			continue
		}
		for _, c := range slices.Concat(p.init, p.main) {
			if c.spec.Name == name {
				return c
			}
		}
	}
	return nil
}

// loggedAttempt picks the run whose output is asked for.
func (c *container) loggedAttempt(previous bool) (int32, error) {
	status := c.snapshot()
	switch waiting := status.State.Waiting; {
	case waiting != nil && status.ContainerID == "":
		return 0, fmt.Errorf("container %q in pod %q is waiting to start: %s", c.spec.Name, c.pod.object.Name, waiting.Reason)
	case waiting != nil || !previous:
		return status.RestartCount, nil
	case status.RestartCount == 0:
		return 0, fmt.Errorf("previous terminated container %q in pod %q not found", c.spec.Name, c.pod.object.Name)
	}
	return status.RestartCount - 1, nil
}

// seekTail moves to the start of the file's last n lines.
func seekTail(file io.ReadSeeker, n int) error {
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	start := len(data)
	for ; n > 0 && start > 0; n-- {
		start = bytes.LastIndexByte(data[:start-1], '\n') + 1
	}
	_, err = file.Seek(int64(start), io.SeekStart)
	return err
}
