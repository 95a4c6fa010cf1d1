package state_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/bucket"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// mishap breaks a run at its nth write to the bucket, and reports whether the run got that far.
type mishap func(w *clitest.World, n int, line []string) bool

// killAt kills a run as it sends a write, which the server stores or not.
func killAt(stored bool) mishap {
	return func(w *clitest.World, n int, line []string) bool {
		started := make(chan *os.Process, 1)
		w.Bucket.Intercept(func(r bucket.Request) bucket.Fault {
			if r.Write < n {
				return bucket.Fault{}
			}
			return bucket.Fault{Drop: true, CarryOut: stored && r.Write == n, Then: func() {
				process := <-started
				_ = process.Kill()
				started <- process
			}}
		})
		process := w.Start(clitest.DiskFault{}, line...)
		started <- process.Process
		result := process.Wait()
		if result.Code != -1 {
			result.Exits(0)
		}
		w.Bucket.Intercept(nil)
		w.Bucket.ExpireLease()
		return result.Code == -1
	}
}

// outageAt has the server fail from a write on.
func outageAt(w *clitest.World, n int, line []string) bool {
	var down atomic.Bool
	w.Bucket.Intercept(func(r bucket.Request) bucket.Fault {
		if r.Write == n || down.Load() {
			down.Store(true)
			return bucket.Fault{Status: http.StatusServiceUnavailable}
		}
		return bucket.Fault{}
	})
	if result := w.Run(line...); result.Code != 0 {
		result.Exits(1).Says(`^error: writing s3://\S+: the server answered 503.*\nhint: .*run the same command again`).Omits(`(?s)answered 503.*answered 503`, "encrypted")
	} else if down.Load() {
		result.Says("the lease could not be given up")
	}
	w.Bucket.Intercept(nil)
	w.Bucket.ExpireLease()
	return down.Load()
}

// Each write of each scenario meets one mishap. They take turns, as all three at every write would treble the time.
func TestEveryWriteToABucketCanFailOrBeKilled(t *testing.T) {
	bucket.Shared(t)
	t.Parallel()
	mishaps := []mishap{killAt(false), killAt(true), outageAt}
	for turn, name := range slices.Sorted(maps.Keys(scenarios)) {
		if name == "mint encrypted" {
			continue // In a bucket, so is the other.
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := 0
			for struck := true; struck && !t.Failed(); {
				n++
				t.Run(fmt.Sprint(n), func(t *testing.T) {
					w := clitest.New(t)
					w.UseBucket(bucket.New(t))
					scenarios[name].survives(w, func(line []string) {
						struck = mishaps[(turn+n)%len(mishaps)](w, n, line)
						objectHoldsNoSecret(w)
					})
				})
			}
			if t.Logf("%d writes", n-1); n < 4 {
				t.Errorf("only %d writes were found", n-1)
			}
		})
	}
}

func TestAWriteWhoseReplyIsLostCounts(t *testing.T) {
	w, mint := inBucket(t)
	var lost atomic.Int64
	w.Bucket.Intercept(func(r bucket.Request) bucket.Fault {
		// The next one is the same write again, which fails its condition.
		if r.Write%2 == 1 {
			lost.Add(1)
			return bucket.Fault{CarryOut: true}
		}
		return bucket.Fault{}
	})
	for _, line := range [][]string{mint, {"rotate", "--all"}, retire} {
		w.Must(append(line, "--lock-timeout", "0")...).Omits("lease")
	}
	w.Must("verify")
	historyIsWhole(w)
	if scenarios["mint"].check(w, w.Secret("shop/web")); lost.Load() < 10 {
		t.Errorf("only %d replies were lost", lost.Load())
	}
}

func TestADeadRunsLeaseKeepsOthersOutUntilItEnds(t *testing.T) {
	w, mint := inBucket(t)
	w.Must(mint...)
	w.Start(clitest.DiskFault{N: 2, Kill: true}, "rotate", "--all").Wait().Exits(-1)
	w.Unchanged(func() {
		w.Run("rotate", "--all", "--lock-timeout", "0").Exits(1).Says("held by another credmint, run by .+@").Blames("--lock-timeout")
		// The run's own clock has no say.
		w.Ahead = time.Hour
		w.Run("rotate", "--lock-timeout", "10ms").Exits(1).Blames("--lock-timeout")
		w.Ahead = 0
		w.Run("status", "--json").Exits(3).Has(assess.CutShort)
		w.Must("rotate", "--all", "--dry-run")
	})

	var reads atomic.Int64
	w.Bucket.Intercept(func(bucket.Request) bucket.Fault {
		if reads.Add(1) == 5 {
			w.Bucket.ExpireLease()
		}
		return bucket.Fault{}
	})
	w.Must("rotate", "--all").Says("; waiting")
	w.Must("verify")
}

func TestAnInterruptEndsTheWaitAndGivesUpTheLease(t *testing.T) {
	w, mint := inBucket(t)
	started, waiting := make(chan *os.Process, 1), make(chan struct{})
	interrupt := sync.OnceFunc(func() { _ = (<-started).Signal(os.Interrupt) })
	w.IAM.Intercept(func(c sandbox.Call) sandbox.Fault {
		if c.Op == sandbox.OpCreateServiceID {
			return sandbox.Fault{Then: interrupt, Hang: true}
		}
		return sandbox.Fault{}
	})
	process := w.Start(clitest.DiskFault{}, mint...)
	started <- process.Process
	process.Wait().Exits(1).Says("interrupted")
	w.IAM.Intercept(nil)
	w.Must(append(mint, "--lock-timeout", "0")...)

	w.Start(clitest.DiskFault{N: 2, Kill: true}, "rotate", "--all").Wait().Exits(-1)
	asked := sync.OnceFunc(func() { close(waiting) })
	w.Bucket.Intercept(func(bucket.Request) bucket.Fault { return bucket.Fault{Then: asked} })
	process = w.Start(clitest.DiskFault{}, "rotate")
	<-waiting
	w.Check(process.Signal(os.Interrupt))
	process.Wait().Exits(1).Says("interrupted")
}

func TestOneOfSeveralRacingWritersWins(t *testing.T) {
	const writers = 3
	w, mint := inBucket(t)
	for round, line := range [][]string{mint, {"rotate", "--all"}} {
		// Each has read the state before any writes it.
		var ready sync.WaitGroup
		ready.Add(writers)
		w.Bucket.Intercept(func(r bucket.Request) bucket.Fault {
			if r.Write > 0 && r.Write <= writers {
				ready.Done()
				ready.Wait()
			}
			return bucket.Fault{}
		})
		var processes []clitest.Process
		for range writers {
			processes = append(processes, w.Start(clitest.DiskFault{}, line...))
		}
		won := 0
		for _, process := range processes {
			if result := process.Wait(); result.Code == 0 {
				won++
			} else {
				result.Exits(1).Says("another credmint has written to this state .* changed nothing")
			}
		}
		if account := w.IAM.Account(); won != 1 || len(account.ServiceIDs) != 1 || len(account.Keys) != round+1 {
			t.Fatalf("%d runs won, and made %d service IDs and %d keys", won, len(account.ServiceIDs), len(account.Keys))
		}
		w.Must("verify")
		historyIsWhole(w)
	}
}

// A laptop sleeps after one of its writes, and wakes when another run has come and gone.
func TestARunThatHasLostItsLeaseChangesNothingMore(t *testing.T) {
	bucket.Shared(t)
	t.Parallel()
	for name, line := range map[string][]string{"retire": retire, "revoke": {"revoke", "shop/uploader", "--yes"}, "destroy": {"destroy", "--yes"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for n := 1; sleepAfterWrite(t, n, line); n++ {
			}
		})
	}
}

// sleepAfterWrite reports whether the run still had a key to delete when it fell asleep.
func sleepAfterWrite(t *testing.T, n int, line []string) bool {
	w := clitest.New(t)
	w.UseBucket(bucket.New(t))
	w.Must(mintLine(w, everything)...)
	old := w.APIKey("shop/uploader")
	w.Must("rotate", "--all")

	asleep, awake := make(chan struct{}), make(chan struct{})
	w.Bucket.Intercept(func(r bucket.Request) bucket.Fault {
		if r.Write != n {
			return bucket.Fault{}
		}
		return bucket.Fault{Late: func() {
			close(asleep)
			<-awake
		}}
	})
	process := w.Start(clitest.DiskFault{}, line...)
	<-asleep
	if !w.Works(old) {
		close(awake)
		process.Wait().Exits(0)
		if n == 1 {
			t.Error("the key was deleted before the lease was taken")
		}
		return false
	}
	w.Bucket.ExpireLease()
	w.Run("rotate", "--only", "shop/web").Done()
	keys, object := w.IAM.Account().Keys, w.Bucket.Object()
	close(awake)
	process.Wait().Exits(1).Says("lost its lease").Omits("(?s)lost its lease.*lost its lease")
	if len(w.IAM.Account().Keys) != len(keys) || !w.Works(old) || !bytes.Equal(object, w.Bucket.Object()) {
		t.Errorf("after write %d, the run changed the keys or the state without its lease", n)
	}
	w.KeysWork()
	if w.Must(line...); w.Works(old) {
		t.Error("a second try left the old key")
	}
	return true
}
