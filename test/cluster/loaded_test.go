package cluster_test

// This file has the vocabulary for what pods have loaded, and for whether that still works.

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"
	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit/apiserver"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

// content is a Secret's entries.
type content = map[string][]byte

// mounting is a Deployment that has the name of the Secret which it mounts.
func mounting(secret string) app {
	return app{kind: "Deployment", name: secret, pod: mounts(secret), container: mounted}
}

// startCurrent is start for pods that the cluster's clock must show to be younger than the Secrets.
func (s *site) startCurrent(pods int, apps ...app) (all []corev1.Pod) {
	s.t.Helper()
	s.awaitNextSecond()
	for _, a := range apps {
		all = append(all, s.start(pods, a)...)
	}
	return all
}

// loaded is what the app's one pod read from a Secret when it started.
func (s *site) loaded(app, secret string) content {
	s.t.Helper()
	return s.server.Kubelet.ReadBy(s.awaitPods(app, 1, nil)[0], secret)
}

// verdict has OpenSSL check the certificate of one content against the roots of another, and its revocation lists if it has any.
func (s *site) verdict(verifier, presenter content) (string, error) {
	chain := s.Write("presented.crt", string(presenter["tls.crt"]))
	line := fmt.Sprintf("verify -attime %d -no-CApath -no-CAstore -CAfile %s -untrusted %s", s.Now().Unix(), s.Write("roots.crt", string(verifier["ca.crt"])), chain)
	if lists := verifier["ca.crl"]; lists != nil {
		line += " -crl_check_all -CRLfile " + s.Write("lists.crl", string(lists))
	}
	return s.openssl(line + " " + chain)
}

func (s *site) accepts(when string, verifier, presenter content) {
	s.t.Helper()
	if out, err := s.verdict(verifier, presenter); err != nil {
		s.t.Errorf("%s, a certificate is refused: %s", when, out)
	}
}

// peersAgree wants the pods that mount these Secrets, and any pod that would start now, all to accept each other.
func (s *site) peersAgree(when string, secrets ...string) {
	s.t.Helper()
	holders := map[string]content{}
	for _, name := range secrets {
		holders["the pod of "+name] = s.loaded(name, name)
		holders["the Secret "+name] = s.live(name).Data
	}
	for verifier, trusted := range holders {
		for presenter, presented := range holders {
			s.accepts(fmt.Sprintf("%s, when %s checks %s", when, verifier, presenter), trusted, presented)
		}
	}
}

// signerOf is the common name of the CA that signed the cluster's certificate.
func (s *site) signerOf(secret string) string {
	return s.Certificates(s.live(secret).Data["tls.crt"])[0].Issuer.CommonName
}

func (s *site) roll(name string, flags ...string) clitest.Result {
	s.t.Helper()
	return s.Run(append([]string{"rotate", "--ca", s.ns + "/" + name, s.admin}, flags...)...)
}

func (s *site) switchTo(name string, flags ...string) clitest.Result {
	s.t.Helper()
	return s.roll(name, append(flags, "--switch")...)
}

func (s *site) retire(flags ...string) clitest.Result {
	s.t.Helper()
	return s.Run(append([]string{"retire", "--yes", s.admin}, flags...)...)
}

// follow runs the first command of credmint's that a run has suggested.
func (s *site) follow(result clitest.Result) clitest.Result {
	s.t.Helper()
	for _, line := range result.Suggestions() {
		if command, found := strings.CutPrefix(line, "credmint "); found {
			words, err := shlex.Split(command)
			s.Check(err)
			return s.Run(words...)
		}
	}
	s.t.Fatalf("no command is suggested: %s", result)
	return clitest.Result{}
}

// isSettled wants status to find no condition at all.
func (s *site) isSettled() {
	s.t.Helper()
	s.equal("conditions", []mint.Condition{}, s.Must("status", s.admin, "--json").Report().Conditions)
}

// waitsFor wants a run with --json to have a condition of this reason and actor.
func (s *site) waitsFor(result clitest.Result, reason mint.Reason, actor mint.Actor) {
	s.t.Helper()
	if !slices.Contains(result.Report().Reasons(actor), reason) {
		s.t.Errorf("no condition %s needs %s: %s", reason, actor, result)
	}
}

// alarms wants both status and verify to call for a person, for exactly these reasons.
func (s *site) alarms(reasons ...mint.Reason) {
	s.t.Helper()
	s.Run("status", s.admin, "--json").Needs(reasons...)
	s.Run("verify", s.admin, "--json").Needs(reasons...)
}

// onlyTimeIsNeeded wants a run with --json to succeed, and to say that some pods have yet to catch up by themselves.
func (s *site) onlyTimeIsNeeded(result clitest.Result) {
	s.t.Helper()
	s.waitsFor(result.Exits(0), assess.PodsBehind, assess.Time)
}

// eachPair runs a table's cases on the two clusters that run pods. Each case calls newPair.
func eachPair[Case any](t *testing.T, cases map[string]Case, test func(*testing.T, Case)) {
	t.Helper()
	apiserver.Pair(t)
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}
