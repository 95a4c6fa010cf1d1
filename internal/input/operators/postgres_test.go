package operators

import (
	"strings"
	"testing"
)

func postgres(metadata, spec string) string {
	return object("acid.zalan.do/v1", "postgresql", "name: db"+metadata, "spec: {"+spec+"}")
}

func postgresSettings(settings string) string {
	return object("acid.zalan.do/v1", "OperatorConfiguration", "name: settings", "configuration: {kubernetes: {"+settings+"}}")
}

func TestDerivePostgres(t *testing.T) {
	withTLS := func(fields string, more ...string) []string {
		return append(more, postgres(annotated, "tls: {secretName: pg, "+fields+"}"))
	}
	server := func(layout string) []string { return []string{"apps/pg by ClusterIssuer/root" + layout} }
	runDerivations(t, []deriveCase{
		{name: "own CA", input: []string{postgres("", "tls: {secretName: pg}")}, requests: []string{
			"Issuer apps/db-self-signer", "apps/db-ca by Issuer/db-self-signer", "Issuer apps/db-issuer with apps/db-ca", "apps/pg by Issuer/db-issuer, no ca.crt"}},
		{name: "no TLS", input: []string{postgres("", "tls: {caFile: ca.crt}")}, requests: []string{"skip postgresql apps/db"}},
		{name: "caFile", input: withTLS("caFile: ca.crt"), requests: server("")},
		{name: "renamed", input: withTLS("certificateFile: server.crt, privateKeyFile: /tls/server.key, caFile: ./root.crt"),
			requests: server(", ca.crt=root.crt, tls.crt=server.crt, tls.key=server.key")},
		{name: "CA apart", input: withTLS("caFile: root.crt, caSecretName: trust"), requests: server(", no ca.crt, CA in trust root.crt")},
		{name: "CA apart, by its path", input: withTLS("caFile: /tlsca/root.crt, caSecretName: trust"), requests: server(", no ca.crt, CA in trust root.crt")},
		{name: "CA supplied", input: withTLS("caFile: ca.crt, caSecretName: trust", secret("trust", "ca.crt")), requests: server(", no ca.crt")},
		{name: "caSecretName alone", input: withTLS("caSecretName: trust"), requests: server(", no ca.crt")},
		{name: "CA from the image", input: withTLS("caFile: /etc/ssl/certs/ca-certificates.crt"), requests: server(", no ca.crt")},
		{name: "key from elsewhere", input: withTLS("privateKeyFile: /vault/key"), requests: server(", no ca.crt"), warnings: []string{"privateKeyFile ... outside /tls"}},
		{name: "subfolder", input: withTLS("certificateFile: certs/tls.crt"), problems: []string{"certificateFile ... certs/tls.crt"}},
		{name: "one file for two", input: withTLS("caFile: tls.crt"), problems: []string{"caFile ... same file as spec.tls.certificateFile"}},
		{name: "one file for two, supplied", input: withTLS("caFile: tls.crt", secret("pg", "tls.crt", "tls.key"))},
		{name: "shared Secret", input: withTLS("", postgres("2", "tls: {secretName: pg}")), problems: []string{"needs Certificate apps/pg ... apps/db2"}},
		{name: "shared Secret, supplied", input: withTLS("", postgres("2", "tls: {secretName: pg}"), secret("pg", "tls.crt", "tls.key"))},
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
		server := certificateFor(t, Derive(parse(t, postgres("", "tls: {secretName: pg}, "+spec), postgresSettings("cluster_domain: k8s"))), "pg")
		same(t, spec, server.Spec.DNSNames, want)
		same(t, "opaque", server.Opaque, false)
	}

	derived := Derive(parse(t, postgres(strings.Repeat("b", 70), "tls: {secretName: pg, certificateFile: server.crt}")))
	same(t, "opaque when renamed", certificateFor(t, derived, "pg").Opaque, true)
	for _, c := range derived.Certificates {
		same(t, "length of the common name", len(c.Spec.CommonName), 64)
		same(t, "annotated", c.Annotated != nil, !c.Spec.IsCA)
	}
}

func TestCheckPostgres(t *testing.T) {
	plain, grouped := postgres("", "tls: {secretName: pg}"), postgres("", "tls: {secretName: pg}, spiloFSGroup: 103")
	keyOnVolume := func(mode string) []string {
		return []string{secret("own", "tls.key"), postgres("", `tls: {secretName: pg, privateKeyFile: /own/tls.key},
			additionalVolumes: [{name: own, mountPath: /own, volumeSource: {secret: {secretName: own, `+mode+`}}}]`)}
	}
	private := postgres("", "dockerImage: registry.example.com/spilo")
	runChecks(t, []checkCase{
		{"platform unknown", []string{plain}, nil},
		{"Kubernetes", []string{plainNamespace, plain}, []string{"spec.spiloFSGroup ... set it to 103"}},
		{"Kubernetes, with the group", []string{plainNamespace, grouped}, nil},
		{"Kubernetes, with the operator's group", []string{plainNamespace, plain, postgresSettings("spilo_fsgroup: 103")}, nil},
		{"Kubernetes, with the group in a ConfigMap", []string{plainNamespace, plain, object("v1", "ConfigMap", "name: postgres-operator", `data: {spilo_fsgroup: "103"}`)}, nil},
		{"Kubernetes, without TLS", []string{plainNamespace, postgres("", "")}, nil},
		{"OpenShift", []string{openShiftNamespace, plain}, nil},
		{"OpenShift, by a Route", []string{plainNamespace, plain, object("route.openshift.io/v1", "Route", "name: r", "")}, nil},
		{"OpenShift, with the group", []string{openShiftNamespace, grouped}, []string{"spec.spiloFSGroup: is 103 ... remove it"}},
		{"OpenShift before the install, with the group", []string{unassignedProject, grouped}, []string{"OpenShift refuses"}},
		{"missing CA", []string{postgres("", "tls: {secretName: pg, caFile: ca.crt}"), secret("pg", "tls.crt", "tls.key")}, []string{`spec.tls.caFile ... no entry "ca.crt"`}},
		{"CA apart", []string{postgres("", "tls: {secretName: pg, caFile: root.crt, caSecretName: trust}")}, nil},
		{"ignored caSecretName", []string{postgres("", "tls: {secretName: pg, caSecretName: trust}")}, []string{"ignored without caFile"}},
		{"one Secret twice", []string{postgres("", "tls: {secretName: pg, caFile: ca.crt, caSecretName: pg}")}, []string{"two volumes"}},
		{"dotted name", []string{postgres("", "tls: {secretName: pg.tls}")}, []string{"secretName ... no dot"}},
		{"no CA mount", []string{postgres("", "tls: {secretName: pg, caFile: /tlsca/ca.crt}")}, []string{"nothing is mounted at /tlsca"}},
		{"open key", keyOnVolume(""), []string{"volumeSource.secret.defaultMode ... Postgres refuses the key /own/tls.key"}},
		{"closed key", keyOnVolume("defaultMode: 0640"), nil},
		{"image", []string{private, pullSecret("login")}, []string{"spec.dockerImage ... add postgres-pod to"}},
		{"image, with the operator's account", []string{private, pullSecret("login"), postgresSettings(`pod_service_account_definition: "imagePullSecrets: [{name: login}]"`)}, nil},
	})
}
