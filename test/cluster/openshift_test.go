package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

const (
	storageNamespace = "openshift-cluster-csi-drivers"
	storageNodes     = "ibm-vpc-block-csi-node"
)

const openShiftKind = `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s}, spec: {group: %[2]s, scope: %s, names: {kind: %s, plural: %[1]s},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`

const openShiftConfig = `
{apiVersion: operator.openshift.io/v1, kind: IngressController, metadata: {name: default, namespace: openshift-ingress-operator}}
---
{apiVersion: config.openshift.io/v1, kind: Ingress, metadata: {name: cluster}, spec: {domain: apps.demo.example.com}}
---
{apiVersion: config.openshift.io/v1, kind: APIServer, metadata: {name: cluster}}
---
{apiVersion: config.openshift.io/v1, kind: Proxy, metadata: {name: cluster}, spec: {trustedCA: {name: custom-ca}}}
---
{apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster},
  status: {apiServerURL: "https://api.demo.example.com:6443", platformStatus: {ibmcloud: {cisInstanceCRN: "` + clitest.PublicDNS + `"}}}}
`

// newOpenShift is a site in a cluster of its own, which runs pods, and has OpenShift's namespaces and configuration. It makes the test parallel.
func newOpenShift(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	s := siteIn(t, clitest.New(t), apiserver.StartWithPods(t), "shop")
	setUp := fmt.Sprintf(openShiftKind, "ingresscontrollers", "operator.openshift.io", "Namespaced", "IngressController")
	for kind, plural := range map[string]string{"APIServer": "apiservers", "Infrastructure": "infrastructures", "Ingress": "ingresses", "Proxy": "proxies"} {
		setUp += fmt.Sprintf(openShiftKind, plural, "config.openshift.io", "Cluster", kind)
	}
	for name := range strings.FieldsSeq("config config-managed ingress ingress-operator machine-api cloud-controller-manager cluster-csi-drivers image-registry") {
		setUp += "---\n{apiVersion: v1, kind: Namespace, metadata: {name: openshift-" + name + "}}\n"
	}
	s.server.Kubectl(t, setUp, "create", "-f", "-")
	s.server.Kubectl(t, "", "wait", "--for=condition=Established", "crd", "--all")
	s.server.Kubectl(t, openShiftConfig, "create", "-f", "-")
	return s
}

// in is the same site in another namespace, which exists.
func (s *site) in(namespace string) *site {
	other := *s
	other.ns = namespace
	return &other
}

// storageDriver is the DaemonSet that reads its key only when it starts.
var storageDriver = app{kind: "DaemonSet", name: storageNodes, pod: mounts("storage-secret-store"), container: mounted}

// applyRights gives the ServiceAccount credmint/credmint what rbac has printed, and waits until the API server knows the last binding.
func (s *site) applyRights(manifest string) {
	s.t.Helper()
	marker := fmt.Sprint("marker-", len(manifest))
	s.server.Kubectl(s.t, manifest+strings.ReplaceAll(`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: MARKER, namespace: default}, rules: [{apiGroups: [""], resources: [MARKER], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: MARKER, namespace: default},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: MARKER}, subjects: [{kind: ServiceAccount, name: credmint, namespace: credmint}]}
`, "MARKER", marker), "apply", "-f", "-")
	s.await("the rights", func() bool {
		return strings.Contains(s.server.Kubectl(s.t, "", "auth", "can-i", "--list", "--namespace=default", "--as="+jobUser), marker)
	})
}

const jobUser = "system:serviceaccount:credmint:credmint"
