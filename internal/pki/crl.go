package pki

import (
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"slices"
	"time"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// A server that checks revocation wants a list from every CA in a client's chain, and refuses a good client if one is missing.

// covering lists the CAs that a peer of a certificate may have in its chain: all that are under a root which it trusts.
func (h hierarchy) covering(record *install.Record) []*install.Record {
	sources := h.trustSources(record)
	for _, kept := range record.Kept {
		sources = append(sources, lists.Filter(h.cas(), func(ca *install.Record) bool { return hasIdentity(ca.TLS, tls.Identity(kept)) })...)
	}
	return lists.Filter(h.casFrom(sources), func(ca *install.Record) bool {
		return ca.Successor == nil && slices.ContainsFunc(h.withAllIssuers(ca), func(above *install.Record) bool { return slices.Contains(sources, above) })
	})
}

// packagingOf gives a certificate that moves in from an outside root no ca.crl until retire, as no list covers the one that it leaves.
func packagingOf(t *install.TLS) tls.Packaging {
	packaging := t.Request.Packaging
	isUncovered := func(v *install.Version) bool { return v.Issuer == nil && (!v.Signer.Gone || t.GoneLists.Text == "") }
	if t.Request.Issuer != nil && slices.ContainsFunc(t.Versions(), isUncovered) {
		packaging.CRL = false
	}
	return packaging
}

// lists is a certificate's ca.crl. It is nil for one that has none.
func (h hierarchy) lists(record *install.Record) (text []byte) {
	if packagingOf(record.TLS).CRL {
		for _, ca := range h.covering(record) {
			text = append(text, ListsOf(ca.TLS)...)
		}
		text = append(text, record.TLS.GoneLists.Text...)
	}
	return text
}

// ListsOf is a CA's revocation lists as PEM, one for each of its keys.
func ListsOf(t *install.TLS) (text []byte) {
	for _, v := range t.Versions() {
		if t.Request.KeepsCRL {
			text = append(text, v.CRL...)
		}
	}
	return text
}

// ListAsDER is the revocation list of one of a CA's versions, or nil. The version may be nil.
func ListAsDER(t *install.TLS, v *install.Version) []byte {
	if v == nil || !t.Request.KeepsCRL {
		return nil
	}
	if block, _ := pem.Decode([]byte(v.CRL)); block != nil {
		return block.Bytes
	}
	return nil
}

func maySignLists(v *install.Version) bool { return v.IsMinted() && v.Profile.HasUsage(tls.CRLSign) }

// lackingLists lists the stages at which a CA is to sign a list. A new version has none, and a revocation clears the old one.
func lackingLists(ca *install.Record) []install.Stage {
	if !ca.TLS.Request.KeepsCRL {
		return nil
	}
	return lists.Filter(ca.Stages(), func(stage install.Stage) bool {
		v := ca.Slot(stage).Version
		return v.CRL == "" && maySignLists(v)
	})
}

// signLists edits a record in memory.
func signLists(ca *install.Record, now time.Time) error {
	for _, stage := range lackingLists(ca) {
		slot := ca.Slot(stage)
		key, err := tls.ParseKey(slot.Key)
		if err != nil {
			return err
		}
		certificate := slot.Version.Certificates[0]
		var entries []x509.RevocationListEntry
		for _, revoked := range ca.TLS.Revoked {
			if serial, ok := new(big.Int).SetString(revoked.Serial, 16); ok && revoked.Issuer == tls.Identity(certificate) {
				entries = append(entries, x509.RevocationListEntry{SerialNumber: serial, RevocationTime: revoked.Revoked})
			}
		}
		list, err := tls.SignCRL(certificate, key, entries, now)
		if err != nil {
			return err
		}
		editVersion(ca, stage).CRL = list
	}
	return nil
}

func annotationField(name string) string {
	return "metadata.annotations[" + manifests.AnnotationPrefix + name + "]"
}

// checkCoverage refuses a ca.crl that would lack a list.
func (c *checker) checkCoverage(record *install.Record) {
	request := record.TLS.Request
	cas := c.withAllIssuers(record)
	switch {
	case request.Packaging.CRL && !record.Placement.Withheld:
		cas = slices.Concat(lists.Filter(c.trustSources(record), func(source *install.Record) bool {
			return isCA(source) || source.TLS.Request.Issuer == nil
		}), c.covering(record))
	case !request.KeepsCRL:
		return
	}
	const consequence = ", so a server that reads ca.crl would lock out "
	if extra := request.ExtraTrust.Certificates; request.Packaging.CRL && len(extra) > 0 {
		c.refuse(record, annotationField("extra-trust"),
			"credmint cannot sign a revocation list for "+extra[0].Subject.String()+consequence+"that CA's clients", "trust only CAs that credmint makes, or do without the lists")
	}
	if kept := c.keptWithoutList(record); len(kept) > 0 {
		c.refuse(record, "spec.issuerRef", "it still trusts "+kept[0].Subject.String()+", which has no revocation list"+consequence+"that CA's clients",
			"make this edit later; first move those clients under its own root, and drop the other root:", advice.Retire("--only", record.ID.String()))
	}
	for _, ca := range cas {
		if cause, fix := whyNoList(ca); cause != "" && !c.uncovered[ca] {
			c.uncovered[ca] = true
			field := "spec.issuerRef"
			if request.KeepsCRL {
				field = annotationField("crl")
			}
			c.refuse(record, field, ca.ID.String()+" "+cause+consequence+"all that it has signed", fix.Text, fix.Commands...)
		}
	}
}

// keptWithoutList lists the outside roots that a Secret still trusts, if this run would give it its first ca.crl.
func (c *checker) keptWithoutList(record *install.Record) tls.Certificates {
	saved := c.Saved[record.ID]
	if saved == nil || !saved.HasCertificate() || packagingOf(saved.TLS).CRL || !packagingOf(record.TLS).CRL {
		return nil
	}
	return lists.Filter(record.Kept, func(root *x509.Certificate) bool {
		id := tls.Identity(root)
		isOwn := slices.ContainsFunc(c.cas(), func(ca *install.Record) bool { return hasIdentity(ca.TLS, id) })
		return !isOwn && !slices.Contains(record.TLS.GoneLists.Of, id)
	})
}

// whyNoList returns "" for a CA that will have a list for each of its keys.
func whyNoList(ca *install.Record) (cause string, fix advice.Advice) {
	switch t := ca.TLS; {
	case !t.Requested().IsMinted() || !isCA(ca):
		return "can have no revocation list from credmint", advice.New("keep lists only under a root that credmint makes, and that trusts no other")
	case !t.Request.KeepsCRL && ca.Orphaned:
		return "is no longer requested, and keeps no revocation list", advice.New("mint without the annotation, and first remove it:", advice.Retire("--prune"))
	case !t.Request.KeepsCRL:
		return "keeps no revocation list", advice.New("annotate its Certificate with " + manifests.AnnotationPrefix + `crl: "true" too`)
	case t.Previous != nil && !maySignLists(t.Previous) || t.NeedsRollover() && !maySignLists(t.Current):
		return "has an old key that may not sign revocation lists", advice.New("finish its rollover before you add the annotation")
	}
	return "", advice.Advice{}
}
