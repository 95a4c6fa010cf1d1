package workloads_test

import (
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

const (
	threeEntries = "ca.crt tls.crt tls.key"
	sixEntries   = threeEntries + " keystore.jks truststore.jks password"
)

// nifi is the NifiCluster flow/c. RSA-4096 keys are slow, so most tests give it no node.
func nifi(annotations, ssl string, lines ...string) string {
	return fmt.Sprintf(`---
apiVersion: nifi.konpyutaika.com/v1
kind: NifiCluster
metadata: {name: c, namespace: flow, annotations: {%s}}
spec:
  nodeUserIdentityTemplate: node-%%d
  listenersConfig: {sslSecrets: {%s}}
  %s
`, annotations, ssl, strings.Join(lines, "\n  "))
}

func nifiUser(name, annotations string) string {
	return fmt.Sprintf(`---
apiVersion: nifi.konpyutaika.com/v1
kind: NifiUser
metadata: {name: %[1]s, namespace: flow, annotations: {%[2]s}}
spec: {clusterRef: {name: c}, secretName: %[1]s-tls}
`, name, annotations)
}

func published(w *clitest.World) map[string]*cmapi.Certificate {
	return objects[cmapi.Certificate](w, "after-install", "Certificate")
}

func signerOf(w *clitest.World, name string) string {
	w.T.Helper()
	return w.Certificates(w.Secret(name)["tls.crt"])[0].Issuer.CommonName
}

func TestNifiOnOpenShift(t *testing.T) {
	t.Parallel()
	folder, w := testkit.Shared(t, "cases", "nifi-on-openshift"), clitest.New(t)
	input := []string{"-f", filepath.Join(folder, "input.yaml")}
	finding := `Role dev01-nifi/nifikop: rules: lacks update on nificlusters/finalizers and nifiusers/finalizers.* => add this rule:.*verbs: \[update\]`
	finds(w, input, finding)
	w.Must("mint", input[0], input[1])
	finds(w, input, finding)

	var expected struct {
		Identities []struct {
			CertificateName string
			Spec            cmapi.CertificateSpec
		}
	}
	w.Check(json.Unmarshal([]byte(read(w, folder, "expected.json")), &expected))
	secrets, certificates := w.Secrets(), published(w)
	hasKeys(t, secrets, "dev01-nifi/nifi-controller dev01-nifi/nifi-1-server-certificate dev01-nifi/nifi-2-server-certificate")
	hasKeys(t, certificates, "dev01-nifi/nifi-controller dev01-nifi/n-1 dev01-nifi/n-2")
	for _, identity := range expected.Identities[1:] {
		spec, secret := identity.Spec, secrets["dev01-nifi/"+identity.Spec.SecretName]
		same(t, "spec", certificates["dev01-nifi/"+identity.CertificateName].Spec, spec)
		same(t, "type", secret.Type, corev1.SecretTypeOpaque)
		hasKeys(t, secret.Data, sixEntries)
		leaf := w.Certificates(secret.Data["tls.crt"])[0]
		same(t, "subject", leaf.Subject.String(), "CN="+spec.CommonName)
		same(t, "issuer", leaf.Issuer.String(), "CN="+expected.Identities[0].Spec.CommonName)
		same(t, "DNS names", leaf.DNSNames, spec.DNSNames)
		same(t, "URIs", fmt.Sprint(leaf.URIs), fmt.Sprint(spec.URIs))
		same(t, "key size", leaf.PublicKey.(*rsa.PublicKey).N.BitLen(), 4096)
	}
}

func TestNifiSignedByAClusterIssuer(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	input, w := testkit.Shared(t, "corpus", "tls", "nifi-keycloak"), clitest.New(t)
	w.Must("mint", "-f", input).Warns("nifi.MY_DOMAIN.com")
	hasKeys(t, w.Secrets(), "nifi/nifi-cluster-controller nifi/nifi-cluster-1-server-certificate")
	for name, secret := range w.Secrets() {
		same(t, "signer", signerOf(w, name), "example-cert")
		// Without this, cert-manager would issue it again.
		same(t, "issuer kind", secret.Annotations["cert-manager.io/issuer-kind"], "ClusterIssuer")
	}
	finds(w, []string{"-f", input}, `nifi\.MY_DOMAIN\.com holds an underscore`)
}

func TestAnAddedNodeChangesNoOtherAndIsTrusted(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, nifi("", "create: true", "nodes: [{id: 1}]")).Exits(0)
	before := w.Files()
	mint(w, nifi("", "create: true", "nodes: [{id: 1}, {id: 2}]")).Exits(0)
	changed := map[string]bool{}
	for path, text := range w.Files() {
		if text != before[path] && !strings.HasPrefix(path, "credmint-state") {
			changed[path] = true
		}
	}
	hasKeys(t, changed, "manifests/flow-c-2-server-certificate-secret.yaml after-install/flow-node-2-certificate.yaml")

	handshake := exec.Command(testkit.Program(t, "java"), filepath.Join("testdata", "MutualTLS.java"),
		unpack(w, "flow/c-1-server-certificate"), unpack(w, "flow/c-2-server-certificate"), "c-1-node.flow.svc.cluster.local")
	contains(t, run(t, handshake), "CN=node-2 reached CN=node-1")
}

func TestNifiWithoutCreateGetsItsCASecret(t *testing.T) {
	t.Parallel()
	w, input := clitest.New(t), nifi("", "tlsSecretName: c-root")
	mint(w, input).Exits(0)
	hasKeys(t, w.Secrets(), "flow/c-controller flow/c-root")
	same(t, "CA Secret", w.Secret("flow/c-root"), map[string][]byte{"caCert": w.Secret("flow/c-controller")["ca.crt"]})
	controller := w.Secret("flow/c-controller")

	mint(w, input, "--include-ca-keys").Exits(0)
	ca := w.Secret("flow/c-ca-certificate")
	same(t, "CA Secret", w.Secret("flow/c-root"), map[string][]byte{"caCert": ca["tls.crt"], "caKey": ca["tls.key"]})
	same(t, "controller", w.Secret("flow/c-controller"), controller)
	// These are what cert-manager needs to adopt the CA under the operator's spec.
	root := w.Certificates(ca["tls.crt"])[0]
	same(t, "CA", fmt.Sprint(root.Subject, root.PublicKey.(*rsa.PublicKey).N.BitLen()), "CN=c-ca.flow.cluster.local 2048")
	same(t, "CA's issuer", w.Secrets()["flow/c-ca-certificate"].Annotations["cert-manager.io/issuer-name"], "c-self-signer")
	finds(w, []string{"-f", filepath.Join(w.Dir, "input.yaml")})

	mint(w, input, "--include-ca-keys=false").Exits(0)
	w.Must("retire", "--prune", "--yes", "--assume-delivered")
	hasKeys(t, w.Secrets(), "flow/c-controller flow/c-root")
	hasKeys(t, w.Secret("flow/c-root"), "caCert")
}

func TestWhoSignsForNifi(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	certificate, key := outsideCA(t, "Corporate")
	ours := clitest.CA("flow/root", "")
	for name, test := range map[string]struct{ input, signer, issuerRef, secrets string }{
		"issuerRef":           {ours + nifi("", "create: true, issuerRef: {name: root}"), "root", "root", ""},
		"annotation":          {ours + nifi("credmint.io/issuer: Issuer/root", "tlsSecretName: c-root"), "root", "c-issuer", "flow/c-root"},
		"issuerRef unused":    {ours + nifi("", "tlsSecretName: c-root, issuerRef: {name: root}"), "c-ca.flow.cluster.local", "root", "flow/c-root"},
		"the user's own pair": {secret("flow/c-root", "", fmt.Sprintf("stringData: {caCert: %q, caKey: %q}", certificate, key)) + nifi("", "tlsSecretName: c-root"), "Corporate", "c-issuer", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := clitest.New(t)
			mint(w, test.input).Exits(0)
			hasKeys(t, w.Secrets(), "flow/c-controller "+test.secrets)
			same(t, "signer", signerOf(w, "flow/c-controller"), test.signer)
			same(t, "published issuer", published(w)["flow/c-controller"].Spec.IssuerRef.Name, test.issuerRef)
			if test.secrets != "" {
				same(t, "CA Secret", w.Secret(test.secrets), map[string][]byte{"caCert": w.Secret("flow/c-controller")["ca.crt"]})
			}
			finds(w, []string{"-f", filepath.Join(w.Dir, "input.yaml")})
		})
	}
}

func TestBadNifiClustersChangeNothing(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Unchanged(func() {
		mint(w, nifi("", "create: false")).Exits(2).Blames("input.yaml:", "NifiCluster flow/c", "tlsSecretName", "create: true")
		mint(w, nifi("credmint.io/issuer: Issuer/absent", "create: true")).Exits(2).Blames("NifiCluster flow/c", "credmint.io/issuer", `Issuer "absent"`)
		mint(w, nifiUser("lonely", "")).Exits(2).Blames("NifiUser flow/lonely: spec.clusterRef")
	})
}

func TestExtraTrustReachesTheTruststore(t *testing.T) {
	t.Parallel()
	provider, _ := outsideCA(t, "Login provider")
	input := func(properties string) string {
		return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: idp, namespace: flow}\ndata: {ca: %q}\n", provider) +
			nifi("credmint.io/extra-trust: configmap/idp/ca", "create: true", "nodes: [{id: 1}]",
				`readOnlyConfig: {nifiProperties: {overrideConfigs: "nifi.security.user.oidc.discovery.url=https://sso.example.com\n`+properties+`"}}`)
	}
	w := clitest.New(t)
	mint(w, input("")).Exits(0)
	hasKeys(t, w.Secret("flow/c-1-server-certificate"), sixEntries)
	finds(w, []string{"-f", w.Write("input.yaml", input(""))}, `overrideConfigs.* => .*truststore.strategy=NIFI`)
	finds(w, []string{"-f", w.Write("input.yaml", input("nifi.security.user.oidc.truststore.strategy=NIFI"))})
	contains(t, keytool(t, unpack(w, "flow/c-1-server-certificate"), "truststore.jks", "password"), "Owner: CN=Login provider", "Owner: CN=c-ca.flow.cluster.local")
}

func TestExplicitRequestsWinOverNifis(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, nifi("", "create: true", "nodes: [{id: 1}]")+
		clitest.Certificate("flow/c-controller", "c-issuer", "commonName: mine")+
		secret("flow/c-1-server-certificate", "", "stringData: {tls.crt: mine}"), "--json").Exits(0).Skips("NifiCluster flow/c", "Secret flow/c-1-server-certificate")
	hasKeys(t, w.Secrets(), "flow/c-controller")
	same(t, "subject", w.Certificates(w.Secret("flow/c-controller")["tls.crt"])[0].Subject.CommonName, "mine")
	// The operator still needs a Certificate for the node, and the input has the controller's.
	hasKeys(t, published(w), "flow/node-1")
	finds(w, []string{"-f", filepath.Join(w.Dir, "input.yaml")}, "flow/c-controller only with exactly 6", "flow/c-1-server-certificate only with exactly 6")
}

func TestANifiUserHasItsOwnEntriesAndSelector(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	mint(w, namespace("ops", "role: ops")+namespace("app", "role: app")+nifi("credmint.io/namespace-selector: role=ops", "create: true")+
		nifiUser("plain", "")+nifiUser("shared", "credmint.io/namespace-selector: role=app")).Exits(0)
	hasKeys(t, w.Secrets(), "flow/c-controller ops/c-controller flow/plain-tls flow/shared-tls app/shared-tls")
	hasKeys(t, w.Secret("flow/plain-tls"), threeEntries)
	hasKeys(t, published(w), "flow/c-controller flow/plain flow/shared")
}

func nifiReplacesItsStubs(t *testing.T, c cluster) {
	w := clitest.New(t)
	c.apply(namespace("flow", "") + secret("flow/c-controller", "", "stringData: {password: theOperatorsOwn1}"))
	mint(w, nifi("", "create: true")).Exits(0)
	finds(w, []string{c.flag}, "Secret flow/c-controller: .*stub.*failed to decode x509", "Certificate flow/c-controller: .*lacks its CRD")

	module := run(t, exec.Command(testkit.Program(t, "go"), "list", "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager"))
	c.apply(read(w, module, "deploy", "crds", "cert-manager.io_certificates.yaml"))
	c.kubectl("wait --for=condition=established --timeout=5m crd/certificates.cert-manager.io")
	w.Must("apply", c.flag)
	var live corev1.Secret
	w.Check(json.Unmarshal([]byte(c.kubectl("get -n flow secret/c-controller -o json")), &live))
	same(t, "entries", live.Data, w.Secret("flow/c-controller"))

	// One etcd numbers every write, so the versions give their order.
	const versions = "get -n flow secret/c-controller certificate/c-controller -o jsonpath={.items[*].metadata.resourceVersion}"
	written := c.kubectl(versions)
	var secretVersion, certificateVersion int
	_, err := fmt.Sscan(written, &secretVersion, &certificateVersion)
	if w.Check(err); secretVersion > certificateVersion {
		t.Errorf("the Certificate came before its Secret: %s", written)
	}
	same(t, "second apply changes", w.Must("apply", c.flag, "--json").Report().Changes, false)
	same(t, "versions", c.kubectl(versions), written)
	c.kubectl("apply --dry-run=server --validate=strict -f " + filepath.Join(w.Out, "after-install"))
	finds(w, []string{c.flag})

	c.kubectl(`patch -n flow secret/c-controller -p {"stringData":{"keystore.p12":"seventh"}}`)
	finds(w, []string{c.flag}, "also has keystore.p12")

	// NiFiKop takes credmint's annotations off the Certificates.
	c.kubectl("annotate -n flow certificate/c-controller credmint.io/install-id-")
	mint(w, clitest.CA("flow/other", "")).Exits(0)
	w.Must("retire", "--prune", "--yes", c.flag)
	same(t, "the Certificate stays", c.has("flow", "certificate/c-controller"), false)
}

func TestADerivedRequestsFlawIsBlamedOnceOnItsOwnField(t *testing.T) {
	t.Parallel()
	const head = "apiVersion: nifi.konpyutaika.com/v1\nkind: NifiCluster\nmetadata: {name: flow}\nspec:\n  nodes: [{id: 0}, {id: 1}]\n"
	const ssl = "  listenersConfig: {sslSecrets: {create: true}}\n"
	for field, input := range map[string]string{
		"spec.readOnlyConfig.nifiProperties.webProxyHosts[1]": head + ssl + "  readOnlyConfig: {nifiProperties: {webProxyHosts: [a.test, '<host>:8443']}}",
		"spec.service.serviceTemplate":                        head + ssl + "  service: {serviceTemplate: '%s <suffix>'}",
		"spec.listenersConfig.clusterDomain":                  head + "  listenersConfig: {clusterDomain: <domain>, sslSecrets: {create: true, issuerRef: {name: a, group: b}}}",
		"spec.listenersConfig.sslSecrets.issuerRef":           head + "  listenersConfig: {sslSecrets: {create: true, issuerRef: {name: typo}}}",
		"data.cluster_domain": "{apiVersion: v1, kind: ConfigMap, metadata: {name: postgres-operator}, data: {cluster_domain: <domain>}}\n---\n" +
			"{apiVersion: acid.zalan.do/v1, kind: postgresql, metadata: {name: db}, spec: {tls: {secretName: db}}}",
	} {
		if problems := mint(clitest.New(t), input, "--json").Exits(2).Report().Errors; len(problems) != 1 || problems[0].Field != field {
			t.Errorf("want one error for %s, got %v", field, problems)
		}
	}
}
