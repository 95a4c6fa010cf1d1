package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestPruneRefusesWhatIsInUse(t *testing.T) {
	eachSite(t, map[string]string{
		"Deployment": workload("Deployment", "user", mounts("db"), ""),
		"CronJob": `{apiVersion: batch/v1, kind: CronJob, metadata: {name: user}, spec: {schedule: "@daily",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a, ` + reads("uploader") + `}]}}}}}}`,
		"Job": `{apiVersion: batch/v1, kind: Job, metadata: {name: user},
  spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a, ` + reads("uploader") + `}]}}}}`,
		"Pod":     `{apiVersion: v1, kind: Pod, metadata: {name: user}, spec: {containers: [{name: a, image: a, ` + reads("uploader") + `}]}}`,
		"Ingress": `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: user}, spec: {tls: [{secretName: db}], rules: [{host: a.example.com}]}}`,
	}, func(s *site, user string) {
		s.mint(uploader+root+web+db, s.admin)
		s.kubectl("---\n"+user, "create", "-f", "-")
		s.mint(root + web)
		s.untouched(func() { s.Run("retire", "--prune", "--yes", s.admin).Exits(1).Names("/user", "--force") })
		s.Must("retire", "--prune", "--yes", "--force", s.admin).Warns("/user")
		s.equal("Secrets", []string{"Secret/web"}, names(s.list("Secret")))
	})
}

func TestPruneRefusesWhatOpenShiftIsConfiguredWith(t *testing.T) {
	s, _ := newPairIn(t, "openshift-ingress")
	for _, kind := range [][3]string{
		{"IngressController", "operator.openshift.io", "Namespaced"}, {"APIServer", "config.openshift.io", "Cluster"},
		{"CredentialsRequest", "cloudcredential.openshift.io", "Namespaced"},
	} {
		plural := strings.ToLower(kind[0]) + "s"
		s.kubectl(fmt.Sprintf(`---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s}, spec: {group: %[2]s, scope: %s, names: {kind: %s, plural: %[1]s},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
			plural, kind[1], kind[2], kind[0]), "create", "-f", "-")
	}
	s.kubectl("", "wait", "--for=condition=Established", "crd", "--all")
	for _, namespace := range []string{"openshift-config", "openshift-ingress-operator", "openshift-cloud-credential-operator"} {
		s.kubectl("", "create", "namespace", namespace)
	}
	api := clitest.CA("openshift-config/root", "") + clitest.Certificate("openshift-config/api", "root", "dnsNames: [api.example.com]")
	s.mint(uploader+root+web+db+api, s.admin)
	s.server.Kubectl(t, s.local(uploader)+`---
{apiVersion: operator.openshift.io/v1, kind: IngressController, metadata: {name: default, namespace: openshift-ingress-operator}, spec: {defaultCertificate: {name: web}}}
---
{apiVersion: config.openshift.io/v1, kind: APIServer, metadata: {name: cluster}, spec: {servingCerts: {namedCertificates: [{servingCertificate: {name: api}}]}}}`,
		"create", "-f", "-")
	s.mint(root + db)
	s.untouched(func() {
		s.Run("retire", "--prune", "--yes", s.admin).Exits(1).Blames("/web ", "IngressController").Blames("/api ", "APIServer cluster").Blames("/uploader ", "CredentialsRequest")
	})
}

func TestPruneWaitsForARenamedSecretsSuccessor(t *testing.T) {
	eachSite(t, map[string][2]string{
		"an API key": {"name: uploader}", "name: renamed}"}, "a certificate": {"secretName: web", "secretName: renamed"},
	}, func(s *site, edit [2]string) {
		input := uploader + root + web
		s.mint(input, s.admin)
		s.mint(strings.Replace(input, edit[0], edit[1], 1))
		s.untouched(func() { s.Run("retire", "--prune", "--yes", s.admin).Exits(1).Names("/renamed", "credmint apply") })
		s.apply().Exits(0)
		s.Must("retire", "--prune", "--yes", s.admin)
		s.equal("Secrets", 2, len(s.list("Secret")))
		s.delivered()
	})
}

func TestPruneSparesAKeyInUseWhoseSecretHasLostItsAnnotations(t *testing.T) {
	s := newSite(t)
	s.mint(uploader+volumes, s.admin)
	s.create(workload("Deployment", "user", "", reads("uploader")))
	s.patch("Secret", "uploader", "{metadata: {annotations: null}}")
	s.mint(volumes)
	s.untouched(func() {
		s.Run("retire", "--prune", "--yes", s.admin).Exits(1).Blames("/uploader ", "Deployment "+s.ns+"/user")
	})
}
