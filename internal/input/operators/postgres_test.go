package operators

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/fixture"
)

func TestDerivePostgres(t *testing.T) {
	withTLS := func(fields string, more ...string) []string {
		return append(more, fixture.Postgres(fixture.Annotated, "tls: {secretName: pg, "+fields+"}"))
	}
	server := func(layout string) []string { return []string{"apps/pg by ClusterIssuer/root" + layout} }
	runDerivations(t, []deriveCase{
		{name: "own CA", input: []string{fixture.Postgres("", "tls: {secretName: pg}")}, requests: []string{
			"Issuer apps/db-self-signer", "apps/db-ca by Issuer/db-self-signer", "Issuer apps/db-issuer with apps/db-ca", "apps/pg by Issuer/db-issuer, no ca.crt"}},
		{name: "no TLS", input: []string{fixture.Postgres("", "tls: {caFile: ca.crt}")}, requests: []string{"skip postgresql apps/db"}},
		{name: "caFile", input: withTLS("caFile: ca.crt"), requests: server("")},
		{name: "renamed", input: withTLS("certificateFile: server.crt, privateKeyFile: /tls/server.key, caFile: ./root.crt"),
			requests: server(", ca.crt=root.crt, tls.crt=server.crt, tls.key=server.key")},
		{name: "CA apart", input: withTLS("caFile: root.crt, caSecretName: trust"), requests: server(", no ca.crt, CA in trust root.crt")},
		{name: "CA apart, by its path", input: withTLS("caFile: /tlsca/root.crt, caSecretName: trust"), requests: server(", no ca.crt, CA in trust root.crt")},
		{name: "CA supplied", input: withTLS("caFile: ca.crt, caSecretName: trust", fixture.Secret("trust", "ca.crt")), requests: server(", no ca.crt")},
		{name: "caSecretName alone", input: withTLS("caSecretName: trust"), requests: server(", no ca.crt")},
		{name: "CA from the image", input: withTLS("caFile: /etc/ssl/certs/ca-certificates.crt"), requests: server(", no ca.crt")},
		{name: "key from elsewhere", input: withTLS("privateKeyFile: /vault/key"), requests: server(", no ca.crt"), warnings: []string{"privateKeyFile ... outside /tls"}},
		{name: "subfolder", input: withTLS("certificateFile: certs/tls.crt"), problems: []string{"certificateFile ... certs/tls.crt"}},
		{name: "one file for two", input: withTLS("caFile: tls.crt"), problems: []string{"caFile ... same file as spec.tls.certificateFile"}},
		{name: "one file for two, supplied", input: withTLS("caFile: tls.crt", fixture.Secret("pg", "tls.crt", "tls.key"))},
		{name: "shared Secret", input: withTLS("", fixture.Postgres("2", "tls: {secretName: pg}")), problems: []string{"needs Certificate apps/pg ... apps/db2"}},
		{name: "shared Secret, supplied", input: withTLS("", fixture.Postgres("2", "tls: {secretName: pg}"), fixture.Secret("pg", "tls.crt", "tls.key"))},
	})
}

func TestPostgresServerCertificate(t *testing.T) {
	for spec, services := range map[string]string{
		"":                             "db db-repl",
		"connectionPooler: {}":         "db db-repl db-pooler",
		"enableConnectionPooler: true": "db db-repl db-pooler",
		"connectionPooler: {mode: session}, enableConnectionPooler: false, enableReplicaConnectionPooler: true": "db db-repl db-pooler-repl",
	} {
		var want []string
		for service := range strings.FieldsSeq(services) {
			want = append(want, service, service+".apps", service+".apps.svc", service+".apps.svc.k8s")
		}
		server := certificateFor(t, Derive(NewInput(fixture.Parse(t, fixture.Postgres("", "tls: {secretName: pg}, "+spec), fixture.PostgresSettings("cluster_domain: k8s")))), "pg")
		same(t, spec, server.Spec.DNSNames, want)
		same(t, "opaque", server.Opaque, false)
	}

	derived := Derive(NewInput(fixture.Parse(t, fixture.Postgres(strings.Repeat("b", 70), "tls: {secretName: pg, certificateFile: server.crt}"))))
	same(t, "opaque when renamed", certificateFor(t, derived, "pg").Opaque, true)
	for _, c := range derived.Certificates {
		same(t, "length of the common name", len(c.Spec.CommonName), 64)
		same(t, "annotated", c.Annotated != nil, !c.Spec.IsCA)
	}
}
