package pods

import (
	"context"
	"strconv"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

// sizeNote keeps, on the Secrets, how many pods an owner had before the first eviction. A workload says how many
// it should have, but other owners do not. Without the note, each new try would count afresh and evict one more.
type sizeNote struct {
	client  *kube.Client
	owner   install.ObjectID
	secrets []Secret
}

func sizeAnnotation(owner install.ObjectID) string {
	return manifests.AnnotationPrefix + "pods-" + disk.Digest(owner.String())
}

// keep returns the size that an earlier run has noted. Failing that, it notes and returns the present one.
func (n sizeNote) keep(ctx context.Context, present int) (int, error) {
	if isWorkload(n.owner) {
		return present, nil
	}
	for _, secret := range n.secrets {
		live, err := n.client.Get(ctx, secret.ID())
		if live == nil {
			return present, err
		}
		if noted, err := strconv.Atoi(live.GetAnnotations()[sizeAnnotation(n.owner)]); err == nil {
			return noted, nil
		}
	}
	return present, n.client.Annotate(ctx, n.secrets[0].ID(), sizeAnnotation(n.owner), strconv.Itoa(present))
}

func (n sizeNote) remove(ctx context.Context) error {
	if isWorkload(n.owner) {
		return nil
	}
	for _, secret := range n.secrets {
		if err := n.client.RemoveAnnotation(ctx, secret.ID(), sizeAnnotation(n.owner)); err != nil {
			return err
		}
	}
	return nil
}
