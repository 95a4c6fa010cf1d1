package podspec_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/podspec"
)

func TestEachMentionHasItsWay(t *testing.T) {
	t.Parallel()
	var pod corev1.PodSpec
	et.Must(t, yaml.UnmarshalStrict([]byte(`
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
	et.Same(t, "uses", podspec.Uses(pod), []podspec.Use{
		{Name: "tls", Way: podspec.SubPath, Container: "init", Entry: "ca.crt"},
		{Name: "tls", Way: podspec.File, Container: "main"},
		{Name: "items", Way: podspec.SubPath, Container: "main"},
		{Name: "projected", Way: podspec.File},
		{Name: "login", Way: podspec.Login},
		{Name: "all", Way: podspec.Variable, Container: "init"},
		{Name: "one", Way: podspec.Variable, Container: "main", Entry: "b"},
		{Name: "pull", Way: podspec.Login},
	})
}
