package cluster_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

const roots = `---
apiVersion: trust.cert-manager.io/v1alpha1
kind: Bundle
metadata: {name: roots}
spec:
  sources: [{secret: {name: root, key: tls.crt}}]
  target:
    configMap: {key: ca.pem}
    additionalFormats: {jks: {key: trust.jks}}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
`

func (s *site) mintBundle(flags ...string) clitest.Result {
	return s.mint(root+roots, append(flags, "--cluster-resource-namespace", s.ns)...)
}

func (s *site) bundledRoots() int {
	return len(s.Certificates([]byte(s.kubectl("", "get", "configmap", "roots", `-o=jsonpath={.data.ca\.pem}`))))
}

func TestABundleCountsInTheProofOfEachStep(t *testing.T) {
	s, _ := newPair(t)
	s.mintBundle(s.admin)
	reader := app{kind: "Deployment", name: "proxy", container: "env: [{name: ROOTS, valueFrom: {configMapKeyRef: {name: roots, key: ca.pem}}}]"}
	old := s.start(1, reader)
	switchCA := []string{"rotate", "--ca", s.ns + "/root", "--switch", s.admin}
	s.Must("rotate", "--ca", s.ns+"/root", "--json").Has(assess.LastSeenBehind, "ConfigMap "+s.ns+"/roots", "credmint apply")
	s.Run(switchCA...).Exits(1).Blames("ConfigMap "+s.ns+"/roots", "credmint apply").NamesNone("--restart")
	s.apply().Exits(0)
	s.equal("roots", 2, s.bundledRoots())
	s.Run(switchCA...).Exits(1).Blames("ConfigMap "+s.ns+"/roots", "proxy-", "credmint apply --restart")
	s.apply("--restart").Exits(0)
	s.awaitPods("proxy", 1, old)
	s.AsPlanned(switchCA...).Exits(0)
	s.AsPlanned("retire", "--yes", s.admin).Exits(0)
	s.equal("roots", 1, s.bundledRoots())
	s.apply("--json").UpToDate()
	s.mint(root)
	s.Run("retire", "--prune", "--yes", s.admin).Exits(1).Blames("ConfigMap "+s.ns+"/roots", "Deployment "+s.ns+"/proxy")
}

const ownedByManager = `ownerReferences: [{apiVersion: example.com/v1, kind: KIND, name: a, uid: "1", controller: true}]`

func TestATargetThatTrustManagerFillsIsOnlyChecked(t *testing.T) {
	s := newSite(t)
	s.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: roots, " + strings.Replace(ownedByManager, "KIND", "Bundle", 1) + "}, data: {ca.pem: x}}")
	s.mintBundle(s.admin, "--json").InCluster("skip", "ConfigMap", s.ns+"/roots", "trust-manager")
	s.Run("verify", s.admin, "--json").Exits(3).Has(assess.Undelivered).Finds("ConfigMap "+s.ns+"/roots", "trust-manager")
	s.apply("--force").Exits(0)
	s.equal("roots", 1, s.bundledRoots())
	s.equal("owners", 0, len(s.list("ConfigMap")["ConfigMap/roots"].GetOwnerReferences()))
}

func TestForceTakesRBACManagersObjectsOverWhole(t *testing.T) {
	s := newSite(t)
	metadata := "labels: {rbac-manager: reactiveops}, " + strings.Replace(ownedByManager, "KIND", "RBACDefinition", 1)
	s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: ci, "+metadata+"}}",
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: team-ci-view, `+metadata+`},
  roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: ci, namespace: shop}]}`)
	s.mint(`{apiVersion: rbacmanager.reactiveops.io/v1beta1, kind: RBACDefinition, metadata: {name: team}, rbacBindings: [
  {name: ci, subjects: [{kind: ServiceAccount, name: ci, namespace: shop}], roleBindings: [{clusterRole: view, namespace: shop}]}]}`, "--rbac")
	s.untouched(func() { s.apply().Exits(2) })
	s.AsPlanned("apply", s.admin, "--force").Exits(0)
	objects := s.list("RoleBinding", "ServiceAccount")
	s.equal("objects", 2, len(objects))
	for name, object := range objects {
		if len(object.GetOwnerReferences())+len(object.GetLabels()) > 0 {
			t.Errorf("%s would still go with rbac-manager", name)
		}
	}
	s.untouched(func() { s.apply("--json").UpToDate() })
}

func TestApplyFillsAnEmptySecretThatTheInputDeclares(t *testing.T) {
	const head = `{apiVersion: v1, kind: Secret, metadata: {name: web, namespace: shop, labels: {reload: ""}, annotations: {team: a}}`
	eachSite(t, map[string]string{
		"no type": head + "}", "Opaque": head + ", type: Opaque}", "TLS": head + `, type: kubernetes.io/tls, data: {tls.crt: "", tls.key: ""}}`,
	}, func(s *site, stub string) {
		s.create(stub)
		s.mint(root + web)
		s.apply().Exits(2)
		s.mint(root + web + "---\n" + stub)
		written := s.Secrets()[s.ns+"/web"]
		if _, labelled := written.Labels["reload"]; !labelled || written.Annotations["team"] != "a" {
			s.t.Errorf("the manifest has the labels %v", written.Labels)
		}
		s.apply().Exits(0)
		s.equal("entries", written.Data, s.live("web").Data)
		s.Must("rotate", "--all", s.admin)
		s.Must("verify", s.admin)
	})
}

func TestSealingLetsTheControllerTakeOverTheInstallersSecret(t *testing.T) {
	s := newSite(t)
	s.mint(root + web)
	s.kubectl("", "create", "-f", filepath.Join(s.Out, "manifests"))
	if out, err := s.openssl("req -x509 -newkey rsa:2048 -nodes -keyout sealing.key -out sealing.crt -subj /CN=controller"); err != nil {
		t.Fatal(out)
	}
	s.Must("rotate", "--seal-cert", filepath.Join(s.Dir, "sealing.crt")).Says("takes over a Secret .* credmint apply")
	s.apply().Exits(0)
	s.equal("annotation", "true", s.live("web").Annotations["sealedsecrets.bitnami.com/managed"])
}

func TestVerifyDoesNotCountOnCertManager(t *testing.T) {
	s := newSite(t)
	input := root + clitest.Issuer("shop/acme", "acme: {}") + clitest.Certificate("shop/public", "acme", "dnsNames: [example.com]") + `---
{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop}, spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: public}}]}]}}`
	s.mint(input, s.admin)
	verify := []string{"verify", "-f", filepath.Join(s.Dir, "input.yaml")}
	s.Must(verify...)
	s.Run(append(verify, s.admin)...).Exits(3).Finds("Pod "+s.ns+"/a", "Secret "+s.ns+"/public")
	s.create("{apiVersion: v1, kind: Secret, metadata: {name: public}}")
	s.Must(append(verify, s.admin)...)
}
