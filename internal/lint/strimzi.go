package lint

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// checkKafka looks only at the listeners. Strimzi's own CAs need their keys in the cluster, so credmint leaves them to it.
func checkKafka(c *checker, o *manifests.Object) {
	for _, listener := range operators.Items(o, "spec.kafka.listeners") {
		if at := listener.In("configuration.brokerCertChainAndKey"); o.Has(at.Field) {
			c.checkListener(listener, at)
		}
	}
}

func (c *checker) checkListener(listener, at operators.Origin) {
	name, certificate, key := at.In("secretName"), at.In("certificate"), at.In("key")
	if name.Text() == "" || certificate.Text() == "" || key.Text() == "" {
		c.report(at, "needs secretName, certificate and key", "for a Certificate's Secret, the last two are tls.crt and tls.key")
		return
	}
	ref := secretAt(name)
	secret, _ := c.needSecret(name, ref)
	c.needEntry(certificate, ref, certificate.Text())
	c.needEntry(key, ref, key.Text())
	if secret.hasOtherThanPKCS8(key.Text()) {
		hint := "convert it with openssl pkcs8 -topk8 -nocrypt"
		if secret.Certificate != nil {
			hint = "name tls.key, and set privateKey.encoding: PKCS8 in its Certificate"
		}
		c.report(key, fmt.Sprintf("entry %q of Secret %s is not an unencrypted PKCS#8 key, which Kafka needs", key.Text(), ref), hint)
	}
	names, isKnown := secret.dnsNames(certificate.Text())
	if !isKnown || listener.In("type").Text() != "internal" {
		return
	}
	if missing := uncoveredByListener(listener, names); len(missing) > 0 {
		c.report(certificate, fmt.Sprintf("the certificate in Secret %s does not cover %s, so clients will refuse it", ref, strings.Join(missing, ", ")),
			"add those to its DNS names")
	}
}

// hasOtherThanPKCS8 is false of an entry whose form is not known.
func (s Secret) hasOtherThanPKCS8(entry string) bool {
	if block, _ := pem.Decode(s.Entries[entry]); block != nil {
		return block.Type != "PRIVATE KEY"
	}
	asked := s.Certificate
	if _, has := s.Entries[entry]; !has || asked == nil {
		return false
	}
	// An Ed25519 key has no other form.
	isPKCS8 := asked.Packaging.PKCS8 || asked.Profile.Key.Algorithm == "Ed25519"
	return entry != asked.Packaging.Name(tls.KeyEntry) || !isPKCS8
}

// dnsNames are those of the first certificate in an entry or, before that is minted, those that it will have.
func (s Secret) dnsNames(entry string) (_ []string, isKnown bool) {
	if chain, _ := tls.ParseCertificates(s.Entries[entry]); len(chain) > 0 {
		return chain[0].DNSNames, true
	}
	if asked := s.Certificate; asked != nil && entry == asked.Packaging.Name(tls.CertificateEntry) {
		return asked.Profile.DNSNames, true
	}
	return nil, false
}

// uncoveredByListener lists the names that an internal listener needs, and that these do not cover.
func uncoveredByListener(listener operators.Origin, names []string) []string {
	kafka, settings := listener.Object, listener.In("configuration")
	inNamespace := "." + kafka.Namespace + ".svc"
	bootstrap, brokers := kafka.Name+"-kafka-bootstrap", "."+kafka.Name+"-kafka-brokers"
	certificate := x509.Certificate{DNSNames: names}
	missing := lists.Filter([]string{bootstrap, bootstrap + inNamespace}, func(name string) bool { return certificate.VerifyHostname(name) != nil })

	advertisesOthers := settings.In("advertisedHostTemplate").Text() != "" || len(operators.Places(kafka, settings.Field+".brokers[*].advertisedHost")) > 0
	if advertisesOthers {
		return missing
	}
	// Only the cluster knows the brokers' numbers and its own domain, so any name of the right form counts.
	for _, suffix := range []string{brokers, brokers + inNamespace} {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, suffix) }) {
			missing = append(missing, "*"+suffix)
		}
	}
	hasDomain := func(name string) bool { return strings.Contains(name, brokers+inNamespace+".") }
	if settings.In("useServiceDnsDomain").Text() == "true" && !slices.ContainsFunc(names, hasDomain) {
		missing = append(missing, "*"+brokers+inNamespace+".cluster.local")
	}
	return missing
}
