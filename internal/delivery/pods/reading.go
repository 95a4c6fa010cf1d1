// Package pods finds what uses a Secret in a running cluster: the pods that
// still have its earlier entries, how to restart them, and the objects that name it.
package pods

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

// Secret is one in the cluster, as its readers are compared with it.
type Secret struct {
	manifests.Ref
	// IsConfigMap is true of a trust Bundle's, which pods read in the same ways.
	IsConfigMap bool
	// Since is when its entries arrived, by the cluster's clock. Arriving means that new ones are about to.
	Since    time.Time
	Arriving bool
	// ResourceVersion is the one that it has in the cluster, by which an operator says what it has read.
	ResourceVersion string
	// Labels tell whether an operator watches it.
	Labels map[string]string
	// RestartAt is set until its readers have been restarted for its last change.
	RestartAt time.Time
	// Steady lists the entries that no rotation changes, such as a keystore's password.
	Steady []string
	// APIKey is the one that it holds, if any.
	APIKey []byte
}

// ID names it among objects of other kinds.
func (s Secret) ID() install.ObjectID {
	id := install.SecretID(s.Ref)
	if s.IsConfigMap {
		id.Kind = install.ConfigMapKind
	}
	return id
}

// Reading is what becomes of a new value in a running pod.
type Reading int

// The readings, from harmless to worst. From ReadOnce on, a pod cannot have seen a value that arrived after it started.
const (
	notRead Reading = iota
	Reloaded
	Mounted
	ReadOnce
	FromInit
	FromSubPath
	FromVariable
)

// String ends a sentence about a pod.
func (r Reading) String() string {
	return [...]string{"", "reloads it within minutes", "mounts it", "reads it only at start", "reads it in an init container", "mounts it by subPath", "has it in a variable"}[r]
}

// readingOf says how the pods of an owner read a Secret. counts tells whether a container is to be considered.
func readingOf(secret Secret, owner install.ObjectID, template corev1.PodTemplateSpec, counts func(container string) bool) (worst Reading) {
	if known.ReadsOnce(secret.Ref, owner.Kind, owner.Name) && counts("") {
		worst = ReadOnce
	}
	habit := known.ProgramIn(secret.Namespace, template.ObjectMeta).Habit
	for _, use := range known.UsesOf(secret.ID().Kind, template.Spec) {
		switch {
		case use.Way == known.AsLogin || slices.Contains(secret.Steady, use.Entry) || !counts(use.Container):
		case use.Name == secret.Name:
			worst = max(worst, readingBy(use.Way, habit))
		case use.Name == copyOf(secret).Copy:
			worst = max(worst, ReadOnce)
		}
	}
	return worst
}

func readingBy(way known.Way, habit known.Habit) Reading {
	switch {
	case way == known.AsVariable:
		return FromVariable
	case way == known.AsSubPath:
		return FromSubPath
	case way == known.AsInitFile:
		return FromInit
	case habit == known.KeepsOldFiles:
		return ReadOnce
	case habit == known.ReloadsFiles:
		return Reloaded
	}
	return Mounted
}

// copyOf returns the reader whose operator copies a Secret's key, or the zero Reader.
func copyOf(secret Secret) known.Reader {
	for _, reader := range known.ReadersOf(known.Delivered{Ref: secret.Ref}) {
		if reader.Copy != "" {
			return reader
		}
	}
	return known.Reader{}
}
