// Package known holds facts about other programs: how OpenShift takes its own certificates, where an object
// keeps a caBundle, how a pod names a Secret, and how each known program reads one. It makes no call.
package known

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/ibmcloud"
)

// Endpoint is a part of OpenShift that serves a certificate from a Secret.
type Endpoint struct {
	// Certificate is what OpenShift's manual calls that certificate.
	Certificate string
	// Namespace is the Secret's. Object names it, in Field.
	Namespace string
	Object    install.ObjectID
	Field     string

	name install.Endpoint
}

// Endpoints holds those that credmint.io/serves can name.
var Endpoints = map[install.Endpoint]Endpoint{
	install.IngressEndpoint: {
		Certificate: "the default ingress certificate", Namespace: "openshift-ingress", Field: "spec.defaultCertificate", name: install.IngressEndpoint,
		Object: install.ObjectID{APIVersion: "operator.openshift.io/v1", Kind: "IngressController", Namespace: "openshift-ingress-operator", Name: "default"},
	},
	install.APIEndpoint: {
		Certificate: "the API's named certificate", Namespace: "openshift-config", Field: "spec.servingCerts.namedCertificates", name: install.APIEndpoint,
		Object: ClusterConfig("APIServer"),
	},
}

// IsEndpoint reports whether objects of a kind name OpenShift's own certificates.
func IsEndpoint(kind string) bool {
	return kind == Endpoints[install.IngressEndpoint].Object.Kind || kind == Endpoints[install.APIEndpoint].Object.Kind
}

// ClusterConfig names the one object of a kind in OpenShift's configuration.
func ClusterConfig(kind string) install.ObjectID {
	return install.ObjectID{APIVersion: "config.openshift.io/v1", Kind: kind, Name: "cluster"}
}

// GeneratedIngressSecret is the certificate that the ingress operator makes for itself.
const GeneratedIngressSecret = "router-certs-default"

// IngressCredential is the ingress operator's API key, whose roles are limited to the cluster's DNS instance.
var IngressCredential = install.ID{Namespace: "openshift-ingress-operator", Name: "cloud-credentials"}

// componentNamespaces hold only OpenShift's own pods, which notice a new key or certificate by themselves.
var componentNamespaces = []string{
	"openshift-cloud-controller-manager", "openshift-cluster-api", "openshift-config", "openshift-image-registry",
	"openshift-ingress", "openshift-ingress-operator", "openshift-machine-api",
}

// IsComponentNamespace reports whether a namespace is one of OpenShift's own in which no pod needs a restart.
func IsComponentNamespace(name string) bool { return slices.Contains(componentNamespaces, name) }

// Serving lists the requested certificates that serve an endpoint.
func Serving(records install.Records) []*install.Record { return records.Where(IsToServe) }

// IsToServe reports whether the input asks for a certificate to serve an endpoint.
func IsToServe(record *install.Record) bool {
	return record.Placement.Serves != "" && !record.Orphaned && !record.Placement.Withdrawn
}

// MaybeServing also lists those that once were to serve one, since credmint never unsets the field.
func MaybeServing(records install.Records) []*install.Record {
	return records.Where(func(record *install.Record) bool { return record.Placement.Serves != "" })
}

// Hosts are a cluster's own names. Each is empty if it is not known.
type Hosts struct{ IngressDomain, API, InternalAPI string }

// HostsOf takes the install-config's name and base domain, joined by a dot, or "".
func HostsOf(domain string) Hosts {
	if domain == "" {
		return Hosts{}
	}
	return Hosts{"apps." + domain, "api." + domain, "api-int." + domain}
}

// inClusterNames are those that the API server serves with certificates of its own.
var inClusterNames = []string{
	"localhost", "localhost-recovery",
	"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	"openshift", "openshift.default", "openshift.default.svc", "openshift.default.svc.cluster.local",
}

// CheckNames says what is wrong with a certificate's DNS names. The message is empty if nothing is.
func (e Endpoint) CheckNames(names []string, hosts Hosts) (message, hint string) {
	hasPrefix := func(prefix string) func(string) bool {
		return func(name string) bool { return strings.HasPrefix(strings.ToLower(name), prefix) }
	}
	if e.name == install.APIEndpoint && len(names) > mostAPINames {
		return fmt.Sprintf("has %d names, and OpenShift takes at most %d for one certificate of the API", len(names), mostAPINames), "remove some"
	}
	internal := []string{hosts.InternalAPI}
	for _, name := range lists.Filter(names, hasPrefix("api.")) {
		internal = append(internal, "api-int"+name[len("api"):])
	}
	for _, name := range names {
		if hasPrefix("api-int.")(name) || e.name == install.APIEndpoint && slices.ContainsFunc(internal, func(host string) bool { return covers(name, host) }) {
			return fmt.Sprintf("%q covers api-int, and a certificate for that name degrades the cluster: its nodes trust only their own CA there", name),
				"remove that name"
		}
		if e.name == install.APIEndpoint && slices.ContainsFunc(inClusterNames, func(host string) bool { return covers(name, host) }) {
			return fmt.Sprintf("%q is a name by which the cluster reaches its own API, and its pods trust only their own CA there", name), "remove that name"
		}
	}
	prefix, wanted, example := "api.", hosts.API, "api.NAME.BASE_DOMAIN"
	if e.name == install.IngressEndpoint {
		prefix, wanted, example = "*.", "", "*.apps.NAME.BASE_DOMAIN"
		if hosts.IngressDomain != "" {
			wanted = "*." + hosts.IngressDomain
		}
	}
	switch {
	case wanted == "" && !slices.ContainsFunc(names, hasPrefix(prefix)):
		return "has no name like " + example + ", which " + e.Certificate + " must have", "add that name"
	case wanted != "" && !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, wanted) }):
		return "does not cover the cluster's " + wanted, "add that name, or check that this is the right cluster"
	}
	return "", ""
}

func covers(name, host string) bool {
	return host != "" && (&x509.Certificate{DNSNames: []string{name}}).VerifyHostname(host) == nil
}

// Infrastructure is what the installer says of a cluster's place in IBM Cloud.
type Infrastructure struct {
	Status struct {
		Name      string `json:"infrastructureName"`
		Platforms struct {
			VPC     platformStatus `json:"ibmcloud"`
			PowerVS platformStatus `json:"powervs"`
		} `json:"platformStatus"`
	} `json:"status"`
}

// platformStatus has the fields of both platforms, which name the resource group differently.
type platformStatus struct {
	VPCGroup     string `json:"resourceGroupName"`
	PowerVSGroup string `json:"resourceGroup"`
	PublicDNS    string `json:"cisInstanceCRN"`
	PrivateDNS   string `json:"dnsInstanceCRN"`
}

// ResourceGroup returns the name of the cluster's group, or "", and the field that has it.
func (i Infrastructure) ResourceGroup() (name, field string) {
	platforms := i.Status.Platforms
	if name := platforms.VPC.VPCGroup; name != "" {
		return name, "status.platformStatus.ibmcloud.resourceGroupName"
	}
	return platforms.PowerVS.PowerVSGroup, "status.platformStatus.powervs.resourceGroup"
}

// HasNewGroup reports whether the installer is to create the resource group. It then names that after the cluster.
func (i Infrastructure) HasNewGroup() bool {
	group, _ := i.ResourceGroup()
	return group != "" && group == i.Status.Name
}

// DNSInstance is the one that holds the cluster's zone, or the zero value. The ingress operator prefers the public one too.
func (i Infrastructure) DNSInstance() (ibmcloud.Instance, error) {
	vpc, powerVS := i.Status.Platforms.VPC, i.Status.Platforms.PowerVS
	crn := cmp.Or(vpc.PublicDNS, vpc.PrivateDNS, powerVS.PublicDNS, powerVS.PrivateDNS)
	if crn == "" {
		return ibmcloud.Instance{}, nil
	}
	return ibmcloud.ParseInstance(crn)
}
