package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/gitstate"
)

// checkResult is the result of one of the doctor's checks.
type checkResult string

const (
	checkPassed  checkResult = "ok"
	checkWarned  checkResult = "warning"
	checkFailed  checkResult = "failed"
	checkSkipped checkResult = "skipped"
)

// finding is one check in the JSON of `sluice doctor`.
type finding struct {
	Check   string      `json:"check"`
	Cluster string      `json:"cluster,omitempty"`
	Result  checkResult `json:"result"`
	Message string      `json:"message"`
	Fix     string      `json:"fix,omitempty"`
}

type diagnosis struct {
	Healthy bool      `json:"healthy"`
	Checks  []finding `json:"checks"`
}

// doctor goes on after a failed check wherever the next can do without it.
type doctor struct {
	*app
	// snapshot is nil if the repository cannot be read.
	snapshot *gitstate.Snapshot
	findings []finding
}

// check records findings under one name.
type check struct {
	doctor        *doctor
	name, cluster string
}

func (d *doctor) check(name, cluster string) check { return check{d, name, cluster} }

func (c check) add(result checkResult, fix, format string, args ...any) {
	f := finding{Check: c.name, Cluster: c.cluster, Result: result, Message: fmt.Sprintf(format, args...), Fix: fix}
	if !slices.Contains(c.doctor.findings, f) {
		c.doctor.findings = append(c.doctor.findings, f)
	}
}

func (c check) pass(format string, args ...any)      { c.add(checkPassed, "", format, args...) }
func (c check) warn(fix, format string, args ...any) { c.add(checkWarned, fix, format, args...) }
func (c check) fail(fix, format string, args ...any) { c.add(checkFailed, fix, format, args...) }

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the set-up, and say how to mend what is wrong",
		Long: `Checks your access to Git and the forge, the definitions on the main branch, and each cluster's enrollment and reports.
With --kubeconfig or --context it also checks that cluster's install, key, Git Secret, RBAC and integrations against what its stages need.
For that it reads the controller's Secrets, and tries the Git Secret from this machine. It changes nothing.
It exits with 1 if a check fails.`,
		Example: `  sluice doctor
  sluice doctor --cluster prod --context prod-admin -o json`,
		Args: arguments(0, 0),
	}
	output, flags := outputFlag(cmd), cmd.Flags()
	cluster := flags.String("cluster", "", "check only the cluster of this `NAME` (default: the one that the kubeconfig leads to, or all)")
	var kube kubeFlags
	kube.bind(flags)
	flags.Lookup("kubeconfig").Usage = "look inside the cluster of this kubeconfig `FILE`"
	flags.Lookup("context").Usage = "look inside the cluster of the kubeconfig's context of this `NAME`"
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		var in *site
		if kube.kubeconfig != "" || kube.context != "" {
			if in, err = openSite(kube); err != nil {
				return err
			}
		} else if flags.Changed("namespace") {
			return errors.New("--namespace goes with --kubeconfig or --context")
		}
		d := &doctor{app: a}
		work := a.activity.begin("Checking the set-up", 0)
		err = d.examine(cmd.Context(), *cluster, in)
		if work.end(); err != nil {
			return err
		}
		return d.report(output.json())
	}
	return cmd
}

func (d *doctor) examine(ctx context.Context, cluster string, in *site) error {
	if _, err := d.open(ctx); err != nil {
		return err
	}
	if in != nil {
		if err := in.readInstall(ctx); cluster == "" && err == nil {
			cluster = in.flags["cluster"]
		}
	}
	d.checkGit(ctx, cluster)
	if d.snapshot != nil {
		d.checkDefinitions()
		clusters := []string{cluster}
		if cluster == "" {
			clusters = sortedKeys(d.snapshot.Definitions.Clusters)
		}
		for _, name := range clusters {
			d.checkReports(name, in == nil)
		}
	}
	if in == nil {
		d.check("install", cluster).add(checkSkipped, "", "give --kubeconfig or --context to look inside a cluster")
	} else {
		d.checkSite(ctx, cluster, in)
	}
	return context.Cause(ctx)
}

func (d *doctor) report(asJSON bool) error {
	tally := map[checkResult]int{}
	for _, f := range d.findings {
		tally[f.Result]++
	}
	if asJSON {
		if err := d.out.json(diagnosis{Healthy: tally[checkFailed] == 0, Checks: d.findings}); err != nil {
			return err
		}
	} else {
		colours := map[checkResult]string{checkPassed: green, checkWarned: yellow, checkFailed: red}
		for _, f := range d.findings {
			d.out.raw(d.out.paint(colours[f.Result], fmt.Sprintf("%-9s", f.Result)))
			d.out.line("%s: %s", joinText(" of ", f.Check, f.Cluster), f.Message)
			if f.Fix != "" {
				d.out.line("%sfix: %s", strings.Repeat(" ", 9), f.Fix)
			}
		}
		d.out.line("%s, %s.", count(tally[checkFailed], "failure"), count(tally[checkWarned], "warning"))
	}
	if tally[checkFailed] > 0 {
		return errNegative
	}
	return nil
}
