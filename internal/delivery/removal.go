package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/delivery/pods"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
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

// Pruned is what a prune takes away.
type Pruned struct {
	Secrets []install.Secret
	Objects []install.Object
	// Roles holds those that each service ID loses, and has in no other scope.
	Roles map[install.ID][]ibmcloud.Grant
	// Unselected also takes what a selector now gives only to other clusters.
	Unselected bool
}

// NewRemoval lists what the cluster has of that. It deletes only what this install wrote, and never what others share.
// It refuses whatever the cluster still names, unless ignoreConsumers is set.
func NewRemoval(ctx context.Context, t Target, inv *install.Snapshot, pruned Pruned, ignoreConsumers bool) (Removal, error) {
	everywhere := slices.Concat(objectItems(inv, pruned.Objects), secretItems(inv, pruned.Secrets))
	items := slices.Clone(everywhere)
	if pruned.Unselected {
		unselected, err := t.unselected(ctx, inv)
		if err != nil {
			return Removal{}, err
		}
		for _, it := range lists.Filter(allItems(inv), func(it *item) bool { return unselected[it.id] }) {
			it.unselected = true
			if it.object != nil {
				it.object.Orphaned = true
			}
			items = append(items, it)
		}
	}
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
		if !it.isOurs() || inv.Install.Settings.GitOps {
			r.absent[it.id.String()] = it.absence()
		}
	}
	for _, other := range t.Others {
		r.Elsewhere = errors.Join(r.Elsewhere, checkRemovedFrom(other, everywhere, pruned.Roles))
	}
	uses, err := r.findUses(ctx, items)
	if err != nil {
		return r, err
	}
	ofRoles, err := r.findRequested(ctx, pruned.Roles)
	for _, use := range slices.Concat(uses, ofRoles) {
		if ignoreConsumers {
			r.Warnings.Add(problem.New(use.Message, "--force prunes it all the same"))
		} else {
			err = errors.Join(err, problem.RefusalOf(use))
		}
	}
	return r, err
}

const stillUsedHint = "if it should stay, mint with the input that requests it; otherwise change what uses it, or pass --force"

// findRequested names the roles that the cluster's own CredentialsRequests still list.
func (r *Removal) findRequested(ctx context.Context, roles map[install.ID][]ibmcloud.Grant) (uses manifests.Problems, _ error) {
	if len(roles) == 0 {
		return nil, nil
	}
	requested, err := pods.RequestedGrants(ctx, r.target.Client)
	if apierrors.IsForbidden(err) {
		return manifests.Problems{hiddenKinds("CredentialsRequest")}, nil
	}
	for _, id := range slices.SortedFunc(maps.Keys(roles), install.ID.Compare) {
		for _, grant := range ibmcloud.OnSameService(roles[id], requested[id]) {
			uses.Add(problem.New(fmt.Sprintf("the cluster's CredentialsRequest for %s still lists %s on %s", id,
				words.List(lists.Map(grant.Roles, ibmcloud.RoleName)), cmp.Or(grant.Target.Service(), grant.Target.String())),
				"if the cluster runs another release, mint with that; otherwise prune once it is upgraded, or pass --force"))
		}
		r.absent[rolesName(id)] = rolesObservation(roles[id])
	}
	return uses, explain(r.target.Client, err)
}

// rolesName and rolesObservation note in the history that a cluster no longer asks for some roles.
func rolesName(id install.ID) string { return "the roles of " + id.String() }

func rolesObservation(roles []ibmcloud.Grant) install.Observation {
	return install.Observation{Holds: disk.Digest(fmt.Sprint(roles))}
}

func hiddenKinds(kinds ...string) manifests.Problem {
	return problem.New("this user may not list these kinds, so nothing shows that none uses what is pruned: "+strings.Join(kinds, ", "), assess.RightsHint)
}

// findUses covers a key whose Secret is gone already, or has become someone else's, since a pod may hold it still.
func (r *Removal) findUses(ctx context.Context, items []*item) (uses manifests.Problems, _ error) {
	var secrets []install.ObjectID
	for _, it := range items {
		if it.record != nil && (it.isOurs() || it.holdsCloudKey() && (it.live == nil || it.isCurrent())) {
			secrets = append(secrets, it.id)
		}
	}
	usage, err := pods.FindUsers(ctx, r.target.Client, secrets)
	if len(usage.Hidden) > 0 {
		uses.Add(hiddenKinds(usage.Hidden...))
	}
	for _, secret := range secrets {
		if users := usage.Users[secret]; len(users) > 0 {
			uses.Add(problem.New(secret.String()+" is still used by "+words.List(users), stillUsedHint))
		}
	}
	return uses, explain(r.target.Client, err)
}

// checkRemovedFrom refuses if another cluster may still have what is pruned. Once the state forgets that, no run could remove it there.
func checkRemovedFrom(c install.Cluster, items []*item, roles map[install.ID][]ibmcloud.Grant) error {
	var left []string
	for _, id := range slices.SortedFunc(maps.Keys(roles), install.ID.Compare) {
		if c.Seen[rolesName(id)] != rolesObservation(roles[id]) {
			left = append(left, rolesName(id))
		}
	}
	for _, it := range items {
		if seen, wasSeen := c.Seen[it.id.String()]; it.goesWhole() && (!wasSeen || seen.UID != "") {
			left = append(left, it.id.String())
		}
	}
	if len(left) == 0 {
		return nil
	}
	return problem.Refuse(fmt.Sprintf("cluster %s may still use %s, so the prune goes no further than this cluster", c, words.List(left)),
		fmt.Sprintf(assess.ForgetHint, c.ID)+" otherwise run the same command with its kubeconfig")
}

func (it *item) goesWhole() bool { return it.object == nil || it.object.Orphaned && !it.object.Shared }

// mayDelete also knows a Certificate of ours from which NiFiKop has stripped the annotations.
func (it *item) mayDelete() bool {
	return it.isOurs() || it.object != nil && it.object.AfterInstall && it.writtenBy().Install == "" && kube.HasWritten(it.live)
}

func (it *item) removal() removalStep {
	s := removalStep{item: it, change: change.ToCluster(it.id, change.Keep, "it is not credmint's alone")}
	switch {
	case it.inv.Install.Settings.GitOps:
		s.change.Action, s.change.Detail = change.Skip, "it leaves the Component"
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
	journal.Saw(r.target.unrecorded(r.absent))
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
			journal.Saw(observations{s.item.id.String(): s.item.absence()})
		}
	}
	return nil
}
