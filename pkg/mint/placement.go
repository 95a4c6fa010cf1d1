package mint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// matching lists the namespaces that a selector chooses.
func matching(selector string, namespaces []corev1.Namespace) (names []string) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil // It was checked when it was read.
	}
	for _, namespace := range namespaces {
		// The API server adds this label to every namespace.
		if parsed.Matches(labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name})) {
			names = append(names, namespace.Name)
		}
	}
	return names
}

const noMatchHint = "selectors are matched against the input's Namespaces or, with --kubeconfig, the cluster's"

// wantedNamespaces is where a record's Secret belongs now.
func (r *run) wantedNamespaces(record *state.Record, namespaces []corev1.Namespace) []string {
	if record.Orphaned || record.Placement.Withheld {
		return nil
	}
	var names []string
	if selector := record.Placement.Selector; selector != "" {
		if names = matching(selector, namespaces); len(names) == 0 {
			r.addWarning(r.problem(record, "metadata.annotations[credmint.io/namespace-selector]", fmt.Sprintf("%q matches no namespace", selector), noMatchHint))
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == record.Secret.Namespace })
	// The original of a copy is the user's own.
	if record.Kind != state.KindCopy {
		names = append(names, record.Secret.Namespace)
	}
	return names
}

// placeCopies decides which namespaces get each record's Secret, and names the files.
func (r *run) placeCopies(records []*state.Record, namespaces []corev1.Namespace) (problems manifests.Problems) {
	claims := map[manifests.Ref]*state.Record{}
	for _, record := range records {
		for _, namespace := range r.wantedNamespaces(record, namespaces) {
			ref := manifests.Ref{Namespace: namespace, Name: record.Secret.Name}
			if other := claims[ref]; other != nil {
				problems.Add(r.problem(record, "", fmt.Sprintf("Secret %s would come from both %s and %s", ref, other.Secret, record.Secret), "narrow the namespace selector, or rename one of them"))
				continue
			}
			claims[ref] = record
		}
	}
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
	for _, ref := range slices.SortedFunc(maps.Keys(claims), manifests.Ref.Compare) {
		if record := claims[ref]; !slices.ContainsFunc(record.Copies, func(c state.Copy) bool { return c.Namespace == ref.Namespace }) {
			record.Copies = append(record.Copies, state.Copy{Namespace: ref.Namespace, File: files[ref]})
			if ref != record.Secret || record.Generation > 0 && record.Generation != r.generation {
				r.noteObject("Secret", ref, Create, "from "+record.Secret.String())
			}
		}
	}
	r.nameSecretFiles()
	return problems
}

func (r *run) keepCopy(record *state.Record, c *state.Copy, orphaned bool) {
	c.Orphaned = orphaned
	switch ref := (secretCopy{record, *c}).ref(); {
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
