package manual_test

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
)

// A program that follows the library page must keep compiling, so the examples use every name that the page shows.
func TestTheExamplesUseEveryNameOnTheLibraryPage(t *testing.T) {
	root := testkit.Root(t)
	examples, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, "pkg", "mint", "example_test.go"), nil, parser.ParseComments)
	if err != nil {
		t.Fatal(err)
	}
	used := map[string]bool{}
	ast.Inspect(examples, func(node ast.Node) bool {
		if name, isName := node.(*ast.Ident); isName {
			used[name.Name] = true
		}
		return true
	})
	for _, example := range doc.Examples(examples) {
		if example.Output == "" {
			t.Errorf("Example%s has no output, so it is never run", example.Name)
		}
	}
	page := regexp.MustCompile(`(?m)// .*$`).ReplaceAllString(pages(t)[filepath.Join(root, "docs", "reference", "library.md")], "")
	page = strings.ReplaceAll(page, "```", "`")
	exported, checked := regexp.MustCompile(`\b[A-Z][A-Za-z]*[a-z]\w*\b|\bSOPS\b`), 0
	for _, code := range codeSpan.FindAllString(page, -1) {
		for _, name := range exported.FindAllString(code, -1) {
			checked++
			if !used[name] {
				t.Errorf("no example uses %s", name)
			}
		}
	}
	if checked < 60 {
		t.Errorf("only %d names were found", checked)
	}
}
