package property_test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"
)

// The oracle judges bytes with the standard library alone, so that it cannot share a mistake with credmint.

// content is what one Secret, ConfigMap or caBundle held at one time.
type content struct{ chain, roots, lists, apiKey, password string }

// holder is a Secret, a Bundle's ConfigMap, a caBundle, or a workload's view of one of those.
type holder struct {
	cluster string
	// workload is empty for the object itself, which a pod may load at any moment.
	workload string
	object   string
	// calls is set for a caBundle. It names the one Secret whose certificate the API server meets.
	calls string
}

func (h holder) String() string {
	if h.workload != "" {
		return fmt.Sprintf("%s's pods of %s (%s)", h.cluster, h.workload, h.object)
	}
	return h.cluster + "'s " + h.object
}

// holdings has every content that each holder may have loaded.
type holdings map[holder][]content

func (h holdings) add(who holder, contents ...content) {
	for _, c := range contents {
		if !slices.Contains(h[who], c) {
			h[who] = append(h[who], c)
		}
	}
}

// moment is what the clusters held between two runs, and which of those API keys logged in.
type moment struct {
	holdings
	logsIn map[string]bool
}

// oracle compares two moments at one time of day, so that an expiry is never taken for a run's doing.
type oracle struct {
	now time.Time
	// leaked has the serial numbers that the user has revoked. They are meant to stop working.
	leaked map[string]bool
	// namedPasswords has those that the user has asked to replace.
	namedPasswords map[string]bool

	verdicts map[handshake]error
	chains   map[string][]*x509.Certificate
}

type handshake struct{ roots, lists, chain string }

func newOracle() *oracle {
	return &oracle{leaked: map[string]bool{}, namedPasswords: map[string]bool{}, verdicts: map[handshake]error{}, chains: map[string][]*x509.Certificate{}}
}

// setClock forgets the verdicts once they are old enough for a certificate to have expired since.
func (o *oracle) setClock(now time.Time) {
	if now.Sub(o.now) > 30*time.Minute {
		clear(o.verdicts)
	}
	o.now = now
}

// broken lists what worked before and does not work after.
func (o *oracle) broken(before, after moment) []string {
	faults := slices.Concat(deadKeys(before, after), o.lostTrust(before.holdings, after.holdings), o.lostPasswords(before.holdings, after.holdings))
	slices.Sort(faults)
	return faults
}

// lostPasswords finds a generated password that is no longer the one which a database would remember.
func (o *oracle) lostPasswords(before, after holdings) (faults []string) {
	for who, contents := range before {
		if was := contents[0].password; was != "" && !o.namedPasswords[was] && (after[who] == nil || after[who][0].password != was) {
			faults = append(faults, fmt.Sprintf("the password in %s was replaced", who))
		}
	}
	return faults
}

func deadKeys(before, after moment) (faults []string) {
	isDead := func(m moment) func(content) bool {
		return func(c content) bool { return c.apiKey != "" && !m.logsIn[c.apiKey] }
	}
	for who, contents := range after.holdings {
		wasSound := !slices.ContainsFunc(before.holdings[who], isDead(before))
		for _, c := range contents {
			if isDead(after)(c) && (wasSound || before.logsIn[c.apiKey]) {
				faults = append(faults, fmt.Sprintf("the API key in %s does not log in", who))
			}
		}
	}
	return faults
}

func (o *oracle) lostTrust(before, after holdings) (faults []string) {
	for truster := range after {
		for presenter := range after {
			if truster.object == presenter.object && slices.ContainsFunc(before[presenter], o.isOnlyServed) {
				continue // Its holders did not talk to each other, whatever older content a mount has had.
			}
			if met, err := o.meet(before, truster, presenter); !met || err != nil {
				continue
			}
			if _, err := o.meet(after, truster, presenter); err != nil {
				faults = append(faults, fmt.Sprintf("%s no longer accepts %s: %v", truster, presenter, err))
			}
		}
	}
	return faults
}

// meet tries each content of the truster against each certificate of the presenter. met is false if there was nothing to try.
func (o *oracle) meet(h holdings, truster, presenter holder) (met bool, err error) {
	if truster.calls != "" && (truster.calls != presenter.object || truster.cluster != presenter.cluster) {
		return false, nil
	}
	for _, shown := range h[presenter] {
		chain := o.parse(shown.chain)
		if len(chain) == 0 || o.isSpent(chain) || (truster.object == presenter.object && onlyServesItself(chain[0])) {
			continue
		}
		for _, trust := range h[truster] {
			if trust.roots == "" && trust.chain == "" {
				continue
			}
			met = true
			if err := o.verdict(handshake{trust.roots, trust.lists, shown.chain}); err != nil {
				return true, fmt.Errorf("serial %x from %q: %w", chain[0].SerialNumber, chain[0].Issuer, err)
			}
		}
	}
	return met, nil
}

func (o *oracle) isSpent(chain []*x509.Certificate) bool {
	hasExpired := func(c *x509.Certificate) bool { return o.now.After(c.NotAfter) }
	return o.leaked[chain[0].SerialNumber.Text(16)] || slices.ContainsFunc(chain, hasExpired)
}

func (o *oracle) isOnlyServed(c content) bool {
	chain := o.parse(c.chain)
	return len(chain) > 0 && onlyServesItself(chain[0])
}

// onlyServesItself is true of a self-signed certificate that is no client, so no copy of its own Secret has to accept it.
func onlyServesItself(leaf *x509.Certificate) bool {
	return bytes.Equal(leaf.RawIssuer, leaf.RawSubject) && !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
}

func (o *oracle) verdict(h handshake) error {
	err, known := o.verdicts[h]
	if !known {
		err = o.verify(h)
		o.verdicts[h] = err
	}
	return err
}

func (o *oracle) verify(h handshake) error {
	shown := o.parse(h.chain)
	chains, err := shown[0].Verify(x509.VerifyOptions{
		Roots: poolOf(o.parse(h.roots)), Intermediates: poolOf(shown[1:]), CurrentTime: o.now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	})
	if err != nil || h.lists == "" {
		return err
	}
	for _, chain := range chains {
		if err = o.checkLists(chain, h.lists); err == nil {
			break
		}
	}
	return err
}

// checkLists does as OpenSSL does for PostgreSQL: it wants a current list from every CA in the chain.
func (o *oracle) checkLists(chain []*x509.Certificate, text string) error {
	for i, issuer := range chain[1:] {
		found := false
		for _, der := range blocksOf(text) {
			list, err := x509.ParseRevocationList(der)
			if err != nil {
				return err
			}
			if !bytes.Equal(list.RawIssuer, issuer.RawSubject) || list.CheckSignatureFrom(issuer) != nil || o.now.After(list.NextUpdate) {
				continue
			}
			found = true
			for _, entry := range list.RevokedCertificateEntries {
				if entry.SerialNumber.Cmp(chain[i].SerialNumber) == 0 {
					return errors.New("ca.crl lists it")
				}
			}
		}
		if !found {
			return fmt.Errorf("ca.crl has no list from %q", issuer.Subject)
		}
	}
	return nil
}

// parse leaves out what it cannot read, as a TLS library does with a file of roots.
func (o *oracle) parse(text string) []*x509.Certificate {
	certificates, known := o.chains[text]
	if !known {
		for _, der := range blocksOf(text) {
			if certificate, err := x509.ParseCertificate(der); err == nil {
				certificates = append(certificates, certificate)
			}
		}
		o.chains[text] = certificates
	}
	return certificates
}

func blocksOf(text string) (blocks [][]byte) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block.Bytes)
	}
	return blocks
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
