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
// Like a certificate it starts a little early, and so do its entries, which RFC 5280 does not let be later than the list.
func SignCRL(ca *x509.Certificate, key crypto.Signer, revoked []x509.RevocationListEntry, now time.Time) (string, error) {
	issued := earlier(now.Add(-backdate), ca.NotAfter)
	entries := mapped(revoked, func(entry x509.RevocationListEntry) x509.RevocationListEntry {
		entry.RevocationTime = earlier(entry.RevocationTime.Add(-backdate), issued)
		return entry
	})
	der, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		RevokedCertificateEntries: entries, Number: listNumber(now, len(revoked)), ThisUpdate: issued, NextUpdate: ca.NotAfter,
	}, ca, key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der})), err
}

// listNumber goes up from one list to the next, even within a second.
func listNumber(now time.Time, entries int) *big.Int {
	return big.NewInt(now.Unix()<<20 + int64(entries))
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
