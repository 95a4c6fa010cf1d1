package manifests

import (
	"bytes"
	"encoding/base64"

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
	for key, value := range secret.Data {
		data[key] = value
	}
	for key, value := range secret.StringData {
		data[key] = []byte(value)
	}
	return data
}
