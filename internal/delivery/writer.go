package delivery

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// writer changes one item at a time in the cluster, and keeps the item up to date with the result.
type writer struct{ client *kube.Client }

func (w writer) put(ctx context.Context, it *item) error {
	object, err := it.desired()
	if err != nil {
		return err
	}
	if it.takesFromOwner() {
		if err := w.cutLoose(ctx, it); err != nil {
			return err
		}
	}
	if it.live != nil {
		// The checks hold only for the object as they saw it.
		object.SetResourceVersion(it.live.GetResourceVersion())
	}
	if it.id.Kind == install.ServiceAccountKind && it.live != nil {
		return w.putAccount(ctx, it, object)
	}
	if !it.restartAt.IsZero() {
		// If the run dies before the restart, the next one finds this.
		object.SetAnnotations(labels.Merge(object.GetAnnotations(),
			labels.Set{manifests.RestartAnnotation: it.restartAt.UTC().Format(time.RFC3339Nano)}))
	}
	if it.live != nil && !it.managesAllFields() {
		return nil // Someone else has created it since the plan was made, and credmint only needs it to exist.
	}
	var dropped []string
	if it.record != nil {
		dropped = it.droppedEntries(it.record)
	}
	if it.live, err = w.client.Put(ctx, object); err != nil || it.record == nil {
		return err
	}
	if err := it.readLive(); err != nil {
		return err
	}
	return w.removeLeftovers(ctx, it, dropped)
}

// removeLeftovers deletes what an earlier version of the Secret had, where someone else, such as the installer, wrote that.
func (w writer) removeLeftovers(ctx context.Context, it *item, dropped []string) error {
	if it.writtenBy().Revision != "" && (it.record.Revision == "" || it.serviceIDOwner != nil) {
		if err := w.client.Annotate(ctx, it.id, manifests.RevisionAnnotation, nil); err != nil {
			return err
		}
	}
	if len(dropped) == 0 {
		return nil
	}
	for _, entry := range dropped {
		delete(it.liveSecret.Data, entry)
	}
	return w.client.RemoveEntries(ctx, it.id, dropped)
}

// putAccount keeps the pull secrets that the cluster has given a ServiceAccount.
func (w writer) putAccount(ctx context.Context, it *item, object *unstructured.Unstructured) error {
	wanted := pullSecretsOf(object)
	if it.managesAllFields() {
		delete(object.Object, "imagePullSecrets")
		if live := it.live.Object["imagePullSecrets"]; live != nil {
			object.Object["imagePullSecrets"] = live
		}
		if _, err := w.client.Put(ctx, object); err != nil {
			return err
		}
	}
	return w.client.EditPullSecrets(ctx, it.id, wanted, nil)
}

// cutLoose also marks the object as this install's, so that a run which is killed next needs no --force.
func (w writer) cutLoose(ctx context.Context, it *item) (err error) {
	var patch struct {
		Metadata struct {
			Version     string                  `json:"resourceVersion"`
			Owners      []metav1.OwnerReference `json:"ownerReferences"`
			Labels      map[string]*string      `json:"labels"`
			Annotations map[string]string       `json:"annotations"`
		} `json:"metadata"`
	}
	patch.Metadata.Version = it.live.GetResourceVersion()
	patch.Metadata.Labels = map[string]*string{}
	if label := formerOwners[it.formerOwner().Kind]; label != "" {
		patch.Metadata.Labels[label] = nil
	}
	patch.Metadata.Owners = slices.DeleteFunc(it.live.GetOwnerReferences(), isFormerOwner)
	patch.Metadata.Annotations = map[string]string{manifests.InstallAnnotation: it.inv.Install.ID}
	if err := kube.MergePatch(ctx, w.client, it.id, patch); err != nil {
		return err
	}
	it.live, err = w.client.Get(ctx, it.id)
	return err
}

// delete looks at the object again, since the user may have been slow to confirm.
func (w writer) delete(ctx context.Context, it *item) (err error) {
	switch it.live, err = w.client.Get(ctx, it.id); {
	case it.live == nil:
		return err
	case !it.mayDelete():
		return problem.Refuse(it.id.String()+" was taken over by someone else after credmint had listed it, so it stays", "run the same command again")
	}
	return w.client.Delete(ctx, it.live)
}
