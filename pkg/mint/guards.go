package mint

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// guard finds a mistake in a run's flags by which keys would be lost, misplaced, or taken for real ones.
type guard func(*run) manifests.Problems

// ofWriters guard each command that changes both the state and the output folder.
var ofWriters = []guard{notARehearsal, namesItsFolder, opensWhatItEncrypts}

func (c command) checkGuards(r *run) (problems manifests.Problems) {
	for _, check := range c.guards {
		problems.Add(check(r)...)
	}
	return problems
}

// notARehearsal stops a run that has all it needs to be the real one, in the folder of a sandbox.
func notARehearsal(r *run) manifests.Problems {
	if !r.saved.Install.Sandbox || r.Sandbox || !r.IAM.HasLogin() {
		return nil
	}
	return problem.Usage(r.StateDir+" holds a sandbox install, whose keys work nowhere, and this run has a login for IBM Cloud and no --sandbox",
		"for real keys, use a new folder, or first remove the rehearsal with destroy --sandbox; to go on rehearsing, pass --sandbox")
}

// namesItsFolder stops a run that would update the current folder, and leave the install's own with old keys.
func namesItsFolder(r *run) manifests.Problems {
	used, here := r.saved.History.OutputFolders(), r.outputFromState()
	if !r.defaults.outputDir || r.Stream != nil || len(used) == 0 || here == ".." || slices.Contains(used, here) {
		return nil
	}
	own := filepath.Join(manifests.RealPath(r.StateDir), used[len(used)-1])
	return problem.Usage("this install's output folder is "+own+", and the run names none", forgottenFolderHint)
}

const forgottenFolderHint = "pass the install's --output-dir or --config; to use the current folder, pass --output-dir ."

// outputFromState is the output folder as the history has it: relative to the state folder.
func (r *run) outputFromState() string {
	path, _ := filepath.Rel(manifests.RealPath(r.StateDir), manifests.RealPath(r.OutputDir)) // Both are absolute.
	return path
}

// opensWhatItEncrypts stops the first encryption of a state for recipients among whom the run's own identity is not.
func opensWhatItEncrypts(r *run) manifests.Problems {
	if r.store.Sealed() || !r.Keys.Mismatched() {
		return nil
	}
	return problem.Usage("the age identity belongs to none of the recipients, so the next run could not open the state",
		"add its public key, which age-keygen -y prints, to the recipients; to encrypt only for others, name no identity")
}

// isIrreplaceable reports whether a record holds a value that credmint made, and that no later run could make again.
func isIrreplaceable(record *state.Record) bool {
	return record != nil && (pki.IsMintedCA(record) || record.Kind == state.KindPassword || record.TLS != nil && record.TLS.Request.Signer.CSR)
}

// checkNotIgnored objects to the irreplaceable values among records that earlier lacks, if git clean would delete their only copy.
func (r *run) checkNotIgnored(earlier, records inventory.Records) manifests.Problems {
	isEncrypted := r.store.Sealed() || len(r.Keys.Recipients()) > 0
	if !r.defaults.stateDir || isEncrypted || r.saved.Install.Sandbox {
		return nil
	}
	atRisk := records.Where(func(record *state.Record) bool {
		return isIrreplaceable(record) && !isIrreplaceable(earlier[record.Secret])
	})
	tree := workTreeOf(r.StateDir)
	if len(atRisk) == 0 || tree == "" {
		return nil
	}
	what := string(atRisk[0].Kind) + " " + atRisk[0].Secret.String()
	if len(atRisk) > 1 {
		what += " and " + words.Count(len(atRisk)-1, "other secret")
	}
	return problem.Usage(
		fmt.Sprintf("%s cannot be made again, and git clean would delete the only copy: git ignores %s, in the work tree %s", what, r.StateDir, tree),
		"encrypt the state with --age-recipient and commit it, or keep it in a safe place with --state-dir; for a trial, pass --sandbox")
}

// workTreeOf returns the top of the git work tree that a path is in, or "". The path need not exist.
func workTreeOf(path string) string {
	for dir := manifests.RealPath(path); ; dir = filepath.Dir(dir) {
		if disk.Exists(filepath.Join(dir, ".git")) {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}
