package manual_test

import (
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/credmint/credmint/internal/testkit"
)

const module = "github.com/credmint/credmint/"

// imports maps each of our packages in the binary to what it imports.
func imports(t *testing.T) map[string][]string {
	t.Helper()
	cmd := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./cmd/credmint")
	cmd.Dir = testkit.Root(t)
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	graph := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		if pkg, ours := strings.CutPrefix(fields[0], module); ours {
			graph[pkg] = fields[1:]
		}
	}
	return graph
}

func TestTheLayersHold(t *testing.T) {
	onlyImporter := map[string]string{
		"github.com/IBM/": "pkg/ibmcloud", "k8s.io/client-go/": "internal/delivery/kube", "filippo.io/age": "internal/install/store", "github.com/hashicorp/": "internal/pki/vault",
		"github.com/mholt/": "internal/pki/acme", "github.com/miekg/": "internal/pki/acme",
		"github.com/minio/": "internal/install/store/s3", "github.com/google/renameio": "internal/disk", "github.com/spf13/": "internal/cli", module + "pkg/mint": "internal/cli",
	}
	for pkg, all := range imports(t) {
		for _, imported := range all {
			for prefix, allowed := range onlyImporter {
				namesConfig := pkg == "pkg/cluster" && imported == "k8s.io/client-go/rest"
				if strings.HasPrefix(imported, prefix) && !namesConfig && pkg != allowed && path.Dir(pkg) != allowed {
					t.Errorf("%s imports %s, which only %s may", pkg, imported, allowed)
				}
			}
			if leaf := slices.Contains([]string{"pkg/manifests", "pkg/ibmcloud", "pkg/ibmcloud/sandbox", "pkg/tls"}, pkg); leaf && strings.HasPrefix(imported, module+"pkg/") {
				t.Errorf("%s imports %s", pkg, imported)
			}
			if pkg == "internal/input/requests" && slices.Contains([]string{"crypto/rand", "math/rand", "math/rand/v2", "os"}, imported) {
				t.Errorf("%s imports %s, and must be a pure function of its input", pkg, imported)
			}
			if pkg == "internal/input" && slices.Contains([]string{"internal/lint", "internal/output", "internal/reconcile"}, strings.TrimPrefix(imported, module)) {
				t.Errorf("%s imports %s, which comes after it", pkg, imported)
			}
			if pure := slices.Contains([]string{"pkg/tls", "internal/pki", "internal/reconcile", "internal/install", "internal/assess", "internal/known"}, pkg); pure && (imported == "os" || imported == "net/http") {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
	}
}

var (
	arrow     = regexp.MustCompile(`(?m)^ +(\w+) --> (.+)$`)
	helperRow = regexp.MustCompile("(?m)^\\| `internal/(?:\\w+/)*(\\w+)` \\|")
)

// The diagram has an arrow for each import that no chain of other arrows implies. It leaves out the helpers that are listed after it.
func TestTheDiagramMatchesTheImports(t *testing.T) {
	page := pages(t)[filepath.Join(testkit.Root(t), "docs", "reference", "architecture.md")]
	_, helpers, _ := strings.Cut(page, "leaves out these helpers")
	helpers, _, _ = strings.Cut(helpers, "\n#")
	omitted := map[string]bool{}
	for _, row := range helperRow.FindAllStringSubmatch(helpers, -1) {
		omitted[row[1]] = true
	}
	graph := map[string][]string{}
	for pkg, all := range imports(t) {
		if !strings.Contains(page, "`"+pkg+"`") {
			t.Errorf("the page does not say what %s is for", pkg)
		}
		for _, imported := range all {
			if from, to := path.Base(pkg), path.Base(imported); strings.HasPrefix(imported, module) && !omitted[from] && !omitted[to] {
				graph[from] = append(graph[from], to)
			}
		}
	}
	var reaches func(from, to string) bool
	reaches = func(from, to string) bool {
		return slices.ContainsFunc(graph[from], func(next string) bool { return next == to || reaches(next, to) })
	}
	var want, drawn []string
	for from, targets := range graph {
		for _, to := range targets {
			if !slices.ContainsFunc(targets, func(other string) bool { return reaches(other, to) }) {
				want = append(want, from+" --> "+to)
			}
		}
	}
	for _, match := range arrow.FindAllStringSubmatch(page, -1) {
		for to := range strings.SplitSeq(match[2], " & ") {
			drawn = append(drawn, match[1]+" --> "+to)
		}
	}
	if diff := cmp.Diff(want, drawn, cmpopts.SortSlices(strings.Compare)); diff != "" {
		t.Errorf("(-imports +diagram):\n%s", diff)
	}
}
