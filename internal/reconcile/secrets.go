package reconcile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

const (
	selectorField = "metadata.annotations[" + manifests.AnnotationPrefix + "namespace-selector]"
	noMatchHint   = "selectors are matched against the input's Namespaces or, with --kubeconfig, the cluster's"
)

// placeSecrets decides which namespaces get each of these records' Secret, and names the files.
func (p *placer) placeSecrets(records []*install.Record) {
	sources := p.sourcesOfSecrets(records)
	// A Secret that another request takes over keeps its file.
	files := map[install.ObjectID]string{}
	for _, record := range records {
		record.Copies = slices.DeleteFunc(record.Copies, func(c install.Copy) bool {
			id := install.Secret{Record: record, Copy: c}.ID()
			files[id] = c.File
			taken := sources[id] != nil && sources[id] != record
			if taken {
				p.beginTakeover(record, c)
			}
			return taken
		})
		for i, c := range record.Copies {
			secret := install.Secret{Record: record, Copy: c}
			record.Copies[i].Orphaned = sources[secret.ID()] == nil
			p.listKeptCopy(secret, record.Copies[i].Orphaned)
		}
	}
	for _, secret := range install.SecretsOf(records) {
		delete(sources, secret.ID())
	}
	for _, id := range slices.SortedFunc(maps.Keys(sources), install.ObjectID.Compare) {
		p.addCopy(sources[id], id, files[id])
	}
	nameSecretFiles(p.Inventory.Records)
}

// sourcesOfSecrets maps each Secret to write to the record that it comes from.
func (p *placer) sourcesOfSecrets(records []*install.Record) map[install.ObjectID]*install.Record {
	sources := map[install.ObjectID]*install.Record{}
	for _, record := range records {
		// The original of a copy is the user's own.
		if !record.Orphaned && !record.Placement.Withheld && record.Kind != install.KindCopy && !record.IsBundle() {
			sources[install.SecretID(record.ID.Ref())] = record
		}
	}
	for _, record := range records {
		for _, namespace := range p.selectedNamespaces(record) {
			id := install.Secret{Record: record, Copy: install.Copy{Namespace: namespace}}.ID()
			// An original or a withheld CA is not written, but the name is still its own.
			if other := cmp.Or(sources[id], p.Inventory.Records[install.IDOf(id.Ref())]); id.Kind == install.SecretKind && other != nil && !other.Orphaned {
				p.Problems.Add(p.origins.Problem(record, selectorField,
					fmt.Sprintf("%s would come from both %s and %s", id, other.ID, record.ID),
					"narrow the namespace selector, or rename one of them"))
				continue
			}
			sources[id] = record
		}
	}
	return sources
}

// selectedNamespaces is where a record's Secret belongs now, besides its own namespace.
func (p *placer) selectedNamespaces(record *install.Record) []string {
	if !hasSelector(record) {
		return nil
	}
	if record.Placement.Withheld {
		p.Warnings.Add(p.origins.Problem(record, selectorField, "copies nothing, because this CA's key stays outside the cluster",
			"clients find the CA in ca/, and in ca.crt of each certificate that it signs"))
		return nil
	}
	names := p.namespaces.Matching(record.Placement.Selector)
	if record.IsBundle() {
		names = p.namespaces.ForBundle(record.Placement.Selector, p.presumed)
	}
	copies := lists.Filter(record.Secrets(), func(s install.Secret) bool { return !s.Orphaned && !s.IsOriginal() })
	names = p.withElsewhere(names, lists.Map(copies, install.Secret.ID))
	if len(names) == 0 {
		p.Warnings.Add(p.origins.Problem(record, selectorField, fmt.Sprintf("%q matches no namespace", record.Placement.Selector), noMatchHint))
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == record.ID.Namespace })
}

// beginTakeover notes how to give a Secret back if the run is cut short. An earlier run may have noted it already.
func (p *placer) beginTakeover(giver *install.Record, c install.Copy) {
	info := &p.Inventory.Install
	if !slices.ContainsFunc(info.Takeovers, func(t install.Takeover) bool { return t.From == giver.ID && t.Copy.Namespace == c.Namespace }) {
		info.Takeovers = append(info.Takeovers, install.Takeover{From: giver.ID, Copy: c})
	}
	if !slices.Contains(giver.TakenOverIn, c.Namespace) {
		giver.TakenOverIn = append(giver.TakenOverIn, c.Namespace)
	}
}

// listKeptCopy takes a copy as it was, and whether it is orphaned now.
func (p *placer) listKeptCopy(was install.Secret, orphaned bool) {
	switch record := was.Record; {
	case was.Orphaned && !orphaned && !was.IsOriginal():
		p.list(was.ID(), change.Update, "its namespace matches again")
	case orphaned && record.Placement.Withheld:
		p.list(was.ID(), change.Orphan, "holds a CA's key, and is no longer handed over")
		p.Warnings.Add(problem.New("the key of CA "+record.ID.String()+" is still in the manifests, and in any cluster that got them",
			"roll the CA if its key must never have been there; to remove it, run", advice.Retire("--prune")))
	case orphaned && !record.Orphaned:
		p.list(was.ID(), change.Orphan, "its namespace no longer matches")
	}
}

// addCopy gives a record one more Secret. file is set if it takes that over from another record.
func (p *placer) addCopy(record *install.Record, id install.ObjectID, file string) {
	record.Copies = append(record.Copies, install.Copy{Namespace: id.Namespace, File: file})
	// A record's own Secret that this run makes or changes is listed among the credentials.
	fromEarlierRun := record.Generation > 0 && record.Generation != p.Inventory.NextGeneration()
	if id.Namespace != record.ID.Namespace || fromEarlierRun {
		p.list(id, change.Create, "from "+record.ID.String())
	}
	if file != "" && record.Generation > 0 {
		// The other request's generation is on the file and in the cluster, and would pass for a later run's.
		p.Inventory.NextStamp().PutOn(record)
	}
}

// TakenOverFrom lists the Secrets that other records have taken over from these.
func TakenOverFrom(inv *install.Snapshot, givers []*install.Record) []install.Secret {
	taken := map[manifests.Ref]bool{}
	for _, giver := range givers {
		for _, namespace := range giver.TakenOverIn {
			taken[manifests.Ref{Namespace: namespace, Name: giver.ID.Name}] = true
		}
	}
	if len(taken) == 0 {
		return nil
	}
	return lists.Filter(inv.Secrets(), func(s install.Secret) bool { return taken[s.Ref()] })
}
