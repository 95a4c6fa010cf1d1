package operators

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credmint/credmint/pkg/manifests"
)

const (
	nifiNodeTemplateField       = "spec.nodeUserIdentityTemplate"
	nifiControllerTemplateField = "spec.nifiControllerTemplate"
	nifiServiceTemplateField    = "spec.service.serviceTemplate"
)

// NiFiKop hands its templates to Sprintf, which turns any but these into garbage.
var (
	nameTemplate = regexp.MustCompile(`^[^%]*%[sv][^%]*$`)
	idTemplate   = regexp.MustCompile(`^[^%]*%(v|(0[1-9])?d)[^%]*$`)
)

// nifiSpec is the part of a NifiCluster's spec that decides its certificates.
type nifiSpec struct {
	Service struct {
		Headless bool   `json:"headlessEnabled"`
		Template string `json:"serviceTemplate"`
	} `json:"service"`
	Listeners struct {
		SSL            nifiSSL `json:"sslSecrets"`
		ClusterDomain  string  `json:"clusterDomain"`
		UseExternalDNS bool    `json:"useExternalDNS"`
	} `json:"listenersConfig"`
	NodeTemplate       *string   `json:"nodeUserIdentityTemplate"`
	ControllerTemplate *string   `json:"nifiControllerTemplate"`
	ControllerIdentity *string   `json:"controllerUserIdentity"`
	Proxy              nifiProxy `json:"readOnlyConfig"`
	Nodes              []struct {
		ID    int32     `json:"id"`
		Proxy nifiProxy `json:"readOnlyConfig"`
	} `json:"nodes"`
}

type nifiSSL struct {
	Create        bool                    `json:"create"`
	ClusterScoped bool                    `json:"clusterScoped"`
	TLSSecretName string                  `json:"tlsSecretName"`
	IssuerRef     *cmmeta.IssuerReference `json:"issuerRef"`
}

type nifiProxy struct {
	Properties struct {
		Hosts []string `json:"webProxyHosts"`
	} `json:"nifiProperties"`
}

// NifiIdentity is a NifiUser that has a certificate. The operator makes one for
// each node and one for itself.
type NifiIdentity struct {
	Origin   Origin
	name     string
	Secret   string
	dnsNames []string
	// hostFields holds the field that gives each of those, where one does.
	hostFields map[string]string
	Jks        bool
}

// NifiCluster is a NifiCluster with TLS.
type NifiCluster struct {
	object *manifests.Object
	nifiSpec
}

// Identities lists the controller and the nodes, without those that it finds a problem with.
func (c NifiCluster) Identities(problems *manifests.Problems) []NifiIdentity {
	var identities []NifiIdentity
	if controller, problem := c.controller(); problem != nil {
		problems.Add(*problem)
	} else {
		identities = append(identities, controller)
	}
	return append(identities, c.nodes(problems)...)
}

func (c NifiCluster) controller() (NifiIdentity, *manifests.Problem) {
	field, name := "spec", c.object.Name+"-controller"
	switch {
	case c.ControllerIdentity != nil:
		field, name = "spec.controllerUserIdentity", *c.ControllerIdentity
	case c.ControllerTemplate != nil:
		if !nameTemplate.MatchString(*c.ControllerTemplate) {
			return NifiIdentity{}, new(c.badNameTemplate(nifiControllerTemplateField, "%s-controller"))
		}
		field, name = nifiControllerTemplateField, fmt.Sprintf(*c.ControllerTemplate, c.object.Name)
	}
	at := Origin{c.object, field}
	return NifiIdentity{Origin: at, name: name, Secret: name, dnsNames: []string{name}, Jks: true},
		identityProblem(at, name, "set spec.controllerUserIdentity to a short name such as nifi-controller")
}

func (c NifiCluster) badNameTemplate(field, example string) manifests.Problem {
	return c.object.Problem(field, "must hold exactly one %s, for the cluster's name, and no other %", "write it like "+example)
}

func (c NifiCluster) nodes(problems *manifests.Problems) []NifiIdentity {
	if flaws := c.nodeTemplateProblems(); len(flaws) > 0 {
		problems.Add(flaws...)
		return nil
	}
	var nodes []NifiIdentity
	var unfit *manifests.Problem
	proxyHosts := c.proxyHosts()
	seen := map[int32]int{}
	for i, node := range c.Nodes {
		at := Origin{c.object, fmt.Sprintf("spec.nodes[%d].id", i)}
		if first, repeated := seen[node.ID]; repeated {
			problems.Add(at.Problem(fmt.Sprintf("%d is also the id of spec.nodes[%d]", node.ID, first), "give each node an id of its own"))
			continue
		}
		seen[node.ID] = i
		identity := c.node(at, node.ID, proxyHosts)
		const hint = "set " + nifiNodeTemplateField + " to something short, such as node-%d"
		if problem := identityProblem(Origin{c.object, nifiNodeTemplateField}, identity.name, hint); problem != nil {
			// One change mends every node, so one of them stands for all.
			unfit = cmp.Or(unfit, problem)
			continue
		}
		nodes = append(nodes, identity)
	}
	if unfit != nil {
		problems.Add(*unfit)
	}
	return nodes
}

func (c NifiCluster) nodeTemplateProblems() (problems manifests.Problems) {
	if c.Service.Template != "" && !nameTemplate.MatchString(c.Service.Template) {
		problems.Add(c.badNameTemplate(nifiServiceTemplateField, "%s-headless"))
	} else if c.Service.Template != "" {
		problems.Add(checkHostPart(Origin{c.object, nifiServiceTemplateField}, c.serviceName())...)
	}
	problems.Add(checkHostPart(Origin{c.object, "spec.listenersConfig.clusterDomain"}, c.domain())...)
	if c.NodeTemplate != nil && !idTemplate.MatchString(*c.NodeTemplate) {
		problems.Add(c.object.Problem(nifiNodeTemplateField, "must hold exactly one %d, for the node's id, and no other %",
			"write it like node-%d"))
	}
	return problems
}

func (c NifiCluster) node(at Origin, id int32, proxyHosts map[string]string) NifiIdentity {
	dnsNames := c.nodeDNSNames(id)
	name := dnsNames[1]
	if c.NodeTemplate != nil {
		name = fmt.Sprintf(*c.NodeTemplate, id)
	}
	secret := fmt.Sprintf("%s-%d-server-certificate", c.object.Name, id)
	return NifiIdentity{Origin: at, name: name, Secret: secret, dnsNames: append(dnsNames, slices.Sorted(maps.Keys(proxyHosts))...), hostFields: proxyHosts, Jks: true}
}

// nodeDNSNames keeps the operator's order, in which the node's full name comes second.
func (c NifiCluster) nodeDNSNames(id int32) []string {
	service, pod := c.serviceName(), fmt.Sprintf("%s-%d-node", c.object.Name, id)
	namespace, domain := "."+c.object.Namespace, "."+c.domain()
	full := namespace + ".svc" + domain
	node, last := pod, pod+"."+service+full
	if c.Service.Headless {
		node, last = pod+"."+service, pod
	}
	if c.Listeners.UseExternalDNS {
		return []string{service + domain, node + domain}
	}
	var names []string
	for _, suffix := range []string{full, namespace + ".svc", namespace, ""} {
		names = append(names, service+suffix, node+suffix)
	}
	return append(names, last)
}

func (c NifiCluster) serviceName() string {
	switch {
	case c.Service.Template != "":
		return fmt.Sprintf(c.Service.Template, c.object.Name)
	case c.Service.Headless:
		return c.object.Name + "-headless"
	}
	return c.object.Name + "-all-node"
}

func (c NifiCluster) domain() string { return cmp.Or(c.Listeners.ClusterDomain, defaultClusterDomain) }

// proxyHosts is the union over all nodes, which the operator gives to each of them. It maps each host to the first field that has it.
func (c NifiCluster) proxyHosts() map[string]string {
	hosts := map[string]string{}
	for i, node := range c.Nodes {
		addresses, parent := node.Proxy.Properties.Hosts, fmt.Sprintf("spec.nodes[%d]", i)
		if len(addresses) == 0 {
			addresses, parent = c.Proxy.Properties.Hosts, "spec"
		}
		for j, address := range addresses {
			host, _, _ := strings.Cut(address, ":")
			hosts[host] = cmp.Or(hosts[host], item(parent+".readOnlyConfig.nifiProperties.webProxyHosts", j))
		}
	}
	return hosts
}

// identityProblem checks a name that is both a common name and the name of a Certificate object.
func identityProblem(at Origin, name, hint string) *manifests.Problem {
	switch {
	case len(name) > MaxCommonName:
		return new(at.Problem(fmt.Sprintf("the identity %q is %d bytes long, but a certificate's common name holds %d", name, len(name),
			MaxCommonName), hint))
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return new(at.Problem(fmt.Sprintf(`the identity %q cannot name an object: only lower-case letters, digits, "-" and "." can`,
			name), hint))
	}
	return nil
}
