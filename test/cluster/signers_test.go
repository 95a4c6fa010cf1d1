package cluster_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/testkit"
	"github.com/credmint/credmint/internal/testkit/clitest"
)

func (s *site) openssl(arguments string) (string, error) {
	command := exec.CommandContext(s.t.Context(), testkit.Program(s.t, "openssl"), strings.Fields(arguments)...)
	command.Dir = s.Dir
	out, err := command.CombinedOutput()
	return string(out), err
}

// signCSR answers NAME's CSR under a new root, and returns the files for accept.
func (s *site) signCSR(name string) []string {
	s.t.Helper()
	for _, arguments := range []string{
		"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout root.key -out root.crt -days 7300 -subj /CN=offline",
		"x509 -req -CA root.crt -CAkey root.key -days 3650 -copy_extensions copyall -out reply.crt -in " + filepath.Join(s.Out, "csr", s.ns+"-"+name+".csr"),
	} {
		if out, err := s.openssl(arguments); err != nil {
			s.t.Fatal(out, err)
		}
	}
	return []string{filepath.Join(s.Dir, "reply.crt"), filepath.Join(s.Dir, "root.crt")}
}

func TestAcceptDeliversWhatHasWaitedAndANewRootNeedsProof(t *testing.T) {
	s := newSite(t)
	s.Run(s.mintLine(uploader+clitest.Annotated(clitest.CA("shop/root", "offline"), "credmint.io/signed-by: csr")+web, s.admin)...).Exits(3)
	s.equal("Secrets", 1, len(s.list("Secret")))
	s.apply("--json").Needs(assess.WaitsForSigner)
	s.AsPlanned(append([]string{"accept", s.admin}, s.signCSR("root")...)...).Exits(0)
	s.delivered()
	s.Must("verify", s.admin)

	s.Run("rotate", "--only", s.ns+"/root").Exits(3)
	s.Must(append([]string{"accept"}, s.signCSR("root")...)...)
	switchCA := []string{"rotate", "--ca", s.ns + "/root", "--switch", s.admin}
	s.onlyNoted(func() { s.Run(switchCA...).Exits(1) })
	s.apply().Exits(0)
	s.Must(switchCA...)
	s.Must("retire", "--yes", s.admin)
	s.equal("roots", 1, len(s.Certificates(s.live("web").Data["ca.crt"])))
}

func TestRevokeDeliversTheListToTheServer(t *testing.T) {
	s := newSite(t)
	s.mint(clitest.Annotated(root, `credmint.io/crl: "true"`)+web+db, s.admin)
	checkedByDB := func(certificate []byte) (string, error) {
		server := s.live("db").Data
		return s.openssl("verify -crl_check_all -CAfile " + s.Write("ca.crt", string(server["ca.crt"])) +
			" -CRLfile " + s.Write("ca.crl", string(server["ca.crl"])) + " " + s.Write("client.crt", string(certificate)))
	}
	leaked := s.live("web").Data["tls.crt"]
	s.AsPlanned("revoke", s.ns+"/web", "--yes", s.admin).Exits(0)
	if out, _ := checkedByDB(leaked); !strings.Contains(out, "certificate revoked") {
		t.Errorf("the leaked certificate: %s", out)
	}
	if out, err := checkedByDB(s.live("web").Data["tls.crt"]); err != nil {
		t.Errorf("the new certificate: %s", out)
	}
}
