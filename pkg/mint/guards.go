package mint

import (
	"path/filepath"
	"slices"

	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/pkg/manifests"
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
	if !r.IAM.HasLogin() {
		return nil
	}
	return r.refuseRehearsal("a login for IBM Cloud")
}

// refuseRehearsal is for a run that has a real credential, which its argument names.
func (r *run) refuseRehearsal(credential string) manifests.Problems {
	if !r.saved.Install.Sandbox || r.Sandbox {
		return nil
	}
	return problem.Usage(r.StateDir+" holds a sandbox install, whose keys work nowhere, and this run has "+credential+" and no --sandbox",
		"for real keys, use a new folder, or first remove the rehearsal with destroy --sandbox; to go on rehearsing, pass --sandbox")
}

// namesItsFolder stops a run that would update the current folder, and leave the install's own with old keys.
func namesItsFolder(r *run) manifests.Problems {
	used, here := r.saved.History.OutputFolders(), r.outputFromState()
	if !r.defaults.outputDir || r.Stream != nil || len(used) == 0 {
		return nil
	}
	// The history's paths are relative to the state folder, so an earlier one may mean nothing once that has moved.
	if here == used[len(used)-1] || r.defaults.stateDir && slices.Contains(used, here) {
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
