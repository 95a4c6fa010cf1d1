package acme_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/internal/testkit/signers"
)

// killer runs a command line, and kills it at the nth of something. It reports false if the run ended before that.
type killer func(u user, n int64, args []string) bool

func atWrite(u user, n int64, args []string) bool {
	return wasKilled(u.Start(clitest.DiskFault{N: n, Kill: true}, args...).Wait())
}

// atRequest has the server carry the request out, so that only the answer is lost.
func atRequest(u user, n int64, args []string) bool {
	return wasKilled(signalAtRequest(u, n, syscall.SIGKILL, args))
}

func signalAtRequest(u user, n int64, signal syscall.Signal, args []string) clitest.Result {
	var count atomic.Int64
	var process clitest.Process
	var started sync.WaitGroup
	started.Add(1)
	u.server.Intercept(func(r *http.Request, carryOut func() *httptest.ResponseRecorder) *httptest.ResponseRecorder {
		answer := carryOut()
		if count.Add(1) != n {
			return answer
		}
		started.Wait()
		_ = process.Signal(signal)
		<-r.Context().Done()
		return nil
	})
	defer u.server.Intercept(nil)
	process = u.Start(clitest.DiskFault{}, args...)
	started.Done()
	return process.Wait()
}

func wasKilled(r clitest.Result) bool {
	if r.Code != -1 {
		r.Exits(0)
	}
	return r.Code == -1
}

// The first mint registers an account with a binding that Vault takes only once. A renewal is finished by another command than the one that began it.
func TestAKillAnywhereCostsNoCertificateAndLeavesNoRecord(t *testing.T) {
	testkit.Slow(t)
	onEachServer(t, func(t *testing.T, newServer func(*testing.T) *signers.ACME) {
		for name, kill := range map[string]killer{"write": atWrite, "request": atRequest} {
			t.Run("mint at each "+name, func(t *testing.T) {
				t.Parallel()
				for n, killed := int64(1), true; killed; n++ {
					t.Run("", func(t *testing.T) {
						killed = false
						u := newUser(t, newServer(t))
						killed = kill(u, n, u.line("mint", u.input(site("web"))))
						u.mint(site("web")).Exits(0)
						u.serves("web")
						u.settled(1)
					})
				}
			})
			t.Run("revoke at each "+name, func(t *testing.T) {
				t.Parallel()
				u := newUser(t, newServer(t))
				u.mint(site("web")).Exits(0)
				for n, killed := int64(1), true; killed; n++ {
					old, issued := u.serves("web"), u.server.Issued()
					killed = kill(u, n, u.line("revoke", "shop/web", "--yes"))
					u.serves("web")
					u.run("sync", "--no-cluster").Exits(0)
					isReplaced := !u.serves("web").Equal(old)
					same(t, "the old certificate is revoked", u.server.IsRevoked(old), isReplaced)
					same(t, "the one in use is revoked", u.server.IsRevoked(u.serves("web")), false)
					if isReplaced {
						issued++
					}
					u.settled(issued)
				}
			})
		}
	})
}

func TestAnOrderThatSIGTERMStopsIsResumed(t *testing.T) {
	u, _ := withPebble(t)
	const duringTheChallenges = 9
	signalAtRequest(u, duringTheChallenges, syscall.SIGTERM, u.line("mint", u.input(site("web")))).Exits(1)
	u.answer("order-plz", nil)
	u.mint(site("web")).Exits(0)
	u.settled(1)
}
