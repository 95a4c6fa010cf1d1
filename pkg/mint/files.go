package mint

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/credmint/credmint/internal/input"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/output"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/seal"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// chooseSealer sets the run's sealer, if its options name one.
func (r *run) chooseSealer() (problems manifests.Problems) {
	switch usesSOPS := r.SOPS != nil && *r.SOPS; {
	case usesSOPS && r.SealCert != "":
		return problem.Usage("--seal-cert and --sops cannot be used together", "drop one of the two")
	case usesSOPS:
		r.sealer = seal.SOPS{}
	case r.SealCert != "":
		r.sealer, problems = seal.ForController(r.SealCert, r.now)
	}
	if r.sealer != nil && input.IsInstallerFolder(r.OutputDir) {
		problems.Add(problem.New(r.OutputDir+" is an installer's folder, and the installer reads only clear Secrets", "mint without sealing, and seal once the cluster is up"))
	}
	return problems
}

// rememberSealing has an install go on as this run seals, unless the run does not say.
func (r *run) rememberSealing(install *state.Install) {
	if r.sealer != nil {
		install.Sealing = r.sealer.Method()
	} else if r.SOPS != nil {
		install.Sealing = ""
	}
}

// planFiles plans the sealing and then the files, and edits the preview for that.
func (r *run) planFiles(ctx context.Context, contents *output.Contents, preview *inventory.Inventory, scope output.Scope) (output.Sealing, output.Plan, error) {
	sealing, err := output.NewSealing(ctx, r.folder, preview, r.sealer)
	if err != nil {
		return sealing, output.Plan{}, err
	}
	files, err := output.NewPlan(contents, preview, scope)
	r.warnings.Add(files.Warnings...)
	if err == nil && len(files.Credentials) > 0 {
		err = r.noteFolder(contents).Err()
	}
	return sealing, files, err
}

// noteFolder remembers where the run writes Secrets. One that is new to the install may be mistyped or, if the run names none, forgotten.
func (r *run) noteFolder(contents *output.Contents) manifests.Problems {
	r.entry.Output = r.outputFromState()
	holdsState := manifests.RealPath(r.StateDir) == manifests.RealPath(filepath.Join(r.OutputDir, defaultStateFolder))
	isKnown := holdsState || slices.Contains(r.saved.History.OutputFolders(), r.entry.Output)
	if !r.store.Existed() || !r.saved.HasSecrets() || isKnown || contents.ShowsInstall() {
		return nil
	}
	message := fmt.Sprintf("Secrets go to %s, which has never been this install's output folder", manifests.RealPath(r.OutputDir))
	if r.defaults.outputDir {
		return problem.Usage(message, forgottenFolderHint)
	}
	r.newFolder = new(problem.New(message, "if that is a mistake, delete them there, and pass the install's --output-dir or --config"))
	r.warnings.Add(*r.newFolder)
	return nil
}
