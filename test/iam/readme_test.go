package iam_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
)

func TestTheReadmesFirstCommandPrintsNoWarning(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	readme, err := os.ReadFile(filepath.Join(testkit.Root(t), "README.md"))
	w.Check(err)
	line := strings.Fields(regexp.MustCompile(`(?m)^go run \./cmd/credmint (.*)$`).FindStringSubmatch(string(readme))[1])
	if !slices.Contains(line, "--sandbox") {
		t.Fatalf("the first command needs an account: %v", line)
	}
	input := &line[slices.Index(line, "-f")+1]
	*input = filepath.Join(testkit.Root(t), *input)
	line[slices.Index(line, "--output-dir")+1] = w.Out
	// A reader tries it in a clone, with no account.
	w.Write(".git/HEAD", "ref: refs/heads/main\n")
	w.Env = nil

	w.Must(line...).NoWarning()
	if report := w.Must(with(line, "--json")...).Report(); len(report.Warnings)+len(report.Conditions) > 0 {
		t.Errorf("a second run has the warnings %v and the conditions %v", report.Warnings, report.Conditions)
	}
}
