package main

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/tls"
)

// roots compares the CPU time for some CAs with that for four times as many.
func (b *bench) roots() {
	for _, c := range []struct {
		what    string
		size    int
		measure func(cas tls.Certificates) cost
	}{
		{"spare roots in `accept`", 500, b.acceptAmong},
		{"CAs in a Bundle", 400, func(cas tls.Certificates) cost { return b.mint(b.folder(bundleOf(cas))) }},
		{"CAs in a Bundle, which is refused", 6000, func(cas tls.Certificates) cost {
			return runTo(2, b.command(b.folder(bundleOf(cas)), nil, "mint", "-f", "input.yaml"))
		}},
	} {
		cas := make(tls.Certificates, 4*c.size)
		for i := range cas {
			cas[i] = must(tls.Issue(rootProfile(fmt.Sprint("Root ", i)), must(quickKey.Generate()), nil, time.Now()))
		}
		b.grows(c.what, c.size, func(n int) cost { return c.measure(cas[:n]) })
	}
}

var quickKey = tls.KeyType{Algorithm: "ECDSA", Size: 256}

func rootProfile(name string) tls.Profile {
	return tls.Profile{CommonName: name, IsCA: true, Key: quickKey, Duration: metav1.Duration{Duration: 365 * 24 * time.Hour}}
}

func bundleOf(cas tls.Certificates) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: bench}}
---
{apiVersion: trust.cert-manager.io/v1alpha1, kind: Bundle, metadata: {name: all}, spec: {sources: [{inLine: %q}], target: {configMap: {key: ca.crt}}}}`, cas.PEM())
}

// acceptAmong answers a CSR with a file that also has these roots.
func (b *bench) acceptAmong(spare tls.Certificates) cost {
	dir := b.folder(clitest.Annotated(clitest.Certificate("bench/web", "none", "commonName: web", "dnsNames: [web]"), "credmint.io/signed-by: csr"))
	runTo(3, b.command(dir, nil, "mint", "-f", "input.yaml"))
	block, _ := pem.Decode(must(os.ReadFile(filepath.Join(dir, "csr", "bench-web.csr"))))
	csr, key := must(x509.ParseCertificateRequest(block.Bytes)), must(quickKey.Generate())
	root := must(tls.Issue(rootProfile("Signer"), key, nil, time.Now()))
	template := &x509.Certificate{RawSubject: csr.RawSubject, ExtraExtensions: csr.Extensions, NotBefore: time.Now(), NotAfter: root.NotAfter}
	leaf := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, root, csr.PublicKey, key))))
	check(os.WriteFile(filepath.Join(dir, "reply.crt"), tls.Certificates{leaf, root}.With(spare...).PEM(), 0o600))
	return b.in(dir, nil, "accept", "reply.crt")
}
