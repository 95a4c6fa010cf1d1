package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/mint"
)

func (v *invocation) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "List each credential with its age, expiry and next step",
		Long: `status reads only the state: it needs no network, API key or age identity.
It exits 3 when something is due, or a run was cut short. With --kubeconfig it
also exits 3 when that cluster lacks a current Secret.`,
		Example: `  credmint status --output-dir demo --within 30d`,
	}
	var within time.Duration
	cmd.Flags().Var(durationValue{value: &within}, "within", "also count what falls due within this time, like 30d")
	v.global.registerKeyMaxAge(cmd.Flags())
	v.global.registerCluster(cmd.Flags(), "to compare with the state")
	return v.runs(cmd, showStatus, func(ctx context.Context, o mint.Options) (*mint.Report, error) {
		return mint.StatusContext(ctx, o, within)
	})
}

func showStatus(p *printer, report *mint.Report) {
	now := report.Time
	when := func(t time.Time) string {
		switch {
		case t.IsZero():
			return "-"
		case t.After(now):
			return t.Format(time.DateOnly) + " (in " + words.Span(t.Sub(now)) + ")"
		}
		return t.Format(time.DateOnly) + " (" + words.Span(t.Sub(now)) + " ago)"
	}
	rows := [][]string{{"SECRET", "KIND", "AGE", "EXPIRES", "DUE", "NOTE"}}
	for _, step := range report.Credentials {
		age, note := "-", ""
		if !step.Issued.IsZero() {
			age = words.Span(now.Sub(step.Issued))
		}
		if step.Next != "" {
			note = step.Detail + "; next: " + step.Next
		} else if step.Action != mint.Keep || step.Due.IsZero() || !step.Due.After(now) {
			note = step.Detail
		}
		rows = append(rows, []string{step.Name, step.Kind, age, when(step.Expires), when(step.Due), note})
	}
	p.table(rows)
	for _, c := range report.KnownClusters {
		p.line("Delivered to cluster " + c.ID + " (" + c.Server + ").")
	}
	p.deliveries(report)
	if !report.Attention {
		p.line("Nothing is due.")
	}
}
