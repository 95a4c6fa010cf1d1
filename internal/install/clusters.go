package install

import (
	"maps"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/lists"
)

// Cluster is one that the install has been delivered to.
type Cluster struct {
	ID string
	// Servers lists the URLs that it was reached at, the latest last.
	Servers []string
	// Seen holds the last observation of each object, by its kind and name.
	Seen map[string]Observation
	// NeverHadOld is that of its first [ClusterState], less the credentials that have been retired since.
	NeverHadOld []ID
}

// Server is the URL that it was last reached at.
func (c Cluster) Server() string { return c.Servers[len(c.Servers)-1] }

// String is "ID (URL)".
func (c Cluster) String() string { return c.ID + " (" + c.Server() + ")" }

// Clusters lists those that are not forgotten, by ID.
func (h History) Clusters() []Cluster {
	known := map[string]Cluster{}
	for _, run := range h.Runs {
		for _, id := range run.Forgot {
			delete(known, id)
		}
		if run.Cluster != nil {
			remember(known, run)
		}
		for id, cluster := range known {
			if len(cluster.NeverHadOld) > 0 {
				cluster.NeverHadOld = lists.Without(cluster.NeverHadOld, retiredBy(run))
				known[id] = cluster
			}
		}
	}
	return slices.SortedFunc(maps.Values(known), func(a, b Cluster) int { return strings.Compare(a.ID, b.ID) })
}

// retiredBy names the credentials of which a run has revoked a key or a certificate. A run that was killed may have revoked none.
func retiredBy(run *Run) (retired []ID) {
	for _, e := range run.Events {
		if !run.Unfinished && len(e.KeysRevoked)+len(e.SerialsRevoked) > 0 {
			retired = append(retired, e.Credential)
		}
	}
	return retired
}

func remember(known map[string]Cluster, run *Run) {
	seen := run.Cluster
	c, isKnown := known[seen.ID]
	if former, renamed := known[seen.Formerly]; renamed && !isKnown {
		c, isKnown = former, true
	}
	// A run that was killed may have delivered something without saying so.
	holdsAny := slices.ContainsFunc(slices.Collect(maps.Values(seen.Seen)), func(o Observation) bool { return o.UID != "" })
	if !isKnown && !run.Unfinished && !holdsAny {
		return
	}
	if c.Seen == nil {
		c.Seen = map[string]Observation{}
	}
	maps.Copy(c.Seen, seen.Seen)
	c.ID = seen.ID
	c.NeverHadOld = append(c.NeverHadOld, seen.NeverHadOld...)
	c.Servers = append(slices.DeleteFunc(c.Servers, func(url string) bool { return url == seen.Server }), seen.Server)
	delete(known, seen.Formerly)
	known[c.ID] = c
}

// HasForgotten reports whether the user has ever declared this cluster gone.
func (h History) HasForgotten(id string) bool {
	return slices.ContainsFunc(h.Runs, func(run *Run) bool { return slices.Contains(run.Forgot, id) })
}
