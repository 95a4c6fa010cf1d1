package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credmint/credmint/internal/cli"
	"github.com/credmint/credmint/internal/testkit"
)

func TestReferenceIsCurrent(t *testing.T) {
	committed, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs", "reference", "commands.md"))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(committed), reference(cli.Command())); diff != "" {
		t.Errorf("docs/reference/commands.md is stale; run make docs:\n%s", diff)
	}
}
