package cluster_test

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

// standing is a kind of condition.
type standing struct {
	Reason mint.Reason
	Needs  mint.Actor
}

func standingsOf(result clitest.Result) map[standing]int {
	counts := map[standing]int{}
	for _, c := range result.Report().Conditions {
		counts[standing{c.Reason, c.Needs}]++
	}
	return counts
}

var (
	conditionMetric = regexp.MustCompile(`(?m)^credmint_conditions\{(.*)\} ([1-9]\d*)$`)
	reasonLabel     = regexp.MustCompile(`reason="(.*?)"`)
	needsLabel      = regexp.MustCompile(`needs="(.*?)"`)
)

func (s *site) standingsIn(metrics string) map[standing]int {
	counts := map[standing]int{}
	for _, sample := range conditionMetric.FindAllStringSubmatch(metrics, -1) {
		count, err := strconv.Atoi(sample[2])
		s.Check(err)
		counts[standing{mint.Reason(reasonLabel.FindStringSubmatch(sample[1])[1]), mint.Actor(needsLabel.FindStringSubmatch(sample[1])[1])}] += count
	}
	return counts
}

func TestEveryAccountOfAnInstallIsTheSame(t *testing.T) {
	type situation struct {
		// reach returns the last run, which has --json.
		reach func(*site) clitest.Result
		want  standing
	}
	rotate := func(s *site, name string, flags ...string) clitest.Result {
		return s.Run(append([]string{"rotate", "--only", s.ns + "/" + name, s.admin, "--json"}, flags...)...)
	}
	eachPair(t, map[string]situation{
		"settled":             {func(s *site) clitest.Result { return rotate(s, "web") }, standing{}},
		"a key to retire":     {func(s *site) clitest.Result { return rotate(s, "uploader") }, standing{assess.Rotating, assess.Credmint}},
		"a root to switch to": {func(s *site) clitest.Result { return s.roll("root", "--json") }, standing{assess.Rotating, assess.Credmint}},
		"two keys to retire": {func(s *site) clitest.Result {
			rotate(s, "uploader")
			return rotate(s, "uploader")
		}, standing{assess.KeysNotRetired, assess.Person}},
		"a leak": {func(s *site) clitest.Result { return s.revoke("web", "--json") }, standing{assess.LeakOpen, assess.Person}},
		"a CSR": {func(s *site) clitest.Result {
			return s.Run(s.mintLine(uploader+root+web+signedOffline(clitest.Certificate("shop/db", "offline", "commonName: db")), s.admin, "--json")...)
		}, standing{assess.WaitsForSigner, assess.Person}},
		"a pod to restart": {func(s *site) clitest.Result {
			s.startCurrent(1, mounting("web"))
			return rotate(s, "web")
		}, standing{assess.PodsBehind, assess.Credmint}},
		"a pod that reloads": {func(s *site) clitest.Result {
			s.startCurrent(1, mounting("web"))
			s.markReloading("web")
			return rotate(s, "web")
		}, standing{assess.PodsBehind, assess.Time}},
		"a restart that is stuck": {func(s *site) clitest.Result {
			s.startCurrent(1, mounting("web"))
			s.patch("Deployment", "web", "{spec: {paused: true}}")
			return rotate(s, "web", "--restart")
		}, standing{assess.PodsBehind, assess.Person}},
	}, func(t *testing.T, c situation) {
		s, _ := newPair(t)
		s.mint(uploader+root+web, s.admin)
		command := c.reach(s)
		status, code, gauge := s.Run("status", s.admin, "--json"), 0, 0
		if c.want.Needs == assess.Person {
			code, gauge = 3, 1
		}
		want := standingsOf(status)
		if len(want) > 1 || (want[c.want] > 0) != (c.want != standing{}) {
			t.Errorf("status finds %v, want %v", want, c.want)
		}
		for name, result := range map[string]clitest.Result{
			"status": status, "the command": command, "verify": s.Run("verify", s.admin, "--json"),
			"an idle rotate": s.Run("rotate", s.admin, "--json"), "an idle apply": s.apply("--json"),
		} {
			got := standingsOf(result)
			// Only a run that tries a restart can add why that failed.
			delete(got, standing{assess.Unfinished, assess.Person})
			s.equal("the conditions of "+name, want, got)
			s.equal("the exit code of "+name, code, result.Code)
			s.equal("the attention of "+name, code == 3, result.Report().Attention)
		}
		metrics := s.Must("status", s.admin, "--metrics").Says(fmt.Sprintf(`^credmint_needs_person\{.*\} %d$`, gauge))
		s.equal("the conditions of the metrics", want, s.standingsIn(metrics.Stdout))
	})
}
