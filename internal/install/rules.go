package install

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// IsBundle reports whether a record is a trust Bundle's. That has no namespace of its own, and goes only where its selector says.
func (r *Record) IsBundle() bool { return r.ID.BundleTarget != "" }

// Version names the Secret's present content.
func (r *Record) Version() string {
	return manifests.Mark{Generation: r.Generation, Revision: r.Revision}.Version()
}

// DropCopy forgets the Secret in one namespace.
func (r *Record) DropCopy(namespace string) {
	r.Copies = slices.DeleteFunc(r.Copies, func(c Copy) bool { return c.Namespace == namespace })
}

// Versions lists those that there are: the current one, the next and the previous.
func (t *TLS) Versions() []*Version {
	return lists.Without([]*Version{t.Current, t.Next, t.Previous}, []*Version{nil})
}

// HasKey reports whether the record holds an API key that credmint made.
func (r *Record) HasKey() bool { return r.IBM != nil && r.IBM.Key != nil }

// HasKeyInSecret reports whether some Secret holds that key. None does after a mint or a prune that was cut short.
func (r *Record) HasKeyInSecret() bool { return r.HasKey() && len(r.Copies) > 0 }

// HasInheritedKey reports whether a key that ccoctl made waits for retire --inherited.
func (r *Record) HasInheritedKey() bool { return r.HasKey() && len(r.IBM.Ccoctl) > 0 }

// HasSupersededKey reports whether an API key waits for retire: an earlier one of this state's, or one of a lost state.
func (r *Record) HasSupersededKey() bool {
	return r.IBM != nil && len(r.IBM.Superseded) > 0 || r.HasKey() && len(r.IBM.Lost) > 0
}

// HasEarlierKeys reports whether workloads may have read another API key than the record's current one.
func (r *Record) HasEarlierKeys() bool {
	return r.IBM != nil && len(r.IBM.Superseded)+len(r.IBM.Inherited) > 0
}

// MayHaveServiceID is true from the moment that a create call may have been sent.
func (r *Record) MayHaveServiceID() bool { return r.IBM != nil && r.IBM.Nonce != "" }

// Keys lists the current, pending and superseded API keys. A pending one has no ID until IAM has replied.
func (ibm *IBM) Keys() (keys []Key) {
	for _, key := range []*Key{ibm.Key, ibm.Pending} {
		if key != nil {
			keys = append(keys, *key)
		}
	}
	return append(keys, ibm.Superseded...)
}

// KeyIDs lists the IDs of the keys that have one.
func KeyIDs(keys []Key) []string {
	return lists.Without(lists.Map(keys, func(key Key) string { return key.ID }), []string{""})
}

// PromotePendingKey makes the pending API key the current one. The old key works until retire.
func (r *Record) PromotePendingKey(now time.Time) {
	ibm := r.IBM
	if ibm.Key != nil {
		ibm.Superseded = append(ibm.Superseded, *ibm.Key)
	}
	ibm.Key, ibm.Pending = ibm.Pending, nil
	ibm.Key.Created = now
	ibm.Passthrough = false
	r.Private.APIKey, r.Private.PendingKey = r.Private.PendingKey, ""
}

// PassThrough makes the user's own API key the current one.
func (r *Record) PassThrough(key string) {
	ibm := r.IBM
	switch {
	case ibm.Key != nil && r.Private.APIKey == key:
		// The user has made this key their own, so retire must never revoke it.
		ibm.Inherited = append(ibm.Inherited, ibm.Key.ID)
	case ibm.Key != nil:
		ibm.Superseded = append(ibm.Superseded, *ibm.Key)
	}
	ibm.Key = nil
	ibm.Passthrough = true
	r.Private.APIKey = key
}

// IsTLS reports whether the record is a certificate's or a CA's, whether or not that is signed yet.
func (r *Record) IsTLS() bool { return r.TLS != nil }

// IsTLSOrTrust also counts a record whose Secret holds only trusted CAs.
func (r *Record) IsTLSOrTrust() bool { return r.TLS != nil || r.Trust != nil }

// HasCertificate is false of a certificate that waits for its first signature, and of any other credential.
func (r *Record) HasCertificate() bool {
	return r.TLS != nil && r.TLS.Current != nil
}

// HasPreviousKey reports whether an old key is still trusted, and waits for retire: a switched CA's, or a former or kept root.
func (r *Record) HasPreviousKey() bool {
	return len(r.Kept) > 0 || r.TLS != nil && (r.TLS.Previous != nil || len(r.TLS.Former) > 0)
}

// RequestedType is the type that the Secret has or, before it has content, will get.
func (r *Record) RequestedType() corev1.SecretType {
	if r.TLS != nil && r.Generation == 0 {
		return r.TLS.Request.Shape.Type
	}
	return cmp.Or(r.Shape.Type, corev1.SecretTypeOpaque)
}
