package cluster_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/credmint/credmint/internal/testkit/bucket"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func newBucketSite(t *testing.T) *site {
	t.Helper()
	bucket.Shared(t)
	s := newSite(t)
	s.UseBucket(bucket.New(t))
	return s
}

func TestAJobWithABucketNeedsNoVolume(t *testing.T) {
	s := newBucketSite(t)
	input := clitest.Request("shop/uploader", "is:Viewer") + clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")
	afresh := func(line ...string) {
		t.Helper()
		s.Out = t.TempDir()
		s.Must(append(line, s.admin)...).NoWarning()
	}
	afresh(s.mintLine(input)...)
	old := s.liveKey("uploader")
	afresh("rotate", "--all", "--restart")
	s.delivered()
	afresh("retire", "--yes")
	if s.Works(old) || !s.Works(s.liveKey("uploader")) {
		t.Error("the old key works, or the cluster's does not")
	}

	afresh(s.mintLine(input)...)
	object := s.Bucket.Object()
	afresh(s.mintLine(input)...)
	s.equal("the object after an idle run", object, s.Bucket.Object())

	s.remove("Secret", "web")
	s.Out = filepath.Join(s.Dir, "absent")
	s.apply().Exits(0)
	s.live("web")
	if _, err := os.Stat(s.Out); err == nil {
		t.Error("apply made an output folder")
	}
}

func TestARunThatHasLostItsLeaseLeavesTheClusterAlone(t *testing.T) {
	s := newBucketSite(t)
	kept := clitest.CA("shop/root", "") + clitest.Certificate("shop/web", "root", "commonName: web")
	s.mint(kept+clitest.Certificate("shop/old", "root", "commonName: old"), s.admin)
	s.mint(kept, s.admin)
	s.Must("rotate", "--only", s.local("shop/web"))

	for _, line := range [][]string{{"apply"}, {"retire", "--prune", "--yes"}} {
		// The run sleeps as it takes the lease, and another takes that over.
		asleep, awake := make(chan struct{}), make(chan struct{})
		s.Bucket.Intercept(func(r bucket.Request) bucket.Fault {
			if r.Write != 1 {
				return bucket.Fault{}
			}
			return bucket.Fault{Late: func() {
				close(asleep)
				<-awake
			}}
		})
		var changes atomic.Int64
		counted := s.behind(func(*http.Request) bool { return changes.Add(1) > 0 })
		process := s.Start(clitest.DiskFault{}, append(line, counted)...)
		<-asleep
		s.Bucket.ExpireLease()
		s.Run("rotate", "--key-max-age", fmt.Sprint(50+len(line), "d")).Done()
		close(awake)
		process.Wait().Exits(1).Says("lost its lease")
		s.equal("changes to the cluster by "+line[0], int64(0), changes.Load())

		s.Must(append(line, counted)...)
		if changes.Load() == 0 {
			t.Errorf("with its lease, %s changes nothing either", line[0])
		}
	}
}
