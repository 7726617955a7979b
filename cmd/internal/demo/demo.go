// Package demo takes releases through three local clusters and narrates it.
// It acts only as a user can: every command that it shows is what it runs.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/cmd/internal/child"
)

// demo is one run. Its first failure cancels ctx and makes every later step do nothing,
// so the story reads from top to bottom.
type demo struct {
	ctx  context.Context
	fail context.CancelCauseFunc

	out     io.Writer
	styled  bool
	started time.Time

	dir, repo, registry, metrics string
	services                     []service
	closers                      []func()
}

// service is a sluice process that runs until the end.
type service struct {
	name string
	*child.Process
}

// Run carries out a command line, without the program's name, and returns the exit status.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	cmd := &cobra.Command{
		Use:               "sluice-demo",
		Short:             "Promote releases across three local clusters",
		Long:              "Promotes releases across three local clusters. It needs git, etcd, kube-apiserver and\nkube-controller-manager on PATH, which `make demo` provides.",
		Args:              cobra.NoArgs,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	program := cmd.Flags().String("sluice", "sluice", "the `PROGRAM` to show")
	keep := cmd.Flags().Bool("keep", false, "add more pipelines and the dashboard, and run until interrupted")
	cmd.RunE = func(*cobra.Command, []string) error { return perform(ctx, stdout, *program, *keep) }
	cmd.AddCommand(pushCommand())
	cmd.SetArgs(append([]string{}, args...))
	cmd.SetOut(stdout)
	cmd.SetErr(stderr)
	if err := cmd.ExecuteContext(ctx); err != nil {
		_, _ = fmt.Fprintln(stderr, "sluice-demo:", err)
		return 1
	}
	return 0
}

func perform(ctx context.Context, out io.Writer, program string, keep bool) error {
	d := &demo{out: out, styled: takesStyles(out), started: time.Now()}
	d.ctx, d.fail = context.WithCancelCause(ctx)
	defer d.cleanUp()

	d.check(d.startServers(program))
	d.setUp()
	d.promoteGoodImage()
	d.stopBadImage()
	d.showAuditTrail()
	if keep {
		d.addPipelines()
		d.invite()
	} else {
		d.chapter("Every step happened. `make demo KEEP=1` leaves it running, with a dashboard.")
	}
	if d.failed() && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if keep {
		<-d.ctx.Done()
	}
	if !d.failed() || ctx.Err() != nil {
		return nil
	}
	return d.withLogs(context.Cause(d.ctx))
}

func (d *demo) failed() bool { return d.ctx.Err() != nil }

func (d *demo) check(err error) {
	if err != nil {
		d.fail(err)
	}
}

func (d *demo) withLogs(err error) error {
	for _, s := range d.services {
		err = fmt.Errorf("%w\n\nThe last lines from %s:\n%s", err, s.name, s.Tail(15))
	}
	return err
}

func (d *demo) cleanUp() {
	d.fail(nil)
	for _, release := range slices.Backward(d.closers) {
		release()
	}
	if d.dir == "" {
		return
	}
	if err := os.RemoveAll(d.dir); err != nil {
		d.print("\nStopped everything, but some files are left: %v\n", err)
		return
	}
	d.print("\nStopped everything and removed %s.\n", d.dir)
}
