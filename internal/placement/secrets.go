package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

const (
	selectorField = "metadata.annotations[" + manifests.AnnotationPrefix + "namespace-selector]"
	noMatchHint   = "selectors are matched against the input's Namespaces or, with --kubeconfig, the cluster's"
)

// placeSecrets decides which namespaces get each of these records' Secret, and names the files.
func (p *planner) placeSecrets(records []*state.Record) {
	sources := p.sourcesOfSecrets(records)
	// A Secret that another request takes over keeps its file.
	files := map[inventory.ID]string{}
	for _, record := range records {
		record.Copies = slices.DeleteFunc(record.Copies, func(c state.Copy) bool {
			id := inventory.Secret{Record: record, Copy: c}.ID()
			files[id] = c.File
			taken := sources[id] != nil && sources[id] != record
			if taken {
				p.beginHandover(record, c)
			}
			return taken
		})
		for i, c := range record.Copies {
			secret := inventory.Secret{Record: record, Copy: c}
			record.Copies[i].Orphaned = sources[secret.ID()] == nil
			p.listKeptCopy(secret, record.Copies[i].Orphaned)
		}
	}
	for _, secret := range inventory.SecretsOf(records) {
		delete(sources, secret.ID())
	}
	for _, id := range slices.SortedFunc(maps.Keys(sources), inventory.ID.Compare) {
		p.addCopy(sources[id], id, files[id])
	}
	nameSecretFiles(p.inv.Records)
}

// sourcesOfSecrets maps each Secret to write to the record that it comes from.
func (p *planner) sourcesOfSecrets(records []*state.Record) map[inventory.ID]*state.Record {
	sources := map[inventory.ID]*state.Record{}
	for _, record := range records {
		// The original of a copy is the user's own.
		if !record.Orphaned && !record.Placement.Withheld && record.Kind != state.KindCopy && !inventory.IsBundle(record) {
			sources[inventory.SecretID(record.Secret)] = record
		}
	}
	for _, record := range records {
		for _, namespace := range p.selectedNamespaces(record) {
			id := inventory.Secret{Record: record, Copy: state.Copy{Namespace: namespace}}.ID()
			// An original or a withheld CA is not written, but the name is still its own.
			if other := cmp.Or(sources[id], p.inv.Records[id.Ref()]); id.Kind == inventory.SecretKind && other != nil && !other.Orphaned {
				p.problems.Add(p.origins.Problem(record, selectorField,
					fmt.Sprintf("%s would come from both %s and %s", id, other.Secret, record.Secret),
					"narrow the namespace selector, or rename one of them"))
				continue
			}
			sources[id] = record
		}
	}
	return sources
}

// selectedNamespaces is where a record's Secret belongs now, besides its own namespace.
func (p *planner) selectedNamespaces(record *state.Record) []string {
	if !hasSelector(record) {
		return nil
	}
	if record.Placement.Withheld {
		p.plan.Warnings.Add(p.origins.Problem(record, selectorField, "copies nothing, because this CA's key stays outside the cluster",
			"clients find the CA in ca/, and in ca.crt of each certificate that it signs"))
		return nil
	}
	names := p.namespaces.Matching(record.Placement.Selector)
	if inventory.IsBundle(record) {
		names = p.namespaces.ForBundle(record.Placement.Selector, p.presumed)
	}
	if len(names) == 0 {
		p.plan.Warnings.Add(p.origins.Problem(record, selectorField, fmt.Sprintf("%q matches no namespace", record.Placement.Selector), noMatchHint))
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == record.Secret.Namespace })
}

// beginHandover notes how to give a Secret back if the run is cut short. An earlier run may have noted it already.
func (p *planner) beginHandover(giver *state.Record, c state.Copy) {
	install := &p.inv.Install
	if h := (state.Handover{From: giver.Secret, Copy: c}); !slices.Contains(install.Handovers, h) {
		install.Handovers = append(install.Handovers, h)
	}
	if !slices.Contains(giver.Yielded, c.Namespace) {
		giver.Yielded = append(giver.Yielded, c.Namespace)
	}
}

// listKeptCopy takes a copy as it was, and whether it is orphaned now.
func (p *planner) listKeptCopy(was inventory.Secret, orphaned bool) {
	switch record := was.Record; {
	case was.Orphaned && !orphaned && was.Ref() != record.Secret:
		p.list(was.ID(), change.Update, "its namespace matches again")
	case orphaned && record.Placement.Withheld:
		p.list(was.ID(), change.Orphan, "holds a CA's key, and is no longer handed over")
		p.plan.Warnings.Add(problem.New("the key of CA "+record.Secret.String()+" is still in the manifests, and in any cluster that got them",
			"roll the CA if its key must never have been there; to remove it, run", advice.Retire("--prune")))
	case orphaned && !record.Orphaned:
		p.list(was.ID(), change.Orphan, "its namespace no longer matches")
	}
}

// addCopy gives a record one more Secret. file is set if it takes that over from another record.
func (p *planner) addCopy(record *state.Record, id inventory.ID, file string) {
	record.Copies = append(record.Copies, state.Copy{Namespace: id.Namespace, File: file})
	// A record's own Secret that this run makes or changes is listed among the credentials.
	fromEarlierRun := record.Generation > 0 && record.Generation != p.inv.NextGeneration()
	if id.Ref() != record.Secret || fromEarlierRun {
		p.list(id, change.Create, "from "+record.Secret.String())
	}
	if file != "" && record.Generation > 0 {
		// The other request's generation is on the file and in the cluster, and would pass for a later run's.
		p.inv.NextStamp().PutOn(record)
	}
}

// TakenOverFrom lists the Secrets that other records have taken over from these.
func TakenOverFrom(inv *inventory.Inventory, givers []*state.Record) []inventory.Secret {
	yielded := map[manifests.Ref]bool{}
	for _, giver := range givers {
		for _, namespace := range giver.Yielded {
			yielded[manifests.Ref{Namespace: namespace, Name: giver.Secret.Name}] = true
		}
	}
	return inventory.Filter(inv.Secrets(), func(s inventory.Secret) bool { return yielded[s.Ref()] })
}
