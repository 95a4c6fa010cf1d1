package mint

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/credmint/credmint/pkg/cluster"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

const forceHint = "check that this is the right cluster and state; --force overwrites it"

// obstacles says why an object that is in the cluster may not be written.
func (r *run) obstacles(d *delivery) (problems manifests.Problems) {
	refuse := func(message, hint string) {
		problems.Add(manifests.Problem{Object: d.id.String(), Message: message, Hint: hint})
	}
	switch mark := d.mark(); {
	case r.Force || d.object != nil && (d.object.Shared || d.object.AfterInstall || d.id.Kind == accountKind):
	case mark.Install == "" && !replaceable(d):
		refuse("is in the cluster, and credmint did not make it", forceHint)
	case mark.Install != "" && mark.Install != r.install.ID:
		refuse("in the cluster belongs to another install (ID "+mark.Install+")", forceHint)
	case d.secret != nil && mark.Generation > min(d.secret.record.Generation, r.install.Generation):
		refuse(fmt.Sprintf("in the cluster is newer than this state (generation %d), so the state is a stale copy", mark.Generation), "use the latest copy of the state; --force overwrites the Secret")
	}
	if d.secret == nil {
		return problems
	}
	deleteHint := fmt.Sprintf("delete it first: kubectl -n %s delete secret %s", d.id.Namespace, d.id.Name)
	if wanted := plannedType(d.secret.record); d.liveSecret.Type != wanted {
		refuse(fmt.Sprintf("in the cluster has type %s, ours is %s, and a Secret's type is immutable", d.liveSecret.Type, wanted), deleteHint)
	} else if immutable := d.liveSecret.Immutable; immutable != nil && *immutable && len(staleEntries(d)) > 0 {
		refuse("in the cluster is marked immutable", deleteHint)
	}
	return problems
}

func plannedType(record *state.Record) corev1.SecretType {
	if record.TLS != nil {
		return record.TLS.Request.Shape.Type
	}
	return cmp.Or(record.Shape.Type, corev1.SecretTypeOpaque)
}

// replaceable recognises the unmarked Secrets that ours are meant to replace:
// ccoctl's, and one that holds nothing but the stores' password, as NiFiKop's stubs do.
func replaceable(d *delivery) bool {
	if d.secret == nil {
		return false
	}
	entries := slices.Sorted(maps.Keys(d.liveSecret.Data))
	if d.secret.record.IBM != nil {
		return slices.Equal(entries, []string{envEntry, apiKeyEntry})
	}
	return isStub(d) && d.secret.record.Private.Extra[entries[0]] != nil
}

func isStub(d *delivery) bool {
	return d.secret.record.TLS != nil && len(d.liveSecret.Data) == 1 && d.liveSecret.Data["password"] != nil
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

func droppedEntries(d *delivery) []string {
	return slices.DeleteFunc(slices.Clone(d.secret.record.Dropped), func(name string) bool { return d.liveSecret == nil || d.liveSecret.Data[name] == nil })
}

func (r *run) desired(d *delivery) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if d.object != nil {
		return object, object.UnmarshalJSON(d.object.Body)
	}
	secret := r.secretOf(*d.secret)
	if r.stateless && d.mark().Install == "" {
		// With no state behind it, it stays a Secret that a later mint --adopt can take over.
		secret.Annotations = nil
	}
	var err error
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(secret)
	return object, err
}

// difference says what applying would do, by the names of entries and never their values.
func (r *run) difference(d *delivery) (Action, string) {
	ours := d.mark().Install == r.install.ID
	desired, err := r.desired(d)
	switch {
	case d.noCRD:
		return Skip, "the cluster lacks its CRD"
	case d.orphaned && (!ours || d.object != nil):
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
	switch ours := d.mark().Install == r.install.ID; {
	case d.live == nil || d.secret != nil:
		return true
	case d.id.Kind == accountKind:
		return ours && !d.object.Shared
	default:
		return ours || !d.object.Shared && !d.object.AfterInstall
	}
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
	if d.id.Kind == accountKind && d.live != nil {
		return r.putAccount(ctx, d, object)
	}
	if d.secret != nil && r.Restart && needsRestart(d) {
		// If the run dies before the restart, the next one finds this.
		annotate(object, manifests.RestartAnnotation)
	}
	if err := r.Cluster.Apply(ctx, object); err != nil || d.secret == nil || len(droppedEntries(d)) == 0 {
		return err
	}
	return r.Cluster.RemoveEntries(ctx, d.id, droppedEntries(d))
}

func annotate(object *unstructured.Unstructured, key string) {
	annotations := map[string]string{key: "true"}
	maps.Copy(annotations, object.GetAnnotations())
	object.SetAnnotations(annotations)
}

// putAccount keeps the pull secrets that the cluster has given a ServiceAccount.
func (r *run) putAccount(ctx context.Context, d *delivery, object *unstructured.Unstructured) error {
	wanted := pullSecretsOf(object)
	if r.takesWhole(d) {
		if delete(object.Object, "imagePullSecrets"); d.live.Object["imagePullSecrets"] != nil {
			object.Object["imagePullSecrets"] = d.live.Object["imagePullSecrets"]
		}
		object.SetResourceVersion(d.live.GetResourceVersion())
		if err := r.Cluster.Apply(ctx, object); err != nil {
			return err
		}
	}
	return r.Cluster.EditPullSecrets(ctx, d.id, wanted, nil)
}
