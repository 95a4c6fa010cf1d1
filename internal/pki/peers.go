package pki

import (
	"crypto/x509"
	"fmt"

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

// rootAfter is the root that a certificate will lead to once it is issued again. It is nil for one that does not exist yet.
func (h hierarchy) rootAfter(record *install.Record) *x509.Certificate {
	top := record
	if above := h.ancestors(record); len(above) > 0 {
		top = above[len(above)-1]
	}
	if t := top.TLS; t.Current != nil && (top != record || t.Current.IsSelfSigned() && keepsKey(t) && sameCA(specOf(t.Current), requested(t))) {
		return t.Current.Certificates.Top()
	}
	return nil
}

// warnOfNewRoot names the peers that trust a certificate now, and will not once an edit has moved it.
func (c *checker) warnOfNewRoot(a assessment) {
	record, saved := a.record, hierarchyOf(c.Saved).certificate(&a.record.ID)
	if a.current.Action != change.Reissue || saved == nil || wanted(record.TLS).source == outside || record.Placement.Withheld || replacesRoot(record.TLS) {
		return
	}
	was, will := tls.Identity(hierarchyOf(c.Saved).chain(saved.TLS.Current).Top()), ""
	if root := c.rootAfter(record); root != nil {
		will = tls.Identity(root)
	}
	if was == will {
		return
	}
	key := [2]string{was, will}
	if _, known := c.distrusting[key]; !known {
		index := c.savedTrust()
		c.distrusting[key] = sets.List(sets.New(index[was]...).Delete(index[will]...))
	}
	if peers := c.distrusting[key]; len(peers) > 0 {
		c.warn(record, "spec.issuerRef",
			fmt.Sprintf("Secret %s moves to a root that the pods on %s do not trust, nor any client that has only the old one", record.ID, words.List(peers)),
			"to avoid an outage, first give them both roots with the annotation "+manifests.AnnotationPrefix+"extra-trust, and deliver that")
	}
}

// warnOfPeersLeftBehind names the Secrets that trust a certificate's root, and not the one that its signer has moved it to.
func (h hierarchy) warnOfPeersLeftBehind(record *install.Record) manifests.Problems {
	index := h.trustIndex()
	was, will := tls.Identity(h.chain(record.TLS.Current).Top()), tls.Identity(record.TLS.Next.Certificates.Top())
	peers := sets.List(sets.New(index[was]...).Delete(index[will]...))
	if len(peers) == 0 {
		return nil
	}
	return manifests.Problems{record.Problem("after the switch it is under a root that the pods on "+words.List(peers)+" do not trust",
		"if they talk to it, first have them signed under the new root too, or give them both roots with the annotation "+manifests.AnnotationPrefix+"extra-trust")}
}
