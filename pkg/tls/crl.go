package tls

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"slices"
	"time"
)

// CRLSign is the usage that lets a CA sign revocation lists.
const CRLSign = "crl sign"

// SignCRL returns a CA's revocation list as PEM. It lasts as long as the CA, because a list that has expired locks out every client.
func SignCRL(ca *x509.Certificate, key crypto.Signer, revoked []x509.RevocationListEntry, now time.Time) (string, error) {
	der, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		RevokedCertificateEntries: revoked, Number: listNumber(now, len(revoked)),
		ThisUpdate: slices.MinFunc([]time.Time{now.Add(-backdate), ca.NotAfter}, time.Time.Compare), NextUpdate: ca.NotAfter,
	}, ca, key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der})), err
}

// listNumber goes up from one list to the next, even within a second.
func listNumber(now time.Time, entries int) *big.Int {
	return big.NewInt(now.Unix()<<20 + int64(entries))
}
