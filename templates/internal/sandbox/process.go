package sandbox

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"time"
)

// startTimeout is generous, because starting is not the job's fault and a busy machine is slow.
const startTimeout = 2 * time.Minute

// process is the parent's end of one worker.
type process struct {
	command *exec.Cmd
	jobs    *gob.Encoder
	results *gob.Decoder
	stderr  firstBytes
	stopped sync.Once
	// expiry stops the worker while it is idle.
	expiry *time.Timer
}

func start(ctx context.Context, memory int64) (*process, error) {
	if !served.Load() {
		return nil, errors.New("this program cannot render: its main or TestMain must first call templates.ServeIfWorker")
	}
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("finding this program, to start a render process: %w", err)
	}
	folder, err := os.MkdirTemp("", "sluice-render-")
	if err != nil {
		return nil, fmt.Errorf("making a folder for a render process (set TMPDIR to a writable one): %w", err)
	}
	// Removed at once where the system allows, so that a killed parent leaves nothing behind.
	defer func() { _ = os.Remove(folder) }()

	p := &process{command: exec.Command(program)}
	p.command.Dir = folder
	p.command.Env = []string{fmt.Sprintf("%s=%d", marker, memory)}
	p.command.Stderr = &p.stderr
	stdin, inErr := p.command.StdinPipe()
	stdout, outErr := p.command.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = p.command.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting a render process: %w", err)
	}
	p.jobs, p.results = gob.NewEncoder(stdin), gob.NewDecoder(stdout)

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var greeting string
	if err := p.talk(ctx, func() error { return p.results.Decode(&greeting) }); err != nil {
		return nil, fmt.Errorf("starting a render process: %w", err)
	}
	return p, nil
}

// talk runs an exchange with the worker. After an error the worker is gone.
func (p *process) talk(ctx context.Context, exchange func() error) error {
	disarm := context.AfterFunc(ctx, p.stop)
	err := exchange()
	if disarm() && err == nil {
		return nil
	}
	p.stop()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	switch code := p.command.ProcessState.ExitCode(); {
	case code == exitMemory || outOfMemory.Match(p.stderr):
		return ErrMemory
	case code == exitFatal:
		return ErrGaveUp
	}
	// What it printed is left out, since it may quote a Secret.
	return fmt.Errorf("%w (%s)", errDied, p.command.ProcessState)
}

var outOfMemory = regexp.MustCompile(`(?m)^fatal error: .*(out of memory|cannot allocate memory|stack overflow)`)

func (p *process) stop() {
	p.stopped.Do(func() {
		_ = p.command.Process.Kill()
		_ = p.command.Wait()
		_ = os.Remove(p.command.Dir)
	})
}

// firstBytes keeps the start of what a worker prints, which is where the runtime names a fatal error.
type firstBytes []byte

func (b *firstBytes) Write(data []byte) (int, error) {
	*b = append(*b, data[:min(len(data), 16<<10-len(*b))]...)
	return len(data), nil
}
