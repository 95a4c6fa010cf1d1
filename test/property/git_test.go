package property_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/gitops"
	"github.com/credmint/credmint/internal/testkit/signers"
	"github.com/credmint/credmint/pkg/mint"
)

// TestNothingBreaksThroughGit holds a GitOps install to the first rule, at each run and at each commit. It begins by adopting
// the cluster of a lost state. In the end, sync and commits alone must have brought every Secret to every pod.
func TestNothingBreaksThroughGit(t *testing.T) {
	server, _ := apiserver.Pair(t)
	vault := signers.StartVault(t)
	server.Kubectl(t, "", "apply", "--server-side", "-f", gitops.CRDs(t)[0])
	server.Kubectl(t, "", "wait", "--for=condition=Established", "crd/sealedsecrets.bitnami.com")
	eachSeed(t, max(1, *mixSequences/2), func(t *testing.T, seed uint64) {
		r := newRepository(t, seed, vault, server)
		for range *mixSteps {
			r.step()
		}
		r.settle()
	})
}

// repository is a sequence whose one cluster syncs what the admin commits.
type repository struct {
	*sequence
	cluster *tenancy
	syncer  *gitops.Syncer
	// reader is the flags of the pipeline.
	reader []string
}

func newRepository(t *testing.T, seed uint64, vault signers.Vault, server *apiserver.Server) *repository {
	s := &sequence{admin: newAdmin(t), random: rand.New(rand.NewPCG(seed, 26))}
	namespace := fmt.Sprint("git-", seed)
	s.signers = newAuthorities(t, s.World, vault, namespace)
	s.estate = drawEstate(s.random, namespace, s.signers.issuers())
	r := &repository{sequence: s, cluster: newTenancy(t, server, "east", s.estate), syncer: gitops.NewSyncer(t, server.Config, namespace)}
	r.reader = []string{"--kubeconfig", r.cluster.Kubeconfig}
	s.clusters = []*tenancy{r.cluster}
	r.cluster.limited = "none"
	r.cluster.programs = []program{
		{name: "web", habit: takesVariables, secrets: []string{"web", "key", "login"}},
		{name: "hook", habit: oneOf(s.random, reloads, mounts), secrets: []string{"hook"}},
	}
	s.note("%s", s.estate)
	s.run(s.mintLine()...)
	for range 2 { // A CA's reply may bring the CSRs of others.
		s.answerCSRs()
	}
	s.run(append([]string{"rotate", "--add-cluster"}, r.reader...)...)
	s.startPrograms()
	for _, p := range r.cluster.programs {
		deployment := p.deployment()
		deployment.APIVersion, deployment.Kind, deployment.Namespace = "apps/v1", "Deployment", namespace
		text, err := yaml.Marshal(deployment)
		s.Check(err)
		s.estate.workloads += "---\n" + string(text)
	}

	s.note("the output folder is lost, with the state")
	s.Check(os.RemoveAll(s.Out))
	s.sealCert = s.Write("sealing.crt", gitops.StartController(t, server, namespace).Certificate)
	s.run(slices.Concat(s.mintLine(), []string{"--adopt", "--gitops"}, r.reader)...).Done()
	s.Write("kustomization.yaml", "{resources: ["+inputFile+"], components: ["+filepath.Base(s.Out)+"]}")
	return r
}

func (r *repository) step() {
	only := "--only=" + r.estate.ref(oneOf(r.random, slices.Concat(leafNames, keyNames)...))
	switch n := r.random.IntN(20); {
	case n < 3:
		next, what := r.estate.edited(r.random)
		r.edit("sync", next, what, append(r.reader, "--grace=0")...)
	case n < 6:
		ca := "--ca=" + r.estate.ref(string(oneOf(r.random, r.estate.authorities()...)))
		r.run(slices.Concat(oneOf(r.random, []string{"rotate", "--all"}, []string{"rotate", only}, []string{"rotate", ca}, []string{"retire", "--prune"}), r.reader)...)
	case n < 7:
		r.answerCSRs(r.reader...)
	case n < 8:
		r.wait(oneOf(r.random, 10*time.Minute, 8*day, 35*day))
	case n < 14:
		r.run(append([]string{"sync", "--grace=0"}, r.reader...)...)
	default:
		r.commit()
	}
}

// commit has the cluster sync the tree, and judges that as it does a run.
func (r *repository) commit() {
	r.note("commit")
	built, err := gitops.Build(r.t, r.Dir)
	r.Check(err)
	// The cluster has no CRD for the requests that stay in the tree.
	documents := slices.DeleteFunc(strings.Split(built, "\n---\n"), func(document string) bool {
		return strings.Contains(document, "cert-manager.io/v1") || strings.Contains(document, "kind: CredentialsRequest")
	})
	before := r.seen
	r.Check(r.syncer.Sync(r.t.Context(), strings.Join(documents, "\n---\n")))
	for deadline := time.Now().Add(time.Minute); !r.isUnsealed(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.fail("the controller has not unsealed the commit")
		}
	}
	r.look()
	r.judge(before, "")
}

func (r *repository) isUnsealed() bool {
	const template = `{range .items[*]}{.metadata.generation}={.status.observedGeneration}={.status.conditions[0].status} {end}`
	listed := r.cluster.Kubectl(r.t, "", "get", "sealedsecrets", "-n", r.cluster.namespace, "-o", "jsonpath="+template)
	return !slices.ContainsFunc(strings.Fields(listed), func(item string) bool {
		wanted, rest, _ := strings.Cut(item, "=")
		return rest != wanted+"=True"
	})
}

// settle leaves what only a person can end, such as peers that a move would leave behind.
func (r *repository) settle() {
	var lagging []mint.Condition
	for range 12 {
		r.commit()
		r.wait(10 * time.Minute)
		time.Sleep(time.Second) // A pod that started in the second of a write counts as older than it.
		report := r.run(append([]string{"sync", "--grace=0"}, r.reader...)...).Done().Report()
		lagging = slices.DeleteFunc(report.Conditions, func(c mint.Condition) bool { return c.Reason != assess.Undelivered && c.Reason != assess.PodsBehind })
		if !report.Changes && len(lagging) == 0 {
			return
		}
	}
	r.fail("sync and commits do not settle the install: %v", lagging)
}
