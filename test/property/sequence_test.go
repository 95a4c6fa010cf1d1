package property_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/signers"
	"github.com/credmint/credmint/pkg/tls"
)

var (
	mixSeed      = flag.Uint64("mix.seed", 1, "the seed of the first sequence in TestNothingBreaksAndEveryInstallSettles")
	mixSequences = flag.Uint64("mix.sequences", 4, "how many sequences it runs")
	mixSteps     = flag.Int("mix.steps", 20, "how many random steps each sequence takes")
)

// TestNothingBreaksAndEveryInstallSettles mixes every kind of trust, signer and pod in two clusters, and holds credmint to two rules.
// No run breaks what worked, unless it revokes or waives a proof. And credmint's own next steps always lead to a settled install.
//
// To search further: go test ./test/property -run NothingBreaks -timeout 0 -mix.sequences 200
func TestNothingBreaksAndEveryInstallSettles(t *testing.T) {
	east, west := apiserver.Pair(t)
	vault := signers.StartVault(t)
	eachSeed(t, *mixSequences, func(t *testing.T, seed uint64) {
		s := newSequence(t, seed, vault, east, west)
		s.install()
		for range *mixSteps {
			s.step()
		}
		s.settle()
	})
}

func eachSeed(t *testing.T, count uint64, test func(*testing.T, uint64)) {
	var running sync.WaitGroup
	// The sequences often wait for the clusters' clocks, so more of them run than there are cores.
	slots := make(chan struct{}, 8)
	for seed := *mixSeed; seed < *mixSeed+count; seed++ {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
		})
	}
	running.Wait()
}

// sequence draws what an admin and the world do next.
type sequence struct {
	*admin
	random   *rand.Rand
	programs []program
}

func newSequence(t *testing.T, seed uint64, vault signers.Vault, east, west *apiserver.Server) *sequence {
	s := &sequence{admin: newAdmin(t), random: rand.New(rand.NewPCG(seed, 24))}
	namespace := fmt.Sprint("mix-", seed)
	s.signers = newAuthorities(t, s.World, vault, namespace)
	s.estate = drawEstate(s.random, namespace, s.signers.issuers())
	s.clusters = []*tenancy{newTenancy(t, east, "east", s.estate), newTenancy(t, west, "west", s.estate)}
	denied := oneOf(s.random, usedResources...)
	for _, cluster := range s.clusters {
		cluster.addLimitedUser(denied)
	}
	if s.random.IntN(4) == 0 {
		s.sealCert = s.Write("sealing.crt", sealingCertificate(s.World))
	}
	s.avoidsForce = s.random.IntN(3) > 0
	s.programs = []program{
		{name: "web", habit: takesVariables, secrets: []string{"web", "key"}},
		{name: "db", habit: mounts, secrets: []string{"db", "spare-key"}},
		{name: "app", habit: oneOf(s.random, reloads, reloads, mounts), secrets: []string{"app", "key"}},
		{name: "hook", habit: oneOf(s.random, reloads, mounts), secrets: []string{"hook"}},
		{name: "client", habit: mounts, bundle: s.estate.bundleName("home")},
	}
	// A cluster runs only some of them, because a pod that stops a step would hide a missing guard for another.
	for _, cluster := range s.clusters {
		cluster.programs = slices.DeleteFunc(slices.Clone(s.programs), func(program) bool { return s.random.IntN(5) < 3 })
	}
	s.note("%s; the limited user lacks %s; sealed %t", s.estate, denied, s.sealCert != "")
	return s
}

func (s *sequence) install() {
	if result := s.run(s.mintLine()...); !isDoneOrWaiting(result) {
		s.fail("the first mint failed: %s", result)
	}
	if s.random.IntN(4) > 0 {
		s.answerCSRs()
	}
	for _, cluster := range s.clusters {
		s.run("rotate", "--kubeconfig", cluster.Kubeconfig, "--add-cluster")
	}
	s.startPrograms()
}

func (s *sequence) step() {
	switch n := s.random.IntN(53); {
	case n < 9:
		next, what := s.estate.edited(s.random)
		s.mint(next, what, s.drawCluster()...)
	case n < 22:
		s.run(s.drawCommand()...)
	case n < 30:
		// An admin who takes advice gets a sequence as far as the steps that take something away.
		s.takeAdvice(oneOf(s.random, s.clusters...), 1+s.random.IntN(4))
	case n < 32:
		s.revoke(oneOf(s.random, slices.Concat(leafNames, keyNames, []string{"public"})...), s.drawCluster()...)
	case n < 34:
		s.answerCSRs(s.drawCluster()...)
	case n < 36:
		s.moveSigners(s.drawCluster()...)
	case n < 38:
		s.wait(oneOf(s.random, 10*time.Minute, 8*day, 35*day, 65*day))
	case n < 39:
		cluster, p := oneOf(s.random, s.clusters...), oneOf(s.random, s.programs...)
		s.note("the pod of %s in %s is replaced", p.name, cluster.name)
		cluster.crash(p)
		s.look()
	case n < 42:
		next, what := s.estate.edited(s.random)
		s.edit("sync", next, what, append(s.drawCluster(), "--grace=0")...)
	case n < 45:
		s.run(append([]string{"sync", oneOf(s.random, "--grace=0", "--grace=12h")}, s.drawCluster()...)...)
	case n < 49:
		// A few nights of the scheduled job take a rollover to its end.
		for range 1 + s.random.IntN(3) {
			s.wait(day)
			for _, cluster := range s.clusters {
				s.run("sync", "--kubeconfig", cluster.Kubeconfig, "--restart")
			}
		}
	case n < 50:
		s.replacePassword()
	case n < 52:
		s.loseState()
	default:
		s.stopUnwanted()
		s.startPrograms()
	}
}

// replacePassword names the generated Secret, which lets the values that the clusters have go.
func (s *sequence) replacePassword() {
	for _, contents := range s.seen.holdings {
		s.oracle.namedPasswords[contents[0].password] = true
	}
	s.run(append([]string{"rotate", "--only=" + s.estate.ref("login")}, s.drawCluster()...)...)
}

// loseState recovers a settled install from its clusters alone. The oracle holds that to the first rule as it does any run.
func (s *sequence) loseState() {
	s.settle()
	s.note("the output folder is lost, with the state")
	s.Check(os.RemoveAll(s.Out))
	for _, cluster := range s.clusters {
		if result := s.run(append(s.mintLine(), "--adopt", "--add-cluster", "--kubeconfig", cluster.Kubeconfig)...); !isDoneOrWaiting(result) {
			s.fail("the install cannot be recovered: %s", result.Stderr)
		}
	}
}

func (s *sequence) drawCommand() []string {
	ca := "--ca=" + s.estate.ref(string(oneOf(s.random, s.estate.authorities()...)))
	only := "--only=" + s.estate.ref(oneOf(s.random, slices.Concat(leafNames, keyNames)...))
	line := oneOf(s.random,
		[]string{"apply"}, []string{"apply"}, []string{"apply", only},
		[]string{"rotate"}, []string{"rotate", "--all"}, []string{"rotate", only}, []string{"rotate", ca}, []string{"rotate", ca},
		[]string{"rotate", "--switch", "--ca=" + s.drawRolling()}, []string{"rotate", "--switch", "--ca=" + s.drawRolling()},
		[]string{"retire"}, []string{"retire", only}, []string{"retire", "--prune"},
	)
	cluster := s.drawCluster()
	// With no kubeconfig, apply would look for the default one.
	for len(cluster) == 0 && (line[0] != "rotate" || slices.Contains(line, "--switch")) {
		cluster = s.drawCluster()
	}
	return append(line, cluster...)
}

// drawRolling prefers a certificate that is in a rollover.
func (s *sequence) drawRolling() string {
	names := []string{s.estate.ref(string(byRootA))}
	for _, step := range s.Run("status", "--json").Report().Credentials {
		if !step.RotatingSince.IsZero() && step.KeyID == "" {
			names = append(names, step.Name, step.Name)
		}
	}
	return names[int(s.random.Float64()*float64(len(names)))]
}

// drawCluster returns the flags for either cluster, as either user, or for none.
func (s *sequence) drawCluster() []string {
	cluster, restart := oneOf(s.random, s.clusters...), oneOf(s.random, "--restart", "--restart=false")
	switch s.random.IntN(6) {
	case 0:
		return nil
	case 1:
		return []string{"--kubeconfig", cluster.limited, restart}
	}
	return []string{"--kubeconfig", cluster.Kubeconfig, restart}
}

func (s *sequence) isWanted(p program) bool {
	if p.bundle != "" {
		return s.estate.bundle("home") != ""
	}
	return len(s.estate.requested(p.secrets)) == len(p.secrets)
}

func (s *sequence) startPrograms() {
	for _, cluster := range s.clusters {
		for _, p := range cluster.programs {
			if s.isWanted(p) {
				cluster.start(p, s.seen.holdings)
			}
		}
	}
	s.look()
}

// stopUnwanted removes the workloads whose requests were dropped, which no command of credmint's can do.
func (s *sequence) stopUnwanted() {
	var stopped []string
	for _, p := range s.programs {
		if !s.isWanted(p) {
			stopped = append(stopped, p.name)
			for _, cluster := range s.clusters {
				cluster.stop(p)
			}
		}
	}
	s.note("workloads stopped: [%s]", strings.Join(stopped, " "))
	s.look()
}

func (s *sequence) settle() {
	s.stopUnwanted()
	s.followToTheEnd()
	// A prune is the admin's own choice, so the next steps need not lead to one.
	s.pruneToTheEnd()
	s.followToTheEnd()
	s.checkPublicCertificate()
}

// checkPublicCertificate wants a browser to accept what each cluster serves, and no TXT record left.
func (s *sequence) checkPublicCertificate() {
	for _, cluster := range s.clusters {
		text := cluster.Kubectl(s.t, "", "get", "secret", "public", "-n", s.estate.namespace, "-o", `go-template={{index .data "tls.crt" | base64decode}}`)
		if err := s.Certificates([]byte(text)).Verify(tls.Certificates{s.signers.acme.Root}, s.Now()); err != nil {
			s.fail("a browser refuses the public certificate in %s: %v", cluster.name, err)
		}
	}
	if left := s.signers.acme.DNS.TXT(); len(left) > 0 {
		s.fail("TXT records are left: %v", left)
	}
}
