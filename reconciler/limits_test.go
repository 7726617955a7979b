package reconciler_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sluice.dev/sluice/gitstate/status"
)

func TestInputPastALimitStopsOnlyItsOwnPipeline(t *testing.T) {
	w := newWorld(t, "dev", "staging")
	var many strings.Builder
	for i := range 10_001 {
		fmt.Fprintf(&many, "---\n%s", configMap(fmt.Sprint("c", i), ""))
	}
	w.commit(version("1"), pipeline("", autoDev),
		namedPipeline("large", "#"+strings.Repeat("x", 1<<20), autoDev),
		namedPipeline("many", "", autoDev), files{"many/a.yaml": many.String()},
		namedPipeline("loop", "", autoDev), files{"loop/a.yaml": configMap("loop", "") + "a: &a [*a]\n"},
		namedPipeline("late", "watcher: dev", "name: staging, clusters: [staging]", autoDev+", after: [staging]"), files{"late/a.yaml": configMap("late", "")})
	// Staging's status has a file that is too large for a reader.
	w.git("checkout", "--quiet", "--orphan", "dump")
	w.check(os.WriteFile(filepath.Join(w.repo.Clone, "dump"), make([]byte, 9<<20), 0o600))
	w.git("add", "dump")
	w.git("commit", "--quiet", "--message", "Dump")
	w.git("push", "--quiet", "origin", "HEAD:refs/heads/sluice/status/staging")

	w.run("dev")
	w.await("dev", "r1 Passed")
	w.awaitWaiting("many/dev", status.ReasonInvalid, "10001 objects, and the limit is 10000")
	w.awaitWaiting("loop/dev", status.ReasonInvalid, "loop/a.yaml:5: an anchor contains itself")
	s := w.snapshot()
	w.until("the problems", "large/pipeline.yaml: cannot read the file: the file is larger than the limit of 1 MiB", func() string { return fmt.Sprint(s.Definitions.Problems) })
	w.until("staging's report", "a file has more than 8 MiB", func() string { return s.Reports["staging"].Problem })

	w.commit(version("2"), files{"many/a.yaml": configMap("few", "")})
	w.await("dev", "r2 Passed")
	w.await("many/dev", "r2 Passed")
}
