package assess

import (
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
)

// Break is a holder that works now, and may not after a step.
type Break struct {
	Holder
	// cluster is nil if the holder would fail even with the content that the state wants it to have.
	cluster *Cluster
	// cause is nil if the holder only lacks its own current content.
	cause *cause
}

// cause is a change of certificates or trust that breaks some holders. Their breaks share one.
type cause struct {
	credentials []install.ID
	// lostRoot is set if those credentials stop accepting the holders' certificates. Otherwise the holders refuse the new ones.
	lostRoot string
}

// Breaks is all that a step would break.
type Breaks []Break

// Credentials returns the set of credentials whose holders would break.
func (b Breaks) Credentials() map[install.ID]bool {
	return lists.Set(lists.Map(b, func(one Break) install.ID { return one.Credential }))
}

// causes lists each cause once.
func (b Breaks) causes() (all []*cause) {
	seen := map[*cause]bool{}
	for _, one := range b {
		if one.cause != nil && !seen[one.cause] {
			seen[one.cause] = true
			all = append(all, one.cause)
		}
	}
	return all
}

// Hold adds to a hold what would avoid these breaks, and reports whether it has added anything.
// It keeps roots only once it has no certificate left to stage, since a staged certificate keeps its old root anyway.
func (b Breaks) Hold(hold *pki.Hold) (grew bool) {
	if hold.Staged == nil {
		*hold = pki.Hold{Staged: map[install.ID]bool{}, Roots: map[install.ID][]string{}}
	}
	causes := b.causes()
	for _, c := range causes {
		for _, id := range c.credentials {
			if c.lostRoot == "" && !hold.Staged[id] {
				hold.Staged[id] = true
				grew = true
			}
		}
	}
	if grew {
		return true
	}
	for _, c := range causes {
		for _, id := range c.credentials {
			if c.lostRoot != "" && !slices.Contains(hold.Roots[id], c.lostRoot) {
				hold.Roots[id] = append(hold.Roots[id], c.lostRoot)
				grew = true
			}
		}
	}
	return grew
}
