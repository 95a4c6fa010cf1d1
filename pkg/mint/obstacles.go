package mint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

func nothingPlanned(*state.Record) bool { return false }
func allPlanned(*state.Record) bool     { return true }

// checkCluster stops mint and rotate before they make what could not then be applied.
func (r *run) checkCluster(ctx context.Context) error {
	if r.Cluster == nil {
		return nil
	}
	return r.inspectCluster(ctx, r.deliveries(), func(record *state.Record) bool {
		step := r.steps[record.Secret]
		return step != nil && step.Action.changes() && step.Action != Update
	})
}

// inspectCluster finds every reason not to write, before anything is written.
func (r *run) inspectCluster(ctx context.Context, deliveries []*delivery, planned func(*state.Record) bool) error {
	holdsKey := func(d *delivery) bool { return d.secret != nil && d.secret.record.Kind.IsCloudKey() }
	if r.install.Sandbox && !r.Sandbox && slices.ContainsFunc(deliveries, holdsKey) {
		return usage("these API keys are from the sandbox, and would stop a real cluster's components working",
			"pass --sandbox again if this cluster is only a test")
	}
	if err := r.fetch(ctx, deliveries); err != nil {
		return err
	}
	var problems manifests.Problems
	var writes []*delivery
	for _, d := range deliveries {
		if d.noCRD || r.leftAlone(d) {
			continue
		}
		d.renewing = d.secret != nil && planned(d.secret.record)
		if d.live != nil {
			problems.Add(r.obstacles(d)...)
		}
		if action, _ := r.difference(d); action.changes() || d.renewing {
			writes = append(writes, d)
		}
	}
	homeless, err := r.checkNamespaces(ctx, writes)
	problems.Add(homeless...)
	if err != nil || len(problems) > 0 {
		return asError(problems, r.explain(err))
	}
	return r.explain(r.checkRights(ctx, writes))
}

// obstacles says why an object that is in the cluster may not be written.
func (r *run) obstacles(d *delivery) (problems manifests.Problems) {
	refuse := func(message, hint string) {
		problems.Add(manifests.Problem{Object: d.id.String(), Message: message, Hint: hint})
	}
	if message, hint := r.claim(d); message != "" && !r.Force {
		refuse(message, hint)
	}
	deleteHint := "delete it first: kubectl delete " + d.id.Kind + " " + d.id.Name
	if d.id.Namespace != "" {
		deleteHint += " -n " + d.id.Namespace
	}
	if d.secret == nil {
		if desired, err := r.desired(d); err == nil && !reflect.DeepEqual(desired.Object["roleRef"], d.live.Object["roleRef"]) {
			refuse("in the cluster binds another role, and a binding's role is immutable", deleteHint)
		}
	} else if wanted := plannedType(d.secret.record); d.liveSecret.Type != wanted {
		refuse(fmt.Sprintf("in the cluster has type %s, ours is %s, and a Secret's type is immutable", d.liveSecret.Type, wanted), deleteHint)
	} else if immutable := d.liveSecret.Immutable; immutable != nil && *immutable && (d.renewing || len(staleEntries(d)) > 0) {
		refuse("in the cluster is marked immutable", deleteHint)
	}
	return problems
}

// claim says who else has a right to an object in the cluster, if anyone.
func (r *run) claim(d *delivery) (message, hint string) {
	const forceHint = "check that this is the right cluster and state; --force on mint, rotate or apply overwrites it"
	switch mark := d.mark(); {
	case d.object != nil && (d.object.Shared || d.object.AfterInstall || d.id.Kind == accountKind):
	case mark.Install == "" && !replaceable(d):
		return "is in the cluster, and credmint did not make it", forceHint
	case mark.Install != "" && mark.Install != r.install.ID:
		return "in the cluster belongs to another install (ID " + mark.Install + ")", forceHint
	case d.secret == nil:
	case r.refreshedElsewhere(d):
		return "in the cluster is newer than this state: refresh-keys ran without the state, and revoked its key",
			"make and deliver a new key in one run: credmint rotate --only " + d.secret.record.Secret.String() + " --kubeconfig FILE"
	case r.overtaken(d):
		return fmt.Sprintf("in the cluster is newer than this state (generation %d), so the state is a stale copy", mark.Generation),
			"use the latest copy of the state; credmint apply --force overwrites the Secret"
	}
	return "", ""
}

// refreshedElsewhere reports whether refresh-keys has revoked the state's key, and this run brings no other.
func (r *run) refreshedElsewhere(d *delivery) bool {
	hasNewKey := d.renewing || d.secret.record.Generation == r.generation
	return !hasNewKey && d.live.GetAnnotations()[manifests.GenerationAnnotation] == refreshedGeneration
}

// overtaken reports whether another copy of the state has written the Secret since the two parted.
func (r *run) overtaken(d *delivery) bool {
	record, live := d.secret.record, d.mark().Generation
	if record.Generation == 0 || record.Generation > r.install.Generation {
		// This run is making or changing it, and has saved nothing yet.
		return live > r.install.Generation
	}
	// Two copies count their runs alike, so the same number may stand for other entries.
	return live > record.Generation || live == record.Generation && slices.ContainsFunc(staleEntries(d), d.wasDelivered)
}

// replaceable recognises the unmarked Secrets that ours are meant to replace:
// ccoctl's, and one that holds nothing but the stores' password, as NiFiKop's stubs do.
func replaceable(d *delivery) bool {
	if d.secret == nil {
		return false
	}
	entries := slices.Sorted(maps.Keys(d.liveSecret.Data))
	if d.secret.record.IBM != nil {
		return slices.Equal(entries, []string{envEntry, apiKeyEntry}) && len(d.liveSecret.OwnerReferences) == 0
	}
	return isStub(d) && d.secret.record.Private.Extra[entries[0]] != nil
}

func isStub(d *delivery) bool {
	return d.secret.record.TLS != nil && len(d.liveSecret.Data) == 1 && d.liveSecret.Data["password"] != nil
}

// checkNamespaces makes sure that what is to be created has somewhere to go.
func (r *run) checkNamespaces(ctx context.Context, writes []*delivery) (problems manifests.Problems, err error) {
	needed := map[string]cluster.ID{}
	for _, d := range writes {
		if d.live == nil && d.id.Namespace != "" {
			needed[d.id.Namespace] = d.id
		}
	}
	for _, d := range writes {
		if d.id.Kind == namespaceKind && d.live == nil {
			delete(needed, d.id.Name)
		}
	}
	err = inParallel(ctx, slices.Collect(maps.Keys(needed)), func(name string) error {
		problem := manifests.Problem{Object: needed[name].String()}
		switch namespace, err := r.Cluster.Get(ctx, cluster.ID{APIVersion: "v1", Kind: namespaceKind, Name: name}); {
		case apierrors.IsForbidden(err), namespace != nil && namespace.GetDeletionTimestamp() == nil:
			return nil // A user with rights in one namespace may not be able to read it.
		case err != nil:
			return err
		case namespace == nil:
			problem.Message = fmt.Sprintf("namespace %s does not exist in %s", name, r.Cluster.Server)
			problem.Hint = "create it, or mint with --create-namespaces"
		default:
			problem.Message, problem.Hint = fmt.Sprintf("namespace %s is being deleted", name), "wait until it is gone, and create it again"
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		problems.Add(problem)
		return nil
	})
	return problems, err
}

// checkRights asks once for each kind in a namespace, and by name only where that is refused.
func (r *run) checkRights(ctx context.Context, writes []*delivery) error {
	type right struct {
		verb string
		id   cluster.ID
	}
	names := map[right][]string{}
	for _, d := range writes {
		all := d.id
		all.Name = ""
		// Server-side apply is a patch, even when it creates.
		names[right{"patch", all}] = append(names[right{"patch", all}], d.id.Name)
		if d.live == nil {
			names[right{"create", all}] = append(names[right{"create", all}], d.id.Name)
		}
	}
	var denied []string
	err := inParallel(ctx, slices.Collect(maps.Keys(names)), func(wanted right) error {
		if allowed, err := r.Cluster.May(ctx, wanted.verb, wanted.id); allowed || err != nil {
			return err
		}
		id := wanted.id
		for _, id.Name = range names[wanted] {
			if allowed, err := r.Cluster.May(ctx, wanted.verb, id); err != nil {
				return err
			} else if !allowed {
				r.mu.Lock()
				denied = append(denied, wanted.verb+" "+id.String())
				r.mu.Unlock()
			}
		}
		return nil
	})
	slices.Sort(denied)
	if len(denied) > 0 {
		return errors.Join(err, refusal("the cluster forbids this user to "+listOf(denied), rightsHint))
	}
	return err
}
