package pki_test

import (
	"crypto/x509"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/tls"
)

func ingress(name, annotations, tls string) string {
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, namespace: shop, annotations: {%s}}, spec: {tls: [%s]}}\n", name, annotations, tls)
}

const (
	byRoot  = "cert-manager.io/issuer: root"
	portal  = "{hosts: [portal.test, 192.0.2.1], secretName: portal}"
	gateway = `---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: shop, annotations: {cert-manager.io/issuer: root, cert-manager.io/ignore-tls-listeners: "x, ignored"}}
spec:
  listeners:
    - {name: a, protocol: HTTPS, hostname: a.test, tls: {certificateRefs: [{name: edge}]}}
    - {name: b, protocol: TLS, hostname: "*.b.test", tls: {mode: Terminate, certificateRefs: [{name: edge, kind: Secret}]}}
    - {name: plain, protocol: HTTP, hostname: c.test}
    - {name: through, protocol: TLS, hostname: d.test, tls: {mode: Passthrough, certificateRefs: [{name: through}]}}
    - {name: ignored, protocol: HTTPS, hostname: e.test, tls: {certificateRefs: [{name: ignored}]}}
    - {name: foreign, protocol: HTTPS, hostname: f.test, tls: {certificateRefs: [{name: edge, namespace: other}]}}
`
	route = "---\n{apiVersion: route.openshift.io/v1, kind: Route, metadata: {name: r, namespace: shop, annotations: {cert-manager.io/issuer-name: root}}}\n"
)

func TestAnIngressAndAGatewayGetTheirCertificates(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	settings := byRoot + `, cert-manager.io/common-name: portal, cert-manager.io/duration: 240h, cert-manager.io/private-key-algorithm: ECDSA,
  cert-manager.io/private-key-size: "384", cert-manager.io/subject-organizations: '"Shop, Inc.",Web', cert-manager.io/usages: "digital signature, server auth",
  cert-manager.io/alt-names: www.test, cert-manager.io/secret-template: '{"labels": {"team": "web"}}'`
	input := root + ingress("one", settings, portal) + ingress("two", byRoot, "{hosts: [second.test], secretName: portal}") + gateway + route
	w.mint(input, "--json").Skips("Route shop/r", "externalCertificate").Skips("Gateway shop/edge", "listeners[5]")
	same(t, "Secrets", entries(w.Secrets()), []string{"shop/edge", "shop/portal"})
	same(t, "the Gateway's hosts", w.certificate("edge").DNSNames, []string{"a.test", "*.b.test"})
	c := w.certificate("portal")
	same(t, "the Ingress's", fmt.Sprint(c.Subject.CommonName, c.Subject.Organization, c.DNSNames, c.IPAddresses, c.PublicKeyAlgorithm, c.NotAfter.Sub(w.Now()).Round(day)),
		"portal[Web Shop, Inc.] [www.test portal.test second.test] [192.0.2.1] ECDSA 240h0m0s")
	same(t, "usages", c.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth})
	same(t, "label", w.Secrets()["shop/portal"].Labels["team"], "web")
	w.opensslVerifies("portal")
	w.Unchanged(func() { w.mint(input) })
	w.waits(w.line("verify", input)...).Finds("Route shop/r", "externalCertificate").Says("1 finding")
}

func TestWhatIsLeftToCertManagerIsNamed(t *testing.T) {
	const flawed = ", cert-manager.io/duration: 90d"
	webhook := "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: m, annotations: {%s}}, webhooks: [{name: a.b.c}]}\n"
	each(t, map[string][2]string{
		"handed over": {clitest.Annotated(ca("shop/given", ""), `credmint.io/include-ca-key: "true"`) + ingress("i", "cert-manager.io/issuer: given"+flawed, portal), "key of CA shop/given is handed over"},
		"unknown":     {ingress("i", "cert-manager.io/cluster-issuer: public"+flawed, portal), `no input defines its ClusterIssuer "public"`},
		"ACME":        {clitest.Issuer("shop/acme", "acme: {}") + ingress("i", "cert-manager.io/issuer: acme"+flawed, portal), "uses acme"},
		"default":     {ingress("i", `kubernetes.io/tls-acme: "true"`, portal), "default issuer"},
		"no hosts":    {ingress("i", byRoot, "{secretName: portal}"), "has no host name"},
		"explicit":    {ingress("i", byRoot, "{hosts: [a.test], secretName: web}"), "comes from Certificate shop/web"},
		"injection":   {fmt.Sprintf(webhook, "cert-manager.io/inject-ca-from: shop/typo"), "Certificate shop/typo, which credmint does not mint"},
		"API's CA":    {fmt.Sprintf(webhook, `cert-manager.io/inject-apiserver-ca: "true"`), "API server's own CA"},
		"request":     {"---\n{apiVersion: cert-manager.io/v1, kind: CertificateRequest, metadata: {name: r}}\n", "only a running cert-manager"},
		"CSI":         {"---\n{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {volumes: [{name: v, csi: {driver: csi.cert-manager.io}}]}}\n", "volume from csi.cert-manager.io"},
		"public CAs":  {bundle("{useDefaultCAs: true}", "configMap: {key: a}"), "useDefaultCAs"},
		"no source":   {bundle("{configMap: {name: corp, key: ca}}", "configMap: {key: a}"), `lacks its source, entry "ca" of ConfigMap`},
		"a key":       {bundle("{secret: {name: web, key: tls.key}}", "configMap: {key: a}"), `"tls.key" of Secret shop/web is not a CA`},
		"a typo":      {bundle("{secret: {name: root, key: tls.crt}}", "configMap: {key: a}, namespaceSelecter: {}"), "namespaceSelecter: unknown field"},
	}, func(w world, c [2]string) {
		w.mint(root+leaf("web", "root")+c[0], inShop).Says("skipped .*" + c[1])
		same(w.t, "the Secret", w.Secrets()["shop/portal"], nil)
	})
}

func TestAFlawIsBlamedOnItsAnnotationOrHost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.refuses(w.line("mint", root+ingress("i", byRoot+", cert-manager.io/duration: 90d, cert-manager.io/usages: web", "{hosts: [a.test, 'b test'], secretName: portal}"))...).
		Blames("annotations[cert-manager.io/duration]", `"90d"`).Blames("annotations[cert-manager.io/usages]", `"web"`).Blames("spec.tls[0].hosts[1]", `"b test"`)
}

const inShop = "--cluster-resource-namespace=shop"

func bundle(sources, target string) string {
	return fmt.Sprintf("---\n{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, metadata: {name: roots}, spec: {sources: [%s], target: {%s}}}\n", sources, target)
}

func (w world) configMap(file string) (configMap corev1.ConfigMap) {
	w.Check(yaml.UnmarshalStrict([]byte(read(w.t, w.Out, "manifests", file)), &configMap))
	return configMap
}

func TestABundleHoldsOnlyCAsAndFollowsARollover(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	namespaces := "---\n{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {trust: us}}}, {apiVersion: v1, kind: Namespace, metadata: {name: b}}]}\n"
	input := root + ca("shop/mid", "root") + namespaces + material("Secret", "corp", "both.pem", read(t, corp.dir, "root.key")+read(t, corp.root())) +
		bundle("{secret: {name: mid, key: tls.crt}}, {secret: {name: corp, key: both.pem}}", `configMap: {key: ca.pem, metadata: {labels: {a: b}}}, secret: {key: ca.pem},
  additionalFormats: {jks: {key: t.jks}, pkcs12: {key: t.p12}}, namespaceSelector: {matchLabels: {trust: us}}`)
	holds := func(count int) {
		t.Helper()
		configMap, dir := w.configMap("a-roots-configmap.yaml"), w.unpack("a/roots")
		same(t, "the ConfigMap's", configMap.Data["ca.pem"]+configMap.Labels["a"], read(t, dir, "ca.pem")+"b")
		same(t, "its store", string(configMap.BinaryData["t.jks"]), read(t, dir, "t.jks"))
		same(t, "CAs", len(w.Certificates([]byte(configMap.Data["ca.pem"]))), count)
		same(t, "keys", strings.Contains(configMap.Data["ca.pem"], "KEY"), false)
		matches(t, keytool(t, dir, "t.jks", "changeit")+keytool(t, dir, "t.p12", "unused"), fmt.Sprintf("(?s)(contains %d entries.*){2}", count))
		w.Unchanged(func() { w.mint(input, inShop); w.Must("verify") })
	}
	w.AsPlanned(w.line("mint", input, inShop)...).Exits(0)
	same(t, "Secrets", entries(w.Secrets()), []string{"a/roots"})
	holds(2)
	w.AsPlanned(roll("shop/root")...).Exits(0)
	holds(3)
	w.AsPlanned(switchTo("shop/root")...).Exits(0)
	w.AsPlanned(retire...).Exits(0)
	holds(2)
}

func TestVerifyCountsOnNoBundleWhoseCAStaysOutside(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := root + bundle("{secret: {name: root, key: ca.crt}}, {useDefaultCAs: true}", "secret: {key: a}") +
		"---\n{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: roots}}]}]}}\n"
	w.mint(input, inShop)
	w.waits(w.line("verify", input)...).Finds("Bundle roots", "useDefaultCAs").Finds("Pod default/a", "Secret default/roots")
	w.mint(input, "--include-ca-keys")
	w.Must(w.line("verify", input)...)
}

func TestLinkerdGetsItsTrustConfigMap(t *testing.T) {
	t.Parallel()
	w, corp := newWorld(t), newCorporation(t)
	previous := strings.Replace(material("Secret", "linkerd-previous-anchor", "tls.crt", read(t, corp.root())), "shop", "cert-manager", 1)
	w.Must(w.line("mint", previous, "-f", testkit.Shared(t, "corpus", "tls", "linkerd"))...).Omits("skipped")
	dir := w.unpack("linkerd/linkerd-identity-issuer")
	roots := w.configMap("linkerd-linkerd-identity-trust-roots-configmap.yaml").Data["ca-bundle.crt"]
	openssl(t, dir, "verify -CAfile "+w.Write("roots.pem", roots)+" tls.crt "+corp.root())
}

func TestWhatAHandOverSpoilsIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := clitest.Issuer("shop/root", "ca: {secretName: root}") + selfIssuer + clitest.Certificate("shop/root", "self", "isCA: true", "duration: 87600h", "literalSubject: CN=root") +
		clitest.Annotated(leaf("web", "root"), "credmint.io/rename-keys: ca.crt=ca", "credmint.io/namespace-selector: a=b") +
		"---\n{apiVersion: acid.zalan.do/v1, kind: postgresql, metadata: {name: db, namespace: shop}, spec: {tls: {secretName: db-tls}}}\n"
	hazards := []string{"replaces this CA, key and all", "never renews its renamed entries", "never renews its copies", "stands for Secret shop/db-ca"}
	w.mint(input).Omits(hazards...)
	w.Must("verify")
	w.AsPlanned(w.line("mint", input, "--include-ca-keys")...).Needs(assess.Faulty).Says(hazards...)
	w.waits("verify").Says(hazards...)
}

func TestASecretTooLargeForKubectlApplyIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var roots tls.Certificates
	for i := range 140 {
		profile := tls.Profile{CommonName: fmt.Sprint("root ", i), IsCA: true, URIs: []string{"a:" + strings.Repeat("b", 900)}, Duration: metav1.Duration{Duration: day}}
		certificate, err := profile.Rehearse()
		w.Check(err)
		roots = append(roots, certificate)
	}
	input := root + material("ConfigMap", "public", "ca.pem", string(roots.PEM())) + clitest.Annotated(leaf("web", "root"), "credmint.io/extra-trust: configmap/public/ca.pem") +
		leaf("db", "root") + bundle("{configMap: {name: public, key: ca.pem}}", "secret: {key: a}")
	w.mint(input, inShop).Warns("Secret shop/web", "256 KiB", "kubectl apply --server-side").Warns("Secret roots", "256 KiB").NoWarning("Secret shop/db")
}

func TestOneRootCountsOnceInASecretsSize(t *testing.T) {
	t.Parallel()
	w, input, sources := newWorld(t), ca("shop/root", "", "privateKey: {algorithm: RSA, size: 2048}"), []string{}
	for i := range 500 {
		input, sources = input+leaf(fmt.Sprint("peer", i), "root"), append(sources, fmt.Sprintf("secret/peer%d/ca.crt", i))
	}
	w.Must(w.line("plan", input+clitest.Annotated(leaf("web", "root"), "credmint.io/extra-trust: "+strings.Join(sources, ",")))...).NoWarning("KiB")
}

func TestAListenerSetTakesItsGatewaysIssuer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	listenerSet := func(name, annotations string) string {
		return fmt.Sprintf("---\n{apiVersion: gateway.networking.k8s.io/v1, kind: ListenerSet, metadata: {name: %s, namespace: shop, annotations: {%s}},"+
			" spec: {parentRef: {name: edge}, listeners: [{name: a, protocol: HTTPS, hostname: %[1]s.test, tls: {certificateRefs: [{name: %[1]s}]}}]}}\n", name, annotations)
	}
	w.mint(root + ca("shop/other", "") + gateway + listenerSet("heir", "") + listenerSet("own", "cert-manager.io/issuer: other"))
	for name, issuer := range map[string]string{"heir": "root", "own": "other"} {
		w.Check(verify(w.chain(name), w.published(issuer), w.Now()))
		same(t, "hosts", w.certificate(name).DNSNames, []string{name + ".test"})
	}
}

func TestADefaultThatIsWrittenOutIsNoOtherIssuer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + ingress("one", byRoot, "{hosts: [one.test], secretName: portal}") +
		ingress("two", byRoot+", cert-manager.io/issuer-group: cert-manager.io, cert-manager.io/issuer-kind: Issuer", "{hosts: [two.test], secretName: portal}"))
	same(t, "hosts", w.certificate("portal").DNSNames, []string{"one.test", "two.test"})
}

func TestWhatIsServedButWillNotWorkIsAFinding(t *testing.T) {
	t.Parallel()
	handedOver := clitest.Annotated(ca("shop/given", ""), `credmint.io/include-ca-key: "true"`)
	const webhook = "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration," +
		" metadata: {name: m, annotations: {cert-manager.io/inject-ca-from-secret: shop/web}}, webhooks: [{name: a.b.c}]}\n"
	each(t, map[string][2]string{
		"an address":    {root + leaf("web", "root", "dnsNames: [192.0.2.1]"), "192.0.2.1 is an IP address"},
		"an underscore": {root + leaf("web", "root", "dnsNames: [a_b.test]"), "a_b.test holds an underscore"},
		"a final dot":   {root + leaf("web", "root", "dnsNames: [a.test.]"), "a.test. ends in a dot"},
		"no injection":  {handedOver + leaf("web", "given") + webhook, "does not allow injection"},
	}, func(w world, c [2]string) {
		w.mint(c[0], inShop)
		w.opensslVerifies("web")
		w.waits(w.line("verify", c[0])...).Says(c[1])
	})
}

func TestAnIngressThatCertManagerWouldPassOverIsAFindingAfterTheHandOver(t *testing.T) {
	t.Parallel()
	shared := strings.Replace(root, "kind: Issuer", "kind: ClusterIssuer", 1)
	each(t, map[string]string{
		"a Secret twice":  root + ingress("i", byRoot, "{hosts: [a.test], secretName: web}, {hosts: [b.test], secretName: web}"),
		"a needless kind": shared + ingress("i", "cert-manager.io/cluster-issuer: root, cert-manager.io/issuer-kind: ClusterIssuer", "{hosts: [a.test], secretName: web}"),
	}, func(w world, input string) {
		w.mint(input, inShop)
		w.opensslVerifies("web")
		w.Must(w.line("verify", input)...)
		w.mint(input, "--include-ca-keys")
		w.waits(w.line("verify", input)...).Says("cert-manager issues no certificate")
	})
}

func TestAnOldJVMOpensABundlesStore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root+bundle("{secret: {name: root, key: tls.crt}}", "secret: {key: ca.pem}, additionalFormats: {pkcs12: {key: t.p12, password: "+password+"}},"+
		" namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}"), inShop)
	// Java 8 before update 301 knows neither PBES2 nor a MAC with SHA-256.
	matches(t, openssl(t, w.unpack("shop/roots"), "pkcs12 -in t.p12 -info -noout -passin pass:"+password), "MAC: sha1", "3-KeyTripleDES")
}

func TestNoPasswordIsMadeUpForASecretThatAnOperatorMakes(t *testing.T) {
	t.Parallel()
	input := root + leaf("web", "root", "keystores: {pkcs12: {create: true, passwordSecretRef: {name: store, key: password}}}")
	each(t, map[string]string{
		"ExternalSecret": "{apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {name: from-vault, namespace: shop}, spec: {target: {name: store}}}",
		"SealedSecret":   "{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {name: store, namespace: shop}, spec: {encryptedData: {password: AgA=}}}",
	}, func(w world, maker string) {
		input := input + "---\n" + maker + "\n"
		w.refuses(w.line("mint", input)...).Blames("Secret shop/store", filepath.Base(w.t.Name()))
		w.mint(input + material("Secret", "store", "password", password))
		same(w.t, "Secrets", entries(w.Secrets()), []string{"shop/web"})
		matches(w.t, openssl(w.t, w.unpack("shop/web"), "pkcs12 -in keystore.p12 -nodes -passin pass:"+password), "BEGIN PRIVATE KEY")
	})
}
