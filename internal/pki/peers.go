package pki

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/credmint/credmint/internal/change"
	"github.com/credmint/credmint/internal/history"
	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
	"github.com/credmint/credmint/pkg/tls"
)

// trustIndex lists, by the identity of a root, the Secrets that trust it.
type trustIndex map[string][]string

func (h hierarchy) trustIndex() trustIndex {
	index := trustIndex{}
	for _, record := range inventory.Records(h).Where(func(r *state.Record) bool { return r.TLS != nil && !r.Placement.Withheld }) {
		for _, root := range h.trusted(record) {
			index[tls.Identity(root)] = append(index[tls.Identity(root)], record.Secret.String())
		}
	}
	return index
}

// rootAfter is the root that a certificate will lead to once it is issued again. It is nil for one that does not exist yet.
func (h hierarchy) rootAfter(record *state.Record) *x509.Certificate {
	top := record
	if above := h.ancestors(record); len(above) > 0 {
		top = above[len(above)-1]
	}
	if t := top.TLS; t.Current != nil && (top != record || t.Current.Issuer == nil && keepsKey(t) && sameCA(specOf(t.Current), requested(t))) {
		return t.Current.Certificates.Top()
	}
	return nil
}

// warnOfNewRoot names the peers that trust a certificate now, and will not once an edit has moved it.
func (c *checker) warnOfNewRoot(a assessment) {
	record, saved := a.record, hierarchy(c.Saved).certificate(&a.record.Secret)
	if a.current.Action != change.Reissue || saved == nil || record.Placement.Withheld || replacesRoot(record.TLS) {
		return
	}
	was, will := tls.Identity(hierarchy(c.Saved).chain(saved.TLS.Current).Top()), ""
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
			fmt.Sprintf("Secret %s moves to a root that the pods on %s do not trust, nor any client that has only the old one", record.Secret, words.List(peers)),
			"to avoid an outage, first give them both roots with the annotation "+manifests.AnnotationPrefix+"extra-trust, and deliver that")
	}
}

// CheckRevocable refuses a certificate that the user wants revoked, and that a new key alone does not replace.
func CheckRevocable(record *state.Record) manifests.Problems {
	if record.Kind != state.KindCA {
		return nil
	}
	next := cmp.Or(NextStep(record), new(rollCommand(record)))
	return manifests.Problems{problem.In(record, "is a CA, and replacing it at once would break all that it has signed",
		"take the three steps of a rollover without waiting in between, each with --kubeconfig and --restart; the next is", *next)}
}

// WarnOfLeaked says who goes on accepting a certificate after it has been replaced.
func WarnOfLeaked(records inventory.Records, record *state.Record) manifests.Problem {
	h, leaked := hierarchy(records), record.TLS.Current.Certificates[0]
	message := fmt.Sprintf("the old certificate, serial %s, stays valid until %s, as credmint keeps no revocation list: ",
		history.Serial(leaked), leaked.NotAfter.Format(time.DateOnly))
	above := h.ancestors(record)
	if len(above) == 0 {
		return problem.In(record, message+"it is its own root, so every client and pod that has a copy of it still trusts it",
			"restart those pods, and give the clients the new ca.crt")
	}
	root, peers := above[len(above)-1], h.trustIndex()[tls.Identity(h.chain(record.TLS.Current).Top())]
	message += fmt.Sprintf("the pods on %s still trust it, as does every client that has the root of CA %s", words.List(peers), root.Secret)
	if isCorporate(root.TLS) {
		return problem.In(record, message, "ask that CA's owner to revoke it")
	}
	return problem.In(record, message, "only a rollover of that root ends this; take its three steps, of which the next is",
		*cmp.Or(NextStep(root), new(rollCommand(root))))
}
