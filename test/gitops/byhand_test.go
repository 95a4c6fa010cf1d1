package gitops_test

import (
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"
)

var byHand = flag.Bool("by-hand", false, "run TestByHand until it is interrupted")

// TestByHand leaves the shop under cert-manager to a person with a built credmint, and deploys each of their commits:
//
//	go test ./test/gitops -run TestByHand -v -timeout 0 -by-hand
//
// It ends at the first commit that breaks the shop.
func TestByHand(t *testing.T) {
	if !*byHand {
		t.Skip("it needs -by-hand")
	}
	s := newShop(t, admission, database)
	s.startUnderCertManager()
	fmt.Printf("cd %s\nexport NS=%s KUBECONFIG=%s ADMIN_KUBECONFIG=%s\n", s.Dir, s.ns, strings.TrimPrefix(s.cluster, "--kubeconfig="), s.server.Kubeconfig)
	for name, value := range s.Env {
		fmt.Printf("export %s=%s\n", name, value)
	}
	interrupted, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for deployed := s.git("rev-parse", "--short", "HEAD"); interrupted.Err() == nil; time.Sleep(200 * time.Millisecond) {
		if head := s.git("rev-parse", "--short", "HEAD"); head != deployed {
			deployed = head
			old := s.pods()
			s.follow("the commit", func() {})
			fmt.Printf("# %s works, and has restarted %v\n", strings.TrimSpace(head), s.restartedSince(old))
		}
	}
}
