package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/cli/metrics"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/mint"
)

func showFleet(p *printer, report *mint.Report) {
	rows := []row{cells("FOLDER", "NAME", "STATUS", "CREDENTIALS", "NEXT DUE", "NOTE")}
	for _, install := range report.Installs {
		urgent := cmp.Or(install.MostUrgent(), &mint.Step{})
		status, note := describeInstall(install)
		rows = append(rows, cells(install.Folder, cmp.Or(install.Install.Name, "-"), status, strconv.Itoa(len(install.Credentials)), relative(urgent.Due, install.Time), note))
	}
	p.table(rows)
}

// statusWords names an install after the first of its conditions that has a row.
var statusWords = []struct {
	word    string
	applies func(mint.Condition) bool
}{
	{"attention", func(c mint.Condition) bool {
		return c.Needs == assess.Person && c.Reason != assess.WaitsForSigner && c.Reason != assess.Due && c.Reason != assess.Undelivered
	}},
	{"undelivered", func(c mint.Condition) bool { return c.Reason == assess.Undelivered }},
	{"waiting", func(c mint.Condition) bool { return c.Reason == assess.WaitsForSigner }},
	{"due", func(c mint.Condition) bool { return c.Reason == assess.Due }},
	{"rotating", func(c mint.Condition) bool { return c.Reason == assess.Rotating }},
	{"rotating", func(mint.Condition) bool { return true }},
}

func describeInstall(install mint.InstallStatus) (status, note string) {
	expired := lists.Filter(install.Credentials, func(s *mint.Step) bool { return !s.Expires.IsZero() && !s.Expires.After(install.Time) })
	switch {
	case install.Error != "":
		return "error", "it could not be read"
	case len(expired) > 0:
		return "expired", andMore(expired[0].Name+": "+expired[0].Detail, len(expired)-1)
	}
	for _, row := range statusWords {
		if found := lists.Filter(install.Conditions, row.applies); len(found) > 0 {
			return row.word, andMore(strings.TrimPrefix(found[0].Subject+": "+found[0].Message, ": "), len(found)-1)
		}
	}
	return "ok", ""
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
	quiet.Warnings = problem.ListOf(err)
	interrupted := context.Cause(ctx)
	err = metrics.Write(v.console.stdout, installs, cmp.Or(report.Time, time.Now()))
	return quiet, cmp.Or(interrupted, err)
}
