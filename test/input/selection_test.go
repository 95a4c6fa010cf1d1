package input_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func TestEverySkippedRequestIsNamed(t *testing.T) {
	t.Parallel()
	request := func(name string, annotations ...string) string {
		return annotated(clitest.Request("shop/"+name, "is:Viewer"), annotations...)
	}
	w := clitest.New(t)
	w.Must(mint("--platform", "ibmcloud", "-f", w.Write("in.yaml", reader+forPowerVS(request("power"))+
		edited(request("aws"), "IBMCloudProviderSpec", "AWSProviderSpec")+
		request("gone", `release.openshift.io/delete: "true"`)+
		request("preview", "release.openshift.io/feature-set: TechPreviewNoUpgrade")+
		request("old", "release.openshift.io/feature-gate: TechPreviewNoUpgrade")+
		request("spaced", `release.openshift.io/feature-set: "Default, OKD"`)+
		request("both", "release.openshift.io/feature-set: Default", "release.openshift.io/feature-gate: Fast")+
		request("major", `release.openshift.io/major-version: "4"`)+
		clitest.Issuer("shop/acme", "acme: {}")+clitest.Certificate("shop/public", "acme", "dnsNames: [example.org]")+
		"---\napiVersion: template.openshift.io/v1\nkind: Template\nmetadata: {name: app}\nobjects: [{kind: Service}, {kind: Certificate}]\n"+
		"---\napiVersion: networking.internal.knative.dev/v1alpha1\nkind: Certificate\nmetadata: {name: route}\n"), "--json")...).
		Skips("shop.power", "powervs").Names("in.yaml:15").Skips("shop.aws", "AWSProviderSpec").Skips("shop.gone", "deletion").
		Skips("shop.preview", "--feature-set TechPreviewNoUpgrade").Skips("shop.old", "--feature-set TechPreviewNoUpgrade").
		Skips("shop.spaced", `" OKD"`).Skips("shop.both", " both").Skips("shop.major", "major-version").
		Skips("Template default/app", "oc process").Skips("Certificate shop/public").Skips("Certificate default/route", "knative")
	wantSecrets(w, "shop/reader")
}

func TestSelectingNothingIsNoSuccess(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	refused(w, mint("--platform", "powervs", "-f", w.Write("in.yaml", reader), "--json")...).Says("nothing to mint").Skips("shop.reader")
}

func TestFlagsAreRemembered(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	path := w.Write("in.yaml", reader+forPowerVS(annotated(uploader, "release.openshift.io/feature-set: OKD"))+
		strings.NewReplacer(", namespace: shop", "", "  namespace: shop\n", "", "kind: Issuer", "kind: ClusterIssuer", "issuerRef: {", "issuerRef: {kind: ClusterIssuer, ").
			Replace(clitest.CA("shop/root", "")+clitest.Certificate("shop/web", "root", "dnsNames: [web]")))
	w.Must(mint("-f", path, "--platform", "powervs", "--feature-set", "OKD", "-n", "pki", "--cluster-resource-namespace", "pki", "--include-ca-keys", "--create-namespaces")...)
	wantSecrets(w, "shop/uploader", "pki/root", "pki/web")
	w.Unchanged(func() {
		w.Idle("mint", "-f", path).DoesNot("orphan")
		w.Idle("mint", "-f", path, "--resource-group-name", "")
	})
	w.Must("plan", "-f", path, "--create-namespaces=false", "--json").Does("orphan", "shop")
	w.Must("plan", "-f", path, "--feature-set", "Default", "--json").Does("orphan", "shop/uploader")
	refused(w, "mint", "-f", path, "--name", "other").Blames("--name demo")
}

func TestCcoctlCommandsReadOnlyCredentialsRequests(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	path := w.Write("in/all.yaml", reader+strings.ReplaceAll(web, "cert-manager.io/v1", "cert-manager.io/v1alpha2"))
	w.Must("ibmcloud", "create-service-id", "--name", "demo", "--credentials-requests-dir", filepath.Dir(path))
	wantSecrets(w, "shop/reader")
}

func TestFeatureSetCase(t *testing.T) {
	t.Parallel()
	folder := testkit.Shared(t, "cases", "iam-feature-set-filter")
	w := clitest.New(t)
	refused(w, mint("-f", folder, "-f", w.Write("broken.yaml", "a: b\nc: d: e\n"))...).Names("broken.yaml:2")
	refused(w, mint("-f", folder, "--platform", "powervs")...).Says("nothing to mint")
	w.Must(mint("-f", folder, "--json")...).Skips("/preview", "feature-set").Skips("/old-preview", "feature-set").Skips("/gone", "deletion").Skips("/elsewhere", "ProviderSpec")
	wantSecrets(w, "orchard/plain", "orchard/listed")
	w.Must(mint("-f", folder, "--feature-set", "TechPreviewNoUpgrade")...)
	wantSecrets(w, "orchard/plain", "orchard/listed", "orchard/preview", "orchard/old-preview")
}

func TestCurrentCorpus(t *testing.T) {
	t.Parallel()
	folder := testkit.Shared(t, "corpus", "credentials-requests", "current")
	w := clitest.New(t)
	refused(w, mint("-f", folder)...).Blames("--platform")
	w.Must(mint("-f", folder, "--platform", "ibmcloud")...).NoWarning("feature-gate")
	if a := w.IAM.Account(); len(a.ServiceIDs) != 5 || len(a.Policies) != 10 {
		t.Errorf("%d service IDs and %d policies, want 5 and 10", len(a.ServiceIDs), len(a.Policies))
	}
	w.KeysWork()

	w = clitest.New(t)
	w.Must(mint("-f", folder, "--platform", "powervs")...).Warns("release.openshift.io/feature-gate")
	if a := w.IAM.Account(); len(a.ServiceIDs) != 6 {
		t.Errorf("%d service IDs, want 6", len(a.ServiceIDs))
	}
}

func TestOlderCorpus(t *testing.T) {
	t.Parallel()
	folder := testkit.Shared(t, "corpus", "credentials-requests", "older")
	file := func(release string) string {
		paths, _ := filepath.Glob(filepath.Join(folder, "*_release-"+release+"_*"))
		if len(paths) != 1 {
			t.Fatalf("files of %s: %v", release, paths)
		}
		return paths[0]
	}
	w := clitest.New(t)
	refused(w, mint("-f", file("4.9"), "--platform", "ibmcloud")...).Blames("spec.providerSpec.policies: ", "4.10")
	for _, platform := range []string{"ibmcloud", "powervs"} {
		w = clitest.New(t)
		w.Must(mint("-f", file("4.16"), "--platform", platform, "--install-config", w.Write("config.yaml", installConfig))...)
		wantSecrets(w, "openshift-ingress-operator/cloud-credentials")
	}
	for _, release := range []string{"4.12", "4.19"} {
		w = clitest.New(t)
		refused(w, mint("-f", file(release))...).Blames("--feature-set")
		w.Must(mint("-f", file(release), "--feature-set", "TechPreviewNoUpgrade")...)
		wantSecrets(w, "openshift-cluster-api/capi-ibmcloud-manager-bootstrap-credentials")
	}
}
