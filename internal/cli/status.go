package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [DIR...]",
		Short: "List each credential with its dates and next step",
		Long: `status reads only the state: it needs no API key or age identity.
It shows the release, when each credential was last rotated, and what waits for a
prune. With --verbose or --json it also lists the roles of each API key.

It exits 3 when something is due, or needs a person. With --kubeconfig it also
exits 3 when that cluster lacks a current Secret, or a pod will never see one.

Given the output or state folders of several installs, it prints a line for each,
the most urgent first. If one cannot be read, it lists the others and exits 1.`,
		Example: `  credmint status --output-dir demo --within 30d
  credmint status demo --metrics`,
		Args: cobra.ArbitraryArgs, ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	var within time.Duration
	f := cmd.Flags()
	f.Var(durationValue{value: &within}, "within", "also count what falls due within this time, like 30d")
	metrics := f.Bool("metrics", false, "print Prometheus metrics, and exit 0 whatever they say")
	v.global.registerKeyMaxAge(f)
	v.global.registerCluster(f, "to compare with the state")
	show := func(p *printer, report *mint.Report) {
		if !*metrics {
			showStatus(p, report)
		}
	}
	return v.runs(cmd, show, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		hasFolderFlag := f.Changed("output-dir") || f.Changed("state-dir")
		switch folders := f.Args(); {
		case len(folders) > 0 && hasFolderFlag || slices.Contains(folders, ""):
			return mint.NewReport(), problem.Usage("a folder argument cannot be empty, or go with --output-dir or --state-dir", "name each install's folder as an argument")
		case *metrics && v.global.json:
			return mint.NewReport(), problem.Usage("--metrics and --json both want standard output", "drop one of the two")
		case *metrics:
			return v.printMetrics(ctx, o, within, folders)
		case len(folders) > 0:
			return mint.FleetStatus(ctx, o, within, folders...)
		}
		return mint.StatusContext(ctx, o, within)
	})
}

func relativeDate(t, now time.Time) string {
	switch {
	case t.IsZero():
		return "-"
	case t.After(now):
		return t.Format(time.DateOnly) + " (in " + words.Span(t.Sub(now)) + ")"
	}
	return t.Format(time.DateOnly) + " (" + words.Span(t.Sub(now)) + " ago)"
}

func showStatus(p *printer, report *mint.Report) {
	if len(report.Installs) > 0 {
		showFleet(p, report)
		return
	}
	now := report.Time
	rows := []row{cells(credentialHeading, "KIND", "ROTATED", "EXPIRES", "DUE", "NOTE")}
	for _, step := range report.Credentials {
		note := ""
		if step.Next != "" {
			note = step.Detail + "; next: " + step.Next
		} else if step.Action != mint.Keep || step.Due.IsZero() || !step.Due.After(now) {
			note = step.Detail
		}
		rows = append(rows, cells(step.Name, step.Kind, relativeDate(step.Issued, now), relativeDate(step.Expires, now), relativeDate(step.Due, now), note))
	}
	p.table(rows)
	if p.verbose {
		p.grants(report.Credentials)
	}
	p.steps("TO BE PRUNED", report.PendingPrune)
	p.release(report.Install)
	for _, c := range report.KnownClusters {
		p.line("Delivered to cluster " + c.ID + " (" + c.Server + ").")
	}
	p.deliveries(report)
	if !report.Attention {
		p.line("Nothing is due.")
	}
}

func (p *printer) grants(credentials []*mint.Step) {
	rows := []row{cells(credentialHeading, "ROLES")}
	for _, step := range credentials {
		for _, permission := range step.Permissions {
			rows = append(rows, cells(step.Name, permission.String()+changeNotes[permission.Change]))
		}
	}
	p.table(rows)
}
