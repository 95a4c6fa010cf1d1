package reconcile

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// Placement is carried out by saving its inventory.
type Placement struct {
	Inventory *install.Inventory
	// Changes lists every object of the catalog, and the copies of Secrets that come or go.
	Changes            change.List
	Warnings, Problems manifests.Problems
}

// PlacementInput is what a mint knows of the namespaces.
type PlacementInput struct {
	Rules install.Rules
	// Described holds the input's Namespaces, and Live the cluster's, if it was asked.
	Described, Live []corev1.Namespace
	// Presumed lists the namespaces that the input uses or names, whether or not it describes them.
	Presumed []string
	// Provided is nil when there is no need to make sure that the namespaces will exist.
	Provided *Provided
	Origins  install.Origins
	// Elsewhere, when set, reports whether a selector has given an object to another cluster, which this one's namespaces say nothing of.
	Elsewhere func(install.ObjectID) bool
}

// PlaceForInput places everything, by the rules of a mint's input.
func PlaceForInput(from *install.Inventory, in PlacementInput) Placement {
	from = new(*from)
	from.Catalog.Rules = in.Rules
	namespaces := in.Described
	if in.Live != nil {
		namespaces = withPlanned(in.Live, in.Rules)
	}
	p := newPlacer(from, namespaces, in.Origins)
	p.elsewhere = in.Elsewhere
	if in.Live == nil {
		p.presumed = in.Presumed
	}
	p.placeSecrets(p.Inventory.Records.Sorted())
	drafts := p.objects()
	if in.Provided != nil {
		drafts = append(drafts, p.namespacesFor(drafts, in)...)
	}
	p.placeObjects(drafts)
	return p.Placement
}

// PlaceForCluster places everything by the remembered rules, in a cluster that has these namespaces now.
func PlaceForCluster(from *install.Inventory, live []corev1.Namespace, elsewhere func(install.ObjectID) bool) Placement {
	p := newPlacer(from, withPlanned(live, from.Catalog.Rules), nil)
	p.elsewhere = elsewhere
	p.placeSecrets(p.Inventory.Records.Sorted())
	drafts := p.objects()
	for _, object := range p.Inventory.Catalog.Objects {
		if object.Kind == install.NamespaceKind && !object.Orphaned {
			drafts = append(drafts, draft{object, object.Body})
		}
	}
	p.placeObjects(drafts)
	return p.Placement
}

// Unselected lists the objects that are wanted somewhere, and not in a cluster with these namespaces.
func Unselected(inv *install.Snapshot, live []corev1.Namespace) []install.ObjectID {
	here := PlaceForCluster(&install.Inventory{Snapshot: *inv}, live, nil).Inventory
	wanted := lists.Set(wantedIn(&here.Snapshot))
	return lists.Filter(wantedIn(inv), func(id install.ObjectID) bool { return !wanted[id] })
}

func wantedIn(inv *install.Snapshot) []install.ObjectID {
	secrets := lists.Filter(inv.Secrets(), func(s install.Secret) bool { return !s.Orphaned })
	objects := lists.Filter(inv.Catalog.Objects, func(o install.Object) bool { return !o.Orphaned })
	return slices.Concat(lists.Map(secrets, install.Secret.ID), lists.Map(objects, install.Object.ID))
}

// PlaceKeys places only API keys' Secrets, for a command that reads no Namespace. The copies that a selector gave stay as they are.
func PlaceKeys(from *install.Inventory, origins install.Origins) Placement {
	p := newPlacer(from, nil, origins)
	p.placeSecrets(p.Inventory.Records.Where(func(record *install.Record) bool {
		selected := hasSelector(record) && slices.ContainsFunc(record.Copies, func(c install.Copy) bool { return !c.Orphaned })
		return record.Kind.IsCloudKey() && !selected
	}))
	return p.Placement
}

// PlaceNewKeys places only those of the named Secrets that are nowhere yet.
func PlaceNewKeys(from *install.Inventory, keys []install.ID, origins install.Origins) Placement {
	p := newPlacer(from, nil, origins)
	p.placeSecrets(lists.Filter(p.Inventory.Records.Named(keys), func(record *install.Record) bool { return len(record.Copies) == 0 }))
	return p.Placement
}

// HasSelectors reports whether anything is placed by the labels of namespaces.
func HasSelectors(inv *install.Snapshot) bool {
	return slices.ContainsFunc(inv.Catalog.Rules.Bindings, func(b install.Binding) bool { return b.Selector != nil }) ||
		inv.Records.Any(hasSelector)
}

func hasSelector(record *install.Record) bool {
	return record.Placement.Selector != "" && !record.Orphaned
}

// SelectableOrphans holds the copies and bindings that are no longer selected, and that a change of labels could bring back.
func SelectableOrphans(inv *install.Inventory) map[install.ObjectID]bool {
	orphans := map[install.ObjectID]bool{}
	for _, secret := range inv.Secrets() {
		if secret.Orphaned && secret.Record.Placement.Selector != "" {
			orphans[secret.ID()] = true
		}
	}
	for _, object := range inv.Catalog.Objects {
		if object.Orphaned && object.Kind == install.RoleBindingKind {
			orphans[object.ID()] = true
		}
	}
	return orphans
}

// SelectedAgain names the selectable orphans that belong in a cluster with these namespaces after all.
func SelectedAgain(inv *install.Inventory, live []corev1.Namespace) (names []string) {
	p := newPlacer(inv, withPlanned(live, inv.Catalog.Rules), nil)
	orphans := SelectableOrphans(inv)
	for id := range p.sourcesOfSecrets(p.Inventory.Records.Sorted()) {
		if orphans[id] {
			names = append(names, id.String())
		}
	}
	for _, d := range p.bindings() {
		if id := d.ID(); orphans[id] {
			names = append(names, id.String())
		}
	}
	return lists.Distinct(names)
}

// withPlanned adds to a cluster's namespaces those of the input that delivering will create.
func withPlanned(live []corev1.Namespace, rules install.Rules) []corev1.Namespace {
	exists := namesOf(live)
	return slices.Concat(live, lists.Filter(rules.InputNamespaces, func(n corev1.Namespace) bool { return !exists[n.Name] }))
}

func namesOf(namespaces []corev1.Namespace) map[string]bool {
	return lists.Set(lists.Map(namespaces, func(n corev1.Namespace) string { return n.Name }))
}

// placer edits its own clone of the inventory.
type placer struct {
	Placement
	namespaces requests.Selectable
	// presumed is empty if the cluster was asked.
	presumed []string
	origins  install.Origins
	// elsewhere, when set, reports whether a selector has given an object to another cluster.
	elsewhere func(install.ObjectID) bool
}

// withElsewhere adds to the namespaces that match here those in which other clusters have one of these objects.
func (p *placer) withElsewhere(matching []string, placed []install.ObjectID) []string {
	if p.elsewhere == nil {
		return matching
	}
	return lists.Distinct(slices.Concat(matching, lists.Map(lists.Filter(placed, p.elsewhere), func(id install.ObjectID) string { return id.Namespace })))
}

func newPlacer(from *install.Inventory, namespaces []corev1.Namespace, origins install.Origins) *placer {
	return &placer{Placement: Placement{Inventory: from.Clone()}, namespaces: requests.NewSelectable(namespaces), origins: origins}
}

func (p *placer) list(id install.ObjectID, action change.Action, detail string) {
	p.Changes = append(p.Changes, change.ToObject(id, action, detail))
}
