package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) sync() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Take the next safe step for each credential, on a schedule",
		Long: `sync takes the next safe step for each credential: it mints, renews, delivers,
restarts and retires. It never prunes, forces or prompts.

It exits 0 when all is settled or only needs time, and 3 when something needs a
person. Without --kubeconfig it uses kubectl's cluster or, in a pod, its own.`,
		Example: `  credmint sync --output-dir demo --kubeconfig kubeconfig --sandbox --dry-run
  credmint sync --output-dir demo -f examples/release --no-cluster`,
		PreRun: func(*cobra.Command, []string) { v.global.alwaysConnect = true },
	}
	f := cmd.Flags()
	input := v.registerRequests(f)
	schedule := mint.Schedule{Grace: mint.DefaultGrace}
	f.Var(durationValue{value: &schedule.Within}, "within", "also renew what falls due within this time, like 7d")
	f.Var(durationValue{value: &schedule.Grace}, "grace", "how long a delivered value stands before the old one is retired, or a rollover goes on")
	f.Lookup("grace").DefValue = words.Flag(mint.DefaultGrace)
	v.global.registerCluster(f, "to keep in step")
	v.global.registerAddCluster(f)
	v.global.registerActing(f)
	restartsByDefault(f)
	v.global.registerIssuing(f)
	var unsaid string
	show := func(p *printer, report *mint.Report) { showSync(p, report, unsaid) }
	return v.runs(cmd, show, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		in, err := input(ctx)
		if err != nil {
			return mint.NewReport(), err
		}
		report, err := mint.Sync(ctx, o, in, schedule)
		if err == nil && isIdle(report) && !report.Attention && !v.global.verbose && !v.global.json {
			unsaid = countRemarks(report)
			report.Skipped, report.Warnings, report.Next, report.Advice = nil, nil, nil, nil
		}
		return report, err
	})
}

// countRemarks is a sentence for the end of an idle run's one line, or "".
func countRemarks(report *mint.Report) string {
	var counts []string
	if n := len(lists.Filter(report.Skipped, func(s mint.Skipped) bool { return !s.OtherCloud })); n > 0 {
		counts = append(counts, words.Count(n, "skipped request"))
	}
	if n := len(report.Warnings); n > 0 {
		counts = append(counts, words.Count(n, "warning"))
	}
	if n := len(report.Next); n > 0 {
		counts = append(counts, words.Count(n, "next step"))
	}
	if len(counts) == 0 {
		return ""
	}
	return " --verbose lists " + words.List(counts) + "."
}

func showSync(p *printer, report *mint.Report, unsaid string) {
	switch waiting := report.Conditions; {
	case !isIdle(report) || report.Attention || p.verbose:
		showChanges(p, report)
	case len(waiting) > 0:
		p.line("Nothing to do yet: " + andMore(waiting[0].Subject+": "+waiting[0].Message, len(waiting)-1) + "." + unsaid)
	default:
		p.line("Nothing to do for " + words.Count(len(report.Credentials), "credential") + "." + unsaid)
	}
}
