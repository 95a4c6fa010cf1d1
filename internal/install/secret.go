package install

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Secret is a record's Secret in one namespace. A trust Bundle's may be a ConfigMap.
type Secret struct {
	Record *Record
	Copy
}

// Ref is the Secret's own name, which differs from the record's if it is a copy in another namespace.
func (s Secret) Ref() manifests.Ref {
	return manifests.Ref{Namespace: s.Namespace, Name: s.Record.ID.Name}
}

// ID names the Secret among objects of other kinds.
func (s Secret) ID() ObjectID {
	return s.Record.ID.In(s.Namespace)
}

// IsOriginal reports whether it is in the record's own namespace.
func (s Secret) IsOriginal() bool { return s.Namespace == s.Record.ID.Namespace }

// Ready is false until the Secret has content to hand out.
func (s Secret) Ready() bool { return len(s.Record.Private.Data) > 0 }

// Secrets lists the Secrets that belong in the manifests. One that is no
// longer requested is still kept current, since something may be using it.
func (inv *Snapshot) Secrets() []Secret { return SecretsOf(inv.Records.Sorted()) }

// HasSecrets reports whether Secrets would list any.
func (inv *Snapshot) HasSecrets() bool {
	return inv.Records.Any(func(record *Record) bool { return len(record.Copies) > 0 && !record.Placement.Withheld })
}

// Secrets lists the record's Secret in each namespace. It lists none if the key stays outside the cluster.
func (r *Record) Secrets() []Secret {
	if r.Placement.Withheld {
		return nil
	}
	return lists.Map(r.Copies, func(c Copy) Secret { return Secret{r, c} })
}

// SecretsOf lists the Secrets of each record.
func SecretsOf(records []*Record) []Secret {
	return slices.Concat(lists.Map(records, (*Record).Secrets)...)
}

// MarkOf is what the annotations of a record's Secret say.
func (inv *Snapshot) MarkOf(record *Record) manifests.Mark {
	return manifests.Mark{Install: inv.Install.ID, Generation: record.Generation, Revision: record.Revision}
}

// SealedManagedAnnotation lets a SealedSecret take over a Secret that is in the cluster already.
const SealedManagedAnnotation = "sealedsecrets.bitnami.com/managed"

// Manifest is the Secret as it goes to a file or a cluster, annotated with its mark.
func (inv *Snapshot) Manifest(s Secret) *corev1.Secret {
	return inv.ManifestWith(s, inv.MarkOf(s.Record))
}

// ManifestWith is Manifest with another mark than the record's.
func (inv *Snapshot) ManifestWith(s Secret, mark manifests.Mark) *corev1.Secret {
	shape := s.Record.Shape
	annotations := mark.Annotations()
	if inv.Install.Sandbox {
		annotations[manifests.SandboxAnnotation] = "true"
	}
	if inv.Install.Sealing == SealedSecrets && s.Record.ID.Kind() == SecretKind {
		annotations[SealedManagedAnnotation] = "true"
	}
	maps.Copy(annotations, shape.Annotations)
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: SecretKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Record.ID.Name, Labels: shape.Labels, Annotations: annotations},
		Type:       cmp.Or(s.Type, shape.Type), Data: s.Record.Private.Data,
	}
}

// Content is what a Secret holds: its type, labels and annotations, and its entries.
type Content struct {
	Shape Shape
	Data  map[string][]byte
}

// Opaque is the content of a plain Secret with these entries.
func Opaque(data map[string][]byte) Content {
	return Content{Shape: Shape{Type: corev1.SecretTypeOpaque}, Data: data}
}

// IsIn reports whether the record's Secret already has this content.
func (c Content) IsIn(record *Record) bool {
	old := record.Shape
	return old.Type == c.Shape.Type && maps.Equal(old.Labels, c.Shape.Labels) && maps.Equal(old.Annotations, c.Shape.Annotations) &&
		maps.EqualFunc(record.Private.Data, c.Data, bytes.Equal)
}

// PutIn gives the record's Secret this content and stamp, and notes the entries that it loses.
func (c Content) PutIn(record *Record, stamp Stamp, now time.Time) {
	dropped := slices.AppendSeq(slices.Clone(record.Dropped), maps.Keys(record.Private.Data))
	dropped = slices.DeleteFunc(dropped, func(entry string) bool { _, kept := c.Data[entry]; return kept })
	slices.Sort(dropped)
	record.Shape = c.Shape
	record.Private.Data = c.Data
	record.Dropped = dropped
	record.Changed = now
	stamp.PutOn(record)
}

// The entries of an IBM Secret, as ccoctl writes them. Components read one or the other.
const (
	APIKeyEntry = "ibmcloud_api_key"
	EnvEntry    = "ibm-credentials.env"
)

// APIKey is the content of the Secret for an IBM API key.
func APIKey(key string) Content {
	return Opaque(map[string][]byte{APIKeyEntry: []byte(key), EnvEntry: []byte("IBMCLOUD_AUTHTYPE=iam\nIBMCLOUD_APIKEY=" + key + "\n")})
}

// AsConfigMap has a Secret's metadata and entries.
func AsConfigMap(secret *corev1.Secret) *corev1.ConfigMap {
	configMap := &corev1.ConfigMap{TypeMeta: secret.TypeMeta, ObjectMeta: secret.ObjectMeta, Data: map[string]string{}, BinaryData: map[string][]byte{}}
	configMap.Kind = ConfigMapKind
	for entry, value := range secret.Data {
		if utf8.Valid(value) {
			configMap.Data[entry] = string(value)
		} else {
			configMap.BinaryData[entry] = value
		}
	}
	return configMap
}

// AsSecret is the reverse of [AsConfigMap].
func AsSecret(configMap *corev1.ConfigMap) *corev1.Secret {
	data := manifests.SecretData(&corev1.Secret{Data: configMap.BinaryData, StringData: configMap.Data})
	return &corev1.Secret{ObjectMeta: configMap.ObjectMeta, Immutable: configMap.Immutable, Type: corev1.SecretTypeOpaque, Data: data}
}

// DataSize is the size of some entries, as the API server counts it.
func DataSize(data map[string][]byte) (size int) {
	for _, value := range data {
		size += len(value)
	}
	return size
}

// CheckSize refuses a Secret that is larger than the API server accepts, and warns of one that kubectl cannot copy into an annotation.
func CheckSize(record *Record, size int, origins Origins) (warnings, problems manifests.Problems) {
	const metadata = 2 << 10
	name := record.ID.In(record.ID.Namespace)
	encoded := base64.StdEncoding.EncodedLen(size)
	switch {
	case size > corev1.MaxSecretSize:
		problems.Add(origins.Problem(record, "", fmt.Sprintf("%s would hold about %d KiB, and Kubernetes allows 1 MiB", name, size>>10),
			"trust fewer CAs, write fewer stores, or split the data"))
	case encoded+metadata > apivalidation.TotalAnnotationSizeLimitB:
		warnings.Add(origins.Problem(record, "", fmt.Sprintf("the manifest of %s has up to %d KiB, and client-side kubectl apply fails above 256 KiB", name, encoded>>10),
			"deliver it with kubectl apply --server-side, or with", advice.Apply()))
	}
	return warnings, problems
}
