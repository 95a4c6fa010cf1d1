package requests

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	labelop "k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// Selects reports whether any request or binding chooses namespaces by label.
func (s *Set) Selects() bool {
	for _, r := range s.Requests {
		if r.Placement.Selector != "" {
			return true
		}
	}
	return slices.ContainsFunc(s.Rules.Bindings, func(b install.Binding) bool { return b.Selector != nil })
}

// addNamespaces joins the definitions of a namespace, as applying them all would.
func (s *Set) addNamespaces(in *index, create bool) {
	if !s.Selects() && !create {
		return
	}
	joined := map[string]*corev1.Namespace{}
	for _, o := range in.all("", "Namespace") {
		c := s.checker(o)
		metadata, problems := manifests.Decode[metav1.ObjectMeta](o, "metadata")
		c.add(problems...)
		c.namespace("metadata.name", o.Name)
		if c.failed || metadata.DeletionTimestamp != nil {
			continue
		}
		if joined[o.Name] == nil {
			joined[o.Name] = &corev1.Namespace{
				ObjectMeta: metav1.ObjectMeta{Name: o.Name, Labels: map[string]string{}, Annotations: map[string]string{}},
			}
		}
		for key, value := range metadata.Labels {
			if other, set := joined[o.Name].Labels[key]; set && other != value {
				c.fail("metadata.labels["+key+"]", fmt.Sprintf("is %q here and %q in another definition", value, other), "keep one of the two")
			}
		}
		maps.Copy(joined[o.Name].Labels, metadata.Labels)
		maps.Copy(joined[o.Name].Annotations, portable(metadata.Annotations))
	}
	for _, name := range sortedKeys(joined) {
		s.Namespaces = append(s.Namespaces, *joined[name])
	}
	if create {
		s.Rules.InputNamespaces = s.Namespaces
	}
	s.checkCopies(in)
}

// checkCopies refuses a copy that would take the place of one of the input's own Secrets.
func (s *Set) checkCopies(in *index) {
	namespaces := NewSelectable(s.Namespaces)
	for _, r := range s.Sorted() {
		if r.Placement.Selector == "" || r.Placement.Withheld || r.ID.Kind() == install.ConfigMapKind {
			continue
		}
		for _, namespace := range namespaces.Matching(r.Placement.Selector) {
			// A clash between two requests is found when the copies are placed.
			id := install.ID{Namespace: namespace, Name: r.ID.Name}
			if o, _ := in.secret(id.Ref()); o != nil && s.Requests[id] == nil {
				s.Problems.Add(r.Origin.Problem(known.AnnotationField(namespacesAnnotation),
					fmt.Sprintf("would put a copy in the place of %s (%s)", o, o.Position()),
					fmt.Sprintf("leave that namespace out with %s!=%s, or rename one of them", corev1.LabelMetadataName, namespace)))
			}
		}
	}
}

// addAccounts keeps the input's ServiceAccounts that credmint may write, so that they lose nothing,
// and those that list a requested Secret themselves, so that it is never detached from them.
func (s *Set) addAccounts(in *index) {
	wanted, requested := map[string]bool{}, map[string]bool{}
	for _, r := range s.Requests {
		requested[r.ID.Name] = true
		for _, name := range r.Placement.ServiceAccounts {
			wanted[name] = true
		}
	}
	for _, account := range s.Rules.Accounts {
		wanted[account.Name] = true
	}
	for _, o := range in.all("", "ServiceAccount") {
		listed, _ := manifests.Decode[[]corev1.LocalObjectReference](o, "imagePullSecrets")
		listsOurs := slices.ContainsFunc(listed, func(secret corev1.LocalObjectReference) bool { return requested[secret.Name] })
		isNeeded := wanted[o.Name] || listsOurs
		if !isNeeded || in.one("", "ServiceAccount", o.Ref()) != o {
			continue
		}
		account, _ := operators.Decode[corev1.ServiceAccount](o, "", &s.Problems)
		account.ObjectMeta = metav1.ObjectMeta{
			Namespace: o.Namespace, Name: o.Name, Labels: account.Labels, Annotations: portable(account.Annotations),
		}
		s.Rules.InputAccounts = append(s.Rules.InputAccounts, account)
	}
}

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
	case labelop.Exists:
		return [][]labels.Set{s.byKey[r.Key()]}
	case labelop.Equals, labelop.DoubleEquals, labelop.In:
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
