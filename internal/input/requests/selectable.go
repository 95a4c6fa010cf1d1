package requests

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	operators "k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/credmint/credmint/internal/lists"
)

// Selectable is a list of namespaces, indexed so that a selector for each of
// thousands of teams need not look at every one.
type Selectable struct {
	all     []labels.Set
	byKey   map[string][]labels.Set
	byLabel map[label][]labels.Set
}

type label struct{ key, value string }

// NewSelectable indexes namespaces by their labels.
func NewSelectable(namespaces []corev1.Namespace) Selectable {
	s := Selectable{byKey: map[string][]labels.Set{}, byLabel: map[label][]labels.Set{}}
	for _, namespace := range namespaces {
		// The API server adds this label to every namespace.
		set := labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name})
		s.all = append(s.all, set)
		for key, value := range set {
			s.byKey[key] = append(s.byKey[key], set)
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
	fewest := [][]labels.Set{s.all}
	requirements, _ := parsed.Requirements()
	for _, requirement := range requirements {
		if lists := s.candidates(requirement); total(lists) < total(fewest) {
			fewest = lists
		}
	}
	for _, set := range slices.Concat(fewest...) {
		if parsed.Matches(set) {
			names = append(names, set[corev1.LabelMetadataName])
		}
	}
	return names
}

// candidates returns lists that, between them, hold once each namespace that meets the requirement.
func (s Selectable) candidates(r labels.Requirement) (lists [][]labels.Set) {
	switch r.Operator() {
	case operators.Exists:
		return [][]labels.Set{s.byKey[r.Key()]}
	case operators.Equals, operators.DoubleEquals, operators.In:
		for _, value := range r.Values().List() {
			lists = append(lists, s.byLabel[label{r.Key(), value}])
		}
		return lists
	default:
		return [][]labels.Set{s.all}
	}
}

func total(lists [][]labels.Set) (n int) {
	for _, list := range lists {
		n += len(list)
	}
	return n
}

// EveryNamespace is a selector that they all match.
const EveryNamespace = corev1.LabelMetadataName

// ForBundle is Matching, and also chooses among namespaces whose labels are not known, if the selector goes by names alone.
func (s Selectable) ForBundle(selector string, presumed []string) []string {
	names := s.Matching(selector)
	requirements, _ := labels.ParseToRequirements(selector) // It was checked when it was read.
	if !slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() != corev1.LabelMetadataName }) {
		names = append(names, lists.Filter(presumed, func(name string) bool {
			return labels.NewSelector().Add(requirements...).Matches(labels.Set{corev1.LabelMetadataName: name})
		})...)
	}
	return lists.Distinct(names)
}

// PresumedNamespaces lists those that a request's Secret goes in, or that a Bundle selects by name.
func (s *Set) PresumedNamespaces() []string {
	names := sets.New[string]()
	for _, r := range s.Requests {
		if r.Trust == nil || r.Trust.Bundle == nil {
			if !r.Placement.Withheld {
				names.Insert(r.ID.Namespace)
			}
			continue
		}
		requirements, _ := labels.ParseToRequirements(r.Placement.Selector)
		for _, requirement := range requirements {
			if requirement.Key() == corev1.LabelMetadataName && requirement.Matches(labels.Set{requirement.Key(): cmp.Or(requirement.ValuesUnsorted()...)}) {
				names.Insert(requirement.ValuesUnsorted()...)
			}
		}
	}
	return sets.List(names)
}
