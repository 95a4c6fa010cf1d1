package operators

import (
	"strings"
	"testing"
)

const (
	oneNode   = "nodes: [{id: 1}], nodeUserIdentityTemplate: node-%d"
	createCA  = "listenersConfig: {sslSecrets: {create: true}}"
	bringCA   = "listenersConfig: {sslSecrets: {tlsSecretName: corp}}"
	byVault   = "listenersConfig: {sslSecrets: {create: true, issuerRef: {kind: Issuer, name: vault}}}"
	annotated = ", annotations: {credmint.io/issuer: ClusterIssuer/root}"
)

func nifi(metadata string, spec ...string) string {
	return object(nifiGroup+"/v1", "NifiCluster", "name: flow"+metadata, "spec: {"+strings.Join(spec, ", ")+"}")
}

func user(name, spec string) string {
	return object(nifiGroup+"/v1alpha1", "NifiUser", "name: "+name, "spec: {clusterRef: {name: flow, namespace: apps}, "+spec+"}")
}

func ownPKI(more ...string) []string {
	return append(more, "Issuer apps/flow-self-signer", "Issuer apps/flow-issuer with apps/flow-ca-certificate",
		"apps/flow-controller by Issuer/flow-issuer", "apps/node-1 by Issuer/flow-issuer")
}

const ownCA = "apps/flow-ca-certificate by Issuer/flow-self-signer"

func TestNifiSigner(t *testing.T) {
	runDerivations(t, []deriveCase{
		{name: "own CA", input: []string{nifi("", oneNode, createCA)}, requests: ownPKI(ownCA)},
		{name: "the same cluster twice", input: []string{nifi("", oneNode, createCA), nifi("", oneNode, createCA)}, requests: ownPKI(ownCA)},
		{name: "cluster scoped", input: []string{nifi("", "listenersConfig: {sslSecrets: {create: true, clusterScoped: true}}")}, requests: []string{
			"ClusterIssuer flow-self-signer", "ClusterIssuer flow-issuer with apps/flow-ca-certificate",
			"apps/flow-ca-certificate by ClusterIssuer/flow-self-signer", "apps/flow-controller by ClusterIssuer/flow-issuer"}},
		{name: "two clusters want one ClusterIssuer", input: []string{
			nifi("", "listenersConfig: {sslSecrets: {create: true, clusterScoped: true}}"),
			nifi(", namespace: other", "listenersConfig: {sslSecrets: {create: true, clusterScoped: true}}"),
		}, problems: []string{"other/flow ... ClusterIssuer flow-issuer ... another CA"}},
		{name: "issuerRef", input: []string{nifi("", byVault)}, requests: []string{"apps/flow-controller by Issuer/vault"}},
		{name: "annotation beats issuerRef", input: []string{nifi(annotated, byVault)},
			requests: []string{"apps/flow-controller by ClusterIssuer/root, published as by vault"}},
		{name: "malformed annotation", input: []string{nifi(", annotations: {credmint.io/issuer: root}", createCA)},
			problems: []string{"credmint.io/issuer ... Issuer/NAME"}},
		{name: "supplied CA", input: []string{nifi("", bringCA), secret("corp", "caCert", "caKey")},
			requests: []string{"Issuer apps/flow-issuer with apps/corp caCert caKey", "apps/flow-controller by Issuer/flow-issuer"}},
		{name: "CA to be supplied", input: []string{nifi("", oneNode, bringCA)}, requests: ownPKI(ownCA + ", CA in corp caCert caKey")},
		{name: "our own CA Secret in a dump", input: []string{nifi("", oneNode, bringCA), secret("corp, annotations: {credmint.io/install-id: x}", "caCert")},
			requests: ownPKI(ownCA + ", CA in corp caCert caKey")},
		{name: "supplied CA without its key", input: []string{nifi("", oneNode, bringCA), secret("corp", "caCert")},
			requests: ownPKI(ownCA), warnings: []string{"tlsSecretName ... caKey"}},
		{name: "annotation and a CA to be supplied", input: []string{nifi(annotated, oneNode, bringCA)}, requests: []string{
			"apps/flow-controller by ClusterIssuer/root, published as by flow-issuer, CA in corp caCert",
			"apps/node-1 by ClusterIssuer/root, published as by flow-issuer"}},
		{name: "issuerRef without create", input: []string{nifi("", "listenersConfig: {sslSecrets: {tlsSecretName: corp, issuerRef: {name: vault}}}")},
			warnings: []string{"issuerRef ... create: true"}},
		{name: "neither create nor a Secret", input: []string{nifi("", "listenersConfig: {sslSecrets: {}}")}, problems: []string{"tlsSecretName ... create: true"}},
		{name: "no TLS", input: []string{nifi("", oneNode)}, requests: []string{"skip NifiCluster apps/flow"}},
		{name: "external", input: []string{nifi("", "type: external", createCA)}, requests: []string{"skip NifiCluster apps/flow"}},
	})
}

func TestNifiIdentities(t *testing.T) {
	const controller = "apps/flow-controller by Issuer/vault"
	runDerivations(t, []deriveCase{
		{name: "templates", input: []string{nifi("", byVault, "nodes: [{id: 7}], nodeUserIdentityTemplate: n%02d, nifiControllerTemplate: admin-%s")},
			requests: []string{"apps/admin-flow by Issuer/vault", "apps/n07 by Issuer/vault"}},
		{name: "identity beats template", input: []string{nifi("", byVault, "controllerUserIdentity: boss, nifiControllerTemplate: admin-%d")},
			requests: []string{"apps/boss by Issuer/vault"}},
		{name: "no verb", input: []string{nifi("", byVault, "nodes: [{id: 1}], nodeUserIdentityTemplate: node")},
			requests: []string{controller}, problems: []string{"spec.nodeUserIdentityTemplate ... node-%d"}},
		{name: "huge width", input: []string{nifi("", byVault, "nodes: [{id: 1}], nodeUserIdentityTemplate: n%0999999d")}, problems: []string{"exactly one %d"}},
		{name: "two verbs", input: []string{nifi("", byVault, "service: {serviceTemplate: a%s%s}, nifiControllerTemplate: a%d")},
			problems: []string{"spec.service.serviceTemplate", "spec.nifiControllerTemplate"}},
		{name: "not a name", input: []string{nifi("", byVault, "controllerUserIdentity: CN=Boss")}, problems: []string{"spec.controllerUserIdentity ... cannot name an object"}},
		{name: "duplicate id", input: []string{nifi("", byVault, "nodes: [{id: 1}, {id: 1}], nodeUserIdentityTemplate: node-%d")},
			requests: []string{controller, "apps/node-1 by Issuer/vault"}, problems: []string{"spec.nodes[1].id ... spec.nodes[0]"}},
		{name: "too long", input: []string{nifi("", byVault, "nodes: [{id: 1}, {id: 2}], service: {headlessEnabled: true, serviceTemplate: a-service-with-a-rather-long-name-%s}")},
			requests: []string{controller}, problems: []string{"spec.nodeUserIdentityTemplate ... holds 64 ... node-%d"}},
		{name: "node named as the controller", input: []string{nifi("", byVault, oneNode, "controllerUserIdentity: node-1")}, problems: []string{"needs Certificate apps/node-1"}},
		{name: "mistyped", input: []string{nifi("", byVault, "nodes: [{id: one}]")}, problems: []string{"spec.nodes[0].id ... a number"}},
	})
}

func TestNifiNodeNames(t *testing.T) {
	const external = "listenersConfig: {useExternalDNS: true, clusterDomain: example.com, sslSecrets: {create: true}}"
	for name, test := range map[string]struct{ spec, want string }{
		"a Service each": {createCA + ", nodes: [{id: 1}]", `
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
			node := certificateFor(t, Derive(parse(t, nifi("", test.spec))), "flow-1-server-certificate")
			want := strings.Fields(test.want)
			same(t, "DNS names", node.Spec.DNSNames, want)
			same(t, "common name", node.Spec.CommonName, want[1])
		})
	}
}

func TestAddingANodeChangesNoOtherCertificate(t *testing.T) {
	const proxy = "readOnlyConfig: {nifiProperties: {webProxyHosts: [nifi.example.com]}}"
	before := Derive(parse(t, nifi(annotated, bringCA, proxy, "nodes: [{id: 1}]")))
	after := Derive(parse(t, nifi(annotated, bringCA, proxy, "nodes: [{id: 0}, {id: 1}]")))
	same(t, "count", len(after.Certificates), len(before.Certificates)+1)
	for _, old := range before.Certificates {
		now := certificateFor(t, after, old.Spec.SecretName)
		same(t, "spec", now.Spec, old.Spec)
		same(t, "layout", describe(now), describe(old))
	}
}

func TestNifiUsers(t *testing.T) {
	cluster := nifi("", oneNode, createCA)
	visitor := user("bot, namespace: team", "secretName: bot-tls")
	runDerivations(t, []deriveCase{
		{name: "before its cluster", input: []string{user("bot", "secretName: bot-tls"), cluster}, requests: ownPKI(ownCA, "apps/bot by Issuer/flow-issuer")},
		{name: "no certificate", input: []string{user("bot", "createCert: false")}, requests: []string{"skip NifiUser apps/bot"}},
		{name: "no cluster", input: []string{user("bot", "secretName: bot-tls")}, problems: []string{`spec.clusterRef ... "apps/flow"`}},
		{name: "no Secret", input: []string{cluster, user("bot", "")}, problems: []string{"spec.secretName"}},
		{name: "long name", input: []string{cluster, user(strings.Repeat("a", 65), "secretName: s")}, problems: []string{"metadata.name ... 65 bytes"}},
		{name: "cluster without TLS", input: []string{nifi("", oneNode), user("bot", "secretName: s")}, requests: []string{"skip NifiCluster apps/flow", "skip NifiUser apps/bot"}},
		{name: "the operator's own", input: []string{cluster,
			user("node-1", "secretName: flow-1-server-certificate"),
			user("node-9, ownerReferences: [{kind: NifiCluster, name: flow}]", "secretName: flow-9-server-certificate"),
		}, requests: ownPKI(ownCA, "skip NifiUser apps/node-1", "skip NifiUser apps/node-9")},
		{name: "elsewhere", input: []string{cluster, visitor, user("cron, namespace: team", "secretName: cron-tls")}, requests: ownPKI(ownCA,
			"Issuer team/flow-issuer with apps/flow-ca-certificate", "team/bot by Issuer/flow-issuer", "team/cron by Issuer/flow-issuer")},
		{name: "elsewhere, with a ClusterIssuer", input: []string{nifi(annotated, createCA), visitor}},
		{name: "out of an Issuer's reach", input: []string{nifi("", byVault), visitor}, problems: []string{"cannot sign in namespace team ... ClusterIssuer"}},
		{name: "out of reach of the Issuer that replaces ours", input: []string{cluster, visitor, object("cert-manager.io/v1", "Issuer", "name: flow-issuer", "")},
			problems: []string{"cannot sign in namespace team"}},
	})

	bot := certificateFor(t, Derive(parse(t, cluster, user("bot, namespace: team", "secretName: s, identity: other, dnsNames: [bot.example.com]"))), "s")
	same(t, "names", [][]string{{bot.Spec.CommonName}, bot.Spec.DNSNames, bot.Spec.URIs},
		[][]string{{"bot"}, {"bot.example.com"}, {"spiffe://flow/ns/team/nifiuser/bot"}})
	same(t, "keystores", bot.Spec.Keystores, nil)
	same(t, "annotated", bot.Annotated.Kind, "NifiCluster")
}

func TestCheckNifi(t *testing.T) {
	const (
		grouped = "nodes: [{id: 1, nodeConfigGroup: g}, {id: 2, nodeConfigGroup: g}]"
		trust   = ", annotations: {credmint.io/extra-trust: configmap/idp/ca.crt}"
		oidc    = nifiOIDCProvider + `=https://id.example.com\nnifi.security.user.oidc.client.secret=` + fakePassword
	)
	properties := func(text, more string) string {
		return `readOnlyConfig: {nifiProperties: {overrideConfigs: "` + text + `", ` + more + `}}`
	}
	runChecks(t, []checkCase{
		{"clean", []string{plainNamespace, nifi("", oneNode, bringCA), user("bot", "secretName: s, includeJKS: true")}, nil},
		{"default IDs", []string{openShiftNamespace, nifi("", grouped)},
			[]string{"nodeConfigGroups[g].runAsUser: defaults to 1000 ... set it to 5000", "nodeConfigGroups[g].fsGroup: defaults to 1000"}},
		{"a node beats its group", []string{openShiftNamespace, nifi("", "nodeConfigGroups: {g: {runAsUser: 5001, fsGroup: 5000}}",
			"nodes: [{id: 1, nodeConfigGroup: g, nodeConfig: {fsGroup: 5001}}]")}, []string{"spec.nodes[0].nodeConfig.fsGroup: is 5001"}},
		{"volume", []string{nifi("", grouped, "nodeConfigGroups: {g: {externalVolumeConfigs: [{name: v, mountPath: /v, secret: {secretName: keytab}}]}}")},
			[]string{"externalVolumeConfigs[0].secret.secretName ... apps/keytab"}},
		{"image", []string{pullSecret("login"), nifi("", grouped, "clusterImage: registry.example.com/nifi")},
			[]string{"spec.clusterImage ... spec.nodeConfigGroups[g].imagePullSecrets"}},
		{"image with its login", []string{pullSecret("login"), nifi("", grouped, "nodeConfigGroups: {g: {image: registry.example.com/nifi, imagePullSecrets: [{name: login}]}}")}, nil},
		{"seventh entry", []string{nifi("", createCA), secret("flow-controller", "ca.crt", "tls.crt", "tls.key", "keystore.jks", "truststore.jks", "password", "keystore.p12")},
			[]string{"exactly 6 entries, but it also has keystore.p12"}},
		{"user's entries", []string{nifi("", createCA), user("bot", "secretName: s"), secret("s", "tls.crt", "tls.key")}, []string{"exactly 3 entries, but it lacks ca.crt"}},
		{"CA under other names", []string{nifi("", bringCA), secret("corp", "tls.crt", "tls.key")}, []string{`tlsSecretName ... no entry "caCert"`}},
		{"OIDC with the JVM's CAs", []string{nifi(trust, grouped, properties(oidc, ""))}, []string{"spec.readOnlyConfig.nifiProperties.overrideConfigs ... strategy=NIFI"}},
		{"a CA ahead of its provider", []string{nifi(trust, oneNode)}, []string{"strategy=NIFI"}},
		{"a CA for LDAP", []string{nifi(trust, oneNode, "ldapConfiguration: {enabled: true}")}, nil},
		{"OIDC with NiFi's", []string{nifi(trust, oneNode, properties(oidc+`\n`+nifiOIDCStrategy+" = NIFI", ""))}, nil},
		{"strategy in a ConfigMap", []string{nifi(trust, oneNode, properties(oidc, "overrideConfigMap: {name: p, data: nifi.properties}")),
			object("v1", "ConfigMap", "name: p", "data: {nifi.properties: "+nifiOIDCStrategy+"=NIFI}")}, nil},
		{"properties out of sight", []string{nifi(trust, oneNode, properties(oidc, "overrideConfigMap: {name: p, data: d}"))}, nil},
		{"properties in a missing Secret", []string{nifi(trust, oneNode, properties(oidc, "overrideSecretConfig: {name: p, data: d}"))}, []string{"nothing provides Secret apps/p"}},
		{"a public provider", []string{nifi("", oneNode, properties(oidc, ""))}, nil},
	})
}

func TestCheckNifiRole(t *testing.T) {
	rules := func(resources string) string {
		return "rules: [{apiGroups: [" + nifiGroup + "], resources: [" + resources + "], verbs: [create, update]}]"
	}
	stock, patch := rbac("Role", "nifikop", rules("nificlusters, nifiusers")), rbac("Role", "patch", rules("'*/finalizers'"))
	const both = "resources: [nificlusters/finalizers, nifiusers/finalizers]"
	runChecks(t, []checkCase{
		{"neither", []string{stock}, []string{both}},
		{"one", []string{rbac("ClusterRole", "nifikop", rules("nificlusters, nifiusers, nificlusters/finalizers"))}, []string{"resources: [nifiusers/finalizers]"}},
		{"wildcard", []string{rbac("Role", "nifikop", rules("'*'"))}, nil},
		{"patched", []string{stock, patch}, nil},
		{"patched and bound", []string{stock, patch, roleBinding("Role", "nifikop", "op"), roleBinding("Role", "patch", "op")}, nil},
		{"patch bound to another", []string{stock, patch, roleBinding("Role", "nifikop", "op"), roleBinding("Role", "patch", "other")}, []string{both}},
		{"an editor's", []string{rbac("Role", "editor", rules("nifiusers"))}, nil},
		{"a person's", []string{stock, rbac("RoleBinding", "b", "roleRef: {kind: Role, name: nifikop}, subjects: [{kind: Group, name: staff}]")}, nil},
	})
}
