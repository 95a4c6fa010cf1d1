package delivery

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Steps returns the two halves of a delivery. The first writes the objects, and the second restarts their pods.
func (p Plan) Steps() (write, restart change.Step) {
	if p.target.Client == nil {
		return change.InOrder(), change.InOrder()
	}
	if p.readOnly {
		return change.Note(p.noteLook), change.InOrder()
	}
	changes := slices.Concat(
		lists.Map(p.injections, func(in *injection) change.Change { return in.change }),
		lists.Map(p.steps, func(s step) change.Change { return s.change }),
		p.serving.Changes())
	d := &deliverer{Plan: p}
	d.steps = slices.Clone(p.steps)
	return change.Step{Changes: changes, Apply: d.writeAll}, change.Step{Changes: p.restarts.Changes(), Apply: d.finish}
}

// deliverer carries out its own copy of a plan, in which it keeps each step's item as it is now.
type deliverer struct {
	Plan
	wrote bool
}

// writeAll writes the planned objects, with the content that the journal's inventory has now.
// Making keys and asking the user take time, so it reads and checks those objects again before its first write.
func (d *deliverer) writeAll(ctx context.Context, journal *change.Journal) error {
	journal.Leave(d.undone...)
	due := map[install.ObjectID]*step{}
	for i := range d.steps {
		if s := &d.steps[i]; s.change.Action.IsWork() {
			due[s.id] = s
		} else if s.noCRD {
			journal.Leave(problem.New("the cluster has no CRD for "+s.id.Kind+", so those objects are not applied", "Install cert-manager's CRDs, then run", advice.Apply()))
		}
	}
	defer func() { journal.Saw(d.target.unrecorded(d.look.seen)) }()
	items := lists.Filter(d.options.items(&journal.Inventory.Snapshot), func(it *item) bool { return due[it.id] != nil })
	for _, it := range items {
		// The plan's own item is a preview's.
		it.orphaned, it.unselected = due[it.id].orphaned, due[it.id].unselected
		due[it.id].item = it
	}
	if err := d.checkAgain(ctx, d.target.Client, items, &journal.Inventory.Snapshot); err != nil {
		return err
	}
	if err := d.inject(ctx, journal); err != nil {
		return err
	}
	// A credential that has failed still has its old content, which the cluster may hold already.
	items = slices.DeleteFunc(items, func(it *item) bool {
		return it.record != nil && journal.HasFailed(it.record.ID) && !it.difference().Action.IsWork()
	})
	if err := d.writeInWaves(ctx, items, due, journal); err != nil {
		if !d.options.SkipsObstacles {
			return err
		}
		// What depends on those objects waits, and the pods of the others are restarted.
		d.wrote = true
		return change.Partial(err)
	}
	d.wrote = len(items) > 0
	err := explain(d.target.Client, d.serving.Apply(ctx, d.target.Client, journal))
	if d.options.SkipsObstacles {
		return change.Partial(err)
	}
	return err
}

// writeInWaves writes the objects of each wave side by side, and stops after a wave in which any has failed.
func (d *deliverer) writeInWaves(ctx context.Context, items []*item, steps map[install.ObjectID]*step, journal *change.Journal) error {
	started := time.Now()
	var mu sync.Mutex
	write := func(it *item) error {
		s, arrives := steps[it.id], it.changesEntries()
		if arrives && s.restarts {
			it.restartAt = started
		}
		err := writer{d.target.Client}.put(ctx, it)
		if err == nil {
			mu.Lock()
			d.noteWritten(it, arrives)
			mu.Unlock()
		} else {
			s.restarts = false
		}
		return explain(d.target.Client, journal.Record(s.change, err))
	}
	waves := lists.Group(items, func(it *item) int { return wave(it.id) })
	for n := range lastWave + 1 {
		if err := parallel.All(ctx, waves[n], parallel.Workers(), write); err != nil {
			return err
		}
	}
	return nil
}

// noteWritten brings an object's observation up to date. Its pods are looked at once they have been restarted.
func (d *deliverer) noteWritten(it *item, arrived bool) {
	seen := d.look.seen[it.id.String()]
	if it.isOurs() {
		seen.UID = string(it.live.GetUID())
	}
	if arrived {
		seen = install.Observation{UID: string(it.live.GetUID()), Oldest: d.look.holders[it.id].Oldest, Since: kube.WrittenAt(it.live, it.entries())}
	}
	if it.record != nil {
		seen.Holds = it.record.Version()
	}
	d.look.seen[it.id.String()] = seen
}

func (p Plan) checkAgain(ctx context.Context, client *kube.Client, items []*item, inv *install.Snapshot) error {
	if err := fetch(ctx, client, items); err != nil {
		return err
	}
	// The checks compare with the generation that the install had when the plan was made.
	before := new(*inv)
	before.Install.Generation = p.generation
	var problems manifests.Problems
	for _, it := range items {
		problems.Add(p.guard(before).obstacles(it)...)
	}
	if len(problems) > 0 {
		// This is no longer bad input, which would promise that nothing has changed.
		return problem.Refuse(problems.Sorted().Error(), "the state and manifests are up to date; fix this, then run", advice.Apply())
	}
	return p.checkOrdered(ctx, items, inv.Records)
}

// Refused names the credentials whose Secrets the cluster is sure not to have taken. After any other error, the write may have happened.
func (p Plan) Refused(outcomes []change.Outcome) (credentials []install.ID) {
	refused := map[change.ID]bool{}
	for _, o := range outcomes {
		refused[o.ID] = apierrors.IsForbidden(o.Err) || apierrors.IsInvalid(o.Err) || apierrors.IsBadRequest(o.Err)
	}
	for _, s := range p.steps {
		if refused[s.change.ID] {
			credentials = append(credentials, s.record.ID)
		}
	}
	return credentials
}
