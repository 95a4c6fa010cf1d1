package openshift_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

const (
	theirs     = `{"names":["kube.example.org"],"servingCertificate":{"name":"theirs"}}`
	apiServerA = `{"audit":{"profile":"Default"},"servingCerts":{"namedCertificates":[`
)

func TestBadRequestsAreRefused(t *testing.T) {
	t.Parallel()
	for want, input := range map[string]string{
		`metadata.namespace: is "shop", .* from openshift-ingress`: served("shop/apps", "ingress", `"*.apps.`+domain+`"`),
		`is "openshift-ingress", .* from openshift-config`:         served("openshift-ingress/api", "api", "api."+domain),
		`"api-int.demo.example.com" covers api-int`:                served("openshift-config/api", "api", "api."+domain+", api-int."+domain),
		`"\*.demo.example.com" covers api-int`:                     served("openshift-config/api", "api", `"*.`+domain+`"`),
		`does not cover the cluster's \*.apps.demo.example.com`:    served("openshift-ingress/apps", "ingress", `"*.apps.test.example.com"`),
		`does not cover the cluster's api.demo.example.com`:        served("openshift-config/api", "api", "api.test.example.com"),
		`did you mean "ingress"`:                                   strings.Replace(apps, "serves: ingress", "serves: ingres", 1),
		`is the default ingress certificate already`:               apps + strings.ReplaceAll(apps, "ame: apps", "ame: more"),
		`which the ingress operator makes`:                         served("openshift-ingress/router-certs-default", "ingress", `"*.apps.`+domain+`"`),
	} {
		w := clitest.New(t)
		config := w.Write("install-config.yaml", "{apiVersion: v1, baseDomain: example.com, metadata: {name: demo}, credentialsMode: Manual, platform: {ibmcloud: {}}}")
		w.Unchanged(func() {
			w.Run("mint", "-f", w.Write("in.yaml", root+input), "--install-config", config).Exits(2).Says(want)
		})
	}
}

func TestApplySetsOnlyItsOwnListItem(t *testing.T) {
	s := newSite(t)
	s.refused(func() { s.mint(root+api, s.admin).Exits(2).Says("its root is new") })
	s.mint(root + api).Exits(0)
	s.trust()
	s.Run("verify", s.admin).Exits(3).Finds("openshift-config/api", "spec.servingCerts.namedCertificates")
	s.refused(func() { s.Run("apply", s.admin, "--force").Exits(1).Blames("CN=root", "certificate-authority-data") })
	s.trustInKubeconfig()
	s.AsPlanned("apply", s.admin).Exits(0).Warns("cert-manager-root.crt", "certificate-authority-data")
	s.wantSpec(s.spec("apiserver", "cluster"), apiServerA+theirs+`,{"names":["api.demo.example.com"],"servingCertificate":{"name":"api"}}]}}`)
	s.refused(func() { s.Must("apply", s.admin, "--json").UpToDate().NoWarning() })
	s.Must("verify", s.admin)

	// Under a new name it takes the place of its own earlier Secret, which can then be pruned.
	s.mint(root+strings.Replace(api, "secretName: api", "secretName: api-2", 1), s.admin).Exits(0)
	s.Must("retire", "--prune", "--yes", s.admin)
	s.wantSpec(s.spec("apiserver", "cluster"), apiServerA+theirs+`,{"names":["api.demo.example.com"],"servingCertificate":{"name":"api-2"}}]}}`)

	s.mint(root).Exits(0)
	s.Run("retire", "--prune", "--yes", s.admin).Exits(1).Blames("APIServer cluster")
	s.Must("destroy", "--yes", "--forget-cluster", s.Run("status", "--json").Report().KnownClusters[0].ID)
	if files := s.Files(); len(files) > 0 {
		t.Errorf("destroy left %d files", len(files))
	}
}

func TestAnotherCertificateOrClusterIsRefused(t *testing.T) {
	s := newSite(t)
	s.mint(root + apps + served("openshift-config/api", "api", "api."+domain+", kube.example.org")).Exits(0)
	s.trust()
	s.trustInKubeconfig()
	patch := func(patch string) {
		s.kubectl("patch", "ingresscontroller", "default", "-n", "openshift-ingress-operator", "--type=merge", "-p", patch)
	}
	patch(`{"spec": {"defaultCertificate": {"name": "bought"}}, "status": {"domain": "apps.other.example.com"}}`)
	s.refused(func() {
		s.Run("apply", s.admin).Exits(2).Blames("Secret openshift-ingress/bought").Blames("Secret openshift-config/theirs")
		s.Run("apply", s.admin, "--force").Exits(2).Blames("*.apps.other.example.com")
	})
	s.Run("verify", s.admin).Exits(3).Finds("IngressController ", "Secret openshift-ingress/bought")

	patch(`{"status": {"domain": "apps.` + domain + `"}}`)
	s.Must("apply", s.admin, "--force").Names("bought")
	s.consoleWorks()
	s.wantSpec(s.spec("apiserver", "cluster"), apiServerA+`{"names":["api.demo.example.com","kube.example.org"],"servingCertificate":{"name":"api"}}]}}`)
}

func TestARolloverWaitsForTheBundle(t *testing.T) {
	s := newSite(t)
	s.mint(root + apps).Exits(0)
	s.trust()
	s.Must("apply", s.admin)
	s.Must("rotate", "--ca", "cert-manager/root", s.admin).Names("cert-manager-root.crt", "spec.trustedCA")
	s.consoleWorks()
	doSwitch := []string{"rotate", "--ca", "cert-manager/root", "--switch"}
	s.refused(func() {
		s.Run(append(doSwitch, s.admin)...).Exits(1).Blames("edit configmap custom-ca")
		s.Run(append(doSwitch, s.admin, "--assume-delivered", "--force")...).Exits(2).Blames("edit configmap custom-ca")
	})
	// A switch that nobody checked is stopped at the cluster's door.
	s.Must(append(doSwitch, "--assume-delivered")...)
	s.refused(func() { s.Run("apply", s.admin).Exits(2).Blames("edit configmap custom-ca") })
	s.consoleWorks()

	s.trust()
	s.Must("apply", s.admin)
	s.consoleWorks()
	s.Must("retire", "--yes", s.admin)
	s.consoleWorks()
}

func TestARenewedRootMustReachTheBundle(t *testing.T) {
	s := newSite(t)
	s.mint(root + apps).Exits(0)
	s.trust()
	s.Must("apply", s.admin)
	s.Ahead = 8 * 365 * 24 * time.Hour
	s.Run("rotate", s.admin).Exits(3).Names("cert-manager-root.crt", "spec.trustedCA")
	s.consoleWorks()
	s.Run("verify", s.admin).Exits(3).Says("trusts the root .* only until")
	s.trust()
	s.Must("verify", s.admin)
}

func TestAPublicRootNeedsNoBundleOfTheAdmins(t *testing.T) {
	s := newSite(t)
	s.mint(root + apps).Exits(0)
	s.kubectl("create", "configmap", "trusted-ca-bundle", "-n", "openshift-config-managed", "--from-file=ca-bundle.crt="+s.rootFile())
	s.Must("apply", s.admin)

	// A pipeline that may only write the Secret and list pods goes on renewing it.
	s.kubectl("create", "serviceaccount", "renewer", "-n", "openshift-ingress")
	s.kubectl("create", "role", "renewer", "-n", "openshift-ingress", "--verb=get,patch,list", "--resource=secrets,pods")
	s.kubectl("create", "rolebinding", "renewer", "-n", "openshift-ingress", "--role=renewer", "--serviceaccount=openshift-ingress:renewer")
	renewer := "--kubeconfig=" + s.server.KubeconfigFor(t, "openshift-ingress", "renewer")
	s.Must("rotate", "--all", renewer).Says("did not check that the cluster serves and trusts it")
	s.Must("status", s.admin)
}

func TestThePatchServesKubectl(t *testing.T) {
	s := newSite(t)
	s.mint(root + apps).Exits(0)
	s.trust()
	s.kubectl("apply", "-f", filepath.Join(s.Out, "manifests"))
	patches, err := filepath.Glob(filepath.Join(s.Out, "patches", "*"))
	s.Check(err)
	for _, file := range patches {
		s.kubectl("patch", "--type=merge", "-f", file, "--patch-file", file)
	}
	s.consoleWorks()
	s.wantSpec(s.ingressSpec(), `{"defaultCertificate":{"name":"apps"},"endpointPublishingStrategy":{"loadBalancer":{"scope":"Internal"}},"replicas":3}`)
	s.Must("verify", s.admin)
}

func TestVerifyFollowsTheReferencesInTheInput(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	config := func(ingress, api string) string {
		return w.Write("config.yaml", `{apiVersion: operator.openshift.io/v1, kind: IngressController, metadata: {name: default}, spec: {defaultCertificate: {name: `+ingress+`}}}
---
{apiVersion: config.openshift.io/v1, kind: APIServer, metadata: {name: cluster}, spec: {servingCerts: {namedCertificates: [{servingCertificate: {name: `+api+`}}]}}}`)
	}
	input := w.Write("in.yaml", root+apps+api)
	w.Must("mint", "-f", input)
	w.Must("verify", "-f", input, "-f", config("apps", "api"))
	w.Run("verify", "-f", input, "-f", config("aps", "apps")).Exits(3).
		Finds("spec.defaultCertificate.name", "Secret openshift-ingress/aps").Finds("servingCertificate.name", "Secret openshift-config/apps")
}

func TestTheChecksOutliveTheAnnotationWhileTheClusterServesIt(t *testing.T) {
	s := newSite(t)
	s.mint(root + apps).Exits(0)
	s.trust()
	s.Must("apply", s.admin)
	s.Must("rotate", "--ca", "cert-manager/root", s.admin)
	s.mint(root+strings.Replace(apps, "credmint.io/serves: ingress", "note: none", 1), s.admin).Exits(0)
	s.consoleWorks()
	doSwitch := []string{"rotate", "--ca", "cert-manager/root", "--switch", s.admin}
	s.refused(func() { s.Run(doSwitch...).Exits(1).Says("bundle lacks the root .*an earlier one of that name") })

	s.kubectl("patch", "ingresscontroller", "default", "-n", "openshift-ingress-operator", "--type=merge", "-p", `{"spec": {"defaultCertificate": null}}`)
	s.Must(doSwitch...)
	s.Must("verify", s.admin)
}
