package property_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

var (
	firstSeed = flag.Uint64("pods.seed", 1, "the seed of the first sequence in TestNoPodIsLeftBroken")
	sequences = flag.Uint64("pods.sequences", 4, "how many sequences it runs")
)

// TestNoPodIsLeftBroken runs commands from two checkouts against two clusters, with no flag that waives a proof.
// The sequences mostly wait for the clusters' clocks, so they run side by side, which rapid cannot do.
func TestNoPodIsLeftBroken(t *testing.T) {
	testkit.Program(t, "git")
	a, b := apiserver.Pair(t)
	var reached progress
	var running sync.WaitGroup
	slots := make(chan struct{}, 8)
	for seed := *firstSeed; seed < *firstSeed+*sequences; seed++ {
		running.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				f := newFleet(t, seed, a, b)
				for range 40 {
					f.step()
					f.checkPods()
				}
				reached.add(f.Must("history", "--json").Report())
			})
		})
	}
	running.Wait()
	if t.Logf("%d keys and %d roots were retired", reached.keys.Load(), reached.roots.Load()); reached.keys.Load() == 0 || reached.roots.Load() == 0 {
		t.Error("the sequences took too little away to show anything")
	}
}

// progress counts what the sequences have taken away.
type progress struct{ keys, roots atomic.Int64 }

func (p *progress) add(report clitest.Report) {
	for _, run := range report.History {
		for _, event := range run.Credentials {
			p.keys.Add(int64(len(event.KeysRevoked)))
			p.roots.Add(int64(len(event.SerialsRevoked)))
		}
	}
}

// fleet is one install in two clusters. Its state is in git, and other is a second checkout, or a backup that someone has restored.
type fleet struct {
	*clitest.World
	t         *testing.T
	random    *rand.Rand
	namespace string
	clusters  []*apiserver.Server
	other     string
	// root is the CA's Secret in the main checkout.
	root string
}

// readers are a Deployment that rolls, and one that an operator owns, whose pod is evicted. Both keep what they read at start.
const readers = `---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: web}}, {secretRef: {name: key}}]}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: db, ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: u1}]},
  spec: {selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: db}}, {secretRef: {name: key}}]}]}}}}`

func newFleet(t *testing.T, seed uint64, clusters ...*apiserver.Server) *fleet {
	f := &fleet{World: clitest.New(t), t: t, random: rand.New(rand.NewPCG(seed, 0)), namespace: fmt.Sprint("seed-", seed), clusters: clusters, root: "root"}
	identity, err := age.GenerateX25519Identity()
	f.Check(err)
	f.Env["CREDMINT_AGE_IDENTITY"], f.Env["CREDMINT_AGE_RECIPIENTS"] = identity.String(), identity.Recipient().String()
	f.Must(f.mintLine(f.input())...)
	for _, cluster := range clusters {
		cluster.Kubectl(t, "", "create", "namespace", f.namespace)
		f.Must("apply", "--add-cluster", "--kubeconfig", cluster.Kubeconfig)
		cluster.Kubectl(t, readers, "create", "--namespace", f.namespace, "-f", "-")
	}
	f.git(f.Out, "init", "-q", "-b", "main")
	f.other = filepath.Join(f.Dir, "other")
	f.backUp()
	f.checkPods()
	return f
}

func (f *fleet) input() string {
	return strings.ReplaceAll(clitest.CA("shop/root", ""), "secretName: root", "secretName: "+f.root) + key +
		clitest.Certificate("shop/web", "root", "commonName: web") + clitest.Certificate("shop/db", "root", "commonName: db")
}

func (f *fleet) mintLine(input string) []string {
	return []string{"mint", "-f", f.Write("input.yaml", strings.ReplaceAll(input, "shop", f.namespace)), "--name", "demo", "--resource-group-name", clitest.Group}
}

func pick[T any](f *fleet, choices ...T) T { return choices[f.random.IntN(len(choices))] }

func (f *fleet) step() {
	switch n := f.random.IntN(20); {
	case n < 9:
		f.run(f.Out, f.drawCommand())
	case n < 12:
		f.run(f.other, f.drawCommand())
	case n < 16:
		f.advance()
	case n < 17:
		cluster, app := pick(f, f.clusters...), pick(f, "app=web", "app=db")
		f.Check(cluster.Kubelet.Client.CoreV1().Pods(f.namespace).DeleteCollection(f.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: app}))
	case n < 18:
		f.backUp()
	default:
		f.merge()
	}
}

func (f *fleet) drawCommand() []string {
	ca, input := "--ca="+f.namespace+"/"+f.root, f.input()
	line := pick(f,
		[]string{"apply"}, []string{"apply", "--only", f.namespace + "/key"},
		[]string{"rotate"}, []string{"rotate", "--all"}, []string{"rotate", ca}, []string{"rotate", ca, "--switch"},
		[]string{"retire", "--yes"}, []string{"retire", "--yes", "--prune"},
		f.mintLine(pick(f, input, strings.Replace(input, key, "", 1), input+clitest.Certificate("shop/spare", "root", "commonName: spare"))),
	)
	if (line[0] == "mint" || line[0] == "rotate") && f.random.IntN(4) == 0 {
		return line
	}
	return append(line, "--kubeconfig="+pick(f, f.clusters...).Kubeconfig, pick(f, "--restart", "--restart=false"))
}

// advance is an admin who follows the manual, so that the sequences get as far as taking things away.
func (f *fleet) advance() {
	cluster := "--kubeconfig=" + pick(f, f.clusters...).Kubeconfig
	for _, each := range f.clusters {
		f.run(f.Out, []string{"apply", "--restart", "--kubeconfig", each.Kubeconfig})
		f.checkPods()
		f.run(f.Out, []string{"apply", "--kubeconfig", each.Kubeconfig})
	}
	if next := f.Run("status", "--json").Report().Step(f.namespace + "/" + f.root).Next; strings.Contains(next, "--switch") {
		f.run(f.Out, []string{"rotate", "--ca=" + f.namespace + "/" + f.root, "--switch", cluster})
	} else if f.run(f.Out, []string{"retire", "--yes", cluster}); next == "" && f.random.IntN(4) == 0 {
		f.root = pick(f, "root", "renamed")
		f.run(f.Out, f.mintLine(f.input()))
	}
}

func (f *fleet) run(checkout string, line []string) {
	result := f.Run(append(line, "--output-dir", checkout)...)
	f.t.Logf("exit code %d: %s", result.Code, result)
}

func (f *fleet) tryGit(dir string, args ...string) (string, error) {
	cmd := exec.Command("git", append([]string{"-c", "user.name=CI", "-c", "user.email=ci@example.com"}, args...)...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + f.Dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (f *fleet) git(dir string, args ...string) string {
	out, err := f.tryGit(dir, args...)
	if err != nil {
		f.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return out
}

func (f *fleet) commit(dir string) {
	f.git(dir, "add", "--all")
	f.git(dir, "commit", "--allow-empty", "-qm", "Update")
}

// backUp throws away whatever the other checkout has done.
func (f *fleet) backUp() {
	f.t.Log("backing up")
	f.commit(f.Out)
	f.Check(os.RemoveAll(f.other))
	f.git(f.Dir, "clone", "-q", f.Out, f.other)
}

// merge resolves each conflict with either side.
func (f *fleet) merge() {
	f.commit(f.Out)
	f.commit(f.other)
	out, err := f.tryGit(f.Out, "pull", "--no-rebase", "--no-edit", "--strategy-option=no-renames", "-q", f.other, "main")
	if f.t.Log("merging: ", out); err != nil {
		for _, path := range strings.Fields(f.git(f.Out, "diff", "--name-only", "--diff-filter=U")) {
			if strings.Contains(path, "history/") {
				f.t.Fatalf("the history did not merge cleanly: %s", out)
			}
			side := pick(f, "--ours", "--theirs")
			if _, err := f.tryGit(f.Out, "checkout", side, path); err != nil {
				f.git(f.Out, "rm", "-q", path) // That side has deleted it.
			}
			f.t.Log("taking ", side, " of ", path)
		}
	}
	f.Check(os.RemoveAll(filepath.Join(f.Out, "manifests")))
	f.backUp()
}

// settledPods waits until each Deployment has one running pod, of its current template.
func (f *fleet) settledPods(cluster *apiserver.Server) []corev1.Pod {
	client, ctx := cluster.Kubelet.Client, f.t.Context()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		deployments, err := client.AppsV1().Deployments(f.namespace).List(ctx, metav1.ListOptions{})
		f.Check(err)
		pods, err := client.CoreV1().Pods(f.namespace).List(ctx, metav1.ListOptions{})
		f.Check(err)
		settled := len(pods.Items) == 2 && !slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
		for _, d := range deployments.Items {
			settled = settled && d.Status.ObservedGeneration == d.Generation && d.Status.Replicas == 1 && d.Status.UpdatedReplicas == 1
		}
		if settled {
			return pods.Items
		}
	}
	f.t.Fatal("the pods did not settle")
	return nil
}

// checkPods is the invariant: no running pod in any cluster holds a revoked key, or distrusts a peer.
func (f *fleet) checkPods() {
	peers := map[string]material{}
	for i, cluster := range f.clusters {
		for _, pod := range f.settledPods(cluster) {
			name, certificate := fmt.Sprintf("pod %s in cluster %d", pod.Name, i), cluster.Kubelet.ReadBy(pod, pod.Labels["app"])
			if !f.Works(string(cluster.Kubelet.ReadBy(pod, "key")["ibmcloud_api_key"])) {
				f.t.Fatalf("%s holds a revoked key", name)
			}
			peers[name] = material{certificate["tls.crt"], certificate["ca.crt"]}
		}
	}
	for who, truster := range peers {
		for whom, trusted := range peers {
			if err := f.Certificates(trusted.chain).Verify(f.Certificates(truster.roots), f.Now()); err != nil {
				f.t.Fatalf("%s does not trust %s: %v", who, whom, err)
			}
		}
	}
}
