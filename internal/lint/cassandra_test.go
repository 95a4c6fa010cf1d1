package lint

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/fixture"
)

func k8ssandra(cassandra string) string {
	return fixture.Object("k8ssandra.io/v1alpha1", "K8ssandraCluster", "name: ring", "spec: {cassandra: {"+cassandra+"}}")
}

func datacenter(spec string) string {
	return fixture.Object("cassandra.datastax.com/v1beta1", "CassandraDatacenter", "name: east", "spec: {"+spec+"}")
}

func TestCheckRook(t *testing.T) {
	cluster := func(spec string) string {
		return fixture.Object("cassandra.rook.io/v1alpha1", "Cluster", "name: ring", "spec: {version: 3.11.6, "+spec+"}")
	}
	operator := func(container string) string {
		return fixture.Object("apps/v1", "StatefulSet", "name: rook, namespace: system", "spec: {template: {spec: {containers: [{"+container+"}]}}}")
	}
	private := cluster("repository: registry.example.com/cassandra")
	operatorsLogin := pullSecret("login, namespace: system, annotations: {credmint.io/service-accounts: default}")
	sidecar := []string{"apps/ring-member ... image registry.example.com/rook"}
	runChecks(t, []checkCase{
		{"public", []string{cluster(""), pullSecret("login")}, nil},
		{"on the wrong account", []string{private, pullSecret("login, annotations: {credmint.io/service-accounts: default}")},
			[]string{"registry.example.com/cassandra:3.11.6 ... add ring-member to"}},
		{"on the members' account", []string{private, pullSecret("login, annotations: {credmint.io/service-accounts: ring-member}")}, nil},
		{"the operator's image", []string{cluster(""), operatorsLogin, operator("image: registry.example.com/rook, args: [cassandra, operator]")}, sidecar},
		{"the image in a flag", []string{cluster(""), operatorsLogin, operator("image: rook, args: [cassandra, operator, --operator-image=registry.example.com/rook]")}, sidecar},
		{"the image in a variable", []string{cluster(""), operatorsLogin,
			operator("image: rook, args: [cassandra, operator], env: [{name: ROOK_OPERATOR_IMAGE, value: registry.example.com/rook}]")}, sidecar},
	})
}

func TestCheckK8ssandra(t *testing.T) {
	const (
		internode = "config: {cassandraYaml: {server_encryption_options: {internode_encryption: all}}}, "
		east      = "datacenters: [{}], "
		stores    = "serverEncryptionStores: {keystoreSecretRef: {name: s}, truststoreSecretRef: {name: s}}"
		keyed     = "serverEncryptionStores: {keystoreSecretRef: {name: s, key: keystore.jks}, truststoreSecretRef: {name: s}, "
	)
	complete := fixture.Secret("s", "keystore", "keystore.jks", "keystore-password", "truststore", "truststore-password")
	runChecks(t, []checkCase{
		{"default layout", []string{k8ssandra(internode + east + stores), complete}, nil},
		{"no Secret", []string{k8ssandra(internode + east + stores)}, []string{"nothing provides Secret apps/s"}},
		{"no password", []string{k8ssandra(internode + east + stores), fixture.Secret("s", "keystore", "keystore-password", "truststore")}, []string{`no entry "truststore-password"`}},
		{"encryption off", []string{k8ssandra(east + stores)}, nil},
		{"off in the datacenter", []string{k8ssandra(internode + "datacenters: [{config: {cassandraYaml: {server_encryption_options: {internode_encryption: none}}}}], " + stores)}, nil},
		{"datacenter elsewhere", []string{k8ssandra(internode + "datacenters: [{metadata: {namespace: east}}], " + stores), complete}, []string{"Secret east/s"}},
		{"key without a password", []string{k8ssandra(internode + east + keyed + "}"), complete}, []string{"keystoreSecretRef.key ... add keystorePasswordSecretRef"}},
		{"key with a password", []string{k8ssandra(internode + east + keyed + "keystorePasswordSecretRef: {name: s}}"), complete}, nil},
		{"client without stores", []string{k8ssandra("datacenters: [{config: {cassandraYaml: {client_encryption_options: {enabled: true}}}}]")},
			[]string{"clientEncryptionStores.keystoreSecretRef", "clientEncryptionStores.truststoreSecretRef"}},
	})
}

// expiredCertificate is self-signed and long out of date, which must not matter.
func expiredCertificate(t *testing.T, name string) []byte {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Unix(1e9, 0), NotAfter: time.Unix(1e9+60, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func TestCheckManagementAPI(t *testing.T) {
	ours, theirs := expiredCertificate(t, "ours"), expiredCertificate(t, "theirs")
	side := func(name, secretType, keyType string, certificate []byte) string {
		return fixture.Object("v1", "Secret", "name: "+name, fmt.Sprintf("type: %s, stringData: {ca.crt: %q, tls.crt: %q, tls.key: %q}",
			secretType, ours, certificate, pem.EncodeToMemory(&pem.Block{Type: keyType, Bytes: []byte("key")})))
	}
	const tlsType, pkcs8 = "kubernetes.io/tls", "PRIVATE KEY"
	manual := datacenter("managementApiAuth: {manual: {clientSecretName: client, serverSecretName: server}}")
	server := side("server", tlsType, pkcs8, ours)
	runChecks(t, []checkCase{
		{"insecure", []string{datacenter("managementApiAuth: {insecure: {}}")}, nil},
		{"sound", []string{manual, server, side("client", tlsType, pkcs8, ours)}, nil},
		{"missing", []string{manual, server}, []string{"clientSecretName ... nothing provides"}},
		{"Opaque", []string{manual, server, side("client", "Opaque", pkcs8, ours)}, []string{"type is not kubernetes.io/tls"}},
		{"PKCS#1", []string{manual, server, side("client", tlsType, "RSA PRIVATE KEY", ours)}, []string{"encoding: PKCS8"}},
		{"another CA", []string{manual, server, side("client", tlsType, pkcs8, theirs)}, []string{"apps/client does not chain to the ca.crt in Secret apps/server"}},
	})
}
