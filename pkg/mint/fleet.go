package mint

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install/store/s3"
	"github.com/credmint/credmint/pkg/manifests"
)

// InstallStatus is one install in the report of [FleetStatus].
type InstallStatus struct {
	// Folder is as it was given.
	Folder string `json:"folder"`
	// Error says why the install, or its cluster, could not be read.
	Error string `json:"error,omitempty"`
	*Report
}

// MostUrgent is the credential that has waited or is due the earliest, or nil if none has such a date.
func (s InstallStatus) MostUrgent() *Step {
	dated := slices.DeleteFunc(slices.Clone(s.Credentials), func(step *Step) bool { return step.actBy().IsZero() })
	if len(dated) == 0 {
		return nil
	}
	return slices.MinFunc(dated, func(a, b *Step) int { return a.actBy().Compare(b.actBy()) })
}

func (s *Step) actBy() time.Time { return cmp.Or(s.WaitingSince, s.Due) }

// HasExpired reports whether any certificate has.
func (s InstallStatus) HasExpired() bool {
	return slices.ContainsFunc(s.Credentials, func(step *Step) bool { return !step.Expires.IsZero() && !step.Expires.After(s.Time) })
}

// urgency is lower for an install that needs a person sooner.
func (s InstallStatus) urgency() int {
	switch {
	case s.Error != "":
		return 0
	case s.HasExpired():
		return 1
	case s.Attention:
		return 2
	}
	return 3
}

// actBy is the date of the most urgent credential, or the far future if there is none.
func (s InstallStatus) actBy() time.Time {
	if step := s.MostUrgent(); step != nil {
		return step.actBy()
	}
	return time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
}

func (s InstallStatus) compare(other InstallStatus) int {
	return cmp.Or(s.urgency()-other.urgency(), s.actBy().Compare(other.actBy()))
}

// FleetStatus is [StatusContext] for several installs, each named by its output or state folder, or its s3:// URL. It lists them in
// Report.Installs, the most urgent first. One that cannot be read is listed too, and is part of the error.
func FleetStatus(ctx context.Context, o Options, within time.Duration, folders ...string) (*Report, error) {
	report, seen := NewReport(), map[string]bool{}
	var errs []error
	for _, folder := range folders {
		o.OutputDir = folder
		o.StateDir = filepath.Join(folder, defaultStateFolder)
		if s3.IsURL(folder) || disk.Exists(filepath.Join(folder, "install.json")) {
			o.OutputDir, o.StateDir = "", folder
		}
		if state := manifests.RealPath(o.StateDir); !seen[state] {
			seen[state] = true
			status, err := StatusContext(ctx, o, within)
			install := InstallStatus{Folder: folder, Report: status}
			if err != nil {
				install.Error = err.Error()
				errs = append(errs, &Refusal{Message: folder + ": " + install.Error})
			}
			report.Installs = append(report.Installs, install)
			report.Time = cmp.Or(report.Time, status.Time)
			report.Attention = report.Attention || status.Attention
		}
	}
	slices.SortStableFunc(report.Installs, InstallStatus.compare)
	for _, install := range report.Installs {
		for _, warning := range install.Warnings {
			warning.File = install.Folder
			report.Warnings = append(report.Warnings, warning)
		}
	}
	return report, errors.Join(errs...)
}
