package gitops_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
)

// runScript runs the example's sync.sh, with this test binary as its credmint.
func (s *shop) runScript() {
	s.t.Helper()
	self, err := os.Executable()
	s.Check(err)
	bin := s.t.TempDir()
	s.Check(os.Symlink(self, filepath.Join(bin, "credmint")))
	cmd := exec.Command(testkit.Program(s.t, "bash"), "sync.sh")
	cmd.Dir, cmd.Env = s.Dir, slices.Concat(gitEnvironment, []string{
		"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0",
		"KUBECONFIG=" + strings.TrimPrefix(s.cluster, "--kubeconfig="),
	})
	for name, value := range s.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("sync.sh: %v\n%s", err, out)
	}
}

func TestTheExamplesScriptPushesWhatChangesAndNothingElse(t *testing.T) {
	s := newShop(t, admission)
	s.commit()
	origin := t.TempDir()
	s.git("init", "--quiet", "--bare", origin)
	s.git("remote", "add", "origin", origin)
	s.git("push", "--quiet", "--set-upstream", "origin", "main")
	night := func() (pushed string) {
		t.Helper()
		s.runScript()
		s.equal("what is not pushed", "", s.git("status", "--porcelain")+s.git("diff", "origin/main"))
		s.follow("a night", func() {})
		return s.git("rev-parse", "origin/main")
	}

	night()
	s.equal("the commit after an idle night", night(), night())
	first := s.loaded("webhook", "webhook-tls")["tls.crt"]
	s.edit("base/webhook.yaml", "[webhook.shop.svc]", "[webhook.shop.svc, webhook.shop.svc.cluster.local]")
	s.commit()
	other := t.TempDir()
	s.git("clone", "--quiet", "--branch=main", origin, other)
	s.git("-C", other, "commit", "--quiet", "--allow-empty", "--message=Someone is quicker")
	s.git("-C", other, "push", "--quiet")
	night()
	s.equal("the webhook serves its first certificate", false, bytes.Equal(first, s.loaded("webhook", "webhook-tls")["tls.crt"]))
}
