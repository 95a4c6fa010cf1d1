package mint

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

var opaque = state.Shape{Type: corev1.SecretTypeOpaque}

func sameData(a, b map[string][]byte) bool { return maps.EqualFunc(a, b, bytes.Equal) }

// setSecret gives a record's Secret its content, and a new generation if that differs.
func (r *run) setSecret(record *state.Record, shape state.Shape, data map[string][]byte) (changed bool) {
	old := record.Shape
	sameShape := old.Type == shape.Type && maps.Equal(old.Labels, shape.Labels) && maps.Equal(old.Annotations, shape.Annotations)
	if sameShape && sameData(record.Private.Data, data) {
		return false
	}
	dropped := slices.AppendSeq(record.Dropped, maps.Keys(record.Private.Data))
	dropped = slices.DeleteFunc(dropped, func(entry string) bool { _, kept := data[entry]; return kept })
	slices.Sort(dropped)
	record.Shape, record.Private.Data, record.Dropped = shape, data, dropped
	record.Generation, record.Changed = r.generation, r.now
	r.step(record).SecretChanged = !r.DryRun
	return true
}

// setWholeSecret plans, and in memory makes, a Secret that takes no key.
func (r *run) setWholeSecret(record *state.Record, shape state.Shape, data map[string][]byte) {
	action := Update
	if record.Generation == 0 {
		action = Create
	}
	if r.setSecret(record, shape, data) {
		r.step(record).Action = action
	}
}

func dataSize(data map[string][]byte) (size int) {
	for _, value := range data {
		size += len(value)
	}
	return size
}

func (r *run) checkSize(record *state.Record, size int) manifests.Problems {
	if size <= corev1.MaxSecretSize {
		return nil
	}
	return manifests.Problems{r.problem(record, "",
		fmt.Sprintf("Secret %s would hold about %d KiB, and Kubernetes allows 1 MiB", record.Secret, size>>10),
		"trust fewer CAs, write fewer stores, or split the data")}
}

// secretCopy is a record's Secret in one namespace.
type secretCopy struct {
	record *state.Record
	state.Copy
}

func (c secretCopy) ref() manifests.Ref {
	return manifests.Ref{Namespace: c.Namespace, Name: c.record.Secret.Name}
}

// ready is false until there is a Secret to hand out.
func (c secretCopy) ready() bool { return len(c.record.Private.Data) > 0 }

// secretCopies lists the Secrets that belong in the manifests. One that is no
// longer requested is still kept current, since something may be using it.
func (r *run) secretCopies() []secretCopy {
	return copiesOf(r.store.Sorted())
}

func copiesOf(records []*state.Record) (copies []secretCopy) {
	for _, record := range records {
		for _, c := range record.Copies {
			if !record.Placement.Withheld {
				copies = append(copies, secretCopy{record, c})
			}
		}
	}
	return copies
}

func (r *run) secretOf(c secretCopy) *corev1.Secret {
	shape := c.record.Shape
	annotations := map[string]string{manifests.InstallAnnotation: r.install.ID, manifests.GenerationAnnotation: strconv.Itoa(c.record.Generation)}
	if r.install.Sandbox {
		annotations[manifests.SandboxAnnotation] = "true"
	}
	maps.Copy(annotations, shape.Annotations)
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.record.Secret.Name, Labels: shape.Labels, Annotations: annotations},
		Type:       shape.Type, Data: c.record.Private.Data,
	}
}

func (r *run) renderSecret(c secretCopy) ([]byte, error) {
	secret := r.secretOf(c)
	if c.record.Kind.IsCloudKey() {
		// ccoctl writes stringData, and people's scripts read it.
		secret.StringData = map[string]string{}
		for key, value := range secret.Data {
			secret.StringData[key] = string(value)
		}
		secret.Data = nil
	}
	return manifests.RenderSecret(secret)
}
