package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/credmint/credmint/internal/cli/metrics"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/mint"
)

func showFleet(p *printer, report *mint.Report) {
	rows := []row{cells("FOLDER", "NAME", "STATUS", "CREDENTIALS", "NEXT DUE", "NOTE")}
	for _, install := range report.Installs {
		urgent := cmp.Or(install.MostUrgent(), &mint.Step{})
		status, note := describeInstall(install, urgent)
		rows = append(rows, cells(install.Folder, cmp.Or(install.Install.Name, "-"), status, strconv.Itoa(len(install.Credentials)), relativeDate(urgent.Due, install.Time), note))
	}
	p.table(rows)
}

func describeInstall(install mint.InstallStatus, urgent *mint.Step) (status, note string) {
	rotating := lists.Filter(install.Credentials, func(s *mint.Step) bool { return !s.RotatingSince.IsZero() })
	pending := lists.Filter(install.Credentials, func(s *mint.Step) bool { return notKept(s) && s.Action != mint.Orphan })
	expired := lists.Filter(install.Credentials, func(s *mint.Step) bool { return !s.Expires.IsZero() && !s.Expires.After(install.Time) })
	undelivered := lists.Filter(install.Cluster, notKept)
	switch {
	case install.Error != "":
		return "error", "it could not be read"
	case install.HasExpired():
		return "expired", summarize(expired)
	case install.Attention && len(install.Warnings) > 0:
		return "attention", andMore(install.Warnings[0].Message, len(install.Warnings)-1)
	case len(undelivered) > 0:
		return "undelivered", summarize(undelivered)
	case !urgent.WaitingSince.IsZero():
		return "waiting", summarize([]*mint.Step{urgent})
	case len(pending) > 0:
		return "due", summarize(pending)
	case install.Attention:
		return "due", summarize([]*mint.Step{urgent})
	case len(rotating) > 0:
		return "rotating", summarize(rotating)
	}
	return "ok", ""
}

// summarize describes the step that is due first, and counts the others.
func summarize(steps []*mint.Step) string {
	first := slices.MinFunc(steps, func(a, b *mint.Step) int { return a.Due.Compare(b.Due) })
	return andMore(first.Name+": "+first.Detail, len(steps)-1)
}

func andMore(first string, others int) string {
	if others == 0 {
		return first
	}
	return fmt.Sprintf("%s; and %d more", first, others)
}

// printMetrics turns an install that cannot be read into a metric and a warning, so that the other metrics are still collected.
func (v *invocation) printMetrics(ctx context.Context, o mint.Options, within time.Duration, folders []string) (*mint.Report, error) {
	var installs []mint.InstallStatus
	var report *mint.Report
	var err error
	if len(folders) > 0 {
		report, err = mint.FleetStatus(ctx, o, within, folders...)
		installs = report.Installs
	} else {
		report, err = mint.StatusContext(ctx, o, within)
		installs = []mint.InstallStatus{{Folder: cmp.Or(o.StateDir, o.OutputDir, "."), Report: report}}
		if err != nil {
			installs[0].Error = err.Error()
		}
	}
	quiet := mint.NewReport()
	quiet.Warnings = problemsOf(err)
	interrupted := context.Cause(ctx)
	err = metrics.Write(v.console.stdout, installs, cmp.Or(report.Time, time.Now()))
	return quiet, cmp.Or(interrupted, err)
}
