package state_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/tls"
)

// scenario is a command to break, and what must be true once it has been run again.
type scenario struct {
	// prepare returns the command line.
	prepare func(w *clitest.World) []string
	// serviceIDs, keys and roots are counted in the account and in shop/web's ca.crt.
	serviceIDs, roots int
	keys              []int
}

var (
	roll     = []string{"rotate", "--ca", "shop/root"}
	switchCA = []string{"rotate", "--ca", "shop/root", "--switch", "--assume-delivered"}
	retire   = []string{"retire", "--assume-delivered", "--yes"}
)

// after mints, runs all but the last command line, and returns that.
func after(lines ...[]string) func(*clitest.World) []string {
	return func(w *clitest.World) []string {
		w.Must(mintLine(w, everything)...)
		for _, line := range lines[:len(lines)-1] {
			w.Must(line...)
		}
		return lines[len(lines)-1]
	}
}

var scenarios = map[string]scenario{
	"mint": {func(w *clitest.World) []string { return mintLine(w, everything) }, 1, 1, []int{1}},
	"mint encrypted": {func(w *clitest.World) []string {
		encrypt(w)
		return mintLine(w, everything)
	}, 1, 1, []int{1}},
	// A rerun that finds the first rotation complete rotates again, as --all says.
	"rotate":   {after([]string{"rotate", "--all"}), 1, 1, []int{2, 3}},
	"rollover": {after(roll), 1, 2, []int{1}},
	"switch":   {after(roll, switchCA), 1, 2, []int{1}},
	"retire":   {after([]string{"rotate", "--all"}, roll, switchCA, retire), 1, 1, []int{1}},
	"prune": {func(w *clitest.World) []string {
		w.Must(mintLine(w, everything+clitest.Request("shop/old", "is:Viewer")+clitest.CA("shop/old-ca", "")+clitest.Certificate("shop/old-leaf", "old-ca", "commonName: old"))...)
		w.Must(mintLine(w, everything)...)
		return append([]string{"retire", "--prune"}, retire[1:]...)
	}, 1, 1, []int{1}},
	"revoke": {func(w *clitest.World) []string {
		// Without a revocation list the leak stays open, and every run exits 3.
		root := clitest.CA("shop/root", "")
		w.Must(mintLine(w, strings.Replace(everything, root, clitest.Annotated(root, `credmint.io/crl: "true"`), 1))...)
		w.Must("rotate", "--all")
		return []string{"revoke", "shop/uploader", "shop/web", "--yes"}
	}, 1, 1, []int{1}},
	"rename a CA": {func(w *clitest.World) []string {
		w.Must(mintLine(w, everything)...)
		w.Must(roll...)
		return mintLine(w, strings.ReplaceAll(everything, "secretName: root", "secretName: renamed"))
	}, 1, 2, []int{1}},
	"request again": {func(w *clitest.World) []string {
		w.Must(mintLine(w, everything)...)
		w.Must(mintLine(w, clitest.CA("shop/root", ""))...)
		return mintLine(w, everything)
	}, 1, 1, []int{1}},
	"rekey": {func(w *clitest.World) []string {
		old := encrypt(w)
		w.Must(mintLine(w, everything)...)
		w.Env["CREDMINT_AGE_IDENTITY"] = old.String() + "\n" + encrypt(w).String()
		return []string{"rekey"}
	}, 1, 1, []int{1}},
}

func encrypt(w *clitest.World) *age.X25519Identity {
	identity, err := age.GenerateX25519Identity()
	w.Check(err)
	w.Env["CREDMINT_AGE_RECIPIENTS"], w.Env["CREDMINT_AGE_IDENTITY"] = identity.Recipient().String(), identity.String()
	return identity
}

func TestEveryWriteCanFailOrBeKilled(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	for name, s := range scenarios {
		atEveryStep(t, name, func(t *testing.T, fault clitest.DiskFault) bool { return strike(t, s, fault) })
	}
}

// atEveryStep has each step of a run killed, and then fail, until strike reports that the run got through.
func atEveryStep(t *testing.T, name string, strike func(*testing.T, clitest.DiskFault) bool) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		n := int64(1)
		for ; strike(t, clitest.DiskFault{N: n, Kill: true}); n++ {
			if !strike(t, clitest.DiskFault{N: n}) {
				t.Errorf("the failure of step %d went unreported", n)
			}
		}
		if t.Logf("%d steps", n-1); n < 5 {
			t.Errorf("only %d steps were found", n-1)
		}
	})
}

// strike reports whether the run got as far as the fault.
func strike(t *testing.T, s scenario, fault clitest.DiskFault) (struck bool) {
	t.Run(fmt.Sprintf("%+v", fault), func(t *testing.T) {
		w := clitest.New(t)
		s.survives(w, func(line []string) {
			result := w.Start(fault, line...).Wait()
			if struck = result.Code != 0; struck && !fault.Kill {
				result.Exits(1).Says(`(writing|removing) \S+: no space left on device`)
			}
		})
	})
	return struck
}

// survives has breakRun run the scenario's command, and then runs it again.
func (s scenario) survives(w *clitest.World, breakRun func(line []string)) {
	line := s.prepare(w)
	before := w.Secrets()["shop/web"]
	breakRun(line)
	w.KeysWork()
	between := w.Secrets()["shop/web"]
	for path, content := range w.Files() {
		if strings.HasPrefix(path, "manifests/") && !strings.HasSuffix(path, ".yaml") {
			w.T.Errorf("%s was left in manifests/", path)
		}
		if w.Env["CREDMINT_AGE_RECIPIENTS"] != "" && strings.HasPrefix(path, "credmint-state/") {
			holdsNoSecret(w, path, content)
		}
	}

	if rerun := w.Run(line...).Done(); len(w.IAM.Account().Keys) > 2 {
		w.Run("verify", "--json").Needs(assess.KeysNotRetired) // It has rotated twice.
	} else {
		rerun.Exits(0)
		w.Must("verify")
	}
	web := w.Secret("shop/web")
	// Whatever was handed out before or during the fault must still be at one with the result.
	if before != nil {
		trustEachOther(w, before.Data, web)
	}
	if between != nil {
		trustEachOther(w, between.Data, web)
	}
	s.check(w, web)
	historyIsWhole(w)
}

func (s scenario) check(w *clitest.World, web map[string][]byte) {
	account := w.IAM.Account()
	if keys := len(account.Keys); len(account.ServiceIDs) != s.serviceIDs || keys < s.keys[0] || keys > s.keys[len(s.keys)-1] {
		w.T.Errorf("the account has %d service IDs and %d keys, want %d and %v", len(account.ServiceIDs), keys, s.serviceIDs, s.keys)
	}
	if roots := len(w.Certificates(web["ca.crt"])); roots != s.roots {
		w.T.Errorf("ca.crt has %d roots, want %d", roots, s.roots)
	}
	for path, content := range w.Files() {
		// A run that dies in its last write leaves the next nothing to do, and an entry of the history holds no secret.
		if strings.Contains(path, "tmp/") && content != "" && !strings.Contains(content, `"run": {`) || strings.Contains(path, "shop-old") {
			w.T.Errorf("%s was left behind", path)
		}
	}
}

func trustEachOther(w *clitest.World, a, b map[string][]byte) {
	w.T.Helper()
	for _, pair := range [][2]map[string][]byte{{a, b}, {b, a}} {
		if err := w.Certificates(pair[0][tls.CertificateEntry]).Verify(w.Certificates(pair[1][tls.CAEntry]), w.Now()); err != nil {
			w.T.Errorf("neighbouring Secrets do not trust each other: %v", err)
		}
	}
}

func holdsNoSecret(w *clitest.World, path, content string) {
	w.T.Helper()
	for _, secret := range append(w.Minted(), "PRIVATE KEY", `"private"`) {
		if strings.Contains(content, secret) {
			w.T.Errorf("%s holds a secret in clear", path)
		}
	}
}

func TestAStepAfterAnInterruptedOneIsRefused(t *testing.T) {
	t.Parallel()
	for n := int64(1); ; n++ {
		w, _ := minted(t)
		w.Start(clitest.DiskFault{N: n, Kill: true}, roll...).Wait().Exits(-1)
		if rolled := len(w.Certificates(w.Secret("shop/web")["ca.crt"])) == 2; rolled && w.Run("status").Code == 0 {
			return // Only the history was left to write.
		}
		// The user's word covers the manifests, and those may not hold the new root yet.
		w.Unchanged(func() {
			if result := w.Run(switchCA...); result.Code == 0 {
				t.Errorf("switched after a kill at step %d: %s", n, result)
			}
		})
	}
}

func TestOnlyMintFinishesAMint(t *testing.T) {
	t.Parallel()
	w, _ := minted(t)
	mint := mintLine(w, everything+clitest.Certificate("shop/new", "root", "commonName: new"))
	// Steps 1 to 4 write install.json and the history, and step 5 would write the new record.
	w.Start(clitest.DiskFault{N: 5, Kill: true}, mint...).Wait().Exits(-1)
	w.Run("rotate", "--json").Needs(assess.CutShort)
	w.Unchanged(func() {
		w.Run("status", "--json").Needs(assess.CutShort).Has(assess.CutShort, "mint")
		w.Run("verify", "--json").Needs(assess.CutShort).Finds("mint")
		w.Run(append(retire, "--prune")...).Exits(1).Says("run that mint again")
	})
	w.Must(mint...)
	w.Must("status")
	w.Secret("shop/new")
}

func TestPlanCountsAMintThatIsLeftToFinish(t *testing.T) {
	t.Parallel()
	for n := int64(1); ; n++ {
		w, _ := minted(t)
		mint := mintLine(w, everything+clitest.Certificate("shop/new", "root", "commonName: new"))
		if w.Start(clitest.DiskFault{N: n, Kill: true}, mint...).Wait().Code == 0 {
			return
		}
		// After a late kill, rotate can do everything but clear the mint's mark.
		w.Run("rotate").Done()
		if w.Run("status").Code != 0 {
			w.Run(append([]string{"plan", "--exit-code"}, mint[1:]...)...).Exits(3)
		}
	}
}

func TestARealFullDisk(t *testing.T) {
	t.Parallel()
	w := clitest.New(t)
	w.Check(os.Mkdir(w.Out, 0o700))
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", w.Out).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a small file system: %s", out)
	}
	t.Cleanup(func() { _ = exec.Command("umount", w.Out).Run() })
	mint, filler := mintLine(w, everything), filepath.Join(w.Out, "filler")
	failures := 0
	// Each round leaves one more page free, so the disk fills at a later write.
	for free := int64(0); ; free += 4096 {
		w.Check(os.RemoveAll(filler))
		if os.WriteFile(filler, make([]byte, 1<<20), 0o600) == nil {
			t.Fatal("the file system is not small")
		}
		info, err := os.Stat(filler)
		w.Check(err)
		w.Check(os.Truncate(filler, info.Size()-free))
		result := w.Run(mint...)
		if w.KeysWork(); result.Code == 0 {
			break
		}
		result.Exits(1).Says("no space left on device")
		failures++
	}
	w.Must("verify")
	if scenarios["mint"].check(w, w.Secret("shop/web")); failures < 3 {
		t.Errorf("the disk was full only %d times", failures)
	}
}
