package mint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/cluster"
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
	toCreate := slices.DeleteFunc(slices.Clone(r.store.Catalog.Rules.InputNamespaces), func(n corev1.Namespace) bool { return exists[n.Name] })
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
func (r *run) claimSecrets(records []*state.Record, namespaces requests.Selectable) (claims map[manifests.Ref]*state.Record, problems manifests.Problems) {
	claims = map[manifests.Ref]*state.Record{}
	for _, record := range records {
		// The original of a copy is the user's own.
		if !record.Orphaned && !record.Placement.Withheld && record.Kind != state.KindCopy {
			claims[record.Secret] = record
		}
	}
	for _, record := range records {
		for _, namespace := range r.selectedNamespaces(record, namespaces) {
			ref := manifests.Ref{Namespace: namespace, Name: record.Secret.Name}
			// An original or a withheld CA is not written, but the name is still its own.
			if other := cmp.Or(claims[ref], r.records[ref]); other != nil && !other.Orphaned {
				problems.Add(r.problem(record, selectorField, fmt.Sprintf("Secret %s would come from both %s and %s", ref, other.Secret, record.Secret),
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
			return claims[ref] != nil && claims[ref] != record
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
		if ref != record.Secret || record.Generation > 0 && record.Generation != r.generation {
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

// checkUnselected stops a prune from taking what a selector chooses in the cluster as it is now.
func (r *run) checkUnselected(ctx context.Context, prune bool) error {
	orphans := map[cluster.ID]bool{}
	for _, d := range r.deliveries() {
		if d.orphaned && (d.id.Kind == roleBindingKind || d.secret != nil && d.secret.record.Placement.Selector != "") {
			orphans[d.id] = true
		}
	}
	if !prune || r.Cluster == nil || len(orphans) == 0 || !r.hasSelectors() {
		return nil
	}
	namespaces, err := r.namespacesNow(ctx)
	if err != nil {
		return err
	}
	var selected []string
	claims, _ := r.claimSecrets(r.store.Sorted(), requests.NewSelectable(namespaces))
	for ref := range claims {
		if orphans[secretID(ref)] {
			selected = append(selected, secretID(ref).String())
		}
	}
	for _, d := range r.bindings(namespaces) {
		if orphans[idOf(d.Object)] {
			selected = append(selected, idOf(d.Object).String())
		}
	}
	if slices.Sort(selected); len(selected) == 0 {
		return nil
	}
	return &Refusal{"a selector matches the namespace of " + listOf(slices.Compact(selected)) + " again, so nothing was pruned",
		"run credmint rotate --kubeconfig FILE, which serves the namespaces that match now, then prune"}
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
	case orphaned && !record.Orphaned:
		r.noteObject("Secret", ref, Orphan, "its namespace no longer matches")
	}
}

func (r *run) noteObject(kind string, ref manifests.Ref, action Action, detail string) {
	r.report.Objects = append(r.report.Objects, &Step{Name: ref.String(), Kind: kind, Action: action, Detail: detail})
}

// naming is a file that has a name, or needs one.
type naming struct {
	file                   *string
	stem, suffix, identity string
}

func (r *run) nameSecretFiles() {
	var secrets, authorities []naming
	for _, record := range r.records {
		suffix := "-secret.yaml"
		if record.IBM != nil {
			suffix = "-credentials.yaml"
		}
		for i, c := range record.Copies {
			secrets = append(secrets, naming{&record.Copies[i].File, c.Namespace + "-" + record.Secret.Name, suffix, secretCopy{record, c}.ref().String()})
		}
		if record.Kind == state.KindCA {
			authorities = append(authorities, naming{&record.TLS.File, record.Secret.Namespace + "-" + record.Secret.Name, ".crt", record.Secret.String()})
		}
	}
	nameFiles(secrets)
	nameFiles(authorities)
}

// nameFiles gives each unnamed file its plain name or, on a clash, a digest too. A name once given stays.
func nameFiles(files []naming) {
	plain := func(n naming) string { return disk.Shorten(n.stem) + n.suffix }
	wanted := map[string]int{}
	for _, n := range files {
		wanted[cmp.Or(*n.file, plain(n))]++
	}
	for _, n := range files {
		switch {
		case *n.file != "":
		case wanted[plain(n)] == 1:
			*n.file = plain(n)
		default:
			*n.file = disk.Shorten(n.stem) + "-" + disk.Digest(n.identity) + n.suffix
		}
	}
}
