package property_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"pgregory.net/rapid"

	"github.com/credmint/credmint/internal/assess"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/testkit/clitest"
	"github.com/credmint/credmint/pkg/mint"
	"github.com/credmint/credmint/pkg/tls"
)

// outside is a certificate that is signed by CSR.
const outside = "shop/outside"

// isDone is true of a run that has done its work, even if it leaves a certificate waiting.
func isDone(result clitest.Result) bool { return result.Code == 0 || result.Code == 3 }

// succeeds allows exit code 3 only for what a sequence leaves to a person.
func (m *model) succeeds(result clitest.Result) {
	left := []mint.Reason{assess.WaitsForSigner, assess.KeysNotRetired, assess.LeakOpen, assess.CutShort}
	if result.Code != 3 || len(lists.Without(result.Report().Reasons(assess.Person), left)) > 0 {
		result.Exits(0)
	}
}

// corporation is a root outside credmint.
type corporation struct {
	root *x509.Certificate
	key  *ecdsa.PrivateKey
}

func (m *model) certify(template, parent *x509.Certificate, key *ecdsa.PublicKey, years int) *x509.Certificate {
	template.NotBefore, template.NotAfter = m.Now().Add(-time.Hour), m.Now().AddDate(years, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key, m.corporate.key)
	m.Check(err)
	certificate, err := x509.ParseCertificate(der)
	m.Check(err)
	return certificate
}

// accept has the CSR that waits signed as it asks, and brings the reply back.
func (m *model) accept(t *rapid.T) {
	block, _ := pem.Decode([]byte(m.Files()["csr/shop-outside.csr"]))
	if block == nil {
		return
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	m.Check(err)
	if m.corporate.key == nil {
		m.corporate.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		m.Check(err)
		root := &x509.Certificate{Subject: pkix.Name{CommonName: "corporate"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
		m.corporate.root = m.certify(root, root, &m.corporate.key.PublicKey, 30)
	}
	key := request.PublicKey.(*ecdsa.PublicKey)
	leaf := m.certify(&x509.Certificate{RawSubject: request.RawSubject, ExtraExtensions: request.Extensions}, m.corporate.root, key, 1)
	// A run that was cut short may have left the file of a CSR that no longer waits.
	status := m.Run("status", "--json").Report()
	waits := !status.Install.Unfinished && status.Step(outside).Action != mint.Orphan
	result, undisturbed := m.run(t, "accept", m.Write("reply.crt", string(tls.Certificates{leaf, m.corporate.root}.PEM())))
	if undisturbed && waits {
		result.Exits(0)
	}
	if result.Code == 0 && waits && !m.Certificates(m.Secret(outside)["tls.crt"])[0].Equal(leaf) {
		t.Fatalf("the Secret does not have the certificate that was accepted")
	}
}
