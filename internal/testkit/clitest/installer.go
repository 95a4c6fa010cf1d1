package clitest

import (
	"fmt"
	"strconv"
)

// The DNS instances of the tests' account. Neither is in a cluster's resource group.
const (
	PublicDNSID  = "3f1c9a52-7d0e-4b6a-9c11-5e8d2b7a4f60"
	PublicDNS    = "crn:v1:bluemix:public:internet-svcs:global:a/77aa77aa77aa77aa77aa77aa77aa77aa:" + PublicDNSID + "::"
	PrivateDNSID = "b84e07d1-2c65-4f39-a0de-91c3f6a85b27"
	PrivateDNS   = "crn:v1:bluemix:public:dns-svcs:global:a/77aa77aa77aa77aa77aa77aa77aa77aa:" + PrivateDNSID + "::"
)

// Infrastructure is the installer's object of that kind for the cluster demo-x7k2p. platformStatus is in YAML's flow style.
func Infrastructure(platformStatus string) string {
	return "apiVersion: config.openshift.io/v1\nkind: Infrastructure\nmetadata: {name: cluster}\n" +
		"status: {infrastructureName: demo-x7k2p, platformStatus: {" + platformStatus + "}}\n"
}

// CreateManifests leaves in a folder within Dir what openshift-install create manifests does, as far as credmint reads it.
func (w *World) CreateManifests(dir, installConfig, platformStatus string) {
	w.Write(dir+"/manifests/cluster-config.yaml", fmt.Sprintf(
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: cluster-config-v1, namespace: kube-system}\ndata:\n  install-config: %s\n", strconv.Quote(installConfig)))
	w.Write(dir+"/manifests/cluster-infrastructure-02-config.yml", Infrastructure(platformStatus))
	w.Write(dir+"/.openshift_install_state.json", "{}")
}
