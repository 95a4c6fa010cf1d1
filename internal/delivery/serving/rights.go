package serving

import (
	"slices"

	"github.com/credmint/credmint/internal/delivery/kube"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
)

// Rights is what it takes to put a certificate in service, and to check that the cluster serves and trusts it.
// It leaves out reading the API's other certificates, which only a first delivery does, and which would open every Secret of openshift-config.
func Rights(record *install.Record) kube.Rights {
	endpoint, hosts := known.Endpoints[record.Placement.Serves], known.ClusterConfig("Ingress")
	if record.Placement.Serves == install.APIEndpoint {
		hosts = known.ClusterConfig("Infrastructure")
	}
	rights := slices.Concat(
		kube.RightsTo(endpoint.Object, "get"),
		kube.RightsTo(hosts, "get"),
		kube.RightsTo(known.ClusterConfig("Proxy"), "get"),
		kube.RightsTo(configMap("openshift-config", ""), "get"), // Only the Proxy knows the name of the admin's bundle.
		kube.RightsTo(configMap("openshift-config-managed", "trusted-ca-bundle"), "get"))
	if known.IsToServe(record) {
		rights = append(rights, kube.RightsTo(endpoint.Object, "patch")...)
	}
	return rights
}
