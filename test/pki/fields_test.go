package pki_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
	"github.com/credmint/credmint/pkg/tls"
)

// Each field is read back by OpenSSL. A pattern that starts with ! must not match.
func TestFields(t *testing.T) {
	t.Parallel()
	type field struct{ spec, want []string }
	each(t, map[string]field{
		"defaults": {[]string{"privateKey: {}"}, []string{`\(2048 bit\)`, `Key Usage: critical\s+Digital Signature, Key Encipherment$`, "!Extended Key Usage",
			"CA:FALSE", "Subject: ?$", "Alternative Name: critical", "BEGIN RSA PRIVATE KEY"}},
		"commonName is no SAN": {[]string{"commonName: web", "dnsNames: []"}, []string{"Subject: CN=web$", "!Alternative Name"}},
		"names": {[]string{"commonName: web", "ipAddresses: [10.0.0.1, 'fd00::1']", "uris: ['spiffe://a/b']", "emailAddresses: [a@b.example]", "otherNames: [{oid: 1.3.6.1.4.1.311.20.2.3, utf8Value: u@b}]"},
			[]string{"Alternative Name: ?$", "DNS:web.shop.svc", "IP Address:10.0.0.1", "IP Address:FD00:0:0:0:0:0:0:1", "URI:spiffe://a/b", "email:a@b.example", "UPN:+u@b"}},
		"subject": {[]string{"subject: {organizations: [o], organizationalUnits: [ou], countries: [DE], localities: [l], provinces: [p], streetAddresses: [s], postalCodes: ['1'], serialNumber: sn}"},
			[]string{"Subject: serialNumber=sn,OU=ou,O=o,postalCode=1,street=s,L=l,ST=p,C=DE$"}},
		"literalSubject":             {[]string{`literalSubject: 'UID=u,CN=a\, b,OU=y,OU=x,DC=shop'`}, []string{`Subject: UID=u,CN=a\\, b,OU=y,OU=x,DC=shop$`}},
		"usages replace the default": {[]string{"usages: [server auth, s/mime]"}, []string{"Server Authentication, E-mail Protection$", "!X509v3 Key Usage"}},
		"key usages": {[]string{"usages: [signing, content commitment, key agreement, data encipherment]"},
			[]string{"Digital Signature, Non Repudiation, Data Encipherment, Key Agreement$"}},
		"isCA": {[]string{"isCA: true"}, []string{"CA:TRUE$", "Digital Signature, Certificate Sign$", "Subject: O=credmint"}},
		"nameConstraints": {[]string{"isCA: true", "nameConstraints: {critical: true, permitted: {dnsDomains: [a.example], ipRanges: [10.0.0.0/8]}, excluded: {emailAddresses: [b.example], uriDomains: [c.example]}}"},
			[]string{`Name Constraints: critical\s+Permitted:\s+DNS:a.example\s+IP:10.0.0.0/255.0.0.0\s+Excluded:\s+email:b.example\s+URI:c.example`}},
		"RSA-3072 in PKCS8": {[]string{"privateKey: {size: 3072, encoding: PKCS8}"}, []string{`\(3072 bit\)`, "BEGIN PRIVATE KEY"}},
		"ECDSA":             {[]string{"privateKey: {algorithm: ECDSA, size: 521}"}, []string{"P-521", "BEGIN EC PRIVATE KEY"}},
		"Ed25519":           {[]string{"privateKey: {algorithm: Ed25519, size: 999}"}, []string{"ED25519 Public-Key", "BEGIN PRIVATE KEY"}},
		"the signer picks the hash": {[]string{"signatureAlgorithm: ECDSAWithSHA512", "encodeUsagesInRequest: false", "revisionHistoryLimit: 3"},
			[]string{"ecdsa-with-SHA384", "Digital Signature$"}},
		"the issuer's URLs": {nil, []string{`Full Name:\s+URI:http://pki/crl`, "OCSP - URI:http://pki/ocsp", "CA Issuers - URI:http://pki/ca"}},
	}, func(w world, f field) {
		w.mint(ca("shop/root", "", "privateKey: {algorithm: ECDSA, size: 384}") + leaf("web", "urls", f.spec...) +
			clitest.Issuer("shop/urls", "ca: {secretName: root, crlDistributionPoints: ['http://pki/crl'], ocspServers: ['http://pki/ocsp'], issuingCertificateURLs: ['http://pki/ca']}"))
		keyType, _, _ := strings.Cut(string(w.Secret("shop/web")["tls.key"]), "\n")
		text := openssl(w.t, w.unpack("shop/web"), "x509 -in tls.crt -noout -text -nameopt RFC2253") + keyType
		for _, pattern := range f.want {
			if unwanted, negated := strings.CutPrefix(pattern, "!"); !negated {
				matches(w.t, text, pattern)
			} else if strings.Contains(text, unwanted) {
				w.t.Errorf("unwanted %q in:\n%s", unwanted, text)
			}
		}
	})
}

func TestDatesAreBackdatedFiveMinutes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	now := w.mint(root+leaf("web", "root")+leaf("db", "root", "duration: 90m"), "--json").Report().Time
	same(t, "notBefore", now.Sub(w.certificate("web").NotBefore), 5*time.Minute)
	same(t, "default life", w.certificate("web").NotAfter.Sub(now), 90*day)
	same(t, "life", w.certificate("db").NotAfter.Sub(now), 90*time.Minute)
}

// tower is a chain of n CAs above the leaf shop/web, in a shuffled order.
func tower(n int) string {
	parts := []string{ca("shop/ca0", ""), leaf("web", fmt.Sprint("ca", n-1))}
	for i := 1; i < n; i++ {
		parts = append(parts, ca(fmt.Sprint("shop/ca", i), fmt.Sprint("ca", i-1)))
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	return strings.Join(parts, "")
}

func TestAnyDepthInAnyOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(tower(31))
	same(t, "Secrets", entries(w.Secrets()), []string{"shop/web"})
	same(t, "chain without its root", len(w.chain("web")), 31)
	same(t, "ca.crt", w.roots("web").PEM(), w.published("ca0").PEM())
	w.Check(verify(w.chain("web"), w.roots("web"), w.Now()))
}

func TestClusterIssuerFindsItsCAInTheResourceNamespace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := ca("pki/root", "") + strings.Replace(clitest.Issuer("ignored/all", "ca: {secretName: root}"), "Issuer", "ClusterIssuer", 1) +
		leaf("web", "all, kind: ClusterIssuer, group: cert-manager.io")
	w.refuses(w.line("mint", input)...).Blames("spec.ca.secretName", "cert-manager/root", "pki/root")
	w.mint(input, "--cluster-resource-namespace", "pki")
	same(t, "issuer-kind", w.Secrets()["shop/web"].Annotations["cert-manager.io/issuer-kind"], "ClusterIssuer")
}

func TestOthersIssuersAreSkipped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root+leaf("web", "root")+clitest.Issuer("shop/acme", "acme: {server: x}")+leaf("public", "acme")+
		leaf("cloud", "pca, kind: AWSPCAIssuer, group: awspca.cert-manager.io")+ca("shop/sub", "acme")+leaf("below", "sub"), "--json").
		Skips("shop/public", "acme").Skips("shop/cloud", "external").Skips("shop/below", "shop/sub")
	same(t, "Secrets", entries(w.Secrets()), []string{"shop/web"})
}

func TestTheSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(selfIssuer + leaf("web", "self", stores, "dnsNames: [a, b]", "subject: {organizations: ['A, B']}", "additionalOutputFormats: [{type: DER}, {type: CombinedPEM}]",
		"secretTemplate: {labels: {team: web}, annotations: {note: 'yes: ${kept}', cert-manager.io/allow-direct-injection: 'true'}}"))
	secret := w.Secrets()["shop/web"]
	data := secret.Data
	same(t, "entries", entries(data), strings.Fields("ca.crt key.der keystore.jks keystore.p12 tls-combined.pem tls.crt tls.key truststore.jks truststore.p12"))
	block, _ := pem.Decode(data["tls.key"])
	same(t, "key.der", data["key.der"], block.Bytes)
	same(t, "tls-combined.pem", string(data["tls-combined.pem"]), string(data["tls.key"])+"\n"+string(data["tls.crt"]))
	same(t, "ca.crt", data["ca.crt"], data["tls.crt"])
	same(t, "type", secret.Type, "kubernetes.io/tls")
	same(t, "labels", secret.Labels, map[string]string{"team": "web", "controller.cert-manager.io/fao": "true"})
	annotations := map[string]string{}
	for key, value := range secret.Annotations {
		if !strings.HasPrefix(key, "credmint.io/") {
			annotations[strings.TrimPrefix(key, "cert-manager.io/")] = value
		}
	}
	same(t, "annotations", annotations, map[string]string{
		"certificate-name": "web", "issuer-name": "self", "issuer-kind": "", "issuer-group": "", "common-name": "", "alt-names": "a,b", "ip-sans": "", "uri-sans": "",
		"subject-organizations": `"A, B"`, "note": "yes: ${kept}", "allow-direct-injection": "true",
	})
}

func TestAnnotations(t *testing.T) {
	t.Parallel()
	elsewhere := newWorld(t)
	elsewhere.mint(ca("shop/a", "") + ca("shop/b", ""))
	a, b := elsewhere.published("a"), elsewhere.published("b")

	w := newWorld(t)
	w.mint(clitest.Annotated(root, `credmint.io/include-ca-key: "true"`) + ca("shop/mid", "root") +
		material("ConfigMap", "bundle", "all.pem", "# comment\n"+string(a.PEM())+string(b.PEM())) + material("Secret", "partner", "ca", string(b.PEM())) +
		clitest.Annotated(leaf("bare", "mid", stores), `credmint.io/ca-crt: "false"`) +
		clitest.Annotated(leaf("web", "mid", stores), "credmint.io/extra-trust: configmap/bundle/all.pem, secret/partner/ca") +
		clitest.Annotated(leaf("renamed", "mid", "keystores: {"+jks+"}"), "credmint.io/rename-keys: keystore.jks=keystore,truststore.jks=truststore,ca.crt=root.pem"))
	same(t, "Secrets", entries(w.Secrets()), strings.Fields("shop/bare shop/renamed shop/root shop/web"))
	same(t, "without ca.crt", entries(w.Secret("shop/bare")), strings.Fields("keystore.jks keystore.p12 tls.crt tls.key truststore.jks truststore.p12"))
	same(t, "renamed", entries(w.Secret("shop/renamed")), strings.Fields("keystore root.pem tls.crt tls.key truststore"))
	same(t, "extra trust", w.roots("web").PEM(), slices.Concat(w.published("root"), a, b).PEM())
	w.storesOpen("web", password)
	w.Must("verify")
}

func (w world) storesOpen(name, password string) {
	w.t.Helper()
	both := tls.Packaging{JKSAlias: "certificate", PKCS12Profile: "Modern2023"}
	w.Check(both.Check(w.Secret("shop/"+name), nil, tls.Passwords{JKS: password, PKCS12: password}, w.Now()))
}

func storesWith(secret string) string {
	return strings.ReplaceAll(stores, "password: "+password, "passwordSecretRef: {name: "+secret+", key: password}")
}

func TestPasswords(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input := root + leaf("web", "root", storesWith("pass")) + leaf("db", "root", storesWith("pass")) + leaf("own", "root", storesWith("own"))
	w.does(changes{"root": mint.Create, "web": mint.Create, "db": mint.Create, "own": mint.Create, "pass": mint.Create}, w.line("mint", input)...)
	generated, own := string(w.Secret("shop/pass")["password"]), string(w.Secret("shop/own")["password"])
	if len(generated) < 20 || generated == own {
		t.Error("a generated password is short, or used twice")
	}
	w.does(changes{"web": mint.Renew, "db": mint.Renew, "own": mint.Renew}, "rotate", "--all")
	w.Unchanged(func() { w.mint(input) })
	w.storesOpen("web", generated)
	w.storesOpen("db", generated)
	w.storesOpen("own", own)

	// The manifest that held the generated password must not go on to lock the stores.
	w.does(changes{"web": mint.Repackage, "db": mint.Repackage, "pass": mint.Update}, w.line("mint", input+material("Secret", "pass", "password", password))...)
	same(t, "the password's manifest", string(w.Secret("shop/pass")["password"]), password)
	w.storesOpen("web", password)
	w.does(changes{}, w.line("mint", input)...)
}

func TestAForgottenPasswordFileGeneratesNothing(t *testing.T) {
	t.Parallel()
	w, input := newWorld(t), root+leaf("web", "root", storesWith("pass"))
	w.mint(input + material("Secret", "pass", "password", password))
	same(t, "Secrets", entries(w.Secrets()), []string{"shop/web"})
	w.Unchanged(func() { w.mint(input).Warns("passwordSecretRef", "Secret shop/pass") })
}

func TestAForgottenIssuerHandsNoKeyOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + leaf("web", "root"))
	w.mint(strings.Replace(root, clitest.Issuer("shop/root", "ca: {secretName: root}"), "", 1))
	same(t, "Secrets", entries(w.Secrets()), []string{"shop/web"})
}

func TestALeafBecomesASigningCA(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(root + leaf("mid", "root"))
	handedOut := w.certificate("mid")
	w.mint(root + ca("shop/mid", "root") + leaf("web", "mid"))
	w.Check(verify(w.chain("web"), w.roots("web"), w.Now()))
	same(t, "may sign", w.published("mid")[0].KeyUsage&x509.KeyUsageCertSign != 0, true)
	same(t, "signs with a key that was in the cluster", sameKey(w.published("mid")[0], handedOut), false)
}
