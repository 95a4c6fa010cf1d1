package cluster_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/bucket"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/ibmcloud/sandbox"
	"github.com/credmint/credmint/pkg/mint"
)

// fuse kills a run at one of its writes, to the bucket, IAM or the cluster. Each write counts twice: before it is carried out, and after.
type fuse struct {
	mu   sync.Mutex
	left int
	kill func()
	// struck counts the kills by where they fell.
	struck map[string]int
}

func (f *fuse) light(length int, kill func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.left, f.kill = length, kill
}

// burn returns nil for a write that the run survives.
func (f *fuse) burn(place string) (kill func(), afterwards bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.left -= 2; f.kill == nil || f.left >= 0 {
		return nil, false
	}
	kill, f.kill = f.kill, nil
	f.struck[place]++
	return kill, f.left == -1
}

// years is an install that only sync looks after. Each of its Secrets has a Deployment of the same name.
type years struct {
	*site
	state *bucket.Bucket
	fuse  fuse
	line  []string
	// writes counts those to the cluster.
	writes atomic.Int64
	// held is what the pods and the Secrets held at the last look.
	held map[string]content
}

var yearsSecrets = []string{"uploader", "scaler", "web", "db"}

func newYears(t *testing.T) *years {
	s, _ := newPair(t)
	y := &years{site: s, state: bucket.New(t), fuse: fuse{struck: map[string]int{}}}
	maps.Copy(s.Env, y.state.Env())
	s.Env["CREDMINT_AGE_RECIPIENTS"] = s.encrypt()
	y.line = slices.Concat(y.state.Flags(), []string{"sync", "--json", y.fusedCluster()})
	y.state.Intercept(func(r bucket.Request) (fault bucket.Fault) {
		if r.Write > 0 {
			fault.Then, fault.CarryOut = y.fuse.burn("bucket")
			fault.Drop = fault.Then != nil
		}
		return fault
	})
	s.IAM.Intercept(func(call sandbox.Call) sandbox.Fault {
		if call.Op != sandbox.OpCreateKey && call.Op != sandbox.OpDeleteKey {
			return sandbox.Fault{}
		}
		kill, afterwards := y.fuse.burn("IAM")
		return sandbox.Fault{Drop: kill != nil, CarryOut: kill == nil || afterwards, Then: func() {
			if kill != nil {
				kill()
			}
			y.keysWork("as IAM changes", y.holders())
		}}
	})
	return y
}

func (y *years) fusedCluster() (kubeconfig string) {
	target, err := url.Parse(y.server.Config.Host)
	y.Check(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.Transport, err = rest.TransportFor(y.server.Config)
	y.Check(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPatch {
			y.writes.Add(1)
			if kill, afterwards := y.fuse.burn("cluster"); kill != nil {
				if afterwards {
					proxy.ServeHTTP(httptest.NewRecorder(), r)
				}
				kill()
				panic(http.ErrAbortHandler)
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	y.t.Cleanup(server.Close)
	return y.kubeconfigAt(server.URL)
}

// holders returns what each running pod read when it started, and what a pod would read now.
func (y *years) holders() map[string]content {
	held := map[string]content{}
	for _, name := range yearsSecrets {
		for _, pod := range y.pods(name) {
			if pod.Status.Phase == corev1.PodRunning {
				held["pod "+pod.Name] = y.server.Kubelet.ReadBy(pod, name)
			}
		}
	}
	secrets, err := y.server.Kubelet.Client.CoreV1().Secrets(y.ns).List(y.t.Context(), metav1.ListOptions{})
	y.Check(err)
	for _, secret := range secrets.Items {
		held["Secret "+secret.Name] = secret.Data
	}
	return held
}

// awaitRollouts is for those that a killed run has left behind.
func (y *years) awaitRollouts() {
	y.await("the rollouts", func() bool {
		all, err := y.server.Kubelet.Client.AppsV1().Deployments(y.ns).List(y.t.Context(), metav1.ListOptions{})
		y.Check(err)
		return !slices.ContainsFunc(all.Items, func(d appsv1.Deployment) bool {
			return d.Status.ObservedGeneration < d.Generation || d.Status.Replicas != 1 || d.Status.UpdatedReplicas != 1 || d.Status.ReadyReplicas != 1
		})
	})
}

func (y *years) keysWork(when string, held map[string]content) {
	for name, data := range held {
		if key := data["ibmcloud_api_key"]; key != nil && !y.Works(string(key)) {
			y.t.Errorf("%s, %s holds a dead key", when, name)
		}
	}
}

// verifyChain uses Go's own verifier, and none of credmint's code.
func verifyChain(verifier, presenter content, now time.Time) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	options.Roots.AppendCertsFromPEM(verifier["ca.crt"])
	block, above := pem.Decode(presenter["tls.crt"])
	options.Intermediates.AppendCertsFromPEM(above)
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err == nil {
		_, err = leaf.Verify(options)
	}
	return err
}

func (y *years) trust(when string, verifiers, presenters map[string]content) {
	for verifier, trusted := range verifiers {
		for presenter, presented := range presenters {
			if trusted["tls.crt"] == nil || presented["tls.crt"] == nil {
				continue
			}
			if err := verifyChain(trusted, presented, y.Now()); err != nil {
				y.t.Errorf("%s, %s distrusts %s: %v", when, verifier, presenter, err)
			}
		}
	}
}

// check looks at the cluster only if it has changed. During a rollout, the pods from before meet those from after.
func (y *years) check(when string) {
	if y.writes.Swap(0) > 0 {
		y.awaitRollouts()
		before := y.held
		y.held = y.holders()
		for _, data := range y.held {
			y.KeepSecret(string(data["ibmcloud_api_key"]), string(data["tls.key"]))
		}
		y.trust(when+", across the run", before, y.held)
		y.trust(when+", across the run", y.held, before)
	}
	y.keysWork(when, y.held)
	y.trust(when, y.held, y.held)
}

// runFused is a run in a process of its own, which may end before its fuse does.
func (y *years) runFused(length int) clitest.Result {
	started := make(chan struct{})
	var process clitest.Process
	y.fuse.light(length, func() {
		<-started
		_ = process.Kill()
	})
	defer y.fuse.light(0, nil)
	process = y.Start(clitest.DiskFault{}, y.line...)
	close(started)
	return process.Wait()
}

func TestTwoYearsOfNightlySyncs(t *testing.T) {
	const nights, rolloverNight, seed = 730, 300, 25
	y := newYears(t)
	input := y.Write("input.yaml", y.local(uploader+clitest.Request("shop/scaler", "is:Viewer")+root+web+db))
	y.Must(append(y.line, "-f", input, "--name=demo", "--resource-group-name", clitest.Group)...)
	y.startCurrent(1, mounting("web"), mounting("db"), mounting("uploader"), app{kind: "Deployment", name: "scaler", container: reads("scaler")})
	y.held = y.holders()
	first := y.live("web").Data

	var last mint.Report
	var busyFrom time.Time
	var killed, lastKill, finished, alarms int
	keys, certificates := map[string]bool{}, map[string]bool{}
	// A rotation that is under way at the end gets a few calm nights.
	for night := 1; (night <= nights || night <= nights+7 && busyFrom.Before(y.Now())) && !t.Failed(); night++ {
		// Writes run side by side, so a night's own seed keeps one difference from changing all the later nights' dice.
		random := rand.New(rand.NewPCG(seed, uint64(night)))
		y.Ahead += day
		y.Out = t.TempDir() // Each runner is a new one.
		when := fmt.Sprint("on night ", night)
		if night == rolloverNight {
			y.Run(append(y.state.Flags(), "rotate", "--ca", y.ns+"/root")...).Done()
			busyFrom = time.Time{}
		}
		// An idle run has no write to be killed at.
		var result clitest.Result
		if isBusy := !y.Now().Before(busyFrom); isBusy && night <= nights && random.IntN(3) > 0 {
			result = y.runFused(random.IntN(24))
		} else {
			result = y.Run(y.line...)
		}
		if result.Code == -1 {
			killed, lastKill = killed+1, night
			y.state.ExpireLease()
			y.check(when + ", after a kill")
			continue
		}
		last = result.Done().Report().Report
		if result.Code == 3 {
			// Kills can leave a key unretired for so long that sync calls for a person. Two calm nights end that.
			if result.Needs(assess.KeysNotRetired); night > lastKill+2 {
				t.Errorf("%s, a person is needed, and no run was killed lately: %s", when, result)
			}
			alarms++
		}
		if last.Changes {
			finished++
		}
		busyFrom = nextWork(last)
		y.check(when)
		keys[string(y.held["Secret uploader"]["ibmcloud_api_key"])], certificates[string(y.held["Secret web"]["tls.crt"])] = true, true
	}
	t.Logf("%d runs killed %v, %d finished a change, %d exited 3; %d keys and %d certificates for one Secret each",
		killed, y.fuse.struck, finished, alarms, len(keys), len(certificates))

	y.equal("conditions", []mint.Condition{}, last.Conditions)
	account := y.IAM.Account()
	keysOf := map[string]int{}
	for _, key := range account.Keys {
		keysOf[key.IAMID]++
	}
	y.equal("service IDs", 2, len(account.ServiceIDs))
	for _, id := range account.ServiceIDs {
		y.equal("the keys of "+id.Name, 1, keysOf[id.IAMID])
	}
	for name, data := range y.held {
		if data["tls.crt"] != nil && verifyChain(data, first, time.Now().Add(day)) == nil {
			t.Errorf("%s still trusts the first root", name)
		}
	}
	if killed < 15 || len(y.fuse.struck) < 2 || len(keys) < 7 || len(certificates) < 10 {
		t.Error("the two years had too few kills or renewals to show anything")
	}
}

// nextWork is when a run will next have something to do.
func nextWork(report mint.Report) time.Time {
	if len(report.Conditions) > 0 {
		return time.Time{}
	}
	return slices.MinFunc(report.Credentials, func(a, b *mint.Step) int { return a.Due.Compare(b.Due) }).Due
}
