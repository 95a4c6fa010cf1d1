package mint

import (
	"bytes"
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

func plannedType(record *state.Record) corev1.SecretType {
	if record.TLS != nil {
		return record.TLS.Request.Shape.Type
	}
	return cmp.Or(record.Shape.Type, corev1.SecretTypeOpaque)
}

// staleEntries names the entries of a live Secret that are not as the state has them.
func staleEntries(d *delivery) (names []string) {
	for name, value := range d.secret.record.Private.Data {
		if live, present := d.liveSecret.Data[name]; !present || !bytes.Equal(live, value) {
			names = append(names, name)
		}
	}
	return slices.Sorted(slices.Values(append(names, droppedEntries(d)...)))
}

// droppedEntries names those that the Secret once had from credmint, and still has.
func droppedEntries(d *delivery) []string {
	return where(d.secret.record.Dropped, d.wasDelivered)
}

// wasDelivered reports whether an entry is in the cluster, and came with credmint's mark, by whichever tool.
func (d *delivery) wasDelivered(entry string) bool {
	if d.live == nil {
		return false
	}
	_, present := d.liveSecret.Data[entry]
	return present && !cluster.WrittenApart(d.live, entry, manifests.InstallAnnotation)
}

// leftAlone is true of what is no longer requested, but for a Secret of ours that is still there and may be in use.
func (r *run) leftAlone(d *delivery) bool {
	return d.orphaned && (d.object != nil || !r.marks(d))
}

func (r *run) changesEntries(d *delivery) bool {
	return d.secret != nil && !r.leftAlone(d) && (d.live == nil || len(staleEntries(d)) > 0)
}

func (r *run) desired(d *delivery) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if d.object != nil {
		return object, object.UnmarshalJSON(d.object.Body)
	}
	secret := r.secretOf(*d.secret)
	if r.stateless {
		d.markStateless(secret.Annotations)
	}
	var err error
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(secret)
	return object, err
}

// difference says what applying would do, by the names of entries and never their values.
func (r *run) difference(d *delivery) (Action, string) {
	desired, err := r.desired(d)
	switch {
	case d.noCRD:
		return Skip, "the cluster lacks its CRD"
	case r.leftAlone(d):
		return Orphan, "no longer requested"
	case d.live == nil || err != nil:
		return Create, ""
	case d.secret != nil && len(staleEntries(d)) > 0:
		return Update, strings.Join(staleEntries(d), ", ")
	case d.id.Kind == accountKind && len(missingPullSecrets(desired, d.live)) > 0:
		return Update, "adds " + strings.Join(missingPullSecrets(desired, d.live), ", ")
	case !r.takesWhole(d):
		return Keep, "others manage it"
	}
	for field, value := range desired.Object {
		if !slices.Contains([]string{"metadata", "data", "imagePullSecrets"}, field) && !reflect.DeepEqual(value, d.live.Object[field]) {
			return Update, field
		}
	}
	if !subset(desired.GetLabels(), d.live.GetLabels()) || !subset(desired.GetAnnotations(), d.live.GetAnnotations()) {
		return Update, "metadata"
	}
	return Keep, ""
}

// takesWhole is false for an object that credmint only wants to exist, or to have a pull secret.
func (r *run) takesWhole(d *delivery) bool {
	switch ours := r.marks(d); {
	case d.live == nil || d.secret != nil:
		return true
	case d.id.Kind == namespaceKind:
		return false // Putting back a label that someone removed would give back the access that it selects.
	case d.id.Kind == accountKind:
		return ours && !d.object.Shared
	default:
		return ours || !d.object.Shared && !d.object.AfterInstall
	}
}

// lackingLabels lists the labels that the input gives a Namespace, and that the one in the cluster is without.
func (r *run) lackingLabels(d *delivery) (lacking []string) {
	if d.id.Kind != namespaceKind || d.live == nil || r.leftAlone(d) {
		return nil
	}
	desired, _ := r.desired(d) // put reports a body that does not parse.
	for key, value := range desired.GetLabels() {
		if live, present := d.live.GetLabels()[key]; !present || live != value {
			lacking = append(lacking, key+"="+value)
		}
	}
	slices.Sort(lacking)
	return lacking
}

func subset(ours, theirs map[string]string) bool {
	for key, value := range ours {
		if other, present := theirs[key]; !present || other != value {
			return false
		}
	}
	return true
}

func pullSecretsOf(object *unstructured.Unstructured) (names []string) {
	if account, err := cluster.As[corev1.ServiceAccount](object); err == nil {
		for _, secret := range account.ImagePullSecrets {
			names = append(names, secret.Name)
		}
	}
	return names
}

func missingPullSecrets(desired, live *unstructured.Unstructured) []string {
	present := pullSecretsOf(live)
	return slices.DeleteFunc(pullSecretsOf(desired), func(name string) bool { return slices.Contains(present, name) })
}

func (r *run) put(ctx context.Context, d *delivery) error {
	object, err := r.desired(d)
	if err != nil {
		return err
	}
	if d.live != nil {
		// The checks hold only for the object as they saw it.
		object.SetResourceVersion(d.live.GetResourceVersion())
	}
	if d.id.Kind == accountKind && d.live != nil {
		return r.putAccount(ctx, d, object)
	}
	if !d.restartAt.IsZero() {
		// If the run dies before the restart, the next one finds this.
		object.SetAnnotations(labels.Merge(object.GetAnnotations(),
			labels.Set{manifests.RestartAnnotation: d.restartAt.UTC().Format(time.RFC3339Nano)}))
	}
	if err := r.Cluster.Apply(ctx, object); err != nil || d.secret == nil || len(droppedEntries(d)) == 0 {
		return err
	}
	return r.Cluster.RemoveEntries(ctx, d.id, droppedEntries(d))
}

// putAccount keeps the pull secrets that the cluster has given a ServiceAccount.
func (r *run) putAccount(ctx context.Context, d *delivery, object *unstructured.Unstructured) error {
	wanted := pullSecretsOf(object)
	if r.takesWhole(d) {
		delete(object.Object, "imagePullSecrets")
		if d.live.Object["imagePullSecrets"] != nil {
			object.Object["imagePullSecrets"] = d.live.Object["imagePullSecrets"]
		}
		if err := r.Cluster.Apply(ctx, object); err != nil {
			return err
		}
	}
	return r.Cluster.EditPullSecrets(ctx, d.id, wanted, nil)
}
