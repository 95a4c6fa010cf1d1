package manifests

import (
	"bytes"
	"encoding/base64"
	"maps"
	"strconv"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
)

type secretYAML struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name        string            `yaml:"name"`
		Namespace   string            `yaml:"namespace"`
		Labels      map[string]string `yaml:"labels,omitempty"`
		Annotations map[string]string `yaml:"annotations,omitempty"`
	} `yaml:"metadata"`
	Type       corev1.SecretType `yaml:"type"`
	Data       map[string]string `yaml:"data,omitempty"`
	StringData map[string]string `yaml:"stringData,omitempty"`
}

// RenderSecret writes a Secret as YAML. The same Secret gives the same bytes.
func RenderSecret(secret *corev1.Secret) ([]byte, error) {
	out := secretYAML{APIVersion: "v1", Kind: "Secret", Type: secret.Type, StringData: secret.StringData, Data: map[string]string{}}
	out.Metadata.Name, out.Metadata.Namespace = secret.Name, secret.Namespace
	out.Metadata.Labels, out.Metadata.Annotations = secret.Labels, secret.Annotations
	for key, value := range secret.Data {
		out.Data[key] = base64.StdEncoding.EncodeToString(value)
	}
	var buffer bytes.Buffer
	encoder := yaml.NewEncoder(&buffer)
	encoder.SetIndent(2)
	if err := encoder.Encode(out); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return buffer.Bytes(), err
}

// SecretData is a Secret's entries as the API server would store them.
func SecretData(secret *corev1.Secret) map[string][]byte {
	data := make(map[string][]byte, len(secret.Data)+len(secret.StringData))
	maps.Copy(data, secret.Data)
	for key, value := range secret.StringData {
		data[key] = []byte(value)
	}
	return data
}

// AnnotationPrefix starts every annotation that credmint reads or writes.
const AnnotationPrefix = "credmint.io/"

// The annotations on what credmint writes.
const (
	InstallAnnotation    = AnnotationPrefix + "install-id"
	GenerationAnnotation = AnnotationPrefix + "generation"
	RevisionAnnotation   = AnnotationPrefix + "revision"
	SandboxAnnotation    = AnnotationPrefix + "sandbox"
	// RestartAnnotation is on a Secret in the cluster until the workloads that use it have been restarted.
	RestartAnnotation = AnnotationPrefix + "restart-pending"
	// RestartedAnnotation is on a workload whose template credmint has changed. It shows when an operator has undone that.
	RestartedAnnotation = AnnotationPrefix + "restarted-at"
	// StampAnnotation is on a pod template that the Component of a GitOps install changes whenever the pod's Secrets do.
	StampAnnotation = AnnotationPrefix + "secrets"
	// ReloadsAnnotation, on a pod, says that its program reads its mounted Secrets again by itself.
	ReloadsAnnotation = AnnotationPrefix + "reloads"
)

// Mark says which install wrote an object, and in which of its runs.
type Mark struct {
	Install    string
	Generation int
	// Revision is the run's ID. Two copies of a state can reach the same generation, but never the same revision.
	Revision string
	// KeyRevoked means that refresh-keys, run without the install's state, has replaced the Secret and revoked the state's key.
	KeyRevoked bool
}

// keyRevoked takes the generation's place in the annotation.
const keyRevoked = "refresh-keys"

// MarkOf reads the mark from an object's annotations. It is zero for what credmint did not write.
func MarkOf(annotations map[string]string) Mark {
	generation, _ := strconv.Atoi(annotations[GenerationAnnotation])
	return Mark{
		Install: annotations[InstallAnnotation], Generation: generation, Revision: annotations[RevisionAnnotation],
		KeyRevoked: annotations[GenerationAnnotation] == keyRevoked,
	}
}

// Annotations is the reverse of [MarkOf].
func (m Mark) Annotations() map[string]string {
	annotations := map[string]string{}
	if m.Install == "" {
		return annotations
	}
	annotations[InstallAnnotation] = m.Install
	annotations[GenerationAnnotation] = strconv.Itoa(m.Generation)
	if m.KeyRevoked {
		annotations[GenerationAnnotation] = keyRevoked
	}
	if m.Revision != "" {
		annotations[RevisionAnnotation] = m.Revision
	}
	return annotations
}

// Version names the content that was written, within its install.
func (m Mark) Version() string { return strconv.Itoa(m.Generation) + "/" + m.Revision }
