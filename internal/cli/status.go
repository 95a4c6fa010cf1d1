package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [DIR...]",
		Short: "List each credential with its dates and next step",
		Long: `status lists each credential with its dates. It exits 3 when something is due,
or needs a person. It needs no API key or age identity.

Given the folders of several installs, it prints a line for each, the most
urgent first. With --verbose it also lists the grants of each API key.`,
		Example: `  credmint status --output-dir demo --within 30d
  credmint status demo --metrics`,
		Args: cobra.ArbitraryArgs, ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	var within time.Duration
	f := cmd.Flags()
	f.Var(durationValue{value: &within}, "within", "also count what falls due within this time, like 30d")
	metrics := f.Bool("metrics", false, "print Prometheus metrics, and exit 0 whatever they say")
	v.global.registerKeyMaxAge(f)
	v.global.registerKeys(f)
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

func date(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Format(time.DateOnly)
}

func relative(t, now time.Time) string {
	switch {
	case t.IsZero():
		return "-"
	case t.After(now):
		return "in " + words.Span(t.Sub(now))
	}
	return words.Span(t.Sub(now)) + " ago"
}

func showStatus(p *printer, report *mint.Report) {
	if len(report.Installs) > 0 {
		showFleet(p, report)
		return
	}
	rows := []row{cells(credentialHeading, "KIND", "ROTATED", "EXPIRES", "DUE", "STATUS")}
	for _, step := range report.Credentials {
		r := cells(step.Name, step.Kind, date(step.Issued), date(step.Expires), relative(step.Due, report.Time), statusOf(step, report))
		if p.verbose {
			r.grants = step.Permissions
		}
		rows = append(rows, r)
	}
	p.table(rows)
	p.notes(report)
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

// statusOf is one word, so that a credential fits on one line.
func statusOf(step *mint.Step, report *mint.Report) string {
	hasPassed := func(t time.Time) bool { return !t.IsZero() && !t.After(report.Time) }
	switch {
	case step.Action == mint.Orphan:
		return "unrequested"
	case hasPassed(step.Expires):
		return "expired"
	case step.Action == mint.Wait || !step.WaitingSince.IsZero():
		return "waiting"
	case step.Action != mint.Keep || hasPassed(step.Due):
		return "due"
	case !step.RotatingSince.IsZero() || step.Next != "":
		return "rotating"
	}
	return "ok"
}

// notes says once what the credentials that are not settled have in common.
func (p *printer) notes(report *mint.Report) {
	noted := lists.Filter(report.Credentials, func(step *mint.Step) bool {
		return step.Detail != "" && step.Action != mint.Orphan && (p.verbose || statusOf(step, report) != "ok")
	})
	byDetail := lists.Group(noted, func(step *mint.Step) string { return step.Detail })
	for _, step := range noted {
		if alike := byDetail[step.Detail]; alike[0] == step {
			p.line(words.List(lists.Map(alike, func(step *mint.Step) string { return step.Name })) + ": " + step.Detail)
		}
	}
}
