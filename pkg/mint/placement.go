package mint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

const (
	selectorField = "metadata.annotations[" + manifests.AnnotationPrefix + "namespace-selector]"
	noMatchHint   = "selectors are matched against the input's Namespaces or, with --kubeconfig, the cluster's"
)

// namespacesNow lists the cluster's namespaces, and those of the input that delivering will create.
func (r *run) namespacesNow(ctx context.Context) ([]corev1.Namespace, error) {
	live, err := r.Cluster.Namespaces(ctx)
	exists := map[string]bool{}
	for _, namespace := range live {
		exists[namespace.Name] = true
	}
	toCreate := where(r.store.Catalog.Rules.InputNamespaces, func(n corev1.Namespace) bool { return !exists[n.Name] })
	return append(live, toCreate...), err
}

// selectedNamespaces is where a record's Secret belongs now, besides its own namespace.
func (r *run) selectedNamespaces(record *state.Record, namespaces requests.Selectable) []string {
	selector := record.Placement.Selector
	if record.Orphaned || selector == "" {
		return nil
	}
	if record.Placement.Withheld {
		r.addWarning(r.problem(record, selectorField, "copies nothing, because this CA's key stays outside the cluster",
			"clients find the CA in ca/, and in ca.crt of each certificate that it signs"))
		return nil
	}
	names := namespaces.Matching(selector)
	if len(names) == 0 {
		r.addWarning(r.problem(record, selectorField, fmt.Sprintf("%q matches no namespace", selector), noMatchHint))
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == record.Secret.Namespace })
}

// claimSecrets says which record each Secret to write comes from.
func (r *run) claimSecrets(all []*state.Record, namespaces requests.Selectable) (claims records, problems manifests.Problems) {
	claims = records{}
	for _, record := range all {
		// The original of a copy is the user's own.
		if !record.Orphaned && !record.Placement.Withheld && record.Kind != state.KindCopy {
			claims[record.Secret] = record
		}
	}
	for _, record := range all {
		for _, namespace := range r.selectedNamespaces(record, namespaces) {
			ref := manifests.Ref{Namespace: namespace, Name: record.Secret.Name}
			// An original or a withheld CA is not written, but the name is still its own.
			if other := cmp.Or(claims[ref], r.records[ref]); other != nil && !other.Orphaned {
				problems.Add(r.problem(record, selectorField,
					fmt.Sprintf("Secret %s would come from both %s and %s", ref, other.Secret, record.Secret),
					"narrow the namespace selector, or rename one of them"))
				continue
			}
			claims[ref] = record
		}
	}
	return claims, problems
}

// placeCopies decides which namespaces get each record's Secret, and names the files.
func (r *run) placeCopies(records []*state.Record, namespaces []corev1.Namespace) manifests.Problems {
	claims, problems := r.claimSecrets(records, requests.NewSelectable(namespaces))
	// A Secret that another request has taken over keeps its file.
	files := map[manifests.Ref]string{}
	for _, record := range records {
		record.Copies = slices.DeleteFunc(record.Copies, func(c state.Copy) bool {
			ref := secretCopy{record, c}.ref()
			files[ref] = c.File
			taken := claims[ref] != nil && claims[ref] != record
			if taken {
				r.beginHandover(record, c)
			}
			return taken
		})
		for i, c := range record.Copies {
			r.keepCopy(record, &record.Copies[i], claims[secretCopy{record, c}.ref()] == nil)
		}
	}
	for _, c := range copiesOf(records) {
		delete(claims, c.ref())
	}
	for _, ref := range slices.SortedFunc(maps.Keys(claims), manifests.Ref.Compare) {
		record := claims[ref]
		record.Copies = append(record.Copies, state.Copy{Namespace: ref.Namespace, File: files[ref]})
		// A Secret that this run makes or changes has its line among the credentials.
		fromEarlierRun := record.Generation > 0 && record.Generation != r.generation
		if ref != record.Secret || fromEarlierRun {
			r.noteObject("Secret", ref, Create, "from "+record.Secret.String())
		}
		if takenOver := files[ref] != ""; takenOver && record.Generation > 0 {
			// The other request's generation is on the file and in the cluster, and would pass for a later run's.
			record.Generation = r.generation
		}
	}
	r.nameSecretFiles()
	return problems
}

func (r *run) hasSelectors() bool {
	return slices.ContainsFunc(r.store.Catalog.Rules.Bindings, func(b state.Binding) bool { return b.Selector != nil }) ||
		slices.ContainsFunc(r.store.Sorted(), func(record *state.Record) bool { return record.Placement.Selector != "" && !record.Orphaned })
}

func (r *run) keepCopy(record *state.Record, c *state.Copy, orphaned bool) {
	returns := c.Orphaned && !orphaned && c.Namespace != record.Secret.Namespace
	c.Orphaned = orphaned
	switch ref := (secretCopy{record, *c}).ref(); {
	case returns:
		r.noteObject("Secret", ref, Update, "its namespace matches again")
	case orphaned && record.Placement.Withheld:
		r.noteObject("Secret", ref, Orphan, "holds a CA's key, and is no longer handed over")
		r.warn("the key of CA "+record.Secret.String()+" is still in the manifests, and in any cluster that got them",
			"credmint retire --prune removes it; roll the CA if its key must never have been there")
	case orphaned && !record.Orphaned:
		r.noteObject("Secret", ref, Orphan, "its namespace no longer matches")
	}
}

// followSelectors serves the namespaces that match now, when there is a cluster to ask.
func (r *run) followSelectors(ctx context.Context, p *plan) (manifests.Problems, error) {
	if r.Cluster == nil || !r.hasSelectors() {
		return nil, nil
	}
	namespaces, err := r.namespacesNow(ctx)
	if err != nil {
		return nil, err
	}
	p.saveAll = true
	problems := r.placeCopies(r.store.Sorted(), namespaces)
	drafts := r.objectsFor(namespaces)
	for _, object := range r.store.Catalog.Objects {
		if object.Kind == namespaceKind && !object.Orphaned {
			drafts = append(drafts, draft{object, object.Body})
		}
	}
	return problems, r.placeObjects(drafts)
}
