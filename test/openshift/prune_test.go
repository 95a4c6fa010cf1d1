package openshift_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

// addKind installs a kind under the plural that its own project gives it.
func (s site) addKind(kind, plural, group, scope string) {
	s.t.Helper()
	// The API server takes a kind in a group under k8s.io only with this annotation.
	text := strings.Replace(fmt.Sprintf(crd, plural, group, scope, kind), "metadata: {", "metadata: {annotations: {api-approved.kubernetes.io: unapproved}, ", 1)
	s.server.Kubectl(s.t, text, "create", "-f", "-")
	s.kubectl("wait", "--for=condition=Established", "crd/"+plural+"."+group)
}

func TestAPruneSparesWhatTheClusterNames(t *testing.T) {
	s := newSite(t)
	s.addKind("Gateway", "gateways", "gateway.networking.k8s.io", "Namespaced")
	s.addKind("ListenerSet", "listenersets", "gateway.networking.k8s.io", "Namespaced")
	s.addKind("DeploymentConfig", "deploymentconfigs", "apps.openshift.io", "Namespaced")
	s.addKind("Route", "routes", "route.openshift.io", "Namespaced")
	s.addKind("OAuth", "oauths", "config.openshift.io", "Cluster")
	s.kubectl("create", "namespace", "edge")

	const (
		gateway  = "{apiVersion: gateway.networking.k8s.io/v1, "
		config   = "{apiVersion: config.openshift.io/v1, "
		beside   = "metadata: {name: user, namespace: openshift-config}, "
		listener = "spec: {listeners: [{name: plain}, {name: secure, tls: {certificateRefs: [{name: web%s}]}}]}}"
	)
	type reference struct{ kind, user string }
	for name, c := range map[string]reference{
		"a Gateway":                      {"secret", gateway + "kind: Gateway, " + beside + fmt.Sprintf(listener, "")},
		"a Gateway in another namespace": {"secret", gateway + "kind: Gateway, metadata: {name: user, namespace: edge}, " + fmt.Sprintf(listener, ", namespace: openshift-config")},
		"a ListenerSet":                  {"secret", gateway + "kind: ListenerSet, " + beside + fmt.Sprintf(listener, "")},
		"a Route":                        {"secret", "{apiVersion: route.openshift.io/v1, kind: Route, " + beside + "spec: {tls: {externalCertificate: {name: web}}}}"},
		"an idle DeploymentConfig": {"secret", "{apiVersion: apps.openshift.io/v1, kind: DeploymentConfig, " + beside +
			"spec: {replicas: 0, template: {spec: {containers: [{name: a, envFrom: [{secretRef: {name: web}}]}]}}}}"},
		"the Proxy's trusted CAs":   {"configmap", config + "kind: Proxy, metadata: {name: cluster}, spec: {trustedCA: {name: web}}}"},
		"the APIServer's client CA": {"configmap", config + "kind: APIServer, metadata: {name: cluster}, spec: {clientCA: {name: web}}}"},
		"an identity provider's CA": {"configmap", config + "kind: OAuth, metadata: {name: cluster}, spec: {identityProviders: [{name: staff, type: LDAP, ldap: {ca: {name: web}}}]}}"},
		"an IngressController's client CA": {"configmap", "{apiVersion: operator.openshift.io/v1, kind: IngressController, " +
			"metadata: {name: internal, namespace: openshift-ingress-operator}, spec: {clientTLS: {clientCA: {name: web}}}}"},
	} {
		t.Run(name, func(t *testing.T) {
			s := site{World: clitest.New(t), t: t, server: s.server, admin: s.admin}
			t.Cleanup(func() { s.kubectl("delete", c.kind, "web", "-n", "openshift-config", "--ignore-not-found") })
			exists := func() bool {
				return s.kubectl("get", c.kind, "web", "-n", "openshift-config", "--ignore-not-found") != ""
			}
			s.mint(root+map[string]string{
				"secret": strings.Replace(clitest.Certificate("openshift-config/web", "root", "commonName: web"), "{name: root}", "{name: root, kind: ClusterIssuer}", 1),
				"configmap": `---
{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, metadata: {name: web}, spec: {sources: [{secret: {name: root, key: tls.crt}}],
  target: {configMap: {key: ca-bundle.crt}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: openshift-config}}}}}`,
			}[c.kind], s.admin).Exits(0)
			s.server.Kubectl(t, "---\n"+c.user, "apply", "--server-side", "--force-conflicts", "-f", "-")
			s.mint(root, s.admin).Exits(0)

			refused := s.Run("retire", "--prune", "--yes", s.admin)
			spared := exists()
			s.server.Kubectl(t, "---\n"+c.user, "delete", "-f", "-")
			if refused.Exits(1); !spared {
				t.Error("the prune has deleted what is in use")
			}
			if s.Must("retire", "--prune", "--yes", s.admin); exists() {
				t.Error("the prune has left what nothing uses")
			}
		})
	}
}

func (s site) hasRole(name string) bool {
	for _, policy := range s.IAM.Account().Policies {
		if slices.Contains(policy.Roles, clitest.Role(name)) {
			return true
		}
	}
	return false
}

func TestAPruneSparesTheRolesOfTheClustersOwnRequests(t *testing.T) {
	cluster := newSite(t)
	cluster.addKind("CredentialsRequest", "credentialsrequests", "cloudcredential.openshift.io", "Namespaced")
	cluster.kubectl("create", "namespace", "openshift-cloud-credential-operator")
	const secret = "openshift-machine-api/credentials"
	narrow := clitest.Request(secret, "is:Viewer")
	for name, wide := range map[string]string{
		"a role":   clitest.Request(secret, "is:Viewer,Editor"),
		"a policy": clitest.Request(secret, "is:Viewer", "dns-svcs:Editor"),
	} {
		t.Run(name, func(t *testing.T) {
			s := site{World: clitest.New(t), t: t, server: cluster.server, admin: cluster.admin}
			t.Cleanup(func() { s.kubectl("delete", "secrets", "--all", "-n", "openshift-machine-api") })
			flags := []string{"--name=demo", "--resource-group-name", clitest.Group, s.admin}
			s.mint(wide, flags...).Exits(0)
			s.server.Kubectl(t, wide, "apply", "-f", "-")

			// The input is that of another release than the cluster runs, whether an earlier or a later one.
			s.mint(narrow, flags...).Exits(0).Names("Editor").Omits("Nothing to do")
			s.refused(func() { s.Run("retire", "--prune", "--yes", s.admin).Exits(1).Blames("CredentialsRequest") })
			if !s.hasRole("Editor") {
				t.Error("the prune has removed a role that the cluster requests")
			}

			s.server.Kubectl(t, narrow, "apply", "-f", "-")
			if s.Must("retire", "--prune", "--yes", s.admin); s.hasRole("Editor") || !s.hasRole("Viewer") {
				t.Errorf("the prune has left the policies %v", s.IAM.Account().Policies)
			}
		})
	}
}
