package iam_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
)

// scenario is a command to put faults in.
type scenario struct {
	name string
	// prepare returns the command line, and what must hold once it has succeeded.
	prepare func(*testing.T, world) (line []string, check func())
}

var releaseGrants = grants{
	"demo-openshift-cloud-controller-manager-ibm-cloud-credentials": {"is" + inProd + ": Editor,Operator,Viewer", viewsProd},
	"demo-openshift-machine-api-ibmcloud-credentials":               {"is" + inProd + ": Editor,Operator,Viewer", viewsProd},
	"demo-openshift-cluster-csi-drivers-ibm-cloud-credentials":      {"is" + inProd + ": Editor,Operator,Viewer", viewsProd},
	"demo-openshift-image-registry-installer-cloud-credentials":     {"cloud-object-storage" + inProd + ": Administrator,Editor,Operator,Reader,Viewer,Writer", viewsProd},
	"demo-openshift-ingress-operator-cloud-credentials":             {"internet-svcs" + inProd + ": Manager,Reader,Writer", "dns-svcs" + inProd + ": Manager,Reader,Writer"},
}

func mintRelease(t *testing.T) []string {
	line := []string{"mint", "--name", "demo", "--resource-group-name", clitest.Group}
	paths, _ := filepath.Glob(filepath.Join(testkit.Root(t), "examples", "release", "0000_[2-5]*.yaml"))
	for _, path := range paths {
		line = append(line, "-f", path)
	}
	return line
}

var scenarios = []scenario{
	{"mint", func(t *testing.T, w world) ([]string, func()) {
		return mintRelease(t), func() { w.settled(releaseGrants, 5) }
	}},
	{"upgrade", func(t *testing.T, w world) ([]string, func()) {
		w.Must(w.mintLine(shop)...)
		key := w.APIKey(uploader)
		return w.mintLine(nextShop), func() {
			if w.settled(bothShopGrants, 2); w.APIKey(uploader) != key {
				t.Error("the key changed")
			}
		}
	}},
	{"adopt", func(t *testing.T, w world) ([]string, func()) {
		keys := w.ccoctl()
		return w.mintLine(shop, "--adopt"), func() {
			if w.settled(shopGrants, 4); !w.Works(keys[0]) || !w.Works(keys[1]) {
				t.Error("a key of ccoctl's was revoked")
			}
			// Only marked service IDs are found without state.
			w.elsewhere().Must(with(destroy, "--name", "demo")...)
			if left := w.IAM.Account().ServiceIDs; len(left) > 0 {
				t.Errorf("not marked: %v", left)
			}
		}
	}},
	{"retire inherited", func(_ *testing.T, w world) ([]string, func()) {
		w.ccoctl()
		w.Must(w.mintLine(shop, "--adopt")...)
		return with(retire, "--inherited"), func() {
			w.settled(shopGrants, 2)
			w.Must("status").NamesNone("inherited")
		}
	}},
	{"rotate", func(t *testing.T, w world) ([]string, func()) {
		w.Must(w.mintLine(shop)...)
		old := map[string]string{uploader: w.APIKey(uploader), scaler: w.APIKey(scaler)}
		return rotateAll, func() {
			for secret, key := range old {
				if !w.Works(key) || w.APIKey(secret) == key {
					t.Errorf("%s: the old key must work, and be replaced", secret)
				}
			}
			w.knowsEveryKey()
			w.Must(retire...)
			w.settled(shopGrants, 2)
		}
	}},
	{"retire", func(_ *testing.T, w world) ([]string, func()) {
		w.Must(w.mintLine(shop)...)
		w.Must(rotateAll...)
		return retire, func() { w.settled(shopGrants, 2) }
	}},
	{"prune", func(_ *testing.T, w world) ([]string, func()) {
		w.Must(w.mintLine(shop)...)
		w.Must(rotateAll...)
		w.Must(w.mintLine(nextShop)...)
		return prune, func() { w.settled(nextShopGrants, 1) }
	}},
	{"destroy", func(t *testing.T, w world) ([]string, func()) {
		w.Must(w.mintLine(shop)...)
		return destroy, func() {
			if w.holds(nil, 0); len(w.Files()) > 0 {
				t.Errorf("files are left: %v", w.Files())
			}
		}
	}},
}

// point is the nth call of one kind. Calls run side by side, so their overall order varies.
type point struct {
	op sandbox.Op
	n  int64
}

func (p point) String() string { return fmt.Sprintf("%s-%d", p.op, p.n) }

// pointsOf runs a command with no fault, and lists its calls.
func (w world) pointsOf(line []string) (points []point) {
	var mu sync.Mutex
	seen := map[sandbox.Op]int64{}
	w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		mu.Lock()
		defer mu.Unlock()
		seen[call.Op]++
		points = append(points, point{call.Op, seen[call.Op]})
		return sandbox.Fault{}
	})
	w.Must(line...)
	w.IAM.Intercept(nil)
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(points)
}

// strike puts a fault at one point, and fails the test if the run never gets there.
func (w world) strike(at point, fault sandbox.Fault) {
	var seen atomic.Int64
	w.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op == at.op && seen.Add(1) == at.n {
			return fault
		}
		return sandbox.Fault{}
	})
	w.T.Cleanup(func() {
		if seen.Load() < at.n {
			w.T.Errorf("the run never reached %s", at)
		}
	})
}

// signalled runs a command in a process, which gets the signal at a call that is never answered.
func (w world) signalled(signal os.Signal, at point, carryOut bool, line []string) clitest.Result {
	started := make(chan clitest.Process, 1)
	w.strike(at, sandbox.Fault{CarryOut: carryOut, Hang: true, Then: func() { _ = (<-started).Signal(signal) }})
	process := w.Start(clitest.DiskFault{}, line...)
	started <- process
	return process.Wait()
}

func killed(carryOut bool) func(world, point, []string) {
	return func(w world, at point, line []string) {
		w.signalled(os.Kill, at, carryOut, line).Exits(-1)
		if w.knowsEveryKey(); line[0] != "destroy" {
			w.KeysWork()
		}
		// A second rotate --all supersedes a second key.
		if again := w.Run(with(line, "--json")...); again.Code != 0 {
			again.Needs(assess.KeysNotRetired)
		}
	}
}

func survives(fault sandbox.Fault) func(world, point, []string) {
	return func(w world, at point, line []string) {
		w.strike(at, fault)
		w.Must(line...)
	}
}

func TestFaultAtEveryCall(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	faults := map[string]func(world, point, []string){
		"killed before": killed(false),
		"killed after":  killed(true),
		"429":           survives(sandbox.Fault{Status: http.StatusTooManyRequests}),
		"504 after":     survives(sandbox.Fault{Status: http.StatusGatewayTimeout, CarryOut: true}),
	}
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			line, check := s.prepare(t, w)
			points := w.pointsOf(line)
			check()
			t.Logf("%s has %d points, each with %d faults", s.name, len(points), len(faults))
			for _, at := range points {
				for name, suffer := range faults {
					t.Run(at.String()+"/"+name, func(t *testing.T) {
						t.Parallel()
						w := newWorld(t)
						line, check := s.prepare(t, w)
						suffer(w, at, line)
						check()
					})
				}
			}
		})
	}
}
