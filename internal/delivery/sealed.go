package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/parallel"
	"github.com/credmint/credmint/pkg/manifests"
)

const sealedSecretKind = "SealedSecret"

func sealedSecretID(secret install.ObjectID) install.ObjectID {
	return install.ObjectID{APIVersion: "bitnami.com/v1alpha1", Kind: sealedSecretKind, Namespace: secret.Namespace, Name: secret.Name}
}

// sealedSecret is the one from which a controller fills a Secret. The controller unseals it again whenever it starts,
// so the Secret's own entries prove nothing until this has them too.
type sealedSecret struct {
	// live is nil if the cluster has none, or if hidden says that the user may not read it.
	live   *unstructured.Unstructured
	hidden bool
}

// isUnsealed reports whether the live Secret belongs to a SealedSecret.
func (it *item) isUnsealed() bool {
	return it.live != nil && slices.ContainsFunc(it.live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == sealedSecretKind })
}

// acceptsSealedSecret reports whether the controller would write the live Secret.
func (it *item) acceptsSealedSecret() bool {
	return it.isUnsealed() || it.live.GetAnnotations()[install.SealedManagedAnnotation] == "true"
}

// fetchSealed reads the SealedSecrets of items that have been fetched.
func fetchSealed(ctx context.Context, client *kube.Client, items []*item) error {
	items = lists.Filter(items, func(it *item) bool {
		return it.live != nil && it.id.Kind == install.SecretKind && it.acceptsSealedSecret()
	})
	batch, err := client.Batch(ctx, lists.Map(items, func(it *item) install.ObjectID { return sealedSecretID(it.id) }))
	if err != nil {
		return err
	}
	return parallel.UntilError(ctx, items, func(it *item) (err error) {
		it.sealed.live, err = batch.Get(ctx, sealedSecretID(it.id))
		it.sealed.hidden = apierrors.IsForbidden(err)
		if it.sealed.hidden || errors.Is(err, kube.ErrNoKind) {
			return nil
		}
		return err
	})
}

// sealedLags reports whether the Secret has a SealedSecret with other content than the state's.
func (it *item) sealedLags() bool {
	return it.sealed.live != nil && it.sealedMark() != it.inv.MarkOf(it.record)
}

func (it *item) sealedMark() manifests.Mark { return manifests.MarkOf(it.sealed.live.GetAnnotations()) }

// sealedVersion is that of the record which the SealedSecret holds, or "" if it is someone else's.
func (it *item) sealedVersion() string {
	if mark := it.sealedMark(); mark.Install == it.inv.Install.ID {
		return mark.Version()
	}
	return ""
}

// unsealFailure is what the controller says of a SealedSecret that has the state's content, and that it could not unseal. It is empty for any other.
func (it *item) unsealFailure() string {
	if it.sealed.live == nil || it.sealedLags() {
		return ""
	}
	sealed, err := kube.As[struct {
		Status struct {
			ObservedGeneration int64              `json:"observedGeneration"`
			Conditions         []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}](it.sealed.live)
	if err != nil || sealed.Status.ObservedGeneration != it.sealed.live.GetGeneration() || !meta.IsStatusConditionFalse(sealed.Status.Conditions, "Synced") {
		return ""
	}
	return fmt.Sprintf("%.200q", meta.FindStatusCondition(sealed.Status.Conditions, "Synced").Message)
}
