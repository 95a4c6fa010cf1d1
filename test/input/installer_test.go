package input_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/testkit/clitest"
)

const installConfig = `apiVersion: v1
baseDomain: example.org
metadata: {name: demo}
credentialsMode: Manual
platform:
  ibmcloud: {region: eu-de, resourceGroupName: prod}
`

func namespace(name string) string {
	return "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: " + name + ", labels: {team: web}}\n"
}

// installerFolder is a world whose output folder is as openshift-install create manifests leaves it.
func installerFolder(t *testing.T, config string) *clitest.World {
	w := clitest.New(t)
	w.Write("out/manifests/cluster-config.yaml",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: cluster-config-v1, namespace: kube-system}\ndata:\n  install-config: "+strconv.Quote(config)+"\n")
	w.Write("out/manifests/kube-system-secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: theirs, namespace: kube-system}\n")
	w.Write("out/openshift/99_chrony.yaml", "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\n")
	w.Write("out/.openshift_install_state.json", "{")
	return w
}

func TestMissingNamespaceIsRefused(t *testing.T) {
	t.Parallel()
	// None of these reaches the cluster.
	for path, text := range map[string]string{
		"manifests/other.yaml":       namespace("other"),
		"manifests/deeper/shop.yaml": namespace("shop"),
		"manifests/shop.YAML":        namespace("shop"),
		"manifests/second.yaml":      namespace("other") + namespace("shop"),
	} {
		w := installerFolder(t, installConfig)
		w.Write("out/"+path, text)
		line := mint("-f", w.Write("in.yaml", reader+namespace("shop")+clitest.Request("openshift-machine-api/key", "is:Viewer")))
		refused(w, line...).Blames("in.yaml:2", "namespace shop", "--create-namespaces").NamesNone("namespace openshift-machine-api")
		w.Write("out/manifests/shop.yml", namespace("shop"))
		w.Must(append(line, "--create-namespaces")...).NamesNone("Namespace")
	}
}

func TestOptionalNamespaces(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		namespace, config string
		code              int
	}{
		{"openshift-image-registry", "", 0},
		{"openshift-image-registry", "capabilities: {baselineCapabilitySet: v4.13}", 2},
		{"openshift-image-registry", "capabilities: {baselineCapabilitySet: None, additionalEnabledCapabilities: [ImageRegistry]}", 0},
		{"openshift-machine-api", "capabilities: {baselineCapabilitySet: None}", 0},
		{"openshift-cluster-api", "", 2},
		{"openshift-cluster-api", "featureSet: TechPreviewNoUpgrade", 0},
		{"openshift-typo", "", 2},
	} {
		w := installerFolder(t, installConfig+c.config)
		w.Run(mint("-f", w.Write("in.yaml", clitest.Request(c.namespace+"/key", "is:Viewer")))...).Exits(c.code)
	}
}

func TestManifestsComeBackAfterTheInstall(t *testing.T) {
	t.Parallel()
	w := installerFolder(t, installConfig)
	theirs := w.Files()
	line := mint("-f", w.Write("in.yaml", reader+web+namespace("shop")), "--create-namespaces")
	w.Must(line...).Omits("warning: .*installer")
	ours := w.Files()
	for path, text := range theirs {
		if ours[path] != text {
			t.Errorf("%s was changed", path)
		}
		if strings.HasPrefix(path, "manifests/") {
			delete(ours, path)
		}
	}
	if text := ours["manifests/00-shop-namespace.yaml"]; !strings.Contains(text, "team: web") {
		t.Errorf("the Namespace is %q", text)
	}
	for _, again := range [][]string{line, {"rotate"}} {
		w.Check(os.RemoveAll(filepath.Join(w.Out, "manifests")))
		w.Must(again...)
		if diff := cmp.Diff(ours, w.Files()); diff != "" {
			t.Errorf("after %s:\n%s", again[0], diff)
		}
	}
}

func TestAFolderWhoseSecretsTheInstallerWouldIgnoreIsRefused(t *testing.T) {
	t.Parallel()
	for want, prepare := range map[string]func(*clitest.World){
		"create manifests has not run": func(w *clitest.World) { w.Write("out/install-config.yaml", installConfig) },
		"would discard manifests/": func(w *clitest.World) {
			w.CreateManifests("out", installConfig, "")
			w.Write("out/install-config.yaml", strings.Replace(installConfig, "eu-de", "eu-gb", 1))
		},
		"already consumed the manifests": func(w *clitest.World) { w.Write("out/.openshift_install_state.json", "{}") },
		"reads no folder within that": func(w *clitest.World) {
			w.CreateManifests("out", installConfig, "")
			w.Out = filepath.Join(w.Out, "manifests")
		},
	} {
		w := clitest.New(t)
		prepare(w)
		line := mint("--create-namespaces", "-f", w.Write("in.yaml", reader))
		refused(w, line...).Says(want)
		w.Must(append(line, "--stdout")...)
	}
}

func TestAnUnchangedInstallConfigMayBePutBack(t *testing.T) {
	t.Parallel()
	w := installerFolder(t, installConfig+"publish: External\npullSecret: ''\n")
	w.Write("out/install-config.yaml", "\ufeff"+strings.ReplaceAll(installConfig, "\n", "\r\n")+"pullSecret: '{}'\r\n")
	w.Must("mint", "--create-namespaces", "-f", w.Write("in.yaml", reader)).NoWarning()
}

func TestOwnOutputIsNeverInput(t *testing.T) {
	t.Parallel()
	input := reader + clitest.CA("shop/root", "") + namespace("shop") + namespace("blog") +
		clitest.Certificate("lone/other", "self", "dnsNames: [other]") + clitest.Issuer("lone/self", "selfSigned: {}") +
		clitest.Certificate("shop/web", "root", "dnsNames: [web]", "keystores: {jks: {create: true, passwordSecretRef: {name: store, key: password}}}") + `---
apiVersion: v1
kind: Secret
metadata:
  name: pull
  namespace: shop
  annotations: {credmint.io/registries: registry.example.org, credmint.io/service-accounts: "default,app", credmint.io/namespace-selector: team=web}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app, namespace: shop}
imagePullSecrets: [{name: theirs}]
`
	linked := installerFolder(t, installConfig)
	linked.Check(os.Rename(filepath.Join(linked.Out, "manifests"), filepath.Join(linked.Dir, "real")))
	linked.Out = filepath.Join(linked.Dir, "linked")
	linked.Check(os.Mkdir(linked.Out, 0o755))
	linked.Check(os.Symlink("../real", filepath.Join(linked.Out, "manifests")))
	for name, w := range map[string]*clitest.World{"plain": clitest.New(t), "installer": installerFolder(t, installConfig), "linked": linked} {
		t.Run(name, func(t *testing.T) {
			w.T = t
			w.Write("in.yaml", input)
			login := w.Write("auth", `{"auths":{"registry.example.org":{"auth":"dXNlcjpwYXNzd29yZA=="}}}`)
			line := mint("-f", w.Dir, "--create-namespaces", "--include-ca-keys", "--registry-auth", login)
			w.Must(append(line, "--json")...).Does("create", "blog/default", "lone")
			same := func() {
				t.Helper()
				check := func() { w.Must(append(line, "--json")...).ChangedNothing().DoesNot("orphan") }
				if w == linked {
					check() // Files cannot read a link to a folder.
				} else {
					w.Unchanged(check)
				}
			}
			same()
			w.Check(os.CopyFS(filepath.Join(w.Dir, "copy"), os.DirFS(filepath.Join(w.Out, "manifests"))))
			w.Check(os.CopyFS(filepath.Join(w.Dir, "backup"), os.DirFS(w.StateDir())))
			same()
			w.Write("stream.yaml", w.Must(append(line, "--stdout")...).Stdout)
			same()
		})
	}
}

func TestDotIsBothInputAndOutput(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Out = w.Dir
	w.Write("in.yaml", reader+web)
	line := mint("-f", ".", "--output-dir", ".", "--create-namespaces")
	w.Start(clitest.DiskFault{}, line...).Wait().Exits(0)
	wantSecrets(w, "shop/reader", "shop/web")
	w.Unchanged(func() { w.Start(clitest.DiskFault{}, line...).Wait().Exits(0).Says("Nothing to do") })
}
