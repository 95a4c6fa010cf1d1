package requests

import (
	"maps"
	"strings"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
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

// clusterAPIGate must be on, besides the capability, for openshift-cluster-api to exist.
const clusterAPIGate = "ClusterAPIMachineManagement"

// BuiltInNamespaces returns those that the cluster is sure to create by itself.
// payload is the release's objects, which outrank the lists above where they name a namespace.
func BuiltInNamespaces(settings install.Settings, payload []*manifests.Object, version string) map[string]bool {
	s := newSelection(settings, version, payload)
	builtIn := map[string]bool{"default": true, "openshift": true, "kube-system": true, "kube-public": true, "kube-node-lease": true}
	for _, short := range coreNamespaces {
		builtIn["openshift-"+short] = true
	}
	for short, capability := range optionalNamespaces {
		builtIn["openshift-"+short] = s.capabilities == nil || s.capabilities[capability]
	}
	on, known := s.gates.judge(clusterAPIGate)
	if !known {
		on = s.featureSet == TechPreview || s.featureSet == devPreview
	}
	builtIn["openshift-cluster-api"] = builtIn["openshift-cluster-api"] && on
	inPayload := map[string]bool{}
	for _, o := range payload {
		if o.Is("", "Namespace") {
			reason, doubts := s.judge(o)
			inPayload[o.Name] = inPayload[o.Name] || reason == "" && len(doubts) == 0
		}
	}
	maps.Copy(builtIn, inPayload)
	return builtIn
}
