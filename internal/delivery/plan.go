package delivery

import (
	"context"
	"slices"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/internal/workloads"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Options say what to deliver, and what the user has consented to.
type Options struct {
	// Only, when set, limits the delivery to the Secrets of the matching records.
	Only func(*state.Record) bool
	// Force overwrites others' objects. Restart rolls the workloads that use a changed Secret.
	Force, Restart bool
	// AllowSandboxKeys lets API keys from the simulator into the cluster.
	AllowSandboxKeys bool
	// Owners is set by a run without state. It holds the install that each credential's service ID belongs to, where that is known.
	Owners map[manifests.Ref]string
}

// Plan is the objects to apply and the workloads to restart. The zero value has none.
type Plan struct {
	Warnings manifests.Problems
	options  Options
	// generation is the install's when the plan was made.
	generation int
	// steps has one for each object that was compared, in the order of delivery.
	steps    []step
	restarts []restart
}

// step is what happens to one object.
type step struct {
	id     inventory.ID
	change change.Change
	// credential is the record that a Secret comes from, and writtenBy the install that wrote the one in the cluster.
	credential manifests.Ref
	writtenBy  string
	// restartsUsers means that the workloads which use this Secret are restarted.
	restartsUsers bool
}

// wave orders what depends on what. cert-manager replaces a Secret that arrives after its Certificate.
func wave(id inventory.ID) int {
	switch id.Kind {
	case inventory.NamespaceKind:
		return 0
	case inventory.SecretKind:
		return 1
	}
	return 2
}

// NewPlan compares the cluster with a preview of the state, and finds every reason not to write.
// before is the state without the new keys and certificates that the preview shows.
func NewPlan(ctx context.Context, client *cluster.Client, before, preview *inventory.Inventory, options Options) (Plan, error) {
	items := options.items(preview)
	if preview.Install.Sandbox && !options.AllowSandboxKeys && slices.ContainsFunc(items, (*item).holdsCloudKey) {
		return Plan{}, problem.Usage("these API keys are from the sandbox, and would stop a real cluster's components working",
			"pass --sandbox again if this cluster is only a test")
	}
	if err := fetch(ctx, client, items); err != nil {
		return Plan{}, err
	}
	slices.SortStableFunc(items, func(a, b *item) int { return wave(a.id) - wave(b.id) })
	p := Plan{options: options, generation: before.Install.Generation}
	var problems manifests.Problems
	var writes []*item
	for _, it := range items {
		problems.Add(it.obstacles(before, options.Force)...)
		if p.add(it).change.Action.IsWork() {
			writes = append(writes, it)
		}
	}
	missingNamespaces, err := checkNamespaces(ctx, client, writes)
	if problems.Add(missingNamespaces...); err != nil || len(problems) > 0 {
		return Plan{}, problem.Join(problems, explain(client, err))
	}
	if err := checkRights(ctx, client, writes); err != nil {
		return Plan{}, explain(client, err)
	}
	err = p.planRestarts(ctx, client)
	return p, explain(client, err)
}

func (o Options) items(inv *inventory.Inventory) []*item {
	items := allItems(inv)
	if o.Only != nil {
		items = inventory.Filter(items, func(it *item) bool { return it.record != nil && o.Only(it.record) })
	}
	for _, it := range items {
		if o.Owners != nil && it.record != nil {
			it.serviceIDOwner = new(o.Owners[it.record.Secret])
		}
	}
	return items
}

func (it *item) holdsCloudKey() bool { return it.record != nil && it.record.Kind.IsCloudKey() }

func (p *Plan) add(it *item) step {
	s := step{id: it.id, change: it.difference(), writtenBy: it.writtenBy().Install}
	if it.record != nil {
		s.credential = it.record.Secret
	}
	switch unfinished := !it.restartAt.IsZero() && !it.leftAlone(); {
	case p.options.Restart:
		s.restartsUsers = unfinished || it.changesEntries()
	case unfinished:
		p.warn("an earlier run did not finish restarting the workloads that use "+it.id.String(), "run", advice.Apply("--restart"))
	case it.live != nil && it.changesEntries():
		s.change.ManualRestarts = workloads.ManualRestarts(it.id.Ref())
	}
	if it.noCRD {
		p.warn("the cluster has no CRD for "+it.id.Kind+", so those objects are not applied", "install cert-manager's CRDs, then run", advice.Apply())
	}
	if labels := it.lackingLabels(); len(labels) > 0 {
		p.warn("namespace "+it.id.Name+" lacks the input's "+words.List(labels)+", and credmint labels only a namespace that it creates",
			"label it with kubectl, or take the label out of the input")
	}
	p.steps = append(p.steps, s)
	return s
}

func (p *Plan) warn(message, hint string, commands ...advice.Command) {
	p.Warnings.Add(problem.New(message, hint, commands...))
}

// Changes lists every object that was compared, and then the restarts.
func (p Plan) Changes() (changes change.List) {
	for _, s := range p.steps {
		changes = append(changes, s.change)
	}
	for _, r := range p.restarts {
		changes = append(changes, r.change)
	}
	return changes
}

// ExistingSecret is a Secret in the cluster that an install has written.
type ExistingSecret struct {
	ID         inventory.ID
	Credential manifests.Ref
	InstallID  string
}

// ExistingSecrets lists the compared Secrets that carry any install's ID.
func (p Plan) ExistingSecrets() (secrets []ExistingSecret) {
	for _, s := range p.steps {
		if s.id.Kind == inventory.SecretKind && s.writtenBy != "" {
			secrets = append(secrets, ExistingSecret{s.id, s.credential, s.writtenBy})
		}
	}
	return secrets
}
