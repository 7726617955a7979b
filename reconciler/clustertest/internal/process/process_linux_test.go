package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"
)

const parentVariable = "PROCESS_TEST_PARENT"

func TestChildDiesWithAKilledParent(t *testing.T) {
	if os.Getenv(parentVariable) != "" {
		beParent(t)
		return
	}
	// The pipe stays open for as long as the parent or its child lives.
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env, parent.ExtraFiles = append(os.Environ(), parentVariable+"=1"), []*os.File{writer}
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	_ = writer.Close()
	_ = reader.SetDeadline(time.Now().Add(time.Minute))
	var word string
	_, _ = fmt.Fscanln(reader, &word)
	_ = parent.Process.Kill()
	_ = parent.Wait()
	if _, err := io.ReadAll(reader); word != "started" || err != nil {
		t.Errorf("the child said %q, and waiting for its end gave %v", word, err)
	}
}

func beParent(t *testing.T) {
	cmd := exec.Command("sh", "-c", "echo started >&3; exec sleep 120")
	cmd.ExtraFiles = []*os.File{os.NewFile(3, "pipe")}
	child, err := Start(cmd, os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	child.ExitCode()
}

func TestChildOutlivesTheCallersThread(t *testing.T) {
	// Several, because the main thread is parked instead of ended.
	children := make(chan *Process)
	for range 4 {
		go func() {
			runtime.LockOSThread() // The thread ends with this goroutine.
			child, err := Start(exec.Command("sleep", "1"), os.DevNull)
			if err != nil {
				t.Error(err)
			}
			children <- child
		}()
	}
	for range 4 {
		if child := <-children; child != nil && child.ExitCode() != 0 {
			t.Errorf("exit code = %d, want 0", child.ExitCode())
		}
	}
}
