package install

import (
	"maps"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// History is the runs of an install, oldest first. The zero value has none.
type History struct {
	Runs []*Run
	ids  map[string]bool
	// firstGeneration is that of the first run that gave Secrets a revision.
	firstGeneration int
}

// NewHistory indexes the runs.
func NewHistory(runs []*Run) History {
	h := History{Runs: runs, ids: map[string]bool{}}
	for _, run := range runs {
		h.ids[run.ID] = true
		if run.Generation > 0 && (h.firstGeneration == 0 || run.Generation < h.firstGeneration) {
			h.firstGeneration = run.Generation
		}
	}
	return h
}

// Has reports whether a run with this ID is in the log.
func (h History) Has(id string) bool { return h.ids[id] }

// IsUnknown reports whether a Secret with this mark comes from a run that the state has never heard of.
// The state is then an old copy, or a checkout that lacks another's commits. record may be nil.
func (h History) IsUnknown(mark manifests.Mark, record *Record) bool {
	if mark.Revision == "" {
		// It was written in format 1, which this state left at firstGeneration.
		return h.firstGeneration > 0 && mark.Generation >= h.firstGeneration
	}
	return !h.ids[mark.Revision] && (record == nil || record.Revision != mark.Revision)
}

// Outdated names the records that a run in the log has replaced or deleted. They were restored from an earlier copy.
func (h History) Outdated(records map[ID]*Record) (secrets []ID) {
	for _, run := range h.Runs {
		for _, event := range run.Events {
			if record := records[event.Credential]; record != nil && record.Generation > 0 && event.Replaced != nil && *event.Replaced == record.Revision {
				secrets = append(secrets, event.Credential)
			}
		}
	}
	slices.SortFunc(secrets, ID.Compare)
	return slices.Compact(secrets)
}

// LastTime is when the last run took place, by its own clock. It is zero if there was none.
func (h History) LastTime() time.Time {
	if len(h.Runs) == 0 {
		return time.Time{}
	}
	return h.Runs[len(h.Runs)-1].Time
}

// Origins holds where each request was last known to come from.
func (h History) Origins() map[string]Source {
	origins := map[string]Source{}
	for _, run := range h.Runs {
		maps.Copy(origins, run.Origins)
	}
	return origins
}

// MissingSources lists the sources that the last mint which changed anything was not given.
func (h History) MissingSources() []string {
	for _, run := range slices.Backward(h.Runs) {
		if run.MissingSources != nil {
			return *run.MissingSources
		}
	}
	return nil
}

// HasRotated reports whether any run has replaced a key or a certificate that it might have kept.
func (h History) HasRotated() bool {
	return slices.ContainsFunc(h.Runs, func(run *Run) bool {
		return slices.ContainsFunc(run.Events, func(e Event) bool {
			return len(e.KeysRevoked)+len(e.SerialsRevoked) > 0 || slices.Contains(e.Actions, "renew")
		})
	})
}

// Head is the ID of the last run that changed a record, or "".
func (h History) Head() string {
	for _, run := range slices.Backward(h.Runs) {
		if run.Generation > 0 {
			return run.ID
		}
	}
	return ""
}

// OutputFolders lists those that the runs have written Secrets to, relative to the state folder. The latest is last.
func (h History) OutputFolders() []string {
	return lists.Without(lists.Map(h.Runs, func(run *Run) string { return run.Output }), []string{""})
}

// Written holds the digests of the files that the runs have written.
func (h History) Written() map[string]bool {
	return lists.Set(slices.Concat(lists.Map(h.Runs, func(run *Run) []string { return run.Written })...))
}
