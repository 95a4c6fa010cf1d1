package gitops_test

import (
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
)

// run is a command with the pipeline's cluster, sealing and --json.
func (s *shop) run(args ...string) clitest.Result {
	s.t.Helper()
	args = slices.Concat([]string{args[0], s.cluster, s.seal, "--json"}, lists.Map(args[1:], s.localName))
	if s.seal == "--sops" {
		// sops takes its settings from the working folder and the environment.
		return s.Start(clitest.DiskFault{}, args...).Wait()
	}
	return s.Run(args...)
}

// localName changes an argument that names a credential, and so no path.
func (s *shop) localName(arg string) string {
	if strings.HasPrefix(arg, "shop/") {
		return s.local(arg)
	}
	return arg
}

// withInput is run for a command that reads the base: as kustomize builds it or, for sops, as a folder.
func (s *shop) withInput(command string, flags ...string) clitest.Result {
	s.t.Helper()
	input := s.path("base")
	if s.seal != "--sops" {
		input, s.Stdin = "-", s.build("base")
	}
	return s.run(slices.Concat([]string{command, "-f", input}, s.moreInput, flags)...)
}

func (s *shop) mint(flags ...string) clitest.Result {
	s.t.Helper()
	return s.withInput("mint", append(flags, "--gitops")...)
}

// sync leaves out --gitops, which the state remembers.
func (s *shop) sync(flags ...string) clitest.Result {
	s.t.Helper()
	return s.withInput("sync", append(flags, "--grace=0s")...)
}

// verifyBuild checks the overlay as kustomize builds it.
func (s *shop) verifyBuild(flags ...string) clitest.Result {
	s.t.Helper()
	s.Stdin = s.build("production")
	return s.Run(append([]string{"verify", "-f", "-", "--json"}, flags...)...)
}

// requestAPIKey asks for the Secret uploader outside the base, as a release image would.
func (s *shop) requestAPIKey() {
	request := s.Write("requests.yaml", s.local(clitest.Request("shop/uploader", "cloud-object-storage:Writer")))
	s.moreInput = []string{"-f", request, "--name=demo", "--resource-group-name=" + clitest.Group}
}

// install takes a new cluster to where nothing is left to do.
func (s *shop) install() {
	s.t.Helper()
	s.mint().Exits(0)
	s.deploy("the first commit")
	s.settle("the install")
}

// settle runs the pipeline, and deploys each commit, until it has nothing left to do.
func (s *shop) settle(what string) {
	s.t.Helper()
	s.settleBy(s.deploy, what)
}

func (s *shop) settleBy(deploy func(step string), what string) {
	s.t.Helper()
	const enough = 8
	var result clitest.Result
	for range enough {
		result = s.sync().Exits(0)
		if report := result.Report(); len(report.Files) == 0 && len(report.Conditions) == 0 {
			s.commit()
			return
		}
		deploy("a commit for " + what)
	}
	s.t.Fatalf("%s has not settled in %d commits: %s", what, enough, result)
}

// isSettled wants every check to pass, and a further run to change no byte.
func (s *shop) isSettled() {
	s.t.Helper()
	s.Unchanged(func() { s.sync().Exits(0) })
	s.equal("conditions", []mint.Condition{}, s.Must("status", s.cluster, "--json").Report().Conditions)
	s.verifyBuild(s.cluster).Exits(0)
}

// isRefused wants a run to exit 2, and to change no file and nothing in IAM.
func (s *shop) isRefused(run func() clitest.Result) {
	s.t.Helper()
	s.Unchanged(func() { run().Exits(2) })
}
