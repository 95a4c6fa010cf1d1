package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// Removal is the objects to delete from the cluster, and the pull secrets to detach. The zero value has none.
type Removal struct {
	Warnings manifests.Problems
	// Elsewhere is a refusal if another cluster was not last seen without them.
	Elsewhere error

	target Target
	// absent holds those that the cluster has none of this install's of.
	absent observations
	steps  []removalStep
}

type removalStep struct {
	item   *item
	change change.Change
	detach []string
}

// NewRemoval lists those of the Secrets and objects that the cluster has. It deletes only what this install wrote, and never what others share.
// It refuses a Secret that is in use, unless ignoreConsumers is set.
func NewRemoval(
	ctx context.Context, t Target, inv *install.Snapshot, secrets []install.Secret, objects []install.Object, ignoreConsumers bool,
) (Removal, error) {
	items := slices.Concat(objectItems(inv, objects), secretItems(inv, secrets))
	if err := fetch(ctx, t.Client, items); err != nil {
		return Removal{}, err
	}
	r := Removal{target: t, absent: observations{}}
	for _, it := range items {
		if it.record != nil && it.isOurs() && (guard{before: inv}).isFromLaterRun(it) {
			return Removal{}, it.staleStateRefusal() // A later run may still deliver it.
		}
		if it.live != nil {
			r.steps = append(r.steps, it.removal())
		}
		if it.live != nil && it.goesWhole() && !it.mayDelete() {
			r.Warnings.Add(problem.New(it.id.String()+" is pruned from the state, and stays in the cluster, as it is not this install's there", "delete it yourself if nothing uses it"))
		}
		if !it.isOurs() {
			r.absent[it.id.String()] = install.Observation{}
		}
	}
	for _, other := range t.Others {
		r.Elsewhere = errors.Join(r.Elsewhere, checkRemovedFrom(other, items))
	}
	err := r.checkUnused(ctx, items, ignoreConsumers)
	return r, err
}

// checkUnused covers a key whose Secret is gone already, or has become someone else's, since a pod may hold it still.
func (r *Removal) checkUnused(ctx context.Context, items []*item, ignoreConsumers bool) (err error) {
	var secrets []install.ObjectID
	for _, it := range items {
		if it.record != nil && (it.isOurs() || it.holdsCloudKey() && (it.live == nil || it.isCurrent())) {
			secrets = append(secrets, it.id)
		}
	}
	usage, err := pods.FindUsers(ctx, r.target.Client, secrets)
	if err != nil {
		return explain(r.target.Client, err)
	}
	if len(usage.Hidden) > 0 {
		r.Warnings.Add(problem.New(
			"this user may not list these kinds, so credmint did not check that none uses what is pruned: "+strings.Join(usage.Hidden, ", "), rightsHint))
	}
	for _, secret := range secrets {
		switch message := secret.String() + " is still used by " + words.List(usage.Users[secret]); {
		case len(usage.Users[secret]) == 0:
		case ignoreConsumers:
			r.Warnings.Add(problem.New(message, "--force prunes it all the same"))
		default:
			err = errors.Join(err, problem.Refuse(message,
				"if it should stay, mint with the input that requests it; otherwise change what uses it, or pass --force"))
		}
	}
	return err
}

// checkRemovedFrom wants each cluster pruned before the state forgets what there is to prune.
func checkRemovedFrom(c install.Cluster, items []*item) error {
	var left []string
	for _, it := range items {
		if seen, wasSeen := c.Seen[it.id.String()]; it.goesWhole() && (!wasSeen || seen.UID != "") {
			left = append(left, it.id.String())
		}
	}
	if len(left) == 0 {
		return nil
	}
	return problem.Refuse(fmt.Sprintf("cluster %s may still use %s, so the prune goes no further than this cluster", c, words.List(left)),
		fmt.Sprintf(forgetHint, c.ID)+" otherwise run the same command with its kubeconfig")
}

func (it *item) goesWhole() bool { return it.object == nil || it.object.Orphaned && !it.object.Shared }

// mayDelete also knows a Certificate of ours from which NiFiKop has stripped the annotations.
func (it *item) mayDelete() bool {
	return it.isOurs() || it.object != nil && it.object.AfterInstall && it.writtenBy().Install == "" && kube.HasWritten(it.live)
}

func (it *item) removal() removalStep {
	s := removalStep{item: it, change: change.ToCluster(it.id, change.Keep, "it is not credmint's alone")}
	switch {
	case it.goesWhole() && it.mayDelete():
		s.change.Action, s.change.Detail = change.Delete, ""
	case it.id.Kind == install.ServiceAccountKind:
		s.detach = it.object.Detached
		if it.object.Orphaned {
			s.detach = slices.Concat(it.object.Detached, it.object.Attached)
		}
		s.change.Action, s.change.Detail = change.Update, "detach "+words.List(s.detach)
	}
	return s
}

// Step stops at the first failure.
func (r Removal) Step() change.Step {
	return change.Step{Changes: lists.Map(r.steps, func(s removalStep) change.Change { return s.change }), Apply: r.apply}
}

func (r Removal) apply(ctx context.Context, journal *change.Journal) error {
	client := r.target.Client
	journal.Saw(r.target.news(r.absent))
	for _, s := range r.steps {
		var err error
		switch s.change.Action {
		case change.Delete:
			err = writer{client}.delete(ctx, s.item)
		case change.Update:
			err = client.EditPullSecrets(ctx, s.item.id, nil, s.detach)
		default:
			continue
		}
		if journal.Record(s.change, err) != nil {
			return explain(client, err)
		}
		if s.change.Action == change.Delete {
			journal.Saw(observations{s.item.id.String(): {}})
		}
	}
	return nil
}
