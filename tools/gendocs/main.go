// Gendocs writes what is generated from the command tree:
//
//	gendocs reference FILE
//	gendocs man DIR
//	gendocs completions DIR
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/credmint/credmint/internal/cli"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: gendocs reference|man|completions PATH")
	}
	if err := generate(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func generate(what, path string) error {
	root := cli.Command()
	if what == "reference" {
		return os.WriteFile(path, []byte(reference(root)), 0o644)
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	switch what {
	case "man":
		writeFlagsAsHelpDoes(root)
		return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "credmint"}, path)
	case "completions":
		return errors.Join(root.GenBashCompletionFileV2(filepath.Join(path, "credmint.bash"), true),
			root.GenZshCompletionFile(filepath.Join(path, "_credmint")), root.GenFishCompletionFile(filepath.Join(path, "credmint.fish"), true))
	}
	return fmt.Errorf("cannot generate %q", what)
}

// writeFlagsAsHelpDoes replaces cobra's list for man pages, which shows empty defaults and no names of values.
func writeFlagsAsHelpDoes(cmd *cobra.Command) {
	// The commands beneath come first, while the flags that they inherit are still shown.
	for _, sub := range cmd.Commands() {
		writeFlagsAsHelpDoes(sub)
	}
	cmd.InitDefaultHelpFlag()
	usages := cmd.LocalFlags().FlagUsagesWrapped(100) + cmd.InheritedFlags().FlagUsagesWrapped(100)
	cmd.Long = fmt.Sprintf("%s\n\n# OPTIONS\n\n```\n%s```\n", cmp.Or(cmd.Long, cmd.Short), usages)
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
}
