// Package delivery compares the state with a cluster, applies what differs, and proves that
// Secrets have arrived. Package pods sees to the pods, and package kube makes the calls.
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

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// item is one object as the state has it and as the cluster has it.
type item struct {
	// hidden means that the user may not read it, which fails the run unless mayBeHidden is set.
	hidden, mayBeHidden bool
	id                  install.ObjectID
	// orphaned means that this cluster is not meant to have it. With unselected, another is.
	orphaned, unselected bool
	inv                  *install.Snapshot
	// Exactly one of record and object is set: the first for a Secret, and the second for an object of the catalog.
	record *install.Record
	object *install.Object
	// copy is the record's entry for this Secret.
	copy install.Copy
	// serviceIDOwner is set for a run without state: see Options.Owners.
	serviceIDOwner *string
	// force lets the run take the object from another owner.
	force bool

	// live is nil when the cluster lacks it, and liveSecret is its typed form.
	live       *unstructured.Unstructured
	liveSecret *corev1.Secret
	noCRD      bool
	sealed     sealedSecret
	// restartAt is when its Secret changed, until the workloads that use it have been restarted.
	restartAt time.Time
}

func secretItems(inv *install.Snapshot, secrets []install.Secret) []*item {
	return lists.Map(secrets, func(s install.Secret) *item {
		return &item{id: s.ID(), orphaned: s.Orphaned, inv: inv, record: s.Record, copy: s.Copy}
	})
}

func objectItems(inv *install.Snapshot, objects []install.Object) (items []*item) {
	for _, object := range objects {
		if !object.Patch { // Those are injections, or for package serving.
			items = append(items, &item{id: object.ID(), orphaned: object.Orphaned, inv: inv, object: &object})
		}
	}
	return items
}

// allItems lists everything of an inventory that can be delivered.
func allItems(inv *install.Snapshot) []*item {
	return slices.Concat(secretItems(inv, lists.Filter(inv.Secrets(), install.Secret.Ready)), objectItems(inv, inv.Catalog.Objects))
}

// fetch reads each item from the cluster.
func fetch(ctx context.Context, client *kube.Client, items []*item) error {
	batch, err := client.Batch(ctx, lists.Map(items, func(it *item) install.ObjectID { return it.id }))
	if err == nil {
		err = parallel.UntilError(ctx, items, func(it *item) error { return it.fetch(ctx, batch) })
	}
	if err == nil {
		err = fetchSealed(ctx, client, items)
	}
	return explain(client, err)
}

func (it *item) fetch(ctx context.Context, batch kube.Batch) (err error) {
	it.live, err = batch.Get(ctx, it.id)
	if errors.Is(err, kube.ErrNoKind) && it.object != nil && it.object.AfterInstall {
		it.noCRD, err = true, nil
	}
	it.hidden = it.mayBeHidden && apierrors.IsForbidden(err)
	if it.hidden {
		return nil
	}
	if err != nil {
		return err
	}
	return it.readLive()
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
	if live.GetKind() != install.ConfigMapKind {
		return kube.As[corev1.Secret](live)
	}
	configMap, err := kube.As[corev1.ConfigMap](live)
	if err != nil {
		return nil, err
	}
	return install.AsSecret(configMap), nil
}

// explain adds the way out to an error of the cluster's.
func explain(client *kube.Client, err error) error {
	_, unreachable := errors.AsType[*url.Error](err)
	switch {
	case unreachable:
		return problem.Refuse(err.Error(), "the cluster at "+client.Server+" could not be reached; check --kubeconfig, --context and the network")
	case errors.Is(err, kube.ErrNoKind):
		return problem.Refuse(client.Server+" does not answer as a Kubernetes API server", "check --kubeconfig and --context")
	case apierrors.IsUnauthorized(err):
		return problem.Refuse(err.Error(), "the cluster at "+client.Server+" does not accept the kubeconfig's login; log in again")
	case apierrors.IsForbidden(err):
		return problem.Refuse(err.Error(), assess.RightsHint)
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

// isOriginal reports whether a Secret is in its record's own namespace.
func (it *item) isOriginal() bool { return it.id.Namespace == it.record.ID.Namespace }

// isOurs reports whether this install wrote the object in the cluster.
func (it *item) isOurs() bool { return it.writtenBy().Install == it.inv.Install.ID }

// leftAlone is true of what is no longer requested, except a Secret of ours that is still in the cluster and may be in use.
func (it *item) leftAlone() bool { return it.orphaned && (it.object != nil || !it.isOurs()) }

// staleEntries names the entries of the live Secret that are not as this record has them.
func (it *item) staleEntries(record *install.Record) (names []string) {
	if it.isFilledByTrustManager() && it.hasOurCAs() {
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
func (it *item) droppedEntries(record *install.Record) []string {
	return lists.Filter(record.Dropped, it.wasDelivered)
}

// wasDelivered reports whether an entry is in the cluster, and came with credmint's annotation, by whichever tool.
func (it *item) wasDelivered(entry string) bool {
	if it.live == nil {
		return false
	}
	_, present := it.liveSecret.Data[entry]
	return present && !kube.WrittenApart(it.live, entry, manifests.InstallAnnotation)
}

func (it *item) changesEntries() bool {
	return it.record != nil && !it.leftAlone() && !it.isFilledByTrustManager() && (it.live == nil || len(it.staleEntries(it.record)) > 0)
}

// desired is the object as it is to be applied.
func (it *item) desired() (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if it.object != nil {
		return object, object.UnmarshalJSON(it.object.Body)
	}
	mark := it.inv.MarkOf(it.record)
	if it.serviceIDOwner != nil {
		// The Secret of a service ID that no state knows gets no mark, so that mint --adopt can take it over.
		mark = manifests.Mark{Install: cmp.Or(*it.serviceIDOwner, it.writtenBy().Install), KeyRevoked: true}
	}
	secret := it.inv.ManifestWith(install.Secret{Record: it.record, Copy: it.copy}, mark)
	secret.Type = it.secretType()
	var typed runtime.Object = secret
	if it.id.Kind == install.ConfigMapKind {
		typed = install.AsConfigMap(secret)
	}
	var err error
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return object, err
}

// secretType is the type to write. A type cannot be changed, so a Secret that the input declares, or that mint has adopted,
// keeps the one that it has in the cluster if that can hold its entries.
func (it *item) secretType() corev1.SecretType {
	live, own := it.liveSecret, cmp.Or(it.copy.Type, it.record.RequestedType())
	if live == nil || !it.record.Placement.Declared && !it.isAdopted() {
		return own
	}
	fits := live.Type == corev1.SecretTypeOpaque || live.Type == corev1.SecretTypeTLS && it.record.IsTLS()
	if fits || it.isAdopted() && !it.record.IsTLS() {
		return live.Type
	}
	return own
}

// isAdopted reports whether mint --adopt has read this very Secret.
func (it *item) isAdopted() bool {
	return it.live != nil && slices.Contains(it.copy.Adopted, string(it.live.GetUID()))
}
