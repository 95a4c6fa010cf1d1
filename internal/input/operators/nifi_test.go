package operators

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/fixture"
)

func ownPKI(more ...string) []string {
	return append(more, "Issuer apps/flow-self-signer", "Issuer apps/flow-issuer with apps/flow-ca-certificate",
		"apps/flow-controller by Issuer/flow-issuer", "apps/node-1 by Issuer/flow-issuer")
}

const ownCA = "apps/flow-ca-certificate by Issuer/flow-self-signer"

func TestNifiSigner(t *testing.T) {
	runDerivations(t, []deriveCase{
		{name: "own CA", input: []string{fixture.Nifi("", fixture.OneNode, fixture.CreateCA)}, requests: ownPKI(ownCA)},
		{name: "the same cluster twice", input: []string{fixture.Nifi("", fixture.OneNode, fixture.CreateCA), fixture.Nifi("", fixture.OneNode, fixture.CreateCA)}, requests: ownPKI(ownCA)},
		{name: "cluster scoped", input: []string{fixture.Nifi("", "listenersConfig: {sslSecrets: {create: true, clusterScoped: true}}")}, requests: []string{
			"ClusterIssuer flow-self-signer", "ClusterIssuer flow-issuer with apps/flow-ca-certificate",
			"apps/flow-ca-certificate by ClusterIssuer/flow-self-signer", "apps/flow-controller by ClusterIssuer/flow-issuer"}},
		{name: "two clusters want one ClusterIssuer", input: []string{
			fixture.Nifi("", "listenersConfig: {sslSecrets: {create: true, clusterScoped: true}}"),
			fixture.Nifi(", namespace: other", "listenersConfig: {sslSecrets: {create: true, clusterScoped: true}}"),
		}, problems: []string{"other/flow ... ClusterIssuer flow-issuer ... another CA"}},
		{name: "issuerRef", input: []string{fixture.Nifi("", fixture.ByVault)}, requests: []string{"apps/flow-controller by Issuer/vault"}},
		{name: "annotation beats issuerRef", input: []string{fixture.Nifi(fixture.Annotated, fixture.ByVault)},
			requests: []string{"apps/flow-controller by ClusterIssuer/root, published as by vault"}},
		{name: "malformed annotation", input: []string{fixture.Nifi(", annotations: {credmint.io/issuer: root}", fixture.CreateCA)},
			problems: []string{"credmint.io/issuer ... Issuer/NAME"}},
		{name: "supplied CA", input: []string{fixture.Nifi("", fixture.BringCA), fixture.Secret("corp", "caCert", "caKey")},
			requests: []string{"Issuer apps/flow-issuer with apps/corp caCert caKey", "apps/flow-controller by Issuer/flow-issuer"}},
		{name: "CA to be supplied", input: []string{fixture.Nifi("", fixture.OneNode, fixture.BringCA)}, requests: ownPKI(ownCA + ", CA in corp caCert caKey")},
		{name: "our own CA Secret in a dump", input: []string{fixture.Nifi("", fixture.OneNode, fixture.BringCA), fixture.Secret("corp, annotations: {credmint.io/install-id: x}", "caCert")},
			requests: ownPKI(ownCA + ", CA in corp caCert caKey")},
		{name: "supplied CA without its key", input: []string{fixture.Nifi("", fixture.OneNode, fixture.BringCA), fixture.Secret("corp", "caCert")},
			problems: []string{"tlsSecretName ... caKey"}},
		{name: "annotation and a CA to be supplied", input: []string{fixture.Nifi(fixture.Annotated, fixture.OneNode, fixture.BringCA)}, requests: []string{
			"apps/flow-controller by ClusterIssuer/root, published as by flow-issuer, CA in corp caCert",
			"apps/node-1 by ClusterIssuer/root, published as by flow-issuer"}},
		{name: "issuerRef without create", input: []string{fixture.Nifi("", "listenersConfig: {sslSecrets: {tlsSecretName: corp, issuerRef: {name: vault}}}")},
			warnings: []string{"issuerRef ... create: true"}},
		{name: "neither create nor a Secret", input: []string{fixture.Nifi("", "listenersConfig: {sslSecrets: {}}")}, problems: []string{"tlsSecretName ... create: true"}},
		{name: "no TLS", input: []string{fixture.Nifi("", fixture.OneNode)}, requests: []string{"skip NifiCluster apps/flow"}},
		{name: "external", input: []string{fixture.Nifi("", "type: external", fixture.CreateCA)}, requests: []string{"skip NifiCluster apps/flow"}},
	})
}

func TestNifiIdentities(t *testing.T) {
	const controller = "apps/flow-controller by Issuer/vault"
	runDerivations(t, []deriveCase{
		{name: "templates", input: []string{fixture.Nifi("", fixture.ByVault, "nodes: [{id: 7}], nodeUserIdentityTemplate: n%02d, nifiControllerTemplate: admin-%s")},
			requests: []string{"apps/admin-flow by Issuer/vault", "apps/n07 by Issuer/vault"}},
		{name: "identity beats template", input: []string{fixture.Nifi("", fixture.ByVault, "controllerUserIdentity: boss, nifiControllerTemplate: admin-%d")},
			requests: []string{"apps/boss by Issuer/vault"}},
		{name: "no verb", input: []string{fixture.Nifi("", fixture.ByVault, "nodes: [{id: 1}], nodeUserIdentityTemplate: node")},
			requests: []string{controller}, problems: []string{"spec.nodeUserIdentityTemplate ... node-%d"}},
		{name: "huge width", input: []string{fixture.Nifi("", fixture.ByVault, "nodes: [{id: 1}], nodeUserIdentityTemplate: n%0999999d")}, problems: []string{"exactly one %d"}},
		{name: "two verbs", input: []string{fixture.Nifi("", fixture.ByVault, "service: {serviceTemplate: a%s%s}, nifiControllerTemplate: a%d")},
			problems: []string{"spec.service.serviceTemplate", "spec.nifiControllerTemplate"}},
		{name: "not a name", input: []string{fixture.Nifi("", fixture.ByVault, "controllerUserIdentity: CN=Boss")}, problems: []string{"spec.controllerUserIdentity ... cannot name an object"}},
		{name: "duplicate id", input: []string{fixture.Nifi("", fixture.ByVault, "nodes: [{id: 1}, {id: 1}], nodeUserIdentityTemplate: node-%d")},
			requests: []string{controller, "apps/node-1 by Issuer/vault"}, problems: []string{"spec.nodes[1].id ... spec.nodes[0]"}},
		{name: "too long", input: []string{fixture.Nifi("", fixture.ByVault, "nodes: [{id: 1}, {id: 2}], service: {headlessEnabled: true, serviceTemplate: a-service-with-a-rather-long-name-%s}")},
			requests: []string{controller}, problems: []string{"spec.nodeUserIdentityTemplate ... holds 64 ... node-%d"}},
		{name: "node named as the controller", input: []string{fixture.Nifi("", fixture.ByVault, fixture.OneNode, "controllerUserIdentity: node-1")}, problems: []string{"needs Certificate apps/node-1"}},
		{name: "mistyped", input: []string{fixture.Nifi("", fixture.ByVault, "nodes: [{id: one}]")}, problems: []string{"spec.nodes[0].id ... a number"}},
	})
}

func TestNifiNodeNames(t *testing.T) {
	const external = "listenersConfig: {useExternalDNS: true, clusterDomain: example.com, sslSecrets: {create: true}}"
	for name, test := range map[string]struct{ spec, want string }{
		"a Service each": {fixture.CreateCA + ", nodes: [{id: 1}]", `
			flow-all-node.apps.svc.cluster.local flow-1-node.apps.svc.cluster.local flow-all-node.apps.svc flow-1-node.apps.svc
			flow-all-node.apps flow-1-node.apps flow-all-node flow-1-node flow-1-node.flow-all-node.apps.svc.cluster.local`},
		"headless": {"listenersConfig: {clusterDomain: k8s, sslSecrets: {create: true}}, nodes: [{id: 1}], service: {headlessEnabled: true, serviceTemplate: s-%s}", `
			s-flow.apps.svc.k8s flow-1-node.s-flow.apps.svc.k8s s-flow.apps.svc flow-1-node.s-flow.apps.svc
			s-flow.apps flow-1-node.s-flow.apps s-flow flow-1-node.s-flow flow-1-node`},
		"external DNS": {external + ", nodes: [{id: 1}], service: {headlessEnabled: true}", "flow-headless.example.com flow-1-node.flow-headless.example.com"},
		"proxy hosts of all nodes": {external + `, readOnlyConfig: {nifiProperties: {webProxyHosts: ["z.example.com:443", z.example.com]}},
			nodes: [{id: 1}, {id: 2, readOnlyConfig: {nifiProperties: {webProxyHosts: [a.example.com]}}}]`,
			"flow-all-node.example.com flow-1-node.example.com a.example.com z.example.com"},
		"replaced proxy hosts": {external + `, readOnlyConfig: {nifiProperties: {webProxyHosts: [z.example.com]}},
			nodes: [{id: 1, readOnlyConfig: {nifiProperties: {webProxyHosts: [a.example.com]}}}]`,
			"flow-all-node.example.com flow-1-node.example.com a.example.com"},
	} {
		t.Run(name, func(t *testing.T) {
			node := certificateFor(t, Derive(NewInput(fixture.Parse(t, fixture.Nifi("", test.spec)))), "flow-1-server-certificate")
			want := strings.Fields(test.want)
			same(t, "DNS names", node.Spec.DNSNames, want)
			same(t, "common name", node.Spec.CommonName, want[1])
		})
	}
}

func TestAddingANodeChangesNoOtherCertificate(t *testing.T) {
	const proxy = "readOnlyConfig: {nifiProperties: {webProxyHosts: [nifi.example.com]}}"
	before := Derive(NewInput(fixture.Parse(t, fixture.Nifi(fixture.Annotated, fixture.BringCA, proxy, "nodes: [{id: 1}]"))))
	after := Derive(NewInput(fixture.Parse(t, fixture.Nifi(fixture.Annotated, fixture.BringCA, proxy, "nodes: [{id: 0}, {id: 1}]"))))
	same(t, "count", len(after.Certificates), len(before.Certificates)+1)
	for _, old := range before.Certificates {
		now := certificateFor(t, after, old.Spec.SecretName)
		same(t, "spec", now.Spec, old.Spec)
		same(t, "layout", describe(now), describe(old))
	}
}

func TestNifiUsers(t *testing.T) {
	cluster := fixture.Nifi("", fixture.OneNode, fixture.CreateCA)
	visitor := fixture.NifiUser("bot, namespace: team", "secretName: bot-tls")
	runDerivations(t, []deriveCase{
		{name: "before its cluster", input: []string{fixture.NifiUser("bot", "secretName: bot-tls"), cluster}, requests: ownPKI(ownCA, "apps/bot by Issuer/flow-issuer")},
		{name: "no certificate", input: []string{fixture.NifiUser("bot", "createCert: false")}, requests: []string{"skip NifiUser apps/bot"}},
		{name: "no cluster", input: []string{fixture.NifiUser("bot", "secretName: bot-tls")}, problems: []string{`spec.clusterRef ... "apps/flow"`}},
		{name: "no Secret", input: []string{cluster, fixture.NifiUser("bot", "")}, problems: []string{"spec.secretName"}},
		{name: "long name", input: []string{cluster, fixture.NifiUser(strings.Repeat("a", 65), "secretName: s")}, problems: []string{"metadata.name ... 65 bytes"}},
		{name: "cluster without TLS", input: []string{fixture.Nifi("", fixture.OneNode), fixture.NifiUser("bot", "secretName: s")}, requests: []string{"skip NifiCluster apps/flow", "skip NifiUser apps/bot"}},
		{name: "the operator's own", input: []string{cluster,
			fixture.NifiUser("node-1", "secretName: flow-1-server-certificate"),
			fixture.NifiUser("node-9, ownerReferences: [{kind: NifiCluster, name: flow}]", "secretName: flow-9-server-certificate"),
		}, requests: ownPKI(ownCA, "skip NifiUser apps/node-1", "skip NifiUser apps/node-9")},
		{name: "elsewhere", input: []string{cluster, visitor, fixture.NifiUser("cron, namespace: team", "secretName: cron-tls")}, requests: ownPKI(ownCA,
			"Issuer team/flow-issuer with apps/flow-ca-certificate", "team/bot by Issuer/flow-issuer", "team/cron by Issuer/flow-issuer")},
		{name: "elsewhere, with a ClusterIssuer", input: []string{fixture.Nifi(fixture.Annotated, fixture.CreateCA), visitor}},
		{name: "out of an Issuer's reach", input: []string{fixture.Nifi("", fixture.ByVault), visitor}, problems: []string{"cannot sign in namespace team ... ClusterIssuer"}},
		{name: "out of reach of the Issuer that replaces ours", input: []string{cluster, visitor, fixture.Object("cert-manager.io/v1", "Issuer", "name: flow-issuer", "")},
			problems: []string{"cannot sign in namespace team"}},
	})

	bot := certificateFor(t, Derive(NewInput(fixture.Parse(t, cluster, fixture.NifiUser("bot, namespace: team", "secretName: s, identity: other, dnsNames: [bot.example.com]")))), "s")
	same(t, "names", [][]string{{bot.Spec.CommonName}, bot.Spec.DNSNames, bot.Spec.URIs},
		[][]string{{"bot"}, {"bot.example.com"}, {"spiffe://flow/ns/team/nifiuser/bot"}})
	same(t, "keystores", bot.Spec.Keystores, nil)
	same(t, "annotated", bot.Annotated.Kind, "NifiCluster")
}
