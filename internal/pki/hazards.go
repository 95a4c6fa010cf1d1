package pki

import (
	"cmp"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/install/change"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// trustIndex lists, by the identity of a root, the Secrets that trust it.
type trustIndex map[string][]string

func (h hierarchy) trustIndex() trustIndex {
	index := trustIndex{}
	for _, record := range h.records.Where(func(r *install.Record) bool { return r.HasCertificate() && !r.Placement.Withheld }) {
		for _, root := range h.trusted(record) {
			index[tls.Identity(root)] = append(index[tls.Identity(root)], record.ID.String())
		}
	}
	return index
}

// leftBehind lists the Secrets that trust the first root, and not the second.
func (index trustIndex) leftBehind(was, will string) []string {
	return sets.List(sets.New(index[was]...).Delete(index[will]...))
}

// rootAfter identifies the root that a certificate will lead to once it is issued again. It is "" for one that does not exist yet.
func (h hierarchy) rootAfter(record *install.Record) string {
	top := cmp.Or(h.top(issuerOf(record.TLS)), record)
	t := top.TLS
	staysOwnRoot := top == record && keepsKey(t) && t.Current.IsSelfSigned() && t.Current.SameCA(t.Requested())
	if staysOwnRoot || top != record && t.Current != nil {
		return tls.Identity(t.Current.Certificates.Top())
	}
	return ""
}

// warnOfNewRoot names the peers that trust a certificate now, and will not once an edit has moved it.
func (c *checker) warnOfNewRoot(a assessment) {
	record := a.record
	if a.current.Action != change.Reissue || wanted(record.TLS).IsExternal() || record.Placement.Withheld || replacesRoot(record.TLS) {
		return
	}
	before := hierarchyOf(c.Saved)
	saved := before.certificate(&record.ID)
	if saved == nil {
		return
	}
	was, will := tls.Identity(before.chain(saved.TLS.Current).Top()), c.rootAfter(record)
	if was == will {
		return
	}
	key := [2]string{was, will}
	if _, known := c.distrusting[key]; !known {
		c.distrusting[key] = c.savedTrust().leftBehind(was, will)
	}
	if peers := c.distrusting[key]; len(peers) > 0 {
		c.warn(record, "spec.issuerRef",
			fmt.Sprintf("Secret %s moves to a root that the pods on %s do not trust, nor any client that has only the old one", record.ID, words.List(peers)),
			"to avoid an outage, first give them both roots with the annotation "+manifests.AnnotationPrefix+"extra-trust, and deliver that")
	}
}

// warnOfPeersLeftBehind names the Secrets that trust a certificate's root, and not the one that its signer has moved it to.
func (h hierarchy) warnOfPeersLeftBehind(moved []*install.Record) (warnings manifests.Problems) {
	index := sync.OnceValue(h.trustIndex)
	for _, record := range moved {
		was, will := tls.Identity(h.chain(record.TLS.Current).Top()), tls.Identity(record.TLS.Next.Certificates.Top())
		if peers := index().leftBehind(was, will); len(peers) > 0 {
			warnings.Add(record.Problem("after the switch it is under a root that the pods on "+words.List(peers)+" do not trust",
				"if they talk to it, first have them signed under the new root too, or give them both roots with the annotation "+manifests.AnnotationPrefix+"extra-trust"))
		}
	}
	return warnings
}

// HandoverHazards lists what a cert-manager would spoil, among the CAs whose keys are in the cluster and what they sign.
func HandoverHazards(records install.Records, origins install.Origins) (hazards manifests.Problems) {
	h := hierarchyOf(records)
	isHandedOver := func(ca *install.Record) bool { return ca != nil && ca.TLS.Request.Signs && !ca.Placement.Withheld }
	for _, record := range records.Where(func(record *install.Record) bool {
		return record.TLS != nil && !record.Orphaned && (isHandedOver(record) || isHandedOver(h.certificate(record.TLS.Request.Issuer)))
	}) {
		hazards.Add(hazardsOf(record, origins)...)
	}
	return hazards
}

func hazardsOf(record *install.Record, origins install.Origins) (found manifests.Problems) {
	const keepOut = "keep its CA's key out of the cluster, and let credmint renew it"
	request := record.TLS.Request
	if request.Derived {
		return manifests.Problems{origins.Problem(record, "", "no Certificate in the cluster stands for Secret "+record.ID.String()+", so cert-manager never renews it",
			"write a Certificate for that Secret, and an Issuer; or "+keepOut)}
	}
	if request.Profile.LiteralSubject != "" && request.Profile.IsCA {
		found.Add(origins.Problem(record, "spec.literalSubject", "cert-manager replaces this CA, key and all, within seconds of seeing its Certificate, because of its literalSubject",
			"roll it over to commonName and subject before the hand-over, or do not apply its Certificate"))
	}
	for _, lost := range []struct {
		applies             bool
		annotation, message string
	}{
		{len(request.Packaging.Rename) > 0, "rename-keys", "never renews its renamed entries, which then expire"},
		{record.Placement.Selector != "", "namespace-selector", "never renews its copies in other namespaces, which then expire"},
		{len(request.ExtraTrust.Of)+len(request.ExtraTrust.Certificates) > 0, "extra-trust", "drops its extra trust at the first renewal"},
		{request.Packaging.PKCS12Alias != "", "pkcs12-alias", "drops its PKCS#12 alias at the first renewal"},
	} {
		if lost.applies {
			found.Add(origins.Problem(record, annotationField(lost.annotation),
				"after the hand-over, cert-manager "+lost.message, "do without that annotation, or "+keepOut))
		}
	}
	return found
}
