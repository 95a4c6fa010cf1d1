package requests

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Selectable is a list of namespaces, indexed so that a selector for each of
// thousands of teams need not look at every one.
type Selectable struct {
	all     []labels.Set
	byLabel map[label][]labels.Set
}

type label struct{ key, value string }

// NewSelectable indexes namespaces by their labels.
func NewSelectable(namespaces []corev1.Namespace) Selectable {
	s := Selectable{byLabel: map[label][]labels.Set{}}
	for _, namespace := range namespaces {
		// The API server adds this label to every namespace.
		set := labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name})
		s.all = append(s.all, set)
		for key, value := range set {
			s.byLabel[label{key, value}] = append(s.byLabel[label{key, value}], set)
		}
	}
	return s
}

// Matching lists the namespaces that a selector chooses.
func (s Selectable) Matching(selector string) (names []string) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil // It was checked when it was read.
	}
	candidates := s.all
	requirements, _ := parsed.Requirements()
	for _, requirement := range requirements {
		if value, exact := parsed.RequiresExactMatch(requirement.Key()); exact {
			if having := s.byLabel[label{requirement.Key(), value}]; len(having) < len(candidates) {
				candidates = having
			}
		}
	}
	for _, set := range candidates {
		if parsed.Matches(set) {
			names = append(names, set[corev1.LabelMetadataName])
		}
	}
	return names
}
