package state_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// repository is an output folder in git, with encrypted state.
type repository struct {
	*clitest.World
	t *testing.T
}

func newRepository(t *testing.T) repository {
	t.Helper()
	testkit.Program(t, "git")
	t.Parallel()
	r := repository{clitest.New(t), t}
	encrypt(r.World)
	r.Must(mintLine(r.World, everything)...)
	r.git("init", "-q", "-b", "main")
	r.commit()
	return r
}

func (r repository) try(args ...string) ([]byte, error) {
	cmd := exec.Command("git", append([]string{"-c", "user.name=CI", "-c", "user.email=ci@example.com"}, args...)...)
	cmd.Dir, cmd.Env = r.Out, []string{"HOME=" + r.Dir, "GIT_CONFIG_NOSYSTEM=1"}
	return cmd.CombinedOutput()
}

func (r repository) git(args ...string) {
	r.t.Helper()
	if out, err := r.try(args...); err != nil {
		r.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

func (r repository) commit() {
	r.git("add", "--all")
	r.git("commit", "-qm", "Update")
}

// diverge runs theirs and then ours, each in a checkout of the last commit, and leaves theirs on the branch "theirs".
func (r repository) diverge(theirs, ours func()) {
	r.git("switch", "-qc", "theirs")
	theirs()
	r.commit()
	r.git("switch", "-q", "main")
	r.Check(os.RemoveAll(filepath.Join(r.Out, "manifests")))
	ours()
	r.commit()
}

func TestAStepWaitsForALeafThatWasMergedIn(t *testing.T) {
	for name, steps := range map[string][][]string{"switch": {roll, switchCA}, "retire": {roll, switchCA, retire}} {
		t.Run(name, func(t *testing.T) {
			r, last := newRepository(t), len(steps)-1
			for _, step := range steps[:last-1] {
				r.Must(step...)
				r.commit()
			}
			r.diverge(func() { r.Must(steps[last-1]...) }, func() {
				r.Must(mintLine(r.World, everything+clitest.Certificate("shop/late", "root", "commonName: late"))...)
				r.Must("rotate", "--only", "shop/late")
			})
			r.git("merge", "-q", "--no-edit", "theirs")
			r.Unchanged(func() { r.Run(steps[last]...).Exits(1).Blames("shop/late", "git merge", "credmint rotate") })
			r.Must("rotate")
			delivered := r.Secret("shop/late")
			r.Must(steps[last]...)
			trustEachOther(r.World, delivered, r.Secret("shop/web"))
			r.Must("history").Names("rotate --ca shop/root", "rotate --only shop/late")
		})
	}
}

// rotateTwice has two checkouts rotate one key at the same moment, so that neither sees the other's in IAM.
func (r repository) rotateTwice() {
	var hidden []sandbox.Key
	rotate := func() { r.Must("rotate", "--only", "shop/uploader") }
	r.diverge(rotate, func() {
		r.IAM.Edit(func(a *sandbox.Account) { hidden, a.Keys = slices.Clone(a.Keys[1:]), a.Keys[:1] })
		rotate()
		r.IAM.Edit(func(a *sandbox.Account) { a.Keys = append(a.Keys, hidden...) })
	})
}

func TestTwoRotationsOfOneKeyEndWithOneKey(t *testing.T) {
	for _, side := range []string{"--ours", "--theirs"} {
		t.Run(side, func(t *testing.T) {
			r := newRepository(t)
			r.rotateTwice()
			if out, err := r.try("merge", "theirs"); err == nil {
				t.Fatalf("there was no conflict: %s", out)
			}
			r.Run("status").Exits(1).Blames("shop_uploader.record", "git checkout --ours").Omits("damaged")
			r.git("checkout", side, "credmint-state/records/shop_uploader.record")
			r.Run("status", "--json").Needs(assess.KeysNotRetired)
			r.Run("rotate").Done().Omits("latest copy")
			r.Must(retire...)
			r.Must("verify")
			if r.KeysWork(); len(r.IAM.Account().Keys) != 1 {
				t.Errorf("%d keys are left", len(r.IAM.Account().Keys))
			}
		})
	}
}

func TestAKeyOfADiscardedCheckoutCanBeEnded(t *testing.T) {
	r := newRepository(t)
	r.rotateTwice()
	r.Unchanged(func() { r.Run(retire...).Exits(1).Blames("credmint revoke shop/uploader") })
	r.Must("revoke", "shop/uploader", "--yes")
	r.Must("verify")
	if r.KeysWork(); len(r.IAM.Account().Keys) != 1 {
		t.Errorf("%d keys are left", len(r.IAM.Account().Keys))
	}
}

func TestRecordsRestoredOverALaterHistoryAreStale(t *testing.T) {
	r := newRepository(t)
	for _, step := range [][]string{roll, switchCA, retire} {
		r.Must(step...)
	}
	r.commit()
	r.git("checkout", "HEAD~", "--", ".")
	r.Check(os.RemoveAll(filepath.Join(r.Out, "manifests")))
	r.Unchanged(func() {
		r.Run("rotate", "--all").Exits(1).Blames("shop/web", "--adopt")
		r.Run("status", "--json").Needs(assess.Stale)
	})
	r.Must(append(mintLine(r.World, everything), "--adopt")...)
	r.Must("rotate", "--all")
}
