package install

import (
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/pkg/manifests"
)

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
