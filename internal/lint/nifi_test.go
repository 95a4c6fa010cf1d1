package lint

import (
	"testing"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/testkit/fixture"
)

func TestCheckNifi(t *testing.T) {
	const (
		grouped = "nodes: [{id: 1, nodeConfigGroup: g}, {id: 2, nodeConfigGroup: g}]"
		trust   = ", annotations: {credmint.io/extra-trust: configmap/idp/ca.crt}"
		oidc    = nifiOIDCProvider + `=https://id.example.com\nnifi.security.user.oidc.client.secret=` + fixture.Password
	)
	properties := func(text, more string) string {
		return `readOnlyConfig: {nifiProperties: {overrideConfigs: "` + text + `", ` + more + `}}`
	}
	runChecks(t, []checkCase{
		{"clean", []string{plainNamespace, fixture.Nifi("", fixture.OneNode, fixture.BringCA), fixture.NifiUser("bot", "secretName: s, includeJKS: true")}, nil},
		{"default IDs", []string{openShiftNamespace, fixture.Nifi("", grouped)},
			[]string{"nodeConfigGroups[g].runAsUser: defaults to 1000 ... set it to 5000", "nodeConfigGroups[g].fsGroup: defaults to 1000"}},
		{"a node beats its group", []string{openShiftNamespace, fixture.Nifi("", "nodeConfigGroups: {g: {runAsUser: 5001, fsGroup: 5000}}",
			"nodes: [{id: 1, nodeConfigGroup: g, nodeConfig: {fsGroup: 5001}}]")}, []string{"spec.nodes[0].nodeConfig.fsGroup: is 5001"}},
		{"volume", []string{fixture.Nifi("", grouped, "nodeConfigGroups: {g: {externalVolumeConfigs: [{name: v, mountPath: /v, secret: {secretName: keytab}}]}}")},
			[]string{"externalVolumeConfigs[0].secret.secretName ... apps/keytab"}},
		{"image", []string{pullSecret("login"), fixture.Nifi("", grouped, "clusterImage: registry.example.com/nifi")},
			[]string{"spec.clusterImage ... spec.nodeConfigGroups[g].imagePullSecrets"}},
		{"image with its login", []string{pullSecret("login"), fixture.Nifi("", grouped, "nodeConfigGroups: {g: {image: registry.example.com/nifi, imagePullSecrets: [{name: login}]}}")}, nil},
		{"seventh entry", []string{fixture.Nifi("", fixture.CreateCA), fixture.Secret("flow-controller", "ca.crt", "tls.crt", "tls.key", "keystore.jks", "truststore.jks", "password", "keystore.p12")},
			[]string{"exactly 6 entries, but it also has keystore.p12"}},
		{"user's entries", []string{fixture.Nifi("", fixture.CreateCA), fixture.NifiUser("bot", "secretName: s"), fixture.Secret("s", "tls.crt", "tls.key")}, []string{"exactly 3 entries, but it lacks ca.crt"}},
		{"CA under other names", []string{fixture.Nifi("", fixture.BringCA), fixture.Secret("corp", "tls.crt", "tls.key")}, []string{`tlsSecretName ... no entry "caCert"`}},
		{"OIDC with the JVM's CAs", []string{fixture.Nifi(trust, grouped, properties(oidc, ""))}, []string{"spec.readOnlyConfig.nifiProperties.overrideConfigs ... strategy=NIFI"}},
		{"a CA ahead of its provider", []string{fixture.Nifi(trust, fixture.OneNode)}, []string{"strategy=NIFI"}},
		{"a CA for LDAP", []string{fixture.Nifi(trust, fixture.OneNode, "ldapConfiguration: {enabled: true}")}, nil},
		{"OIDC with NiFi's", []string{fixture.Nifi(trust, fixture.OneNode, properties(oidc+`\n`+nifiOIDCStrategy+" = NIFI", ""))}, nil},
		{"strategy in a ConfigMap", []string{fixture.Nifi(trust, fixture.OneNode, properties(oidc, "overrideConfigMap: {name: p, data: nifi.properties}")),
			fixture.Object("v1", "ConfigMap", "name: p", "data: {nifi.properties: "+nifiOIDCStrategy+"=NIFI}")}, nil},
		{"properties out of sight", []string{fixture.Nifi(trust, fixture.OneNode, properties(oidc, "overrideConfigMap: {name: p, data: d}"))}, nil},
		{"properties in a missing Secret", []string{fixture.Nifi(trust, fixture.OneNode, properties(oidc, "overrideSecretConfig: {name: p, data: d}"))}, []string{"nothing provides Secret apps/p"}},
		{"a public provider", []string{fixture.Nifi("", fixture.OneNode, properties(oidc, ""))}, nil},
	})
}

func TestCheckNifiRole(t *testing.T) {
	rules := func(resources string) string {
		return "rules: [{apiGroups: [" + operators.NifiGroup + "], resources: [" + resources + "], verbs: [create, update]}]"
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
