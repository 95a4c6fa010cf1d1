package requests

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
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
func (b *builder) addNamespaces() {
	if !b.Selects() && !b.Settings.CreateNamespaces {
		return
	}
	joined := map[string]*corev1.Namespace{}
	for _, o := range b.all("", "Namespace") {
		c := b.checker(o)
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
		b.Namespaces = append(b.Namespaces, *joined[name])
	}
	if b.Settings.CreateNamespaces {
		b.Rules.InputNamespaces = b.Namespaces
	}
	b.checkCopies()
}

// checkCopies refuses a copy that would take the place of one of the input's own Secrets.
func (b *builder) checkCopies() {
	namespaces := NewSelectable(b.Namespaces)
	for _, r := range b.Sorted() {
		if r.Placement.Selector == "" || r.Placement.Withheld || r.Secret.Namespace == install.ConfigMapKind {
			continue
		}
		for _, namespace := range namespaces.Matching(r.Placement.Selector) {
			// A clash between two requests is found when the copies are placed.
			ref := manifests.Ref{Namespace: namespace, Name: r.Secret.Name}
			if o, _ := b.secret(ref); o != nil && b.Requests[install.IDOf(ref)] == nil {
				b.Problems.Add(r.Origin.Problem(annotationField(namespacesAnnotation),
					fmt.Sprintf("would put a copy in the place of %s (%s)", o, o.Position()),
					fmt.Sprintf("leave that namespace out with %s!=%s, or rename one of them", corev1.LabelMetadataName, namespace)))
			}
		}
	}
}

// addAccounts keeps the input's ServiceAccounts that credmint may write, so that they lose nothing,
// and those that list a requested Secret themselves, so that it is never detached from them.
func (b *builder) addAccounts() {
	wanted, requested := map[string]bool{}, map[string]bool{}
	for _, r := range b.Requests {
		requested[r.Secret.Name] = true
		for _, name := range r.Placement.ServiceAccounts {
			wanted[name] = true
		}
	}
	for _, account := range b.Rules.Accounts {
		wanted[account.Name] = true
	}
	for _, o := range b.all("", "ServiceAccount") {
		listed, _ := manifests.Decode[[]corev1.LocalObjectReference](o, "imagePullSecrets")
		listsOurs := slices.ContainsFunc(listed, func(secret corev1.LocalObjectReference) bool { return requested[secret.Name] })
		if !wanted[o.Name] && !listsOurs || b.one("", "ServiceAccount", o.Ref()) != o {
			continue
		}
		account, problems := manifests.Decode[corev1.ServiceAccount](o, "")
		b.Problems.Add(problems...)
		account.ObjectMeta = metav1.ObjectMeta{
			Namespace: o.Namespace, Name: o.Name, Labels: account.Labels, Annotations: portable(account.Annotations),
		}
		b.Rules.InputAccounts = append(b.Rules.InputAccounts, account)
	}
}
