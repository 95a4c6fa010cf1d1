package operators

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/pkg/manifests"
)

const managementAuthField = "spec.managementApiAuth.manual"

type managementAuth struct {
	Client         string `json:"clientSecretName"`
	Server         string `json:"serverSecretName"`
	SkipValidation bool   `json:"skipSecretValidation"`
}

// managementSide is cass-operator's or Cassandra's end of the management API.
type managementSide struct {
	at     Origin
	ref    manifests.Ref
	secret Secret
}

// cassandraChecker checks the objects of cass-operator and K8ssandra.
type cassandraChecker struct{ *checker }

func checkDatacenter(base *checker, o *manifests.Object) {
	c := cassandraChecker{base}
	auth, ok := decode[*managementAuth](o, managementAuthField, &c.findings)
	if !ok || auth == nil {
		return
	}
	client := c.managementSide(Origin{o, managementAuthField + ".clientSecretName"}, auth.Client)
	server := c.managementSide(Origin{o, managementAuthField + ".serverSecretName"}, auth.Server)
	c.checkManagementTrust(client, server)
	c.checkManagementTrust(server, client)
	if !auth.SkipValidation {
		c.checkManagementFormat(client)
		c.checkManagementFormat(server)
	}
}

func (c cassandraChecker) managementSide(at Origin, name string) managementSide {
	ref := beside(at.Object, name)
	if name == "" {
		c.findings.Add(at.problem("is not set", "name a Certificate's Secret: cass-operator needs one for each side"))
	}
	for _, entry := range []string{cmmeta.TLSCAKey, corev1.TLSCertKey, corev1.TLSPrivateKeyKey} {
		c.needEntry(at, ref, entry)
	}
	secret, _ := c.contents(ref)
	return managementSide{at, ref, secret}
}

func (c cassandraChecker) checkManagementFormat(side managementSide) {
	if len(side.secret.Entries) > 0 && side.secret.Type != string(corev1.SecretTypeTLS) {
		c.report(side.at, fmt.Sprintf("cass-operator refuses Secret %s, because its type is not %s", side.ref, corev1.SecretTypeTLS),
			fmt.Sprintf("give it type: %s", corev1.SecretTypeTLS))
	}
	if key, _ := pem.Decode(side.secret.Entries[corev1.TLSPrivateKeyKey]); key != nil && key.Type != "PRIVATE KEY" {
		c.report(side.at, fmt.Sprintf("cass-operator refuses the key in Secret %s, because it is not plain PKCS#8", side.ref),
			"set spec.privateKey.encoding: PKCS8 on its Certificate, or convert it with openssl pkcs8 -topk8 -nocrypt")
	}
}

func (c cassandraChecker) checkManagementTrust(side, peer managementSide) {
	chain, chainErr := pki.DecodeX509CertificateSetBytes(side.secret.Entries[corev1.TLSCertKey])
	roots, rootsErr := pki.DecodeX509CertificateSetBytes(peer.secret.Entries[cmmeta.TLSCAKey])
	if chainErr == nil && rootsErr == nil && isStranger(chain, roots) {
		c.report(side.at, fmt.Sprintf("the certificate in Secret %s does not chain to the ca.crt in Secret %s", side.ref, peer.ref),
			"sign both with the same issuer, or add each one's CA to the other with "+extraTrustAnnotation)
	}
}

// isStranger asks who signed a chain, not whether it is current, so it needs no clock.
func isStranger(chain, roots []*x509.Certificate) bool {
	newest := slices.MaxFunc(slices.Concat(chain, roots), func(a, b *x509.Certificate) int { return a.NotBefore.Compare(b.NotBefore) })
	_, err := chain[0].Verify(x509.VerifyOptions{
		Roots:         poolOf(roots),
		Intermediates: poolOf(chain[1:]),
		CurrentTime:   newest.NotBefore,
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	return errors.As(err, &x509.UnknownAuthorityError{})
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

func datacenterSecrets(_ input, o *manifests.Object) []manifests.Ref {
	return []manifests.Ref{
		beside(o, cassandraName(o.Text("spec.clusterName"))+"-superuser"),
		beside(o, o.Name+"-keystore"),
		beside(o, o.Name+"-ca-keystore"),
	}
}

// cassandraName is a Cassandra cluster's name as the operators put it in objects' names.
func cassandraName(cluster string) string {
	return strings.NewReplacer("_", "-", " ", "").Replace(strings.ToLower(cluster))
}
