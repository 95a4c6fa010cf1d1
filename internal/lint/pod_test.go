package lint

import (
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/fixture"
)

func podWith(spec string) string { return fixture.Object("v1", "Pod", "name: web", "spec: {"+spec+"}") }

func envFrom(name string) string {
	return podWith("containers: [{envFrom: [{secretRef: {name: " + name + "}}]}]")
}

func TestCheckEveryKindOfWorkload(t *testing.T) {
	const spec = "spec: {volumes: [{secret: {secretName: gone}}]}"
	const template = "spec: {template: {" + spec + "}}"
	var cases []checkCase
	for kind, body := range map[string]string{
		"v1 Pod": spec, "apps/v1 Deployment": template, "apps/v1 StatefulSet": template, "apps/v1 DaemonSet": template,
		"apps/v1 ReplicaSet": template, "batch/v1 Job": template, "apps.openshift.io/v1 DeploymentConfig": template,
		"batch/v1 CronJob": "spec: {jobTemplate: {" + template + "}}",
	} {
		apiVersion, kind, _ := strings.Cut(kind, " ")
		cases = append(cases, checkCase{kind, []string{fixture.Object(apiVersion, kind, "name: web", body)}, []string{"nothing provides Secret apps/gone"}})
	}
	runChecks(t, cases)
}

func TestCheckReferences(t *testing.T) {
	const entry = "containers: [{env: [{valueFrom: {secretKeyRef: {name: login, key: token}}}]}]"
	runChecks(t, []checkCase{
		{"typo", []string{fixture.Secret("login", "a"), envFrom("logim")}, []string{`did you mean "login"`}},
		{"other namespace", []string{fixture.Secret("login, namespace: other", "a"), envFrom("login")}, []string{"namespace other has one"}},
		{"env", []string{fixture.Secret("login", "a", "b"), podWith(entry)}, []string{`no entry "token" ... a, b`}},
		{"filled in later", []string{fixture.Secret("login"), podWith(entry)}, nil},
		{"merged into", []string{fixture.Secret("login", "a"), podWith(entry), fixture.Object("external-secrets.io/v1", "ExternalSecret", "name: login", "")}, nil},
		{"items", []string{fixture.Secret("s", "a"), podWith("volumes: [{secret: {secretName: s, items: [{key: a}, {key: b}]}}, {projected: {sources: [{secret: {name: s, items: [{key: c}]}}]}}]")},
			[]string{"volumes[0].secret.items[1].key", "volumes[1].projected.sources[0].secret.items[0].key"}},
		{"once for each Secret", []string{podWith("volumes: [{secret: {secretName: login}}], " + entry)}, []string{"apps/login"}},
		{"optional", []string{podWith(`volumes: [{secret: {secretName: a, optional: true}}, {projected: {sources: [{secret: {name: b, optional: true}}]}}],
			initContainers: [{envFrom: [{secretRef: {name: c, optional: true}}], env: [{valueFrom: {secretKeyRef: {name: d, key: k, optional: true}}}]}]`)}, nil},
		{"malformed", []string{podWith("volumes: none")}, []string{"spec.volumes ... must be a list"}},
	})
}

func TestSecretsThatOthersMake(t *testing.T) {
	var cases []checkCase
	for name, maker := range map[string]string{
		"ca":                  fixture.Object("cert-manager.io/v1", "Certificate", "name: c", "spec: {secretName: ca, isCA: true}"),
		"serving":             fixture.Object("v1", "Service", "name: s, annotations: {service.beta.openshift.io/serving-cert-secret-name: serving}", ""),
		"target":              fixture.Object("external-secrets.io/v1", "ExternalSecret", "name: e", "spec: {target: {name: target}}"),
		"sealed":              fixture.Object("bitnami.com/v1alpha1", "SealedSecret", "name: sealed", ""),
		"roots":               fixture.Object("trust.cert-manager.io/v1alpha1", "Bundle", "name: roots", "spec: {target: {secret: {key: ca.crt}}}"),
		"site":                fixture.Object("networking.k8s.io/v1", "Ingress", "name: i, annotations: {cert-manager.io/cluster-issuer: acme}", "spec: {tls: [{hosts: [a.test], secretName: site}]}"),
		"cloud":               fixture.Object("cloudcredential.openshift.io/v1", "CredentialsRequest", "name: r, namespace: other", "spec: {secretRef: {namespace: apps, name: cloud}}"),
		"bot-dockercfg-x1":    fixture.Object("v1", "ServiceAccount", "name: bot", ""),
		"ring-superuser":      k8ssandra(""),
		"my-ring-superuser":   datacenter("clusterName: My_Ring"),
		"flow-ca-certificate": fixture.Nifi("", fixture.CreateCA),

		"app.db.credentials.postgresql.acid.zalan.do":      fixture.Postgres("", ""),
		"apps.app.db.credentials.postgresql.acid.zalan.do": fixture.Postgres(", namespace: other", ""),
	} {
		cases = append(cases, checkCase{name, []string{maker, envFrom(name)}, nil})
	}
	runChecks(t, append(cases, checkCase{"another database's",
		[]string{fixture.Postgres("2", ""), envFrom("app.db.credentials.postgresql.acid.zalan.do")}, []string{"nothing provides"}}))
}

func TestCheckImages(t *testing.T) {
	const private = "containers: [{image: registry.example.com/web}]"
	login, own := pullSecret("login"), podWith(private+", imagePullSecrets: [{name: login}]")
	account := fixture.Object("v1", "ServiceAccount", "name: default", "imagePullSecrets: [{name: login}]")
	otherLogin := strings.Replace(pullSecret("other"), "registry.example.com", "quay.example.com", 1)
	runChecks(t, []checkCase{
		{"no login anywhere", []string{podWith(private)}, nil},
		{"public image", []string{login, podWith("containers: [{image: nginx}]")}, nil},
		{"not attached", []string{login, podWith(private)}, []string{"containers[0].image ... add default to its annotation credmint.io/service-accounts"}},
		{"the pod's own", []string{login, own}, nil},
		{"the account's", []string{login, account, podWith(private)}, nil},
		{"attached by credmint", []string{pullSecret("login, annotations: {credmint.io/service-accounts: web}"), podWith(private + ", serviceAccountName: web")}, nil},
		{"the pod's list hides the account's", []string{login, otherLogin, account, podWith(private + ", imagePullSecrets: [{name: other}]")}, []string{"add it to spec.imagePullSecrets"}},
		{"in another namespace", []string{pullSecret("login, namespace: other"), account, podWith(private)}, []string{"request the same in namespace apps"}},
		{"missing", []string{pullSecret("spare"), own}, []string{"nothing provides Secret apps/login"}},
		{"sealed", []string{pullSecret("spare"), account, fixture.Object("bitnami.com/v1alpha1", "SealedSecret", "name: login", ""), podWith(private)}, nil},
		{"wrong type", []string{fixture.Secret("login", ".dockerconfigjson"), own}, []string{"kubelet ignores"}},
		{"OpenShift's own", []string{pullSecret("pull-secret, namespace: openshift-config"), podWith(private)}, nil},
	})
}

func TestCheckModes(t *testing.T) {
	mounting := func(container, volume, security string, more ...string) []string {
		return append(more, fixture.Secret("tls", "tls.crt", "tls.key"), podWith("securityContext: {"+security+"}, volumes: [{name: v, secret: {secretName: tls, "+volume+"}}], "+
			"containers: [{name: main, volumeMounts: [{name: v, mountPath: /certs}], "+container+"}]"))
	}
	const server = "image: docker.io/library/postgres:17"
	unreadable, refused := []string{"cannot read Secret apps/tls ... securityContext.fsGroup"}, []string{"Postgres refuses the key /certs/tls.key ... defaultMode: 0640"}
	runChecks(t, []checkCase{
		{"default mode", mounting("", "", "runAsUser: 1000"), nil},
		{"owner only", mounting("", "defaultMode: 0400", "runAsUser: 1000"), unreadable},
		{"one item", mounting("", "items: [{key: tls.key, path: k, mode: 0600}]", "runAsUser: 1000"), []string{"items[0].mode ... mode 0600"}},
		{"fsGroup", mounting("", "defaultMode: 0400", "runAsUser: 1000, fsGroup: 1000"), nil},
		{"root container", mounting("securityContext: {runAsUser: 0}", "defaultMode: 0400", "runAsUser: 1000"), nil},
		{"user unknown", mounting("", "defaultMode: 0400", "", plainNamespace), nil},
		{"group unknown", mounting("", "defaultMode: 0440", "runAsUser: 1000"), nil},
		{"other group", mounting("", "defaultMode: 0440", "runAsUser: 1000, runAsGroup: 1000"), unreadable},
		{"non-root on Kubernetes", mounting("", "defaultMode: 0400", "runAsNonRoot: true", plainNamespace), unreadable},
		{"OpenShift assigns a group", mounting("", "defaultMode: 0400", "runAsUser: 5000", openShiftNamespace), nil},
		{"Postgres, too open", mounting(server, "", ""), refused},
		{"Postgres, told of the key", mounting(server+", command: [sh, -c, 'postgres -c ssl_key_file=/certs/tls.key']", "", ""), refused},
		{"Postgres, told of a copy", mounting(server+", args: [-c, ssl_key_file=/run/tls.key]", "", ""), nil},
		{"Postgres, by a script", mounting(server+", command: [/start.sh]", "", ""), nil},
		{"Postgres, only the certificate", mounting(server, "items: [{key: tls.crt, path: c}]", ""), nil},
		{"Postgres, without the group", mounting(server, "defaultMode: 0640", "", plainNamespace), unreadable},
		{"Postgres, with the group", mounting(server, "defaultMode: 0640", "fsGroup: 999", plainNamespace), nil},
		{"an exporter", mounting("image: quay.io/postgres/postgres-exporter", "", ""), nil},
	})
}

func TestCheckRanges(t *testing.T) {
	as := func(security string) string {
		return podWith("serviceAccountName: web, containers: [{}], securityContext: {" + security + "}")
	}
	annotatedWith := func(annotations string) string {
		return fixture.Object("v1", "Namespace", "name: apps, annotations: {"+annotations+"}", "")
	}
	outside, forbidden := as("runAsUser: 5100"), []string{"runAsUser: is 5100 ... users 5000 to 5099"}
	runChecks(t, []checkCase{
		{"inside", []string{openShiftNamespace, as("runAsUser: 5099, fsGroup: 5000")}, nil},
		{"outside", []string{openShiftNamespace, outside}, forbidden},
		{"not yet assigned", []string{unassignedProject, outside}, nil},
		{"a container's", []string{openShiftNamespace, podWith("securityContext: {runAsUser: 1}, containers: [{securityContext: {runAsUser: 0}}]")},
			[]string{"containers[0].securityContext.runAsUser: is 0"}},
		{"only the first group", []string{openShiftNamespace, as("fsGroup: 5001")}, []string{"only fsGroup 5000"}},
		{"groups of their own", []string{annotatedWith(userRange + ": 5000-5100, " + groupRanges + ": '7000/10,9000/10'"), as("runAsUser: 5100, fsGroup: 7000")}, nil},
		{"malformed", []string{annotatedWith(userRange + ": many"), as("runAsUser: 1, fsGroup: 1")}, []string{"Namespace apps ... START/SIZE"}},
		{"anyuid", []string{openShiftNamespace, outside, roleBinding("ClusterRole", "system:openshift:scc:anyuid", "web")}, nil},
		{"anyuid for another", []string{openShiftNamespace, outside, roleBinding("ClusterRole", "system:openshift:scc:anyuid", "other")}, forbidden},
		{"restricted", []string{openShiftNamespace, outside, roleBinding("ClusterRole", "system:openshift:scc:restricted-v2", "web")}, forbidden},
		{"through a role", []string{openShiftNamespace, outside, roleBinding("Role", "scc", "web"),
			rbac("Role", "scc", "rules: [{apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [nonroot], verbs: [use]}]")}, nil},
		{"named by an SCC", []string{openShiftNamespace, outside,
			fixture.Object("security.openshift.io/v1", "SecurityContextConstraints", "name: own", "users: ['system:serviceaccount:apps:web']")}, nil},
	})
}
