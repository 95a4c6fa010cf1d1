package input_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

var certificates = clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")

type folder struct {
	t   *testing.T
	dir string
}

func (f folder) write(name, text string) string {
	path := filepath.Join(f.dir, name)
	enginetest.Must(f.t, os.MkdirAll(filepath.Dir(path), 0o700))
	enginetest.Must(f.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (f folder) read(from *install.Inventory, sources input.Sources) (reading *input.Reading, inv *install.Inventory, err error) {
	f.t.Helper()
	enginetest.Unchanged(f.t, from, func() {
		out := output.NewFolder(disk.Disk{}, f.dir, "..", "state", from)
		own := input.OwnFiles{OutputDir: f.dir, StateDir: filepath.Join(f.dir, "state"), ManifestFolders: out.ManifestFolders(), Owns: out.Owns}
		reading, inv, err = input.Read(f.t.Context(), sources, from, own)
	})
	return reading, inv, err
}

func TestAFlagBeatsTheInstallConfigWhichBeatsTheState(t *testing.T) {
	t.Parallel()
	f, from := folder{t, t.TempDir()}, enginetest.Empty()
	from.Install.Settings = install.Settings{ResourceGroup: "saved", ResourceGroupID: "rg-1", ScopedGroup: "saved", Namespace: "saved", RBAC: true}
	config := f.write("config.yaml", "apiVersion: v1\nmetadata: {name: demo}\nplatform: {ibmcloud: {resourceGroupName: config}}\n")
	paths := []string{f.write("input.yaml", certificates)}
	for want, sources := range map[string]input.Sources{
		"saved":  {Paths: paths},
		"config": {Paths: paths, InstallConfig: config},
		"flag":   {Paths: paths, InstallConfig: config, Choices: input.Choices{ResourceGroup: "flag"}},
	} {
		_, inv, err := f.read(from, sources)
		enginetest.Must(t, err)
		s := inv.Install.Settings
		enginetest.Same(t, "the group, the scope of the grants and the namespace", []string{s.ResourceGroup, s.ResourceGroupID, s.Namespace}, []string{want, "rg-1", "saved"})
	}
}

func TestEveryBadSettingIsReportedInOneRun(t *testing.T) {
	t.Parallel()
	_, _, err := folder{t, t.TempDir()}.read(enginetest.Empty(), input.Sources{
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
	f, inv := folder{t, t.TempDir()}, enginetest.Minted(t, certificates)
	var manifest strings.Builder
	enginetest.Must(t, output.NewFolder(disk.Disk{}, "out", "..", "state", inv).Stream(&manifest, inv))
	f.write("input.yaml", certificates)
	f.write("manifests/shop-web-secret.yaml", "edited, and no longer: a: manifest")
	f.write("elsewhere/copy.yaml", manifest.String())
	f.write("state/install.json", "{")
	reading, _, err := f.read(inv, input.Sources{Paths: []string{f.dir}})
	enginetest.Must(t, err)
	enginetest.Must(t, reading.Problems.Err())
	enginetest.Same(t, "objects", reading.Count(), strings.Count(certificates, "---"))
}

func TestNamespacesMatterOnlyInAnInstallersFolder(t *testing.T) {
	t.Parallel()
	f, inv := folder{t, t.TempDir()}, enginetest.Empty()
	reading, _, err := f.read(inv, input.Sources{Paths: []string{"-"}, Stdin: strings.NewReader(certificates)})
	enginetest.Must(t, err)
	if defined, builtIn := reading.ProvidedNamespaces(install.Settings{}); defined != nil || builtIn != nil {
		t.Errorf("got %v and %v", defined, builtIn)
	}
	const namespace = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: %}\n"
	f.write("manifests/cluster-config.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: cluster-config-v1}\n")
	f.write("manifests/two.yaml", strings.ReplaceAll(namespace, "%", "first")+strings.ReplaceAll(namespace, "%", "second"))
	defined, builtIn := reading.ProvidedNamespaces(install.Settings{})
	enginetest.Same(t, "defined", defined, map[string]bool{"first": true})
	enginetest.Same(t, "openshift-config is built in", builtIn["openshift-config"], true)
}
