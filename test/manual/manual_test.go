// Package manual_test keeps the manual and the layout true.
package manual_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/cli"
	"github.com/credmint/credmint/internal/clitest"
	"github.com/credmint/credmint/internal/testenv"
)

func pages(t *testing.T) map[string]string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(testenv.Root(t), "docs", "*.md"))
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for _, path := range append(paths, filepath.Join(testenv.Root(t), "README.md")) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(text)
	}
	return texts
}

var (
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	dropped = regexp.MustCompile(`[^\w -]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, text := range all {
		if name := "docs/" + filepath.Base(path); filepath.Base(path) != "README.md" && !strings.Contains(all[filepath.Join(testenv.Root(t), "README.md")], "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			found := slices.ContainsFunc(heading.FindAllStringSubmatch(all[target], -1), func(h []string) bool {
				return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == match[2]
			})
			if _, err := os.Stat(target); err != nil || match[2] != "" && !found {
				t.Errorf("%s: broken link %s", filepath.Base(path), match[0])
			}
		}
	}
}

var (
	commandLine = regexp.MustCompile("credmint ((?:ibmcloud )?[a-z-]+)((?:[^\n`|;&#)]|\\\\\n)*)")
	flagName    = regexp.MustCompile(`\s--([a-z-]+)`)
)

func TestDocumentedCommandLinesUseRealFlags(t *testing.T) {
	checked := 0
	for path, text := range pages(t) {
		for _, match := range commandLine.FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", " "), -1) {
			cmd, _, err := cli.Command().Find(strings.Fields(match[1]))
			if err != nil {
				continue // It is prose: "credmint reads".
			}
			for _, flag := range flagName.FindAllStringSubmatch(match[2], -1) {
				if checked++; flag[1] != "help" && !hasFlag(cmd, flag[1]) {
					t.Errorf("%s: %s has no --%s", filepath.Base(path), cmd.CommandPath(), flag[1])
				}
			}
		}
	}
	if checked < 50 {
		t.Errorf("only %d flags were found", checked)
	}
}

func hasFlag(cmd *cobra.Command, name string) bool {
	return slices.ContainsFunc([]*pflag.FlagSet{cmd.Flags(), cmd.InheritedFlags()}, func(f *pflag.FlagSet) bool { return f.Lookup(name) != nil })
}

func TestEveryJSONFieldIsDocumented(t *testing.T) {
	page := pages(t)[filepath.Join(testenv.Root(t), "docs", "json.md")]
	var check func(reflect.Type)
	check = func(typ reflect.Type) {
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice:
			check(typ.Elem())
		case reflect.Struct:
			for field := range typ.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if name == "-" {
					continue
				}
				if name != "" && !strings.Contains(page, "`"+name+"`") {
					t.Errorf("docs/json.md lacks %s.%s", typ.Name(), name)
				}
				if field.IsExported() {
					check(field.Type)
				}
			}
		}
	}
	check(reflect.TypeFor[clitest.Report]())
}

func TestTheLayersHold(t *testing.T) {
	const module = "github.com/credmint/credmint/"
	cmd := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./cmd/credmint")
	cmd.Dir = testenv.Root(t)
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	onlyImporter := map[string]string{
		"github.com/IBM/": "pkg/ibmcloud", "k8s.io/client-go/": "pkg/cluster", "filippo.io/age": "pkg/state",
		"github.com/google/renameio": "internal/disk", "github.com/spf13/": "internal/cli", module + "pkg/mint": "internal/cli",
	}
	for line := range strings.Lines(string(out)) {
		imports := strings.Fields(line)
		pkg, ours := strings.CutPrefix(imports[0], module)
		for _, imported := range imports[1:] {
			for prefix, allowed := range onlyImporter {
				if ours && strings.HasPrefix(imported, prefix) && pkg != allowed {
					t.Errorf("%s imports %s, which only %s may", pkg, imported, allowed)
				}
			}
			if leaf := slices.Contains([]string{"pkg/manifests", "pkg/ibmcloud", "pkg/ibmcloud/sandbox", "pkg/tls"}, pkg); leaf && strings.HasPrefix(imported, module+"pkg/") {
				t.Errorf("%s imports %s", pkg, imported)
			}
			if pkg == "pkg/tls" && (imported == "os" || imported == "net/http") {
				t.Errorf("pkg/tls imports %s", imported)
			}
		}
	}
}
