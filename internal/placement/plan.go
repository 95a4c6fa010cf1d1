// Package placement decides which namespaces get which Secrets and other objects, and names their files.
package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Plan is carried out by saving the inventory that comes with it.
type Plan struct {
	// Changes lists every object of the catalog, and the copies of Secrets that come or go.
	Changes  change.List
	Warnings manifests.Problems
}

// Input is what a mint knows of the namespaces.
type Input struct {
	Rules state.Rules
	// Described holds the input's Namespaces, and Live the cluster's, if it was asked.
	Described, Live []corev1.Namespace
	// Presumed lists the namespaces that the input uses or names, whether or not it describes them.
	Presumed []string
	// Provided is nil when there is no need to make sure that the namespaces will exist.
	Provided *Provided
	Origins  problem.Origins
}

// ForInput places everything, by the rules of a mint's input.
func ForInput(from *inventory.Inventory, in Input) (Plan, *inventory.Inventory, manifests.Problems) {
	from = new(*from)
	from.Catalog.Rules = in.Rules
	namespaces := in.Described
	if in.Live != nil {
		namespaces = withPlanned(in.Live, in.Rules)
	}
	p := newPlanner(from, namespaces, in.Origins)
	if in.Live == nil {
		p.presumed = in.Presumed
	}
	p.placeSecrets(p.inv.Records.Sorted())
	drafts := p.objects()
	if in.Provided != nil {
		drafts = append(drafts, p.namespacesFor(drafts, in)...)
	}
	p.placeObjects(drafts)
	return p.plan, p.inv, p.problems
}

// ForCluster places everything by the remembered rules, in a cluster that has these namespaces now.
func ForCluster(from *inventory.Inventory, live []corev1.Namespace) (Plan, *inventory.Inventory, manifests.Problems) {
	p := newPlanner(from, withPlanned(live, from.Catalog.Rules), nil)
	p.placeSecrets(p.inv.Records.Sorted())
	drafts := p.objects()
	for _, object := range p.inv.Catalog.Objects {
		if object.Kind == inventory.NamespaceKind && !object.Orphaned {
			drafts = append(drafts, draft{object, object.Body})
		}
	}
	p.placeObjects(drafts)
	return p.plan, p.inv, p.problems
}

// ForKeys places only API keys' Secrets, for a command that reads no Namespace. The copies that a selector gave stay as they are.
func ForKeys(from *inventory.Inventory, origins problem.Origins) (Plan, *inventory.Inventory, manifests.Problems) {
	p := newPlanner(from, nil, origins)
	p.placeSecrets(p.inv.Records.Where(func(record *state.Record) bool {
		selected := hasSelector(record) && slices.ContainsFunc(record.Copies, func(c state.Copy) bool { return !c.Orphaned })
		return record.Kind.IsCloudKey() && !selected
	}))
	return p.plan, p.inv, p.problems
}

// ForNewKeys places only those of the named Secrets that are nowhere yet.
func ForNewKeys(from *inventory.Inventory, keys []manifests.Ref, origins problem.Origins) (Plan, *inventory.Inventory, manifests.Problems) {
	p := newPlanner(from, nil, origins)
	p.placeSecrets(inventory.Filter(p.inv.Records.Named(keys), func(record *state.Record) bool { return len(record.Copies) == 0 }))
	return p.plan, p.inv, p.problems
}

// HasSelectors reports whether anything is placed by the labels of namespaces.
func HasSelectors(inv *inventory.Inventory) bool {
	return slices.ContainsFunc(inv.Catalog.Rules.Bindings, func(b state.Binding) bool { return b.Selector != nil }) ||
		len(inv.Records.Where(hasSelector)) > 0
}

func hasSelector(record *state.Record) bool {
	return record.Placement.Selector != "" && !record.Orphaned
}

// SelectableOrphans holds the copies and bindings that are no longer selected, and that a change of labels could bring back.
func SelectableOrphans(inv *inventory.Inventory) map[inventory.ID]bool {
	orphans := map[inventory.ID]bool{}
	for _, secret := range inv.Secrets() {
		if secret.Orphaned && secret.Record.Placement.Selector != "" {
			orphans[secret.ID()] = true
		}
	}
	for _, object := range inv.Catalog.Objects {
		if object.Orphaned && object.Kind == inventory.RoleBindingKind {
			orphans[inventory.IDOf(object)] = true
		}
	}
	return orphans
}

// SelectedAgain names the selectable orphans that belong in a cluster with these namespaces after all.
func SelectedAgain(inv *inventory.Inventory, live []corev1.Namespace) (names []string) {
	p, orphans := newPlanner(inv, withPlanned(live, inv.Catalog.Rules), nil), SelectableOrphans(inv)
	for id := range p.sourcesOfSecrets(p.inv.Records.Sorted()) {
		if orphans[id] {
			names = append(names, id.String())
		}
	}
	for _, d := range p.bindings() {
		if id := inventory.IDOf(d.Object); orphans[id] {
			names = append(names, id.String())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// withPlanned adds to a cluster's namespaces those of the input that delivering will create.
func withPlanned(live []corev1.Namespace, rules state.Rules) []corev1.Namespace {
	exists := namesOf(live)
	return slices.Concat(live, inventory.Filter(rules.InputNamespaces, func(n corev1.Namespace) bool { return !exists[n.Name] }))
}

func namesOf(namespaces []corev1.Namespace) map[string]bool {
	names := map[string]bool{}
	for _, namespace := range namespaces {
		names[namespace.Name] = true
	}
	return names
}

// planner edits its own clone of the inventory.
type planner struct {
	inv        *inventory.Inventory
	namespaces requests.Selectable
	// presumed is empty if the cluster was asked.
	presumed []string
	origins  problem.Origins
	plan     Plan
	problems manifests.Problems
}

func newPlanner(from *inventory.Inventory, namespaces []corev1.Namespace, origins problem.Origins) *planner {
	return &planner{inv: from.Clone(), namespaces: requests.NewSelectable(namespaces), origins: origins}
}

func (p *planner) list(id inventory.ID, action change.Action, detail string) {
	p.plan.Changes = append(p.plan.Changes, change.ToObject(id, action, detail))
}
