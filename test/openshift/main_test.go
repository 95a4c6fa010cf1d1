// Package openshift_test holds the promises about OpenShift's own certificates. Each test has
// a real API server with minimal CRDs of OpenShift's kinds, and an imitation of the router.
package openshift_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/signers"
)

func TestMain(m *testing.M) { clitest.Main(m) }

const domain = "demo.example.com"

var (
	root = strings.Replace(clitest.CA("cert-manager/root", ""), "kind: Issuer", "kind: ClusterIssuer", 1)
	apps = served("openshift-ingress/apps", "ingress", `"*.apps.`+domain+`"`)
	api  = served("openshift-config/api", "api", "api."+domain)
)

func served(secret, endpoint, names string) string {
	certificate := strings.Replace(clitest.Certificate(secret, "root", "dnsNames: ["+names+"]"), "{name: root}", "{name: root, kind: ClusterIssuer}", 1)
	return clitest.Annotated(certificate, "credmint.io/serves: "+endpoint)
}

// site is a user with an installed cluster.
type site struct {
	*clitest.World
	t      *testing.T
	server *apiserver.Server
	admin  string
	// acme is set by newPublicSite.
	acme *signers.Pebble
}

const crd = `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s}, spec: {group: %[2]s, scope: %s, names: {kind: %s, plural: %[1]s},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`

const installed = `
{apiVersion: operator.openshift.io/v1, kind: IngressController, metadata: {name: default, namespace: openshift-ingress-operator},
  spec: {replicas: 3, endpointPublishingStrategy: {loadBalancer: {scope: Internal}}}, status: {domain: apps.` + domain + `}}
---
{apiVersion: config.openshift.io/v1, kind: APIServer, metadata: {name: cluster},
  spec: {audit: {profile: Default}, servingCerts: {namedCertificates: [{names: [kube.example.org], servingCertificate: {name: theirs}}]}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: theirs, namespace: openshift-config}}
---
{apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster},
  status: {apiServerURL: "https://api.` + domain + `:6443", apiServerInternalURI: "https://api-int.` + domain + `:6443"}}
---
{apiVersion: config.openshift.io/v1, kind: Proxy, metadata: {name: cluster}, spec: {trustedCA: {name: ""}}}
`

// newSite also makes the test parallel.
func newSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	s := site{World: clitest.New(t), t: t, server: apiserver.Start(t)}
	s.admin = "--kubeconfig=" + s.server.Kubeconfig
	setUp := fmt.Sprintf(crd, "ingresscontrollers", "operator.openshift.io", "Namespaced", "IngressController")
	for kind, plural := range map[string]string{"APIServer": "apiservers", "Infrastructure": "infrastructures", "Proxy": "proxies"} {
		setUp += fmt.Sprintf(crd, plural, "config.openshift.io", "Cluster", kind)
	}
	for name := range strings.FieldsSeq("config config-managed ingress ingress-operator machine-api cloud-controller-manager cluster-csi-drivers image-registry") {
		setUp += "---\n{apiVersion: v1, kind: Namespace, metadata: {name: openshift-" + name + "}}\n"
	}
	s.server.Kubectl(t, setUp, "create", "-f", "-")
	s.kubectl("wait", "--for=condition=Established", "crd", "--all")
	s.server.Kubectl(t, installed, "create", "-f", "-")
	return s
}

func (s site) kubectl(args ...string) string {
	s.t.Helper()
	return s.server.Kubectl(s.t, "", args...)
}

func (s site) mint(input string, flags ...string) clitest.Result {
	s.t.Helper()
	return s.Run(append([]string{"mint", "-f", s.Write("input.yaml", input)}, flags...)...)
}

func (s site) spec(args ...string) string {
	s.t.Helper()
	return s.kubectl(append([]string{"get", "-o", "jsonpath={.spec}"}, args...)...)
}

func (s site) ingressSpec() string {
	return s.spec("ingresscontroller", "default", "-n", "openshift-ingress-operator")
}

func (s site) wantSpec(got, want string) {
	if s.t.Helper(); got != want {
		s.t.Errorf("the spec is\n%s, want\n%s", got, want)
	}
}

// trust makes the root's file, as it is now, the cluster's trusted CA bundle.
func (s site) trust() {
	s.t.Helper()
	s.kubectl("delete", "configmap", "custom-ca", "-n", "openshift-config", "--ignore-not-found")
	s.kubectl("create", "configmap", "custom-ca", "-n", "openshift-config", "--from-file=ca-bundle.crt="+s.rootFile())
	s.kubectl("patch", "proxy", "cluster", "--type=merge", "-p", `{"spec":{"trustedCA":{"name":"custom-ca"}}}`)
}

// trustInKubeconfig adds the root, as it is now, to the CAs of the admin's kubeconfig.
func (s site) trustInKubeconfig() {
	config, err := clientcmd.LoadFromFile(s.server.Kubeconfig)
	s.Check(err)
	for _, cluster := range config.Clusters {
		cluster.CertificateAuthorityData = append(cluster.CertificateAuthorityData, s.read(s.rootFile())...)
	}
	s.Check(clientcmd.WriteToFile(*config, s.server.Kubeconfig))
}

func (s site) rootFile() string { return filepath.Join(s.Out, "ca", "cert-manager-root.crt") }

// refused fails the test if the action writes to the cluster.
func (s site) refused(action func()) {
	s.t.Helper()
	versions := func() string {
		return s.kubectl("get", "secrets,ingresscontrollers,apiservers", "-A", "-o", "jsonpath={.items[*].metadata.resourceVersion}")
	}
	before := versions()
	if s.Unchanged(action); versions() != before {
		s.t.Error("the cluster changed")
	}
}

// consoleWorks serves the Secret that the IngressController names, as the router does, and connects with the cluster's trusted bundle alone.
func (s site) consoleWorks() {
	s.t.Helper()
	name := s.kubectl("get", "ingresscontroller", "default", "-n", "openshift-ingress-operator", "-o", "jsonpath={.spec.defaultCertificate.name}")
	var secret corev1.Secret
	s.Check(json.Unmarshal([]byte(s.kubectl("get", "secret", name, "-n", "openshift-ingress", "-o", "json")), &secret))
	pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	s.Check(err)
	bundle, namespace := "trusted-ca-bundle", "openshift-config-managed"
	if own := s.kubectl("get", "proxy", "cluster", "-o", "jsonpath={.spec.trustedCA.name}"); own != "" {
		bundle, namespace = own, "openshift-config"
	}
	if top := s.Certificates(secret.Data["tls.crt"]).Top(); s.acme == nil && (!top.IsCA || top.CheckSignatureFrom(top) != nil) {
		s.t.Error("tls.crt does not end with the root")
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.kubectl("get", "configmap", bundle, "-n", namespace, "-o", `jsonpath={.data.ca-bundle\.crt}`)))

	router, console := net.Pipe()
	defer router.Close()
	go func() {
		_ = tls.Server(router, &tls.Config{Certificates: []tls.Certificate{pair}, SessionTicketsDisabled: true}).Handshake()
	}()
	if err := tls.Client(console, &tls.Config{RootCAs: roots, ServerName: "oauth-openshift.apps." + domain, Time: s.Now}).Handshake(); err != nil {
		s.t.Errorf("the console cannot reach the OAuth server: %v", err)
	}
}

func (s site) read(path string) string {
	data, err := os.ReadFile(path)
	s.Check(err)
	return string(data)
}
