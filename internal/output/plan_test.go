package output_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/enginetest"
)

const (
	webFile = "manifests/shop-web-secret.yaml"
	caFile  = "ca/shop-root.crt"
)

var input = clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")

func read(t *testing.T, dir string, saved *install.Inventory) *output.Contents {
	t.Helper()
	contents, err := output.NewFolder(disk.Disk{}, dir, "..", "state", saved).Read(t.Context())
	enginetest.Must(t, err)
	return contents
}

func write(t *testing.T, contents *output.Contents, next *install.Inventory, scope output.Scope, want ...string) {
	t.Helper()
	plan, err := output.NewPlan(contents, next.Preview(install.NoRecord), scope)
	enginetest.Must(t, err)
	enginetest.Same(t, "changes", enginetest.Apply(t, enginetest.Journal(t, next), plan.Step()), want)
}

// written returns a folder that holds a new install's files.
func written(t *testing.T) (dir string, inv *install.Inventory) {
	t.Helper()
	dir, inv = t.TempDir(), enginetest.Minted(t, input)
	write(t, read(t, dir, inv), inv, output.AllFiles, "create "+caFile, "create "+webFile)
	return dir, inv
}

func TestOnlyWhatDiffersIsWritten(t *testing.T) {
	t.Parallel()
	dir, inv := written(t)
	write(t, read(t, dir, inv), inv, output.AllFiles)
	renewed := enginetest.Issued(t, inv, pki.Intent{Renew: change.Selection{All: true}})
	write(t, read(t, dir, inv), renewed, output.AllFiles, "update "+webFile)

	text, err := os.ReadFile(filepath.Join(dir, webFile))
	enginetest.Must(t, err)
	enginetest.Must(t, os.WriteFile(filepath.Join(dir, webFile), append(text, "immutable: true\n"...), 0o600))
	findings, err := output.NewFolder(disk.Disk{}, dir, "..", "state", renewed).Verify(t.Context())
	if err != nil || len(findings) != 1 || findings[0].Hint != "credmint rotate" {
		t.Errorf("%+v: %v", findings, err)
	}
	write(t, read(t, dir, renewed), renewed, output.AllFiles, "update "+webFile)
}

func TestAStreamTakesThePlaceOfManifests(t *testing.T) {
	t.Parallel()
	dir, inv := t.TempDir(), enginetest.Minted(t, input)
	write(t, read(t, dir, inv), inv, output.AllButManifests, "create "+caFile)
	rolled := enginetest.Issued(t, inv, pki.Intent{Operation: pki.Roll{CA: enginetest.ID("root")}})
	write(t, read(t, dir, inv), rolled, output.ExistingOrChanged, "update "+caFile)
	var stream strings.Builder
	enginetest.Must(t, output.NewFolder(disk.Disk{}, "out", "..", "state", inv).Stream(&stream, inv))
	enginetest.Same(t, "Secrets in the stream", strings.Count(stream.String(), "---\napiVersion: v1\nkind: Secret\n"), 1)
	enginetest.Same(t, "manifests/ exists", disk.Exists(filepath.Join(dir, "manifests")), false)
}

func TestCheckNoticesALostOrStaleState(t *testing.T) {
	t.Parallel()
	dir, inv := written(t)
	write(t, read(t, dir, inv), enginetest.Issued(t, inv, pki.Intent{Renew: change.Selection{All: true}}), output.AllFiles, "update "+webFile)
	fresh := enginetest.Empty()
	for want, err := range map[string]error{
		"this state is stale":                       read(t, dir, inv).Check(&inv.Snapshot, false),
		"shows that CA shop/root was made before":   read(t, dir, fresh).Check(&enginetest.Requested(t, fresh, input).Snapshot, true),
		"and the manifests in " + dir + " are from": read(t, dir, fresh).CheckBelongsTo(fresh.Install),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRemovalSparesOthersFiles(t *testing.T) {
	t.Parallel()
	dir, inv := written(t)
	without := inv.Preview(install.NoRecord)
	delete(without.Records, enginetest.ID("web"))
	enginetest.Same(t, "removal", enginetest.Work(read(t, dir, inv).Removal(without).Changes), []string{"delete " + webFile})

	enginetest.Must(t, os.WriteFile(filepath.Join(dir, webFile), []byte("metadata: {annotations: {credmint.io/install-id: other}}"), 0o600))
	contents := read(t, dir, inv)
	enginetest.Same(t, "removal of another install's file", enginetest.Work(contents.Removal(without).Changes), nil)
	destruction, _ := contents.Destruction(inv.Install.ID, true)
	enginetest.Apply(t, enginetest.Journal(t, inv), destruction)
	enginetest.Same(t, "what is left", []bool{disk.Exists(filepath.Join(dir, webFile)), disk.Exists(filepath.Join(dir, "ca"))}, []bool{true, false})
}
