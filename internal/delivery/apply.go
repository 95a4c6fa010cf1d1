package delivery

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// Apply is Write and then Finish.
func (p Plan) Apply(ctx context.Context, journal *change.Journal) error {
	written, err := p.Write(ctx, journal)
	if err != nil {
		return err
	}
	return written.Finish(ctx, journal)
}

// Written is a plan whose objects are in the cluster, with each step's Secret as it is now.
type Written struct {
	Plan
	wrote bool
}

// Write writes the planned objects, with the content that the journal's inventory has now.
// Making keys and asking the user take time, so it reads and checks those objects again before its first write.
func (p Plan) Write(ctx context.Context, journal *change.Journal) (Written, error) {
	w, due := Written{Plan: p}, map[inventory.ID]*step{}
	if w.steps = slices.Clone(p.steps); p.target.Client == nil {
		return w, nil
	}
	for i, s := range w.steps {
		if s.change.Action.IsWork() {
			// Until it is written, the plan's own sighting is of a preview.
			due[s.id], w.steps[i].seen, w.steps[i].secret.Arriving = &w.steps[i], state.Sighting{UID: s.seen.UID}, false
		}
	}
	defer func() { journal.Saw(w.target.news(w.sightings())) }()
	items := inventory.Filter(p.options.items(journal.Inventory), func(it *item) bool { return due[it.id] != nil })
	if err := p.checkAgain(ctx, p.target.Client, items, journal.Inventory); err != nil {
		return w, err
	}
	if err := p.inject(ctx, journal); err != nil {
		return w, err
	}
	// A credential that has failed still has its old content, which the cluster may hold already.
	items = slices.DeleteFunc(items, func(it *item) bool {
		return it.record != nil && journal.HasFailed(it.record.Secret) && !it.difference().Action.IsWork()
	})
	started := time.Now()
	for n := range 3 {
		if err := parallel.All(ctx, inventory.Filter(items, func(it *item) bool { return wave(it.id) == n }), parallel.Workers(), func(it *item) error {
			return explain(p.target.Client, journal.Record(due[it.id].change, p.write(ctx, it, due[it.id], started)))
		}); err != nil {
			return w, err
		}
	}
	w.wrote = len(items) > 0
	return w, p.serve(ctx, journal)
}

func (p Plan) serve(ctx context.Context, journal *change.Journal) error {
	return explain(p.target.Client, p.serving.Apply(ctx, p.target.Client, journal))
}

// write puts one object in the cluster, and brings its step up to date.
func (p Plan) write(ctx context.Context, it *item, s *step, started time.Time) error {
	arrives, since := it.changesEntries(), time.Time{}
	if it.record != nil {
		since = p.target.since(it)
	}
	if arrives && p.options.Restart {
		it.restartAt = started
	}
	if err := (writer{p.target.Client}).put(ctx, it); err != nil {
		return err
	}
	if it.record != nil {
		if s.secret = p.target.secretOf(it); arrives {
			since = it.writtenAt()
		}
		s.secret.Since = since
	}
	s.seen = it.sighting(since)
	return nil
}

func (w Written) sightings() sightings {
	seen := sightings{}
	for _, s := range w.steps {
		seen[s.id.String()] = s.seen
	}
	return seen
}

func (p Plan) checkAgain(ctx context.Context, client *cluster.Client, items []*item, inv *inventory.Inventory) error {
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
	return nil
}

// Refused names the credentials whose Secrets the cluster is sure not to have taken. After any other error, the write may have happened.
func (p Plan) Refused(outcomes []change.Outcome) (credentials []manifests.Ref) {
	for _, s := range p.steps {
		if slices.ContainsFunc(outcomes, func(o change.Outcome) bool {
			refused := apierrors.IsForbidden(o.Err) || apierrors.IsInvalid(o.Err) || apierrors.IsBadRequest(o.Err)
			return refused && o.Subject == change.InCluster && o.Kind == inventory.SecretKind && o.Ref == s.id.Ref()
		}) {
			credentials = append(credentials, s.credential)
		}
	}
	return credentials
}
