package mint

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// guard returns why a run must not go on with this state: manifests.Problems for a mistake in its flags, or a refusal.
type guard func(*session) error

// checkGuards reports every mistake or, if there is none, the first refusal.
func checkGuards(s *session, guards []guard) error {
	var refusal error
	mistakes := checkKnown(s.saved.Records, s.Only)
	for _, check := range guards {
		err := check(s)
		if problems, isMistake := errors.AsType[manifests.Problems](err); isMistake {
			mistakes.Add(problems...)
		} else if refusal == nil {
			refusal = err
		}
	}
	return cmp.Or(mistakes.Err(), refusal)
}

// notARehearsal stops a run that has all it needs to be the real one, in the folder of a sandbox.
func notARehearsal(s *session) error {
	if !s.IAM.HasLogin() {
		return nil
	}
	return refuseRehearsal("a login for IBM Cloud")(s)
}

// refuseRehearsal is for a run that has a real credential, which its argument names.
func refuseRehearsal(credential string) guard {
	return func(s *session) error {
		if !s.saved.Install.Sandbox || s.Sandbox {
			return nil
		}
		return problem.Usage(s.StateDir+" holds a sandbox install, whose keys work nowhere, and this run has "+credential+" and no --sandbox",
			"for real keys, use a new folder, or first remove the rehearsal with destroy --sandbox; to go on rehearsing, pass --sandbox")
	}
}

// namesItsFolder stops a run that would update the current folder, and leave the install's own with old keys.
func namesItsFolder(s *session) error {
	used := s.saved.History.OutputFolders()
	if !s.defaults.outputDir || s.Stream != nil || len(used) == 0 || s.inBucket() {
		return nil
	}
	// The history's paths are relative to the state folder, so an earlier one may mean nothing once that has moved.
	last, here := used[len(used)-1], s.outputFromState()
	own := last
	if !filepath.IsAbs(last) {
		own = filepath.Join(manifests.RealPath(s.StateDir), last)
	}
	isLast := here == last || own == manifests.RealPath(s.OutputDir)
	isEarlier := s.defaults.stateDir && slices.Contains(used, here)
	if isLast || isEarlier {
		return nil
	}
	return problem.Usage("this install's output folder is "+own+", and the run names none", forgottenFolderHint)
}

const forgottenFolderHint = "pass the install's --output-dir or --config; to use the current folder, pass --output-dir ."

func stateHasOwnFolder(s *session) error {
	if name := s.store.ForeignEntry(); name != "" {
		return problem.Usage(fmt.Sprintf("the folder %s holds %s and no state, and the state needs a folder of its own", s.StateDir, name),
			"give --state-dir a new or empty folder")
	}
	return nil
}

// opensWhatItEncrypts stops the first encryption of a state that the run's own identity could not open afterwards.
func opensWhatItEncrypts(s *session) error {
	if s.store.IsEncrypted() || !s.Keys.Mismatched() {
		return nil
	}
	return problem.Usage("the age identity belongs to none of the recipients, so the next run could not open the state",
		"add its public key, which age-keygen -y prints, to the recipients; to encrypt only for others, name no identity")
}

// sameRecipients refuses a change of recipients, which only rekey may make.
// The run's own recipients are the only ones that anything is ever encrypted to.
func sameRecipients(s *session) error {
	given, recorded := s.Keys.Recipients(), s.saved.Install.Recipients
	switch {
	case len(given) == 0 && s.DryRun: // Looking needs only the identity.
	case len(given) == 0 && s.store.IsEncrypted():
		return problem.Usage("the state is encrypted, and this run names no recipient",
			"pass --age-recipient or set CREDMINT_AGE_RECIPIENTS, from your own records: credmint never takes recipients from the state")
	case len(recorded) > 0 && !slices.Equal(given, recorded):
		return otherRecipients(given, recorded)
	}
	return nil
}

// otherRecipients suggests rekey only if that would lock nobody out. It would run with the given recipients.
func otherRecipients(given, recorded []string) manifests.Problems {
	message := "the state is recorded as encrypted for " + strings.Join(recorded, ", ") + ", and this run "
	if left := lists.Without(recorded, given); len(left) > 0 {
		return problem.Usage(message+"leaves out "+strings.Join(left, ", "),
			"name every recipient on every run, from your own records; if one of these is not in them, find out who edited the state")
	}
	return problem.Usage(message+"adds "+strings.Join(lists.Without(given, recorded), ", "),
		"if nobody was to be added, find out who edited the state or the run's recipients; to add them, run", advice.Rekey())
}

// notOutdated stops a run whose records are older than its history.
func notOutdated(s *session) error {
	if stale := assess.StaleRecords(s.saved); len(stale) > 0 {
		return problem.RefusalOf(stale[0])
	}
	return nil
}

func finishedOrRetiring(s *session) error { return assess.Finished(s.saved, install.UnfinishedRetire) }

func notLeftLagging(s *session) error { return assess.NotLeftLagging(s.saved) }

// hasProof refuses a step that takes something away, if the run has neither a cluster nor the user's word.
func hasProof(s *session) error {
	if s.AssumeDelivered || s.Cluster != nil || s.DryRun {
		return nil
	}
	return problem.Usage("cannot confirm that the cluster has the Secrets of the last step",
		"pass --kubeconfig FILE to have that checked, or --assume-delivered to vouch for it")
}

// inStep refuses to build on Secrets that a git merge has left out of step with their CAs.
// It passes those that a run which was cut short has left, since this run mends them.
func inStep(s *session) error {
	if lagging := pki.Lagging(s.saved.Records); len(lagging) > 0 && s.saved.Install.Unfinished == "" {
		return pki.OutOfStep(lagging)
	}
	return nil
}

// encryptsForBucket stops the first run of a state that would be in a bucket in clear.
func encryptsForBucket(s *session) error {
	if !s.inBucket() || s.saved.Stateless || s.store.IsEncrypted() || len(s.Keys.Recipients()) > 0 {
		return nil
	}
	return problem.Usage("the state in a bucket must be encrypted, and this run names no recipient",
		"make a key with age-keygen, and pass --age-recipient or set CREDMINT_AGE_RECIPIENTS")
}
