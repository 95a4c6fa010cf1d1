package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Reply is a file from a signer: certificates for credmint's CSRs, the CAs above them, or both.
type Reply struct {
	File string
	tls.Bundle
}

// acceptance matches replies to CSRs, in records that the plan owns.
type acceptance struct {
	inv     *install.Inventory
	replies []Reply
	now     time.Time
	// sent is the certificates of all the files, and used those that have been accounted for.
	sent               tls.Bundle
	used               tls.Certificates
	warnings, problems manifests.Problems
}

// takeReplies notes in steps what each record has been given.
func takeReplies(inv *install.Inventory, replies []Reply, now time.Time, steps map[install.ID]rolloverStep) (warnings, problems manifests.Problems) {
	if len(replies) == 0 {
		return nil, nil
	}
	a := &acceptance{inv: inv, replies: replies, now: now}
	for _, reply := range replies {
		a.sent = a.sent.With(reply.Bundle)
	}
	var rolling []*install.Record
	for _, record := range inv.Records.Where(func(record *install.Record) bool { return record.TLS != nil && record.TLS.CSRFile != "" }) {
		next := record.TLS.Next
		if need := a.take(record); need != (change.Need{}) {
			steps[record.ID] = rolloverStep{Need: need}
		}
		if record.TLS.Next != next {
			rolling = append(rolling, record)
		}
	}
	for _, record := range rolling {
		a.warnings.Add(hierarchyOf(inv.Records).warnOfPeersLeftBehind(record)...)
	}
	for _, reply := range replies {
		a.checkUsed(reply)
	}
	return a.warnings, a.problems
}

// take returns the zero value if no reply is for the record.
func (a *acceptance) take(record *install.Record) (need change.Need) {
	t := record.TLS
	for _, v := range versions(t) {
		if v.Signer.CSR && slices.ContainsFunc(a.sent.Certificates, v.Certificates[0].Equal) {
			a.used, need = a.used.With(v.Certificates...), change.Need{Action: change.Keep, Reason: "it has this certificate already"}
			a.warnings.Add(a.about(v.Certificates[0], "was accepted before, for "+record.ID.String()+", and changes nothing now", ""))
		}
	}
	fresh := lists.Filter(a.sent.Certificates, func(c *x509.Certificate) bool { return answers(t, c) })
	if len(fresh) == 0 {
		return need
	}
	key := fresh[0].PublicKey
	above := lists.Filter(a.sent.Certificates, func(c *x509.Certificate) bool { return !tls.HasKey(c, key) })
	// The chains that lose are accounted for too, and so is that of a reply which is refused.
	a.used = a.used.With(slices.Concat(tls.Certificates(fresh).With(above...).Chains(key, nil, a.now)...)...)
	s, err := checkSigned(record, signedBy(&t.CSR.Profile, nil, install.Signer{CSR: true}), key,
		tls.Bundle{Certificates: slices.Concat(fresh, above), Unreadable: a.sent.Unreadable}, a.now)
	if err == nil && !s.version.Certificates.HasRoot() {
		err = problem.Refuse(fmt.Sprintf("comes without the certificate of %q", s.version.Certificates.Top().Issuer), "name the files of the CAs above it too, up to the root")
	}
	isNext := false
	if s.key = record.Private.CSRKey; err == nil {
		isNext, err = s.put(record, t.CSR.ForNext, a.now)
	}
	if err != nil {
		fix := advice.New("have csr/" + t.CSRFile + " signed again, or change the request")
		if refusal, ok := errors.AsType[*problem.Refusal](err); ok {
			fix = *refusal.Advice
		}
		a.problems.Add(a.about(fresh[0], "is for "+record.ID.String()+", but "+err.Error(), fix.Text, fix.Commands...))
		return change.Need{}
	}
	t.CSR, record.Private.CSRKey = nil, ""
	if a.warnings.Add(s.warnings(record)...); isNext {
		return change.Need{Action: change.Roll, Reason: "its new chain is trusted, and is not in use yet"}
	}
	return change.Need{Action: change.Accept, Reason: fmt.Sprintf("signed by %q, until %s", s.version.Certificates[0].Issuer, s.version.Certificates.Expiry().Format(time.DateOnly))}
}

// answers reports whether a certificate is for the key of the CSR that waits, and is not an earlier one for that key.
func answers(t *install.TLS, c *x509.Certificate) bool {
	if t.CSR == nil {
		return false
	}
	key, err := tls.KeyOfCSR(t.CSR.Text)
	return err == nil && tls.HasKey(c, key) && !slices.ContainsFunc(versions(t), func(v *install.Version) bool {
		have := v.Certificates[0]
		signedEarlier := c.NotBefore.Before(have.NotBefore) || c.NotBefore.Before(t.CSR.Since.Add(-mostBackdated))
		return have.Equal(c) || tls.HasKey(have, key) && signedEarlier && !c.NotAfter.After(have.NotAfter)
	})
}

// mostBackdated is how much earlier than its CSR a signer may let a certificate start.
const mostBackdated = 24 * time.Hour

// checkUsed refuses a file that is of no use, or that has a leaf which is of none. It may have spare CAs beside those that are needed.
func (a *acceptance) checkUsed(reply Reply) {
	spare := lists.Filter(reply.Certificates, func(c *x509.Certificate) bool { return !slices.ContainsFunc(a.used, c.Equal) })
	for _, c := range spare {
		isLowest := !slices.ContainsFunc(reply.Certificates, func(below *x509.Certificate) bool { return below != c && below.CheckSignatureFrom(c) == nil })
		owner := a.ownerOf(c)
		// A root's file beside a refused reply is no fault of its own.
		isRoot := (tls.Certificates{c}).HasRoot() && c.IsCA && len(a.problems) > 0
		if owner != nil || !isRoot && isLowest && (!c.IsCA || len(spare) == len(reply.Certificates) || !(tls.Certificates{c}).HasRoot()) {
			message, hint := a.whySpare(c, owner)
			a.problems.Add(a.about(c, message, hint))
		}
	}
	if len(reply.Certificates) == 0 && len(a.problems) == 0 {
		a.problems.Add(manifests.Problem{File: reply.File, Message: reply.Unreadable[0].Error(), Hint: "ask the signer for another"})
	}
}

// ownerOf returns the record that has a certificate's key, or has had the certificate. It is nil if there is none.
func (a *acceptance) ownerOf(c *x509.Certificate) *install.Record {
	for _, record := range a.inv.Records.Sorted() {
		if record.TLS != nil && slices.ContainsFunc(versions(record.TLS), func(v *install.Version) bool { return v.Signer.CSR && tls.HasKey(v.Certificates[0], c.PublicKey) }) {
			return record
		}
	}
	if secret, found := a.inv.History.HadCertificate(install.Serial(c)); found && a.inv.Records[secret] != nil && a.inv.Records[secret].TLS != nil {
		if record := a.inv.Records[secret]; record.TLS.CSRFile != "" && c.Subject.String() != c.Issuer.String() {
			return record
		}
	}
	return nil
}

func (a *acceptance) whySpare(c *x509.Certificate, owner *install.Record) (message, hint string) {
	switch {
	case owner == nil:
		return "is for no CSR of this install", "check --output-dir, and that the file in csr/ was signed as it is now"
	case owner.TLS.CSR != nil:
		return "is an old reply for " + owner.ID.String() + ", and does not answer the CSR that waits", "have csr/" + owner.TLS.CSRFile + " signed as it is now"
	case c.NotBefore.After(owner.TLS.Current.Certificates[0].NotBefore):
		return "is for " + owner.ID.String() + ", which has no CSR waiting", "to renew it, have a new CSR written with rotate --only"
	}
	return "is an old reply for " + owner.ID.String() + ", which has a later certificate", "leave that file out"
}

// about blames the first file that has a certificate.
func (a *acceptance) about(c *x509.Certificate, message, hint string, commands ...advice.Command) manifests.Problem {
	i := slices.IndexFunc(a.replies, func(reply Reply) bool { return slices.ContainsFunc(reply.Certificates, c.Equal) })
	name := c.Subject.String()
	if name == "" && len(c.DNSNames) > 0 {
		name = c.DNSNames[0]
	}
	return problem.WithAdvice(manifests.Problem{File: a.replies[i].File, Object: fmt.Sprintf("certificate %q", name), Message: message}, hint, commands...)
}
