package delivery

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/delivery/serving"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Options say what to deliver, and what the user has consented to.
type Options struct {
	// Only, when set, limits the delivery to the Secrets of the matching records.
	Only func(*install.Record) bool
	// Force overwrites others' objects. AddCluster delivers to a cluster that holds nothing of the install.
	Force, AddCluster bool
	Restart           Restart
	// RestartTimeout is how long to wait for each pod. Log is told of each eviction and wait.
	RestartTimeout time.Duration
	Log            func(line string)
	// MayBreak means that the run goes on although a pod would refuse what it delivers.
	MayBreak bool
	// SkipsObstacles leaves an object that cannot be written to a person, and delivers the rest. A stale state still stops it all.
	SkipsObstacles bool
	// Adopts refuses a Secret that cert-manager would write again after credmint has taken it over.
	Adopts bool
	// Rotates means that the run changes a Secret only to renew it, and never to follow the input.
	Rotates bool
	// Trims names the certificates whose caBundles lose the CAs that they had before.
	Trims []install.ID
	// AllowSandboxKeys lets API keys from the simulator into the cluster.
	AllowSandboxKeys bool
	// OutputDir is named in messages.
	OutputDir string
	// Owners is set by a run without state. It holds the install that each credential's service ID belongs to, where that is known.
	Owners map[install.ID]string
}

// Restart says which pods a delivery restarts.
type Restart int

// The choices.
const (
	RestartPending   Restart = iota // Those that an earlier run was asked to, and did not finish.
	RestartNone                     // None.
	RestartByDefault                // All that are old, as far as the user may.
	RestartAll                      // All that are old. A user who may not is refused.
)

// Plan is the objects to apply and the workloads to restart. The zero value has none.
type Plan struct {
	Warnings manifests.Problems
	target   Target
	options  Options
	// generation is the install's when the plan was made.
	generation int
	// steps has one for each object that was compared, in the order of delivery.
	steps []step
	// look is how they stand. Applying the plan keeps it up to date.
	look       Look
	injections []*injection
	restarts   pods.Restarts
	serving    serving.Plan
	// undone says which objects are left to a person, and why.
	undone manifests.Problems
	// hasOldPods means that some pod reads a Secret, and started before its entries arrived or will.
	hasOldPods bool
	// Cluster is for the run's entry in the history.
	Cluster *install.ClusterState
	// readOnly is set for a GitOps install, which reaches the cluster only by commits.
	readOnly bool
	// ownsCluster means that the cluster is this install's, or its first.
	ownsCluster bool
}

// step is what happens to one object.
type step struct {
	*item
	change change.Change
	// arrives means that a Secret gets other entries, and restarts that its old pods are restarted.
	arrives, restarts bool
}

// wave orders what depends on what. cert-manager replaces a Secret that arrives after its Certificate.
func wave(id install.ObjectID) int {
	switch id.Kind {
	case install.NamespaceKind:
		return 0
	case install.SecretKind, install.ConfigMapKind:
		return 1
	}
	return lastWave
}

const lastWave = 2

// NewPlan compares the cluster with a preview of the state, and finds every reason not to write.
// before is the state without the new keys and certificates that the preview shows.
func NewPlan(ctx context.Context, t Target, before *install.Snapshot, preview *install.Preview, options Options) (Plan, error) {
	items := options.items(&preview.Snapshot)
	if err := t.fetch(ctx, &preview.Snapshot, items); err != nil {
		return Plan{}, err
	}
	slices.SortStableFunc(items, func(a, b *item) int { return wave(a.id) - wave(b.id) })
	p := Plan{target: t, options: options, generation: before.Install.Generation, Cluster: t.State(), look: newLook()}
	p.ownsCluster = t.isOwnOrFirst() || slices.ContainsFunc(items, (*item).isOurs)
	if err := p.admit(ctx, &preview.Snapshot, items); err != nil {
		return Plan{}, err
	}
	if preview.Install.Settings.GitOps {
		return p.planGitOps(ctx, before, &preview.Snapshot, items)
	}
	for _, it := range items {
		p.add(it)
	}
	readers, err := t.lookAt(ctx, p.look, items)
	if err == nil && options.SkipsObstacles {
		items, err = p.setAsideObstacles(ctx, before, &preview.Snapshot)
	}
	if err == nil {
		err = p.check(ctx, before, &preview.Snapshot, items)
	}
	if err == nil {
		err = p.planRestarts(ctx, readers)
	}
	if err != nil {
		return Plan{}, err
	}
	return p, nil
}

// check finds every reason not to write, and plans the objects that are someone else's.
func (p *Plan) check(ctx context.Context, before, preview *install.Snapshot, items []*item) error {
	client := p.target.Client
	var problems manifests.Problems
	for _, it := range items {
		problems.Add(p.guard(before).obstacles(it)...)
	}
	if p.options.Adopts {
		rivals, err := p.findRivals(ctx, preview, items)
		if err != nil {
			return err
		}
		problems.Add(lists.Map(rivals, rival.problem)...)
	}
	writes := p.writes()
	missing, err := missingNamespaces(ctx, client, writes)
	if err == nil {
		err = p.planServing(ctx, before, items)
	}
	problems.Add(slices.Concat(lists.Map(missing, func(m missingNamespace) manifests.Problem { return m.problem }), p.serving.Problems)...)
	if err != nil || len(problems) > 0 {
		return problem.Join(problems, explain(client, err))
	}
	patches, problems, err := p.planInjections(ctx, preview)
	if err := problem.Join(problems, p.serving.Lockout, err); err != nil {
		return err
	}
	if err := checkRights(ctx, client, slices.Concat(writes, patches)); err != nil {
		return explain(client, err)
	}
	return p.checkTrust(preview)
}

// checkTrust refuses to skip a step of a rollover, unless the run replaces every pod that has missed it.
func (p *Plan) checkTrust(preview *install.Snapshot) error {
	if p.options.Force || p.options.MayBreak {
		return nil
	}
	arriving, restarted := map[install.ObjectID]bool{}, map[install.ObjectID]bool{}
	for _, s := range p.steps {
		arriving[s.id], restarted[s.id] = s.arrives, s.restarts
	}
	breaks := assess.Delivery(preview, p.target.Observed(p.look).Clusters[0], arriving, p.target.now)
	return assess.Breaks(lists.Filter(breaks, func(b assess.Break) bool { return !restarted[b.Object] })).RefuseDelivery()
}

// Look is how the plan's objects stand: before it is applied, and afterwards.
func (p Plan) Look() Look { return p.look }

func (p Plan) guard(before *install.Snapshot) guard {
	return guard{before: before, force: p.options.Force, ownsCluster: p.ownsCluster, steps: p.steps}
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

func (p *Plan) add(it *item) {
	s := step{item: it, change: it.difference()}
	if it.record != nil && !it.leftAlone() {
		s.arrives = it.changesEntries()
		s.restarts = p.options.Restart >= RestartByDefault || p.options.Restart == RestartPending && !it.restartAt.IsZero()
	}
	if labels := it.lackingLabels(); len(labels) > 0 {
		p.Warnings.Add(problem.New("namespace "+it.id.Name+" lacks the input's "+words.List(labels)+", and credmint labels only a namespace that it creates",
			"label it with kubectl, or take the label out of the input"))
	}
	p.steps = append(p.steps, s)
}

// Credentials holds those whose entries the plan puts in the cluster.
func (p Plan) Credentials() map[install.ID]bool {
	credentials := map[install.ID]bool{}
	for _, s := range p.steps {
		if s.arrives {
			credentials[s.record.ID] = true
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
	return lists.Map(secrets, func(s step) Existing {
		existing := Existing{ID: s.id, Credential: s.record.ID, InstallID: s.writtenBy().Install}
		if s.holdsCloudKey() && s.live != nil && s.isOriginal() {
			existing.APIKey = strings.TrimSpace(string(s.liveSecret.Data[install.APIKeyEntry]))
		}
		return existing
	})
}
