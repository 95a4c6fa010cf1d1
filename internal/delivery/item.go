// Package delivery compares the state with a cluster, applies what differs, and proves that
// Secrets have arrived. Package consumers sees to the pods, and pkg/cluster makes the calls.
package delivery

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/credmint/credmint/internal/advice"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// item is one object as the state has it and as the cluster has it.
type item struct {
	id       inventory.ID
	orphaned bool
	inv      *inventory.Inventory
	// Exactly one of record and object is set: the first for a Secret, and the second for an object of the catalog.
	record *state.Record
	object *state.Object
	// serviceIDOwner is set for a run without state: see Options.Owners.
	serviceIDOwner *string
	// force is that of the Options.
	force bool

	// live is nil when the cluster lacks it, and liveSecret is its typed form.
	live       *unstructured.Unstructured
	liveSecret *corev1.Secret
	noCRD      bool
	// restartAt is when its Secret changed, until the workloads that use it have been restarted.
	restartAt time.Time
}

func secretItems(inv *inventory.Inventory, secrets []inventory.Secret) (items []*item) {
	for _, secret := range secrets {
		items = append(items, &item{id: secret.ID(), orphaned: secret.Orphaned, inv: inv, record: secret.Record})
	}
	return items
}

func objectItems(inv *inventory.Inventory, objects []state.Object) (items []*item) {
	for _, object := range objects {
		if !object.Patch { // Those are injections, or for package serving.
			items = append(items, &item{id: inventory.IDOf(object), orphaned: object.Orphaned, inv: inv, object: &object})
		}
	}
	return items
}

// allItems lists everything of an inventory that can be delivered.
func allItems(inv *inventory.Inventory) []*item {
	return slices.Concat(secretItems(inv, inventory.Filter(inv.Secrets(), inventory.Secret.Ready)), objectItems(inv, inv.Catalog.Objects))
}

// fetch reads each item from the cluster.
func fetch(ctx context.Context, client *cluster.Client, items []*item) error {
	return explain(client, parallel.UntilError(ctx, items, func(it *item) (err error) {
		it.live, err = client.Get(ctx, cluster.ID(it.id))
		if errors.Is(err, cluster.ErrNoKind) && it.object != nil && it.object.AfterInstall {
			it.noCRD, err = true, nil
		}
		return cmp.Or(err, it.readLive())
	}))
}

// readLive fills in the fields that follow from live.
func (it *item) readLive() (err error) {
	if it.live != nil && it.record != nil {
		it.restartAt, _ = time.Parse(time.RFC3339Nano, it.live.GetAnnotations()[manifests.RestartAnnotation])
		it.liveSecret, err = secretIn(it.live)
	}
	return err
}

func secretIn(live *unstructured.Unstructured) (*corev1.Secret, error) {
	if live.GetKind() != inventory.ConfigMapKind {
		return cluster.As[corev1.Secret](live)
	}
	configMap, err := cluster.As[corev1.ConfigMap](live)
	if err != nil {
		return nil, err
	}
	return inventory.AsSecret(configMap), nil
}

const rightsHint = "use a kubeconfig whose user has that right; the manual's page on clusters lists what each command needs"

// explain adds the way out to an error of the cluster's.
func explain(client *cluster.Client, err error) error {
	_, unreachable := errors.AsType[*url.Error](err)
	switch {
	case unreachable:
		return problem.Refuse(err.Error(), "the cluster at "+client.Server+" could not be reached; check --kubeconfig, --context and the network")
	case errors.Is(err, cluster.ErrNoKind):
		return problem.Refuse(client.Server+" does not answer as a Kubernetes API server", "check --kubeconfig and --context")
	case apierrors.IsUnauthorized(err):
		return problem.Refuse(err.Error(), "the cluster at "+client.Server+" does not accept the kubeconfig's login; log in again")
	case apierrors.IsForbidden(err):
		return problem.Refuse(err.Error(), rightsHint)
	case apierrors.IsConflict(err):
		return problem.Refuse(err.Error(), "someone changed it after credmint had checked it; run", advice.Apply())
	}
	return err
}

// writtenBy says which install and which of its runs wrote the object in the cluster. It is zero if none did.
func (it *item) writtenBy() manifests.Mark {
	if it.live == nil {
		return manifests.Mark{}
	}
	return manifests.MarkOf(it.live.GetAnnotations())
}

// isOurs reports whether this install wrote the object in the cluster.
func (it *item) isOurs() bool { return it.writtenBy().Install == it.inv.Install.ID }

// leftAlone is true of what is no longer requested, except a Secret of ours that is still in the cluster and may be in use.
func (it *item) leftAlone() bool { return it.orphaned && (it.object != nil || !it.isOurs()) }

// staleEntries names the entries of the live Secret that are not as this record has them.
func (it *item) staleEntries(record *state.Record) (names []string) {
	if it.isTrustManagers() && it.hasOurCAs() {
		return nil
	}
	for name, value := range record.Private.Data {
		if live, present := it.liveSecret.Data[name]; !present || !bytes.Equal(live, value) {
			names = append(names, name)
		}
	}
	return slices.Sorted(slices.Values(append(names, it.droppedEntries(record)...)))
}

// droppedEntries names those that credmint once put in the Secret, that it no longer should have, and that it still has.
func (it *item) droppedEntries(record *state.Record) []string {
	return inventory.Filter(record.Dropped, it.wasDelivered)
}

// wasDelivered reports whether an entry is in the cluster, and came with credmint's annotation, by whichever tool.
func (it *item) wasDelivered(entry string) bool {
	if it.live == nil {
		return false
	}
	_, present := it.liveSecret.Data[entry]
	return present && !cluster.WrittenApart(it.live, entry, manifests.InstallAnnotation)
}

func (it *item) changesEntries() bool {
	return it.record != nil && !it.leftAlone() && !it.isTrustManagers() && (it.live == nil || len(it.staleEntries(it.record)) > 0)
}

// refreshedGeneration, on a Secret, warns an install's state that refresh-keys has revoked its key without it.
const refreshedGeneration = "refresh-keys"

// desired is the object as it is to be applied.
func (it *item) desired() (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if it.object != nil {
		return object, object.UnmarshalJSON(it.object.Body)
	}
	secret := it.inv.Manifest(inventory.Secret{Record: it.record, Copy: state.Copy{Namespace: it.id.Namespace}})
	if it.serviceIDOwner != nil {
		// The Secret of a service ID that no state knows gets no annotations, so that mint --adopt can take it over.
		delete(secret.Annotations, manifests.InstallAnnotation)
		delete(secret.Annotations, manifests.GenerationAnnotation)
		delete(secret.Annotations, manifests.RevisionAnnotation)
		if install := cmp.Or(*it.serviceIDOwner, it.writtenBy().Install); install != "" {
			secret.Annotations[manifests.InstallAnnotation], secret.Annotations[manifests.GenerationAnnotation] = install, refreshedGeneration
		}
	}
	secret.Type = it.secretType()
	var typed runtime.Object = secret
	if it.id.Kind == inventory.ConfigMapKind {
		typed = inventory.AsConfigMap(secret)
	}
	var err error
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return object, err
}

// secretType is that of the empty Secret which the input declares, if the cluster has had that first. A type cannot be changed.
func (it *item) secretType() corev1.SecretType {
	if live := it.liveSecret; live != nil && it.record.Placement.Declared && (live.Type == corev1.SecretTypeOpaque || live.Type == corev1.SecretTypeTLS) {
		return live.Type
	}
	return it.record.Shape.Type
}
