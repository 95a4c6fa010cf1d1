package known_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

func TestEachMentionHasItsWay(t *testing.T) {
	t.Parallel()
	var pod corev1.PodSpec
	enginetest.Must(t, yaml.UnmarshalStrict([]byte(`
imagePullSecrets: [{name: pull}]
volumes:
- {name: plain, secret: {secretName: tls}}
- {name: renamed, secret: {secretName: items, items: [{key: tls.crt, path: password}]}}
- {name: unused, projected: {sources: [{secret: {name: projected}}, {configMap: {name: other}}]}}
- {name: driver, csi: {driver: d, nodePublishSecretRef: {name: login}}}
initContainers:
- {name: init, envFrom: [{secretRef: {name: all}}], volumeMounts: [{name: plain, mountPath: /a, subPath: ca.crt}]}
containers:
- name: main
  env: [{name: A, value: a}, {name: B, valueFrom: {secretKeyRef: {name: one, key: b}}}]
  volumeMounts: [{name: plain, mountPath: /a}, {name: renamed, mountPath: /b, subPath: password}]
`), &pod))
	enginetest.Same(t, "uses", known.UsesOf(install.SecretKind, pod), []known.Use{
		{Name: "tls", Way: known.AsSubPath, Container: "init", Entry: "ca.crt"},
		{Name: "tls", Way: known.AsFile, Container: "main"},
		{Name: "items", Way: known.AsSubPath, Container: "main"},
		{Name: "projected", Way: known.AsFile},
		{Name: "login", Way: known.AsLogin},
		{Name: "all", Way: known.AsVariable, Container: "init"},
		{Name: "one", Way: known.AsVariable, Container: "main", Entry: "b"},
		{Name: "pull", Way: known.AsLogin},
	})
}
