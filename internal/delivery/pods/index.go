package pods

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
)

// index finds the few Secrets of a namespace that a pod may read, so that no pod is compared with all of them.
type index struct {
	byName map[string][]*Readers
	// unnamed lists those that a known program reads through the API, or from its operator's copy.
	unnamed []*Readers
}

func indexOf(all []*Readers) index {
	x := index{byName: map[string][]*Readers{}}
	for _, r := range all {
		if len(known.ManualRestarts(r.Ref)) > 0 || copyOf(r.Secret).Copy != "" {
			x.unnamed = append(x.unnamed, r)
		} else {
			x.byName[r.Name] = append(x.byName[r.Name], r)
		}
	}
	return x
}

func (x index) candidates(pod corev1.PodSpec) []*Readers {
	found, seen := slices.Clone(x.unnamed), map[string]bool{}
	for _, use := range slices.Concat(known.UsesOf(install.SecretKind, pod), known.UsesOf(install.ConfigMapKind, pod)) {
		if !seen[use.Name] {
			seen[use.Name] = true
			found = append(found, x.byName[use.Name]...)
		}
	}
	return found
}
