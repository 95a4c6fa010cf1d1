package output_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/clitest"
	"github.com/credmint/credmint/internal/disk"
	et "github.com/credmint/credmint/internal/enginetest"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/pki"
)

const (
	webFile = "manifests/shop-web-secret.yaml"
	caFile  = "ca/shop-root.crt"
)

var input = clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")

func read(t *testing.T, dir string, saved *inventory.Inventory, comparison output.Comparison) *output.Contents {
	t.Helper()
	contents, err := output.NewFolder(disk.Disk{}, dir, "state", saved).Read(t.Context(), comparison)
	et.Must(t, err)
	return contents
}

func write(t *testing.T, contents *output.Contents, next *inventory.Inventory, scope output.Scope, want ...string) {
	t.Helper()
	plan, err := output.NewPlan(contents, next, scope)
	et.Must(t, err)
	et.Same(t, "changes", et.Work(plan.Changes()), want)
	journal := et.Journal(t, next)
	et.Must(t, plan.Write(t.Context(), journal))
	et.Same(t, "what was done", et.Work(plan.Changes().WithOutcomes(journal.Outcomes())), want)
}

// written returns a folder that holds a new install's files.
func written(t *testing.T) (dir string, inv *inventory.Inventory) {
	t.Helper()
	dir, inv = t.TempDir(), et.Minted(t, input)
	write(t, read(t, dir, inv, output.ByContent), inv, output.AllFiles, "create "+caFile, "create "+webFile)
	return dir, inv
}

func TestOnlyWhatDiffersIsWritten(t *testing.T) {
	t.Parallel()
	dir, inv := written(t)
	write(t, read(t, dir, inv, output.ByContent), inv, output.AllFiles)
	renewed := et.Issued(t, inv, pki.Intent{Renew: change.Selection{All: true}})
	write(t, read(t, dir, inv, output.ByGeneration), renewed, output.AllFiles, "update "+webFile)

	text, err := os.ReadFile(filepath.Join(dir, webFile))
	et.Must(t, err)
	et.Must(t, os.WriteFile(filepath.Join(dir, webFile), append(text, "immutable: true\n"...), 0o600))
	findings, _, err := output.NewFolder(disk.Disk{}, dir, "state", renewed).Verify(t.Context())
	if err != nil || len(findings) != 1 || findings[0].Hint != "credmint rotate" {
		t.Errorf("%+v: %v", findings, err)
	}
	write(t, read(t, dir, renewed, output.ByGeneration), renewed, output.AllFiles)
	write(t, read(t, dir, renewed, output.ByContent), renewed, output.AllFiles, "update "+webFile)
}

func TestAStreamTakesThePlaceOfManifests(t *testing.T) {
	t.Parallel()
	dir, inv := t.TempDir(), et.Minted(t, input)
	write(t, read(t, dir, inv, output.ByContent), inv, output.AllButManifests, "create "+caFile)
	rolled := et.Issued(t, inv, pki.Intent{Roll: new(et.Ref("root"))})
	write(t, read(t, dir, inv, output.ByContent), rolled, output.ExistingOrChanged, "update "+caFile)
	var stream strings.Builder
	et.Must(t, output.Stream(&stream, inv))
	et.Same(t, "Secrets in the stream", strings.Count(stream.String(), "---\napiVersion: v1\nkind: Secret\n"), 1)
	et.Same(t, "manifests/ exists", disk.Exists(filepath.Join(dir, "manifests")), false)
}

func TestCheckNoticesALostOrStaleState(t *testing.T) {
	t.Parallel()
	dir, inv := written(t)
	write(t, read(t, dir, inv, output.ByContent), et.Issued(t, inv, pki.Intent{Renew: change.Selection{All: true}}), output.AllFiles, "update "+webFile)
	fresh := et.Empty()
	for want, err := range map[string]error{
		"this state is stale":                       read(t, dir, inv, output.ByContent).Check(inv, false),
		"shows that CA shop/root was made before":   read(t, dir, fresh, output.ByContent).Check(et.Requested(t, fresh, input), true),
		"and the manifests in " + dir + " are from": read(t, dir, fresh, output.ByContent).CheckBelongsTo(fresh.Install),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRemovalSparesOthersFiles(t *testing.T) {
	t.Parallel()
	dir, inv := written(t)
	without := inv.Clone()
	delete(without.Records, et.Ref("web"))
	et.Same(t, "removal", et.Work(output.NewRemoval(read(t, dir, inv, output.ByContent), without).Changes()), []string{"delete " + webFile})

	et.Must(t, os.WriteFile(filepath.Join(dir, webFile), []byte("metadata: {annotations: {credmint.io/install-id: other}}"), 0o600))
	contents := read(t, dir, inv, output.ByContent)
	et.Same(t, "removal of another install's file", et.Work(output.NewRemoval(contents, without).Changes()), nil)
	et.Must(t, output.NewDestruction(contents, inv.Install.ID, true).Remove(et.Journal(t, inv)))
	et.Must(t, contents.Tidy())
	et.Same(t, "what is left", []bool{disk.Exists(filepath.Join(dir, webFile)), disk.Exists(filepath.Join(dir, "ca"))}, []bool{true, false})
}
