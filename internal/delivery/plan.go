package delivery

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/delivery/serving"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Options say what to deliver, and what the user has consented to.
type Options struct {
	// Only, when set, limits the delivery to the Secrets of the matching records.
	Only func(*install.Record) bool
	// Force overwrites others' objects. Restart restarts the pods that have a Secret's earlier entries.
	Force, Restart bool
	// RestartTimeout and Log are those of [pods.Restarter].
	RestartTimeout time.Duration
	Log            func(line string)
	// NamesEveryPod warns of the pods that may have the earlier entries too, and not only of those that are sure to.
	NamesEveryPod bool
	// ExpectsInstall warns if the cluster has none of the install's objects.
	ExpectsInstall bool
	// AllowSandboxKeys lets API keys from the simulator into the cluster.
	AllowSandboxKeys bool
	// OutputDir is named in messages.
	OutputDir string
	// Owners is set by a run without state. It holds the install that each credential's service ID belongs to, where that is known.
	Owners map[install.ID]string
}

// Plan is the objects to apply and the workloads to restart. The zero value has none.
type Plan struct {
	Warnings manifests.Problems
	target   Target
	options  Options
	// generation is the install's when the plan was made.
	generation int
	// steps has one for each object that was compared, in the order of delivery.
	steps      []step
	injections []*injection
	restarts   pods.Restarts
	serving    serving.Plan
	// hasOldPods means that some pod reads a Secret, and started before its entries arrived or will.
	hasOldPods bool
	// Cluster is for the run's entry in the history.
	Cluster *install.ClusterState
	// ownsCluster means that the cluster is this install's, or its first.
	ownsCluster bool
}

// step is what happens to one object.
type step struct {
	id     install.ObjectID
	change change.Change
	seen   install.Observation
	// writtenBy is the install that wrote the object in the cluster.
	writtenBy string

	// The other fields are a Secret's. credential is the record that it comes from.
	credential install.ID
	secret     pods.Secret
	// heldKey is the API key that the cluster has in a credential's own Secret.
	heldKey string
	// replaces means that the cluster has other entries, and awaited that a later step will ask for proof of these.
	replaces, awaited bool
	// watched means that its pods are looked at.
	watched bool
}

// wave orders what depends on what. cert-manager replaces a Secret that arrives after its Certificate.
func wave(id install.ObjectID) int {
	switch id.Kind {
	case install.NamespaceKind:
		return 0
	case install.SecretKind, install.ConfigMapKind:
		return 1
	}
	return 2
}

// NewPlan compares the cluster with a preview of the state, and finds every reason not to write.
// before is the state without the new keys and certificates that the preview shows.
func NewPlan(ctx context.Context, t Target, before *install.Snapshot, preview *install.Preview, options Options) (Plan, error) {
	client := t.Client
	items := options.items(&preview.Snapshot)
	if err := fetch(ctx, client, items); err != nil {
		return Plan{}, err
	}
	slices.SortStableFunc(items, func(a, b *item) int { return wave(a.id) - wave(b.id) })
	p := Plan{target: t, options: options, generation: before.Install.Generation, Cluster: t.State()}
	p.ownsCluster = t.Known || len(t.Others) == 0 || slices.ContainsFunc(items, (*item).isOurs)
	var problems manifests.Problems
	var writes []*item
	awaited := awaited(preview.Records)
	for _, it := range items {
		problems.Add(p.guard(before).obstacles(it)...)
		if p.add(it, awaited).change.Action.IsWork() {
			writes = append(writes, it)
		}
	}
	missingNamespaces, err := checkNamespaces(ctx, client, writes)
	if err == nil {
		err = p.planServing(ctx, before, items)
	}
	problems.Add(slices.Concat(missingNamespaces, p.serving.Problems)...)
	if err != nil || len(problems) > 0 {
		return Plan{}, problem.Join(problems, explain(client, err))
	}
	if p.serving.Lockout != nil {
		return Plan{}, p.serving.Lockout
	}
	patches, err := p.planInjections(ctx, &preview.Snapshot)
	if err != nil {
		return Plan{}, err
	}
	if err := checkRights(ctx, client, slices.Concat(writes, patches)); err != nil {
		return Plan{}, explain(client, err)
	}
	p.noteNewCluster(&preview.Snapshot, items, awaited)
	err = p.planReaders(ctx)
	return p, explain(client, err)
}

func (p Plan) guard(before *install.Snapshot) guard {
	return guard{before: before, force: p.options.Force, ownsCluster: p.ownsCluster}
}

// CheckSandbox refuses to deliver the simulator's keys without consent.
func (o Options) CheckSandbox(inv *install.Snapshot) error {
	if inv.Install.Sandbox && !o.AllowSandboxKeys && slices.ContainsFunc(o.items(inv), (*item).holdsCloudKey) {
		return problem.Usage("these API keys are from the sandbox, and would stop a real cluster's components working",
			"pass --sandbox again if this cluster is only a test")
	}
	return nil
}

func (o Options) items(inv *install.Snapshot) []*item {
	items := allItems(inv)
	if o.Only != nil {
		items = lists.Filter(items, func(it *item) bool { return it.record != nil && o.Only(it.record) })
	}
	for _, it := range items {
		it.force = o.Force
		if o.Owners != nil && it.record != nil {
			it.serviceIDOwner = new(o.Owners[it.record.ID])
		}
	}
	return items
}

func (it *item) holdsCloudKey() bool { return it.record != nil && it.record.Kind.IsCloudKey() }

func (p *Plan) add(it *item, awaited map[install.ID]bool) step {
	s := step{id: it.id, change: it.difference(), writtenBy: it.writtenBy().Install}
	if it.record != nil && !it.leftAlone() {
		s.secret = p.target.secretOf(it)
		s.awaited = awaited[it.record.ID]
		s.secret.Arriving = it.changesEntries()
		s.replaces = s.secret.Arriving && it.live != nil
		s.watched = p.options.Restart || p.options.NamesEveryPod || s.replaces || s.awaited
	}
	if it.record != nil {
		s.credential = it.record.ID
	}
	if it.holdsCloudKey() && it.live != nil && it.isOriginal() {
		s.heldKey = strings.TrimSpace(string(it.liveSecret.Data[install.APIKeyEntry]))
	}
	s.seen = it.observation(s.secret.Since)
	if !s.secret.RestartAt.IsZero() && !p.options.Restart {
		p.warn("an earlier run did not finish restarting the workloads that use "+it.id.String(), "run", advice.Apply("--restart"))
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

// Credentials holds those whose entries the plan puts in the cluster.
func (p Plan) Credentials() map[install.ID]bool {
	credentials := map[install.ID]bool{}
	for _, s := range p.steps {
		if s.secret.Arriving {
			credentials[s.credential] = true
		}
	}
	return credentials
}

// Existing is a credential's Secret as the cluster has it.
type Existing struct {
	ID         install.ObjectID
	Credential install.ID
	// InstallID is that of the install that wrote it, and APIKey the key in a credential's own Secret. Either may be empty.
	InstallID, APIKey string
}

// Existing lists the compared Secrets.
func (p Plan) Existing() []Existing {
	secrets := lists.Filter(p.steps, func(s step) bool { return s.id.Kind == install.SecretKind })
	return lists.Map(secrets, func(s step) Existing { return Existing{s.id, s.credential, s.writtenBy, s.heldKey} })
}
