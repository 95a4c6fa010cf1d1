package mint

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/output/seal"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
)

// chooseSealer returns nil if the options name none.
func chooseSealer(o Options, now time.Time) (sealer seal.Sealer, problems manifests.Problems) {
	switch usesSOPS := o.SOPS != nil && *o.SOPS; {
	case usesSOPS && o.SealCert != "":
		return nil, problem.Usage("--seal-cert and --sops cannot be used together", "drop one of the two")
	case usesSOPS:
		sealer = &seal.SOPS{}
	case o.SealCert != "":
		sealer, problems = seal.ForController(o.SealCert, now)
	}
	if sealer != nil && input.IsInstallerFolder(o.OutputDir) {
		problems.Add(problem.New(o.OutputDir+" is an installer's folder, and the installer reads only clear Secrets",
			"mint without sealing, and seal once the cluster is up"))
	}
	return sealer, problems
}

// sealing is how the run wants the Secrets written: as its options say, or else as before.
func (s *session) sealing() install.Sealing {
	switch {
	case s.sealer != nil:
		return s.sealer.Method()
	case s.SOPS != nil:
		return ""
	}
	return s.saved.Install.Sealing
}

// planFiles plans the sealing and then the files, and edits the preview for that.
func (p *plan) planFiles(
	ctx context.Context, s *session, contents *output.Contents, preview *install.Preview, scope output.Scope,
) (sealing output.Sealing, files output.Plan, err error) {
	if sealing, err = output.NewSealing(ctx, s.folder, preview, s.sealer); err != nil {
		return sealing, files, err
	}
	files, err = output.NewPlan(contents, preview, scope)
	p.warnings.Add(files.Warnings...)
	if err != nil || len(files.Credentials) == 0 {
		return sealing, files, err
	}
	p.entry.Output = s.outputFromState()
	return sealing, files, p.checkFolderIsKnown(s, contents)
}

// checkFolderIsKnown notices an output folder that is new to the install. It may be mistyped or, if the run names none, forgotten.
func (p *plan) checkFolderIsKnown(s *session, contents *output.Contents) error {
	holdsState := manifests.RealPath(s.StateDir) == manifests.RealPath(filepath.Join(s.OutputDir, defaultStateFolder))
	isKnown := holdsState || slices.Contains(s.saved.History.OutputFolders(), s.outputFromState())
	// Runs that share a bucket each have a folder of their own, often a new one. Only a forgotten flag is worth a word.
	isMeant := s.inBucket() && (!s.defaults.outputDir || isEmptyFolder(s.OutputDir))
	if !s.store.Existed() || !s.saved.HasSecrets() || isKnown || isMeant || contents.ShowsInstall() {
		return nil
	}
	message := fmt.Sprintf("Secrets go to %s, which has never been this install's output folder", manifests.RealPath(s.OutputDir))
	if s.defaults.outputDir {
		return problem.Usage(message, forgottenFolderHint)
	}
	p.newFolder = new(problem.New(message, "if that is a mistake, delete them there, and pass the install's --output-dir or --config"))
	p.warnings.Add(*p.newFolder)
	return nil
}

func isEmptyFolder(dir string) bool {
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}
