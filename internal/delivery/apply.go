package delivery

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
)

// Apply writes the planned objects, with the content that the journal's inventory has now, and restarts the planned
// workloads. Making keys and asking the user take time, so it reads and checks those objects again before its first write.
func (p Plan) Apply(ctx context.Context, client *cluster.Client, journal *change.Journal) error {
	steps := map[inventory.ID]step{}
	for _, s := range p.steps {
		if s.change.Action.IsWork() || s.restartsUsers {
			steps[s.id] = s
		}
	}
	if len(steps) == 0 {
		return nil
	}
	items := inventory.Filter(p.options.items(journal.Inventory), func(it *item) bool { return steps[it.id].id == it.id })
	if err := p.checkAgain(ctx, client, items, journal.Inventory); err != nil {
		return err
	}
	// A credential that has failed still has its old content, which the cluster may hold already.
	items = slices.DeleteFunc(items, func(it *item) bool {
		return it.record != nil && journal.HasFailed(it.record.Secret) && !it.difference().Action.IsWork()
	})
	started := time.Now()
	for _, it := range items {
		if steps[it.id].restartsUsers && it.changesEntries() {
			it.restartAt = started
		}
	}
	for n := range 3 {
		due := inventory.Filter(items, func(it *item) bool { return wave(it.id) == n && steps[it.id].change.Action.IsWork() })
		if err := parallel.All(ctx, due, parallel.Workers(), func(it *item) error {
			return explain(client, journal.Record(steps[it.id].change, it.put(ctx, client)))
		}); err != nil {
			return err
		}
	}
	pending := inventory.Filter(items, func(it *item) bool { return steps[it.id].restartsUsers && !it.restartAt.IsZero() })
	return p.restart(ctx, client, pending, journal)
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
		problems.Add(it.obstacles(before, p.options.Force)...)
	}
	if len(problems) > 0 {
		// This is no longer bad input, which would promise that nothing has changed.
		return problem.Refuse(problems.Sorted().Error(), "the state and manifests are up to date; fix this, then run", advice.Apply())
	}
	return nil
}

func (it *item) put(ctx context.Context, client *cluster.Client) error {
	object, err := it.desired()
	if err != nil {
		return err
	}
	if it.live != nil {
		// The checks hold only for the object as they saw it.
		object.SetResourceVersion(it.live.GetResourceVersion())
	}
	if it.id.Kind == inventory.ServiceAccountKind && it.live != nil {
		return it.putAccount(ctx, client, object)
	}
	if !it.restartAt.IsZero() {
		// If the run dies before the restart, the next one finds this.
		object.SetAnnotations(labels.Merge(object.GetAnnotations(),
			labels.Set{manifests.RestartAnnotation: it.restartAt.UTC().Format(time.RFC3339Nano)}))
	}
	if it.live != nil && !it.managesAllFields() {
		return nil // Someone else has created it since the plan was made, and credmint only needs it to exist.
	}
	if err := client.Apply(ctx, object); err != nil || it.record == nil {
		return err
	}
	if dropped := it.droppedEntries(it.record); len(dropped) > 0 {
		return client.RemoveEntries(ctx, cluster.ID(it.id), dropped)
	}
	return nil
}

// putAccount keeps the pull secrets that the cluster has given a ServiceAccount.
func (it *item) putAccount(ctx context.Context, client *cluster.Client, object *unstructured.Unstructured) error {
	wanted := pullSecretsOf(object)
	if it.managesAllFields() {
		delete(object.Object, "imagePullSecrets")
		if live := it.live.Object["imagePullSecrets"]; live != nil {
			object.Object["imagePullSecrets"] = live
		}
		if err := client.Apply(ctx, object); err != nil {
			return err
		}
	}
	return client.EditPullSecrets(ctx, cluster.ID(it.id), wanted, nil)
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
