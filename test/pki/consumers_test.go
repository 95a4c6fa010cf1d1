package pki_test

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	zx509 "github.com/zmap/zcrypto/x509"
	"github.com/zmap/zlint/v3"
	"github.com/zmap/zlint/v3/lint"
	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestKeytoolAndOpenSSLReadTheStores(t *testing.T) {
	t.Parallel()
	// Modern2026 takes Java 26 or OpenSSL 3.4; pkg/tls reads it back.
	each(t, map[string]string{"LegacyRC2": "", "LegacyDES": "", "Modern2023": ""}, func(w world, _ string) {
		_, profile, _ := strings.Cut(w.t.Name(), "/")
		w.mint(root + ca("shop/mid", "root") + leaf("web", "mid", "keystores: {pkcs12: {create: true, password: "+password+", profile: "+profile+"}}"))
		w.Must(roll("shop/root")...)
		dir := w.unpack("shop/web")
		matches(w.t, keytool(w.t, dir, "keystore.p12", password), "contains 3 entries", "PrivateKeyEntry", "Certificate chain length: 3",
			`(?s)name: ca\n.*trustedCertEntry`, `(?s)name: ca-1\n.*trustedCertEntry`)
		matches(w.t, keytool(w.t, dir, "truststore.p12", password), "contains 2 entries", `(?s)name: ca\n.*Owner: CN=root.*name: ca-1\n.*Owner: CN=root`)
		if profile != "LegacyRC2" {
			matches(w.t, openssl(w.t, dir, "pkcs12 -in keystore.p12 -nodes -passin pass:"+password), "BEGIN PRIVATE KEY", "CN ?= ?mid")
		}
	})
	t.Run("defaults", func(t *testing.T) {
		t.Parallel()
		w := newWorld(t)
		w.mint(root + ca("shop/mid", "root") + leaf("web", "mid", strings.Replace(stores, "jks: {", "jks: {alias: Web, ", 1)))
		w.Must(roll("shop/root")...)
		dir := w.unpack("shop/web")
		matches(t, keytool(t, dir, "keystore.jks", password), "type: JKS", "contains 3 entries", "Alias name: web$", "Certificate chain length: 2")
		matches(t, keytool(t, dir, "truststore.jks", password), "contains 2 entries", "Alias name: ca$", "Alias name: ca-1$")
		matches(t, openssl(t, dir, "pkcs12 -in keystore.p12 -info -noout -passin pass:"+password), "PBES2, PBKDF2, AES-256-CBC", "MAC: sha256")
	})
}

func TestJavaDoesMutualTLSThroughARollover(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	node := func(name, issuer, algorithm string) string {
		return leaf(name, issuer, "commonName: "+name, "ipAddresses: [127.0.0.1]", stores, "privateKey: {algorithm: "+algorithm+"}",
			"usages: [digital signature, key encipherment, server auth, client auth]")
	}
	w.mint(root + ca("shop/mid", "root") + node("web", "mid", "ECDSA") + node("rsa", "root", "RSA") + node("ed", "mid", "Ed25519"))
	args, want := []string{mutualTLS(t), password}, []string(nil)
	connect := func(a, b, outcome string) {
		for _, format := range []string{"jks", "p12"} {
			args, want = append(args, format, a, b, format, b, a), append(want, outcome, outcome)
		}
	}
	first := w.unpack("shop/web")
	connect(first, w.unpack("shop/rsa"), "accepted")
	connect(first, w.unpack("shop/ed"), "accepted")
	last := first
	for _, step := range [][]string{{"rotate", "--only", "shop/root"}, roll("shop/root"), switchTo("shop/root"), retire} {
		w.Must(step...)
		next := w.unpack("shop/web")
		connect(last, next, "accepted")
		last = next
	}
	connect(first, last, "refused")
	output := run(t, ".", "java", args...)
	if got := regexp.MustCompile(`(?m)^(accepted|refused)`).FindAllString(output, -1); !slices.Equal(got, want) {
		t.Errorf("want %v, got:\n%s", want, output)
	}
}

// Elasticsearch's usual setup names one file for both.
func TestJavaTakesAKeystoreAsItsTruststore(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input, args := root+ca("shop/mid", "root"), []string{mutualTLS(t), password}
	profiles := []string{"LegacyRC2", "LegacyDES", "Modern2023"}
	for _, profile := range profiles {
		input += leaf(strings.ToLower(profile), "mid", "commonName: node", "ipAddresses: [127.0.0.1]",
			"keystores: {pkcs12: {create: true, password: "+password+", profile: "+profile+"}}")
	}
	w.mint(clitest.Annotated(leaf("named", "root", "commonName: node", stores), "credmint.io/pkcs12-alias: user") + input)
	asBoth := func(name string) string {
		dir := w.unpack("shop/" + name)
		w.Check(os.WriteFile(filepath.Join(dir, "truststore.p12"), w.Secret("shop/" + name)["keystore.p12"], 0o600))
		return dir
	}
	for _, profile := range profiles {
		args = append(args, "p12", asBoth(strings.ToLower(profile)), asBoth("named"))
	}
	if output := run(t, ".", "java", args...); strings.Count(output, "accepted CN=node") != len(profiles) {
		t.Error(output)
	}
}

func TestOpenSSLVerifiesNeighbouringSteps(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mint(threeTier)
	last := w.unpack("shop/web")
	for _, step := range [][]string{{"rotate", "--only", "shop/root"}, roll("shop/root"), roll("shop/mid"), switchTo("shop/root"), switchTo("shop/mid"), retire} {
		w.Must(step...)
		next := w.unpack("shop/web")
		for server, client := range map[string]string{last: next, next: last} {
			run(t, server, "openssl", "verify", "-x509_strict", "-verify_hostname", "web.shop.svc", "-CAfile", client+"/ca.crt", "-untrusted", "tls.crt", "tls.crt")
		}
		last = next
	}
}

// spread is one certificate for each pairing of a kind of issuer with a kind of request.
func spread() (input string, leaves map[string]string) {
	input = selfIssuer + ca("shop/rsa", "", "privateKey: {algorithm: RSA}") + ca("shop/ed", "rsa", "privateKey: {algorithm: Ed25519}") +
		ca("shop/ec", "ed", "privateKey: {algorithm: ECDSA, size: 521}", "usages: [digital signature, crl sign]",
			"nameConstraints: {critical: true, excluded: {dnsDomains: [evil.example], ipRanges: [192.0.2.0/24]}}") +
		clitest.Issuer("shop/urls", "ca: {secretName: ec, crlDistributionPoints: ['http://pki.example/crl'], ocspServers: ['http://pki.example/ocsp'], issuingCertificateURLs: ['http://pki.example/ca']}")
	leaves = map[string]string{}
	for i, lines := range [][]string{
		{},
		{"dnsNames: []", "commonName: only a name"},
		{"dnsNames: ['*.shop.example', Shop.example]", "commonName: shop.example", "usages: [digital signature, server auth]"},
		{"ipAddresses: [10.0.0.1, 'fd00::1']", "uris: ['spiffe://shop.example/web']", "emailAddresses: [web@shop.example]", "duration: 1h"},
		{"subject: {organizations: [Shöp, 'A, B'], countries: [DE], organizationalUnits: [x], localities: [Köln], provinces: [NRW], streetAddresses: [a], postalCodes: ['1'], serialNumber: '7'}"},
		{"dnsNames: [web]", `literalSubject: "CN=web,OU=b,OU=a,O=Shop,C=DE"`, "privateKey: {algorithm: Ed25519}", "usages: [digital signature, client auth]"},
		{"otherNames: [{oid: 1.3.6.1.4.1.311.20.2.3, utf8Value: web@shop.example}]", "privateKey: {algorithm: ECDSA, size: 384, encoding: PKCS8}"},
		{"isCA: true", "commonName: mesh", "duration: 300000h"},
	} {
		for _, issuer := range []string{"self", "rsa", "ed", "urls"} {
			name := fmt.Sprintf("%s-%d", issuer, i)
			leaves[name] = leaf(name, issuer, lines...)
		}
	}
	leaves["rsa-default"] = leaf("rsa-default", "rsa", "privateKey: {}")
	for _, text := range leaves {
		input += text
	}
	return input, leaves
}

func TestOthersLibrariesAcceptWhatIsIssued(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	input, leaves := spread()
	w.mint(input, "--include-ca-keys")
	secrets := w.Secrets()
	same(t, "Secrets", len(secrets), len(leaves)+3)

	rules, err := lint.GlobalRegistry().Filter(lint.FilterOptions{IncludeSources: lint.SourceList{lint.RFC5280, lint.RFC5480, lint.RFC8813}})
	w.Check(err)
	for name, secret := range secrets {
		certificate, err := zx509.ParseCertificate(w.Certificates(secret.Data["tls.crt"])[0].Raw)
		w.Check(err)
		for rule, result := range zlint.LintCertificateEx(certificate, rules).Results {
			if result.Status >= lint.Warn {
				t.Errorf("%s: zlint: %s %s", name, rule, result.Details)
			}
		}
	}

	// These are the checks that cert-manager makes before it adopts a Secret.
	for name, text := range leaves {
		var request cmapi.Certificate
		w.Check(yaml.Unmarshal([]byte(text), &request))
		secret := secrets["shop/"+name]
		key, err := pki.DecodePrivateKeyBytes(secret.Data["tls.key"])
		w.Check(err)
		var certificate *x509.Certificate
		certificate, err = pki.DecodeX509CertificateBytes(secret.Data["tls.crt"])
		w.Check(err)
		paired, err := pki.PublicKeyMatchesCertificate(key.Public(), certificate)
		w.Check(err)
		//nolint:staticcheck // Deprecated for others, and still what cert-manager calls.
		if violations := append(pki.PrivateKeyMatchesSpec(key, request.Spec), pki.FuzzyX509AltNamesMatchSpec(certificate, request.Spec)...); len(violations) > 0 || !paired {
			t.Errorf("cert-manager would reissue %s: %v", name, violations)
		}
		same(t, name+"'s issuer", secret.Annotations[cmapi.IssuerNameAnnotationKey], request.Spec.IssuerRef.Name)
		same(t, name+"'s Certificate", secret.Annotations[cmapi.CertificateNameKey], request.Name)
	}
}
