package pki

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// goneSigner stands for the CA of an adopted certificate, whose key nobody has. It can sign nothing.
type goneSigner struct{ traits }

func (goneSigner) obtain(_ context.Context, _ *issuer, j job) error {
	return refusedError{problem.Refuse("the key of its CA is gone", "move it to the CA that it requests:", rollCommand(j.record))}
}

// Adoption is what [Adopt] has done.
type Adoption struct {
	Changes change.List
	// Taken holds the records whose Secrets in the cluster may now be written. Problems says why some others may not.
	Taken    map[install.ID]bool
	Problems manifests.Problems
}

// Found is the keys and certificates that someone else has put in a cluster.
type Found struct {
	// Secrets holds the entries of each record's Secret.
	Secrets map[install.ID]map[string][]byte
	// CAs are those of the caBundles. KeepsOwnCAs means that some cluster may rely on the CAs which the state has made.
	CAs         tls.Certificates
	KeepsOwnCAs bool
}

// Adopt gives the records the keys and certificates that were found. The caller owns the records, and plans them with [Adoption.AddTo].
func Adopt(records install.Records, found Found, now time.Time) Adoption {
	a := adopter{hierarchy: hierarchyOf(records), Found: found, now: now, Adoption: Adoption{Taken: map[install.ID]bool{}}}
	a.CAs = a.CAs.With(casIn(found.Secrets)...)
	for _, next := range a.inSigningOrder() {
		a.adoptCertificate(next.record)
	}
	for _, record := range records.Where(func(record *install.Record) bool { return record.Trust != nil && found.Secrets[record.ID] != nil }) {
		a.adoptTrust(record, found.Secrets[record.ID][record.Trust.Entry])
	}
	for _, record := range records.Where(func(record *install.Record) bool { return record.Account != nil && record.Changed.Equal(now) }) {
		a.adoptAccount(record)
	}
	a.shareOldRoots()
	a.keepLists()
	return a.Adoption
}

// AddTo tells a plan to start the rollovers that the adopted CAs need. An adopted certificate that requests another issuer
// is staged, so that its peers can trust that issuer first.
func (a Adoption) AddTo(intent *Intent, records install.Records) {
	toRoll := records.Where(func(record *install.Record) bool {
		return a.Taken[record.ID] && record.IsTLS() && record.TLS.Phase() == install.RollWanted
	})
	intent.Operation = Advance{Roll: install.IDs(toRoll)}
	intent.Hold = Hold{Staged: maps.Clone(a.Taken), Roots: map[install.ID][]string{}}
}

type adopter struct {
	hierarchy
	Found
	Adoption
	now time.Time
}

// casIn lists the CA certificates in any entry of these Secrets.
func casIn(secrets map[install.ID]map[string][]byte) (all tls.Certificates) {
	for _, id := range slices.SortedFunc(maps.Keys(secrets), install.ID.Compare) {
		for _, entry := range slices.Sorted(maps.Keys(secrets[id])) {
			certificates, _ := tls.ParseCertificates(secrets[id][entry]) // Most entries hold something else.
			all = append(all, certificates...)
		}
	}
	return lists.Filter(all, func(c *x509.Certificate) bool { return c.IsCA })
}

func (a *adopter) note(record *install.Record, action change.Action, detail string) {
	a.Taken[record.ID] = true
	a.Changes = append(a.Changes, change.To(record, action, detail))
}

func (a *adopter) adoptCertificate(record *install.Record) {
	t, entries := record.TLS, a.Secrets[record.ID]
	if t.Request.Supplied != nil {
		if t.Current == nil { // What it has signed can be kept only if it is there to compare with.
			record.SetSlot(install.Current, install.Slot{Version: t.Requested(), Key: record.Private.SuppliedKey})
			a.Changes = append(a.Changes, change.To(record, change.Create, "supplied by the input"))
		}
		return
	}
	name := t.Request.Packaging.Name
	served, _ := tls.ParseCertificates(entries[name(tls.CertificateEntry)])
	if len(served) == 0 || a.keepsOwnCA(t, served[0]) {
		return
	}
	key, err := tls.ParseKey(string(entries[name(tls.KeyEntry)]))
	switch {
	case err != nil || !tls.Matches(key, served[0]) || t.Request.Signs && !tls.MaySign(served[0]):
		a.note(record, change.Keep, "the cluster's has no usable key")
		return
	case !t.Request.Signs && !served[0].NotAfter.After(a.now):
		a.note(record, change.Keep, "the cluster's has expired")
		return
	}
	v := signerOf(t.Requested()).recognize(t.Request, served, len(entries[name(tls.CAEntry)]) > 0)
	if v == nil {
		v = a.versionOf(record, served)
	} else {
		v.PrivateRoot = privateRoot(served, a.records[t.Request.ACME.Account].Account.CABundle)
	}
	if v == nil {
		a.Problems.Add(record.Problem("the cluster has it without the root that it leads to, so nothing can keep that trusted",
			"put the root in its ca.crt there; or pass --force to replace it, which breaks its peers until they are restarted"))
		return
	}
	a.keep(record, v, key)
	trusted, _ := tls.ParseCertificates(entries[name(tls.CAEntry)])
	a.keepTrust(record, trusted, install.Edition{Offer: a.offer(v)})
}

// keepsOwnCA reports whether a signing CA that the state has stays in place of the one that was found.
// It does if a cluster may rely on it, if it is in a rollover, or if both are the same.
func (a *adopter) keepsOwnCA(t *install.TLS, found *x509.Certificate) bool {
	if t.Current == nil || !t.Request.Signs {
		return false
	}
	return a.KeepsOwnCAs || len(t.Versions()) > 1 || hasIdentity(t, tls.Identity(found))
}

// versionOf works out who has signed a certificate. It returns nil if that leads to no root.
func (a *adopter) versionOf(record *install.Record, served tls.Certificates) *install.Version {
	request, own := record.TLS.Request, served[0]
	v := &install.Version{Profile: new(request.Profile.Describing(own)), Certificates: served[:1]}
	if ca := a.certificate(request.Issuer); ca != nil && ca.HasCertificate() && tls.IsSignedBy(own, ca.TLS.Current.Certificates[0]) {
		v.Issuer, v.Lineage = request.Issuer, a.lineage(request.Issuer)
		return v
	}
	if tls.IsSignedBy(own, own) {
		return v
	}
	chains := served[:1].With(served[1:]...).With(a.CAs...).Chains(own.PublicKey, nil, a.now)
	i := slices.IndexFunc(chains, func(chain tls.Certificates) bool { return chain[0].Equal(own) && chain.HasRoot() })
	if i < 0 {
		return nil
	}
	v.Certificates, v.Signer = chains[i], request.Signer
	if v.Signer.IsZero() || signerOf(v).about().picksChain {
		v.Signer = install.Signer{Gone: true}
	}
	return v
}

func (a *adopter) keep(record *install.Record, v *install.Version, key crypto.Signer) {
	t, detail := record.TLS, "keeps the cluster's key and certificate"
	switch {
	case t.Current != nil && t.Request.Signs:
		record.SetSlot(install.Previous, record.Slot(install.Current))
		detail += "; the CA that credmint had made signs no more"
	case t.Current != nil:
		t.Earlier = a.unrevoked(record, a.now)
		record.SetSlot(install.Next, install.Slot{})
	}
	text, _ := tls.EncodeKey(key) // It has just been parsed.
	record.SetSlot(install.Current, install.Slot{Version: v, Key: text})
	if v.Signer.Gone {
		detail += ", whose CA's key is gone"
	}
	a.note(record, change.Adopt, detail)
}

// keepTrust has a record trust, until retire, what the cluster's Secret trusts. It also notes that content as the one that the pods have.
func (a *adopter) keepTrust(record *install.Record, trusted tls.Certificates, held install.Edition) {
	if record.Placement.Withheld {
		return
	}
	held.Acceptance = AcceptanceOf(trusted)
	record.Editions = []install.Edition{held}
	record.Kept = record.Kept.With(unexpiredAt(a.now, trusted)...)
}

// adoptAccount takes the cluster's ACME account key in place of one that this run has made, since an External Account Binding may work only once.
func (a *adopter) adoptAccount(record *install.Record) {
	text := string(a.Secrets[record.ID][record.Account.KeyEntry])
	if _, err := tls.ParseKey(text); err == nil {
		record.Private.Key = text
		a.note(record, change.Adopt, "keeps the cluster's key")
	}
}

func (a *adopter) adoptTrust(record *install.Record, text []byte) {
	if trusted, _ := tls.ParseCertificates(text); len(trusted) > 0 {
		a.keepTrust(record, trusted, install.Edition{})
		a.note(record, change.Adopt, "keeps the cluster's "+words.Count(len(trusted), "CA"))
	}
}

// shareOldRoots has a CA's clients, and all else that it signs, trust the roots that its adopted certificates are still under.
func (a *adopter) shareOldRoots() {
	certificates := a.records.Where((*install.Record).IsTLS)
	for _, record := range lists.Filter(certificates, func(record *install.Record) bool { return a.Taken[record.ID] && isUnderGoneCA(record) }) {
		for _, ca := range a.above(record.TLS.Request.Issuer) {
			ca.TLS.Former = ca.TLS.Former.With(record.TLS.Current.Certificates.Top())
		}
	}
	for _, record := range lists.Filter(certificates, func(record *install.Record) bool { return !record.Placement.Withheld && !a.Taken[record.ID] }) {
		for _, ca := range a.above(record.TLS.Request.Issuer) {
			record.Kept = record.Kept.With(ca.TLS.Former...)
		}
	}
}

// keepLists keeps the cluster's revocation lists. An adopted CA takes over the entries of its own. The list of a CA whose key is gone stays as it is.
func (a *adopter) keepLists() {
	var gone install.GoneLists
	seen := map[string]bool{}
	for _, block := range a.foundLists() {
		list, signer := a.readList(block.Bytes)
		if signer == "" || seen[signer] {
			continue
		}
		seen[signer] = true
		if i := slices.IndexFunc(a.cas(), func(ca *install.Record) bool { return hasIdentity(ca.TLS, signer) }); i >= 0 {
			takeEntries(a.cas()[i], list, signer)
		} else {
			gone.Text += string(pem.EncodeToMemory(block))
			gone.Of = append(gone.Of, signer)
		}
	}
	if gone.Text == "" {
		return
	}
	for _, record := range a.records.Where((*install.Record).IsTLS) {
		if record.TLS.Request.Packaging.CRL && len(record.Kept) > 0 {
			record.TLS.GoneLists = gone
		}
	}
}

// foundLists returns each revocation list in the certificates' Secrets once, however many of them hold it.
func (a *adopter) foundLists() (blocks []*pem.Block) {
	seen := map[string]bool{}
	for _, record := range a.records.Where((*install.Record).IsTLS) {
		text := a.Secrets[record.ID][record.TLS.Request.Packaging.Name(tls.CRLEntry)]
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if !seen[string(block.Bytes)] {
				seen[string(block.Bytes)] = true
				blocks = append(blocks, block)
			}
		}
	}
	return blocks
}

// readList parses a revocation list, and identifies the CA that has signed it. signer is "" if that is none of the CAs that were found.
func (a *adopter) readList(der []byte) (_ *x509.RevocationList, signer string) {
	list, err := x509.ParseRevocationList(der)
	if err != nil {
		return nil, ""
	}
	for _, ca := range a.CAs {
		if list.CheckSignatureFrom(ca) == nil {
			return list, tls.Identity(ca)
		}
	}
	return nil, ""
}

// takeEntries adds the entries of a revocation list to those of its CA.
func takeEntries(ca *install.Record, list *x509.RevocationList, signer string) {
	revoked := slices.Clone(ca.TLS.Revoked)
	isListed := lists.Set(lists.Map(revoked, func(issued install.Issued) string { return issued.Serial }))
	for _, entry := range list.RevokedCertificateEntries {
		if serial := install.Serial(&x509.Certificate{SerialNumber: entry.SerialNumber}); !isListed[serial] {
			isListed[serial] = true
			revoked = append(revoked, install.Issued{Serial: serial, Expires: list.NextUpdate, Issuer: signer, Revoked: entry.RevocationTime})
		}
	}
	ca.TLS.Revoked = revoked
}

// IsCompatible reports whether the holders of a Secret that someone else has made, and of a record's own, would accept each other.
func IsCompatible(records install.Records, record *install.Record, entries map[string][]byte, now time.Time) bool {
	h := hierarchyOf(records)
	own := h.edition(record)
	if record.Trust != nil {
		trusted, _ := tls.ParseCertificates(entries[record.Trust.Entry])
		return len(trusted) > 0 && len(lists.Without(lists.Map(trusted, AnchorID), lists.Map(h.trustedCAs(record), AnchorID))) == 0
	}
	name := record.TLS.Request.Packaging.Name
	served, _ := tls.ParseCertificates(entries[name(tls.CertificateEntry)])
	trusted, _ := tls.ParseCertificates(entries[name(tls.CAEntry)])
	isAccepted := len(served) > 0 && record.HasCertificate() && served.Verify(h.trusted(record), now) == nil
	return isAccepted && (len(trusted) == 0 || AcceptanceOf(trusted).Accepts(own.Chain, now))
}

func isUnderGoneCA(record *install.Record) bool {
	return record.HasCertificate() && record.TLS.Current.Signer.Gone
}

// adoptedRoots identifies the roots that adopted certificates are still served under. Clients outside the cluster may trust them through ca/.
func adoptedRoots(records install.Records) []string {
	return lists.Map(records.Where(func(record *install.Record) bool { return isUnderGoneCA(record) && !record.Orphaned }), func(record *install.Record) string {
		return AnchorID(record.TLS.Current.Certificates.Top())
	})
}

// TrustsAnyIn reports whether a CA has, or still trusts, one of the certificates in a file under ca/.
func TrustsAnyIn(record *install.Record, file []byte) bool {
	published, _ := tls.ParseCertificates(file)
	held := lists.Set(lists.Map(PublicCertificates(record.TLS).With(record.TLS.Former...), tls.Identity))
	return slices.ContainsFunc(published, func(c *x509.Certificate) bool { return held[tls.Identity(c)] })
}
