package lint

import (
	"testing"

	"github.com/credmint/credmint/internal/testkit/fixture"
)

func TestCheckPostgres(t *testing.T) {
	plain, grouped := fixture.Postgres("", "tls: {secretName: pg}"), fixture.Postgres("", "tls: {secretName: pg}, spiloFSGroup: 103")
	keyOnVolume := func(mode string) []string {
		return []string{fixture.Secret("own", "tls.key"), fixture.Postgres("", `tls: {secretName: pg, privateKeyFile: /own/tls.key},
			additionalVolumes: [{name: own, mountPath: /own, volumeSource: {secret: {secretName: own, `+mode+`}}}]`)}
	}
	private := fixture.Postgres("", "dockerImage: registry.example.com/spilo")
	runChecks(t, []checkCase{
		{"platform unknown", []string{plain}, nil},
		{"Kubernetes", []string{plainNamespace, plain}, []string{"spec.spiloFSGroup ... set it to 103"}},
		{"Kubernetes, with the group", []string{plainNamespace, grouped}, nil},
		{"Kubernetes, with the operator's group", []string{plainNamespace, plain, fixture.PostgresSettings("spilo_fsgroup: 103")}, nil},
		{"Kubernetes, with the group in a ConfigMap", []string{plainNamespace, plain, fixture.Object("v1", "ConfigMap", "name: postgres-operator", `data: {spilo_fsgroup: "103"}`)}, nil},
		{"Kubernetes, without TLS", []string{plainNamespace, fixture.Postgres("", "")}, nil},
		{"OpenShift", []string{openShiftNamespace, plain}, nil},
		{"OpenShift, by a Route", []string{plainNamespace, plain, fixture.Object("route.openshift.io/v1", "Route", "name: r", "")}, nil},
		{"OpenShift, with the group", []string{openShiftNamespace, grouped}, []string{"spec.spiloFSGroup: is 103 ... remove it"}},
		{"OpenShift before the install, with the group", []string{unassignedProject, grouped}, []string{"OpenShift refuses"}},
		{"missing CA", []string{fixture.Postgres("", "tls: {secretName: pg, caFile: ca.crt}"), fixture.Secret("pg", "tls.crt", "tls.key")}, []string{`spec.tls.caFile ... no entry "ca.crt"`}},
		{"CA apart", []string{fixture.Postgres("", "tls: {secretName: pg, caFile: root.crt, caSecretName: trust}")}, nil},
		{"ignored caSecretName", []string{fixture.Postgres("", "tls: {secretName: pg, caSecretName: trust}")}, []string{"ignored without caFile"}},
		{"one Secret twice", []string{fixture.Postgres("", "tls: {secretName: pg, caFile: ca.crt, caSecretName: pg}")}, []string{"two volumes"}},
		{"dotted name", []string{fixture.Postgres("", "tls: {secretName: pg.tls}")}, []string{"secretName ... no dot"}},
		{"no CA mount", []string{fixture.Postgres("", "tls: {secretName: pg, caFile: /tlsca/ca.crt}")}, []string{"nothing is mounted at /tlsca"}},
		{"open key", keyOnVolume(""), []string{"volumeSource.secret.defaultMode ... Postgres refuses the key /own/tls.key"}},
		{"closed key", keyOnVolume("defaultMode: 0640"), nil},
		{"image", []string{private, pullSecret("login")}, []string{"spec.dockerImage ... add postgres-pod to"}},
		{"image, with the operator's account", []string{private, pullSecret("login"), fixture.PostgresSettings(`pod_service_account_definition: "imagePullSecrets: [{name: login}]"`)}, nil},
	})
}
