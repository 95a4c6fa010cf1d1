package mint

import (
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/credmint/credmint/internal/disk"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
)

// isIrreplaceable reports whether a record holds a value that credmint made, and that no later run could make again.
func isIrreplaceable(record *install.Record) bool {
	switch {
	case record == nil:
		return false
	case record.IsTLS():
		return pki.IsMintedCA(record) || record.TLS.Request.Signer.CSR
	}
	return record.Kind == install.KindPassword || record.Kind == install.KindGenerated || record.Account != nil
}

// isTrial reports whether the install's keys may be lost. Certificates from the sandbox work anywhere,
// so an install that has nothing else is a trial only while each run says so.
func isTrial(s *session) bool {
	return s.saved.Install.Sandbox && (s.Sandbox || s.saved.Records.Any((*install.Record).HasKey))
}

// checkNotIgnored refuses new irreplaceable values if git clean would delete their only copy. A value is new if earlier lacks it.
func checkNotIgnored(s *session, earlier, records install.Records) manifests.Problems {
	if !s.defaults.stateDir || isTrial(s) {
		return nil
	}
	if s.saved.Install.Sandbox {
		earlier = nil // They were let through as a trial.
	}
	atRisk := records.Where(func(record *install.Record) bool {
		return isIrreplaceable(record) && !isIrreplaceable(earlier[record.ID])
	})
	tree := workTreeOf(s.StateDir)
	isEncrypted := s.store.IsEncrypted() || len(s.Keys.Recipients()) > 0
	if len(atRisk) == 0 || tree == "" || isEncrypted && !ignoresFolder(tree, s.StateDir) {
		return nil
	}
	what := string(atRisk[0].Kind) + " " + atRisk[0].ID.String()
	if len(atRisk) > 1 {
		what += " and " + words.Count(len(atRisk)-1, "other secret")
	}
	return problem.Usage(
		fmt.Sprintf("%s cannot be made again, and git clean would delete the only copy: git ignores %s, in the work tree %s", what, s.StateDir, tree),
		safeStateHint(s, isEncrypted))
}

func safeStateHint(s *session, isEncrypted bool) string {
	inGit, elsewhere := "encrypt the state with --age-recipient", "keep it in a safe place with --state-dir"
	if s.store.Existed() {
		inGit, elsewhere = "encrypt the state with rekey --age-recipient", "move its folder to a safe place and name that with --state-dir"
	}
	if isEncrypted {
		inGit = "take the state out of the work tree's own ignore rules"
	}
	hint := inGit + " and commit it, or " + elsewhere
	if !s.store.Existed() || s.saved.Install.Sandbox {
		hint += "; for a trial, pass --sandbox"
	}
	return hint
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

// ignoresFolder asks git whether the rules above a folder exclude it. It is false if git cannot say, as in a container without git.
func ignoresFolder(tree, dir string) bool {
	path := manifests.RealPath(dir)
	if !disk.Exists(path) {
		path += "/" // A rule for folders would not match otherwise.
	}
	return exec.Command("git", "-C", tree, "check-ignore", "--quiet", "--no-index", "--", path).Run() == nil
}
