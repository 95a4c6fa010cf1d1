package mint

import (
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// warningDigest leaves out the file and line, which change with any edit above them.
func warningDigest(p manifests.Problem) string {
	return disk.Digest(p.Object + "\n" + p.Field + "\n" + p.Message)
}

func skipDigest(s Skipped) string { return disk.Digest(s.Object + "\n" + s.Reason) }

// warned lists the digests of the run's warnings and skipped requests, for its entry in the history.
func (r *result) warned(s *session) []string {
	return lists.Distinct(slices.Concat(lists.Map(r.allWarnings(s), warningDigest), lists.Map(r.skipped, skipDigest)))
}

// markRepeats marks the warnings and skipped requests that an earlier run has reported.
func (r *result) markRepeats(report *Report) {
	before := r.latest.History.Warned()
	for i, warning := range report.Warnings {
		report.Warnings[i].Repeated = before[warningDigest(warning)]
	}
	for i, skipped := range report.Skipped {
		report.Skipped[i].Repeated = before[skipDigest(skipped)]
	}
}
