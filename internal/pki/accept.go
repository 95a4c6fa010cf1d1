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

// Accept takes the files that a signer has sent.
type Accept struct{ Replies []Reply }

// Reply is a file from a signer: certificates for credmint's CSRs, the CAs above them, or both.
type Reply struct {
	File string
	tls.Bundle
}

// acceptance matches replies to CSRs, in records that the plan owns.
type acceptance struct {
	inv *install.Inventory
	// records lists those that a CSR may be for.
	records []*install.Record
	replies []Reply
	now     time.Time
	// sent is the certificates of all the files, and used those that have been accounted for.
	sent               tls.Bundle
	used               tls.Certificates
	warnings, problems manifests.Problems
}

func (op Accept) addTasks(p *planner) {
	a := &acceptance{inv: p.inv, replies: op.Replies, now: p.Now}
	for _, reply := range op.Replies {
		a.sent = a.sent.With(reply.Bundle)
	}
	a.records = p.records.Where(func(record *install.Record) bool {
		return record.TLS != nil && (record.TLS.CSRFile != "" || slices.ContainsFunc(record.TLS.Versions(), isByCSR))
	})
	for _, record := range lists.Filter(a.records, func(record *install.Record) bool { return record.TLS.CSRFile != "" }) {
		p.edits[record.ID] = a.take(record)
	}
	for _, reply := range op.Replies {
		a.checkUsed(reply)
	}
	p.problems = a.problems
	if len(p.problems) == 0 {
		p.plan.Warnings = a.warnings
		p.meetNeeds()
	}
}

// take stores the reply to a record's CSR, and says what that has changed. It returns the zero value if no reply is for the record.
func (a *acceptance) take(record *install.Record) (need change.Need) {
	t := record.TLS
	for _, v := range t.Versions() {
		if isByCSR(v) && slices.ContainsFunc(a.sent.Certificates, v.Certificates[0].Equal) {
			a.used = a.used.With(v.Certificates...)
			need = change.Need{Action: change.Keep, Reason: "it has this certificate already"}
			a.warnings.Add(a.about(v.Certificates[0], "was accepted before, for "+record.ID.String()+", and changes nothing now", ""))
		}
	}
	fresh := answersTo(t, a.sent.Certificates)
	if len(fresh) == 0 {
		return need
	}
	key := fresh[0].PublicKey
	above := lists.Filter(a.sent.Certificates, func(c *x509.Certificate) bool { return !tls.HasKey(c, key) })
	// The chains that lose are accounted for too, and so is that of a reply which is refused.
	a.used = a.used.With(slices.Concat(fresh.With(above...).Chains(key, nil, a.now)...)...)
	want := &install.Version{Profile: &t.CSR.Profile, Signer: install.Signer{CSR: true}}
	s, err := checkSigned(record, want, key, tls.Bundle{Certificates: slices.Concat(fresh, above), Unreadable: a.sent.Unreadable}, a.now)
	if err == nil && !s.Version.Certificates.HasRoot() {
		err = problem.Refuse(fmt.Sprintf("comes without the certificate of %q", s.Version.Certificates.Top().Issuer), "name the files of the CAs above it too, up to the root")
	}
	stage := stageOf(t.CSR)
	if err == nil {
		s.Key = record.Private.CSRKey
		stage, err = s.put(record, stage, a.now)
	}
	if err != nil {
		fix := advice.New("have csr/" + t.CSRFile + " signed again, or change the request")
		if refused, ok := errors.AsType[*problem.Refusal](err); ok {
			fix = *refused.Advice
		}
		a.problems.Add(a.about(fresh[0], "is for "+record.ID.String()+", but "+err.Error(), fix.Text, fix.Commands...))
		return change.Need{}
	}
	t.CSR, record.Private.CSRKey = nil, ""
	a.warnings.Add(s.warnings(record)...)
	if stage == install.Next {
		return change.Need{Action: change.Roll, Reason: "its new chain is trusted, and is not in use yet"}
	}
	return change.Need{Action: change.Accept, Reason: fmt.Sprintf("signed by %q, until %s", s.Version.Certificates[0].Issuer, s.Version.Certificates.Expiry().Format(time.DateOnly))}
}

// answersTo lists the certificates that are for the key of the CSR that waits, and that are not earlier ones for that key.
func answersTo(t *install.TLS, sent tls.Certificates) tls.Certificates {
	if t.CSR == nil {
		return nil
	}
	key, err := tls.KeyOfCSR(t.CSR.Text)
	if err != nil {
		return nil
	}
	isOld := func(c *x509.Certificate) bool {
		return slices.ContainsFunc(PublicCertificates(t), func(have *x509.Certificate) bool {
			signedEarlier := c.NotBefore.Before(have.NotBefore) || c.NotBefore.Before(t.CSR.Since.Add(-mostBackdated))
			isSuperseded := tls.HasKey(have, key) && signedEarlier && !c.NotAfter.After(have.NotAfter)
			return have.Equal(c) || isSuperseded
		})
	}
	return lists.Filter(sent, func(c *x509.Certificate) bool { return tls.HasKey(c, key) && !isOld(c) })
}

// mostBackdated is how much earlier than its CSR a signer may let a certificate start.
const mostBackdated = 24 * time.Hour

// checkUsed refuses a file in which nothing was used, or that has an unused leaf. A file may have spare CAs beside those that are needed.
func (a *acceptance) checkUsed(reply Reply) {
	spare := reply.Certificates.Without(a.used)
	byIssuer := lists.Group(reply.Certificates, func(c *x509.Certificate) string { return c.Issuer.String() })
	isLowest := func(c *x509.Certificate) bool {
		return !slices.ContainsFunc(byIssuer[c.Subject.String()], func(below *x509.Certificate) bool { return below != c && below.CheckSignatureFrom(c) == nil })
	}
	for _, c := range spare {
		owner := a.ownerOf(c)
		isRoot := c.IsCA && (tls.Certificates{c}).HasRoot()
		// A root is no fault in a file that is of some use, or beside a refused reply.
		isExcused := isRoot && (len(spare) < len(reply.Certificates) || len(a.problems) > 0)
		if owner != nil || !isExcused && isLowest(c) {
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
	hasKey := func(v *install.Version) bool { return isByCSR(v) && tls.HasKey(v.Certificates[0], c.PublicKey) }
	for _, record := range a.records {
		if slices.ContainsFunc(record.TLS.Versions(), hasKey) {
			return record
		}
	}
	secret, found := a.inv.History.HadCertificate(install.Serial(c))
	record := hierarchyOf(a.inv.Records).certificate(&secret)
	if found && record != nil && record.TLS.CSRFile != "" && c.Subject.String() != c.Issuer.String() {
		return record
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

// about returns a problem with a certificate, at the first file that has it.
func (a *acceptance) about(c *x509.Certificate, message, hint string, commands ...advice.Command) manifests.Problem {
	i := slices.IndexFunc(a.replies, func(reply Reply) bool { return slices.ContainsFunc(reply.Certificates, c.Equal) })
	name := c.Subject.String()
	if name == "" && len(c.DNSNames) > 0 {
		name = c.DNSNames[0]
	}
	return problem.WithAdvice(manifests.Problem{File: a.replies[i].File, Object: fmt.Sprintf("certificate %q", name), Message: message}, hint, commands...)
}
