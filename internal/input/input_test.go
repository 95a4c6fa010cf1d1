package input_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/clitest"
	"github.com/credmint/credmint/internal/disk"
	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/pkg/state"
)

var certificates = clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")

type folder struct {
	t   *testing.T
	dir string
}

func (f folder) write(name, text string) string {
	path := filepath.Join(f.dir, name)
	et.Must(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	et.Must(f.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (f folder) output(inv *inventory.Inventory) *output.Folder {
	return output.NewFolder(disk.Disk{}, f.dir, "state", inv)
}

func (f folder) read(from *inventory.Inventory, sources input.Sources) (reading *input.Reading, inv *inventory.Inventory, err error) {
	f.t.Helper()
	et.Unchanged(f.t, from, func() {
		reading, inv, err = input.Read(f.t.Context(), sources, from, input.OwnFiles{Output: f.output(from), StateDir: filepath.Join(f.dir, "state")})
	})
	return reading, inv, err
}

func TestAFlagBeatsTheInstallConfigWhichBeatsTheState(t *testing.T) {
	t.Parallel()
	f, from := folder{t, t.TempDir()}, et.Empty()
	from.Install.Settings = state.Settings{ResourceGroup: "saved", ResourceGroupID: "rg-1", ScopedGroup: "saved", Namespace: "saved", RBAC: true}
	config := f.write("config.yaml", "apiVersion: v1\nmetadata: {name: demo}\nplatform: {ibmcloud: {resourceGroupName: config}}\n")
	paths := []string{f.write("input.yaml", certificates)}
	for want, sources := range map[string]input.Sources{
		"saved":  {Paths: paths},
		"config": {Paths: paths, InstallConfig: config},
		"flag":   {Paths: paths, InstallConfig: config, Choices: input.Choices{ResourceGroup: "flag"}},
	} {
		_, inv, err := f.read(from, sources)
		et.Must(t, err)
		s := inv.Install.Settings
		et.Same(t, "the group, the scope of the grants and the namespace", []string{s.ResourceGroup, s.ResourceGroupID, s.Namespace}, []string{want, "rg-1", "saved"})
	}
}

func TestEveryBadSettingIsReportedInOneRun(t *testing.T) {
	t.Parallel()
	_, _, err := folder{t, t.TempDir()}.read(et.Empty(), input.Sources{
		Paths: []string{"-"}, RegistryAuth: "missing.json", Choices: input.Choices{Name: "other", Platform: "ibmclod", Namespace: "Shop"},
	})
	for _, want := range []string{"Stdin is nil", "missing.json", `belongs to install "demo"`, "--platform", "--namespace"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("no %q in: %v", want, err)
		}
	}
}

func TestTheInstallsOwnFilesAreNotInput(t *testing.T) {
	t.Parallel()
	f, inv := folder{t, t.TempDir()}, et.Minted(t, certificates)
	var manifest strings.Builder
	et.Must(t, output.Stream(&manifest, inv))
	f.write("input.yaml", certificates)
	f.write("manifests/shop-web-secret.yaml", "edited, and no longer: a: manifest")
	f.write("elsewhere/copy.yaml", manifest.String())
	f.write("state/install.json", "{")
	reading, _, err := f.read(inv, input.Sources{Paths: []string{f.dir}})
	et.Must(t, err)
	et.Must(t, reading.Problems.Err())
	et.Same(t, "objects", reading.Count(), strings.Count(certificates, "---"))
}

func TestNamespacesMatterOnlyInAnInstallersFolder(t *testing.T) {
	t.Parallel()
	f, inv := folder{t, t.TempDir()}, et.Empty()
	reading, _, err := f.read(inv, input.Sources{Paths: []string{"-"}, Stdin: strings.NewReader(certificates)})
	et.Must(t, err)
	if provided := reading.ProvidedNamespaces(f.output(inv), state.Settings{}); provided != nil {
		t.Errorf("got %v", provided)
	}
	const namespace = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: %}\n"
	f.write("manifests/cluster-config.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: cluster-config-v1}\n")
	f.write("manifests/two.yaml", strings.ReplaceAll(namespace, "%", "first")+strings.ReplaceAll(namespace, "%", "second"))
	provided := reading.ProvidedNamespaces(f.output(inv), state.Settings{})
	et.Same(t, "defined", provided.Defined, map[string]bool{"first": true})
	et.Same(t, "openshift-config is built in", provided.BuiltIn["openshift-config"], true)
}

func TestConsumersAreCheckedBeforeTheFirstMint(t *testing.T) {
	t.Parallel()
	const pod = "---\napiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: shop}\nspec: {containers: [{name: a, env: [{name: A, valueFrom: {secretKeyRef: {name: web, key: %}}}]}]}\n"
	for entry, want := range map[string]int{"tls.crt": 0, "keystore.jks": 1} {
		sources := input.Sources{Paths: []string{"-"}, Stdin: strings.NewReader(certificates + strings.ReplaceAll(pod, "%", entry))}
		reading, inv, err := folder{t, t.TempDir()}.read(et.Empty(), sources)
		et.Must(t, err)
		et.Same(t, "findings for "+entry, len(reading.CheckConsumers(inv, false, nil)), want)
		et.Same(t, "unminted requests", len(reading.Unminted(inv)), 2)
	}
}
