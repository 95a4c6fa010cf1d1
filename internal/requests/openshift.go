package requests

import (
	"slices"
	"strings"

	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// coreNamespaces are those that every OpenShift has, each after "openshift-".
var coreNamespaces = strings.Fields(`
	apiserver apiserver-operator authentication authentication-operator cloud-network-config-controller cloud-platform-infra
	cluster-machine-approver cluster-version config config-managed config-operator controller-manager
	controller-manager-operator dns dns-operator etcd etcd-operator host-network infra kube-apiserver kube-apiserver-operator
	kube-controller-manager kube-controller-manager-operator kube-scheduler kube-scheduler-operator
	kube-storage-version-migrator kube-storage-version-migrator-operator machine-api machine-config-operator monitoring multus
	network-diagnostics network-operator node oauth-apiserver ovn-kubernetes route-controller-manager service-ca
	service-ca-operator user-workload-monitoring`)

// optionalNamespaces maps those that come with a capability to it.
var optionalNamespaces = map[string]string{
	"image-registry": "ImageRegistry", "cluster-csi-drivers": "Storage", "cluster-storage-operator": "Storage",
	"ingress": "Ingress", "ingress-operator": "Ingress", "ingress-canary": "Ingress", "cluster-api": "ClusterAPI",
	"cloud-controller-manager": "CloudControllerManager", "cloud-controller-manager-operator": "CloudControllerManager",
	"cloud-credential-operator": "CloudCredential", "console": "Console", "console-operator": "Console", "insights": "Insights",
	"marketplace": "marketplace", "operators": "OperatorLifecycleManager", "operator-lifecycle-manager": "OperatorLifecycleManager",
	"cluster-samples-operator": "openshift-samples", "cluster-node-tuning-operator": "NodeTuning",
}

// BuiltInNamespace reports whether the cluster creates a namespace by itself.
// payload is the release's objects, which outrank the list above when they name it.
func BuiltInNamespace(name string, settings state.Settings, payload []*manifests.Object, version string) bool {
	b := &builder{Options: Options{Settings: settings, Version: version}, Set: &Set{}, objects: payload}
	defined := slices.DeleteFunc(b.all("", "Namespace"), func(o *manifests.Object) bool { return o.Name != name })
	if len(defined) > 0 {
		return slices.ContainsFunc(defined, func(o *manifests.Object) bool { return b.excluded(o, false) == "" })
	}
	short, prefixed := strings.CutPrefix(name, "openshift-")
	if capability := optionalNamespaces[short]; prefixed && capability != "" {
		return settings.Capabilities == nil || slices.Contains(*settings.Capabilities, capability)
	}
	return prefixed && slices.Contains(coreNamespaces, short) ||
		slices.Contains([]string{"default", "openshift", "kube-system", "kube-public", "kube-node-lease"}, name)
}
