package operators

import (
	"slices"
	"strings"
	"testing"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/testkit/fixture"
)

func cnpg(metadata, spec string) string {
	return fixture.Object("postgresql.cnpg.io/v1", "Cluster", "name: db"+metadata, "spec: {"+spec+"}")
}

// cnpgNaming takes the server's Secret and its CAs', and then the same for replication. "-" leaves one out.
func cnpgNaming(names string) string {
	var fields []string
	for i, name := range strings.Fields(names) {
		if name != "-" {
			fields = append(fields, []string{"serverTLSSecret", "serverCASecret", "replicationTLSSecret", "clientCASecret"}[i]+": "+name)
		}
	}
	return "certificates: {" + strings.Join(fields, ", ") + "}"
}

func TestDeriveCNPG(t *testing.T) {
	const skip, by, byOwn = "skip Cluster apps/db", " by ClusterIssuer/root", " by Issuer/db-issuer"
	signed := func(names string, more ...string) []string {
		return append(more, cnpg(fixture.Annotated, cnpgNaming(names)))
	}
	unsigned := func(names string, more ...string) []string { return append(more, cnpg("", cnpgNaming(names))) }
	withOwnCA := func(requests ...string) []string {
		return append(requests, "Issuer apps/db-self-signer", "apps/db-signing-ca by Issuer/db-self-signer", "Issuer apps/db-issuer with apps/db-signing-ca")
	}
	external := fixture.Object("external-secrets.io/v1", "ExternalSecret", "name: s", "spec: {}")
	bundle := fixture.Object("trust.cert-manager.io/v1alpha1", "Bundle", "name: ca", "spec: {target: {secret: {key: ca.crt}}}")
	altNames := cnpg(fixture.Annotated, "certificates: {serverTLSSecret: s, serverCASecret: s, serverAltDNSNames: [a]}")
	runDerivations(t, []deriveCase{
		{name: "the operator's own", input: []string{cnpg("", "instances: 1")}, requests: []string{skip}},
		{name: "an overlay's patch", input: signed("s s r r", cnpg("", "instances: 1")), requests: []string{"apps/s" + by, "apps/r" + by}},
		{name: "own CA", input: unsigned("s db-ca r db-ca"), requests: withOwnCA("apps/s"+byOwn+", CA in db-ca ca.crt", "apps/r"+byOwn)},
		{name: "four Secrets", input: signed("s sca r rca"), requests: []string{"apps/s" + by + ", CA in sca ca.crt", "apps/r" + by + ", CA in rca ca.crt"}},
		{name: "CAs in the other's Secret", input: signed("s s r s"), requests: []string{"apps/s" + by, "apps/r" + by}},
		{name: "one Secret for all", input: signed("s s s s"), requests: []string{"apps/s" + by}},
		{name: "one certificate, CAs apart", input: signed("s s s ca"), requests: []string{"apps/s" + by + ", CA in ca ca.crt"}},
		{name: "one certificate, CAs twice", input: signed("s a s b"), problems: []string{"replicationTLSSecret ... only one other Secret"}},
		{name: "one certificate, copied", input: []string{cnpg(", annotations: {credmint.io/namespace-selector: a}", cnpgNaming("s s s s"))}, problems: []string{"would copy the key"}},
		{name: "the server alone", input: signed("s s"), requests: []string{"apps/s" + by, skip}},
		{name: "replication alone", input: signed("- - r ca"), requests: []string{"apps/r" + by + ", CA in ca ca.crt", skip}},
		{name: "CAs alone", input: unsigned("- ca - ca"), requests: []string{skip, skip}},
		{name: "an ExternalSecret's", input: append(signed("s s r r"), external), requests: []string{"apps/r" + by, skip}},
		{name: "CAs given, and the signer", input: signed("s ca r ca", fixture.Secret("ca", "ca.crt")), requests: []string{"apps/s" + by, "apps/r" + by}},
		{name: "CAs given, but no signer", input: unsigned("s ca r ca", fixture.Secret("ca", "ca.crt")), requests: []string{skip, skip}},
		{name: "CAs from a Bundle", input: signed("s ca r ca", bundle), requests: []string{"apps/s" + by, "apps/r" + by}},
		{name: "CAs of a given certificate", input: unsigned("s s r s", fixture.Secret("s", "tls.crt")), requests: withOwnCA("apps/s"+byOwn, skip)},
		{name: "more names", input: []string{altNames}, problems: []string{"serverAltDNSNames ... Certificate"}},
		{name: "more names, and a given Secret", input: []string{altNames, fixture.Secret("s", "tls.crt")}},
		{name: "malformed", input: []string{cnpg("", "certificates: {serverTLSSecret: {name: s}}")}, problems: []string{"serverTLSSecret"}},
	})
}

func TestCNPGCertificates(t *testing.T) {
	pooler := func(name, spec string) string {
		return fixture.Object("postgresql.cnpg.io/v1", "Pooler", "name: "+name, "spec: {"+spec+"}")
	}
	derived := Derive(NewInput(fixture.Parse(t,
		cnpg("", cnpgNaming("s ca r ca")+", managed: {services: {disabledDefaultServices: [r], additional: [{serviceTemplate: {metadata: {name: lb}}}]}}"),
		pooler("bouncer", "cluster: {name: db}"), pooler("anothers", "cluster: {name: db2}"),
		pooler("own", "cluster: {name: db}, pgbouncer: {clientTLSSecret: {name: own}}"),
		fixture.Object("v1", "ConfigMap", "name: cnpg-controller-manager-config", "data: {KUBERNETES_CLUSTER_DOMAIN: k8s}"))))
	server, replica := certificateFor(t, derived, "s"), certificateFor(t, derived, "r")
	var want []string
	for _, service := range []string{"db-rw", "db-ro", "bouncer", "lb"} {
		want = append(want, service, service+".apps", service+".apps.svc", service+".apps.svc.k8s")
	}
	same(t, "names", server.Spec.DNSNames, want)
	same(t, "the server may log in", slices.Contains(server.Spec.Usages, cmapi.UsageClientAuth), false)
	same(t, "a replica may serve", slices.Contains(replica.Spec.Usages, cmapi.UsageServerAuth), false)

	both := certificateFor(t, Derive(NewInput(fixture.Parse(t, cnpg("", cnpgNaming("s s s s"))))), "s")
	same(t, "user", both.Spec.CommonName, "streaming_replica")
	same(t, "usages", both.Spec.Usages[2:], []cmapi.KeyUsage{cmapi.UsageServerAuth, cmapi.UsageClientAuth})
}
