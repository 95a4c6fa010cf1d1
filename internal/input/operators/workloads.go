// Package workloads knows what operators expect of Secrets. Each operator has
// one file, which turns its resources into ordinary requests and checks.
package operators

import (
	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

// Origin is the place in the input that a derived request stands for in messages.
type Origin struct {
	Object *manifests.Object
	Field  string
}

// Certificate is a cert-manager Certificate that an operator's resource implies.
type Certificate struct {
	Origin Origin
	Ref    manifests.Ref
	Spec   cmapi.CertificateSpec
	// Fields holds the places that single fields of Spec come from, such as spec.dnsNames[2]. Origin stands for the others.
	Fields map[string]Origin
	// ByAnnotation means that it asks cert-manager, so credmint steps in only where it holds the issuer's key. Flaws count only then.
	ByAnnotation bool
	Flaws        manifests.Problems
	// ShimRefusals is why cert-manager would not serve the objects that ask for it, although credmint would.
	ShimRefusals manifests.Problems
	// NoObject means that no Certificate in the cluster will ever stand for it.
	NoObject bool
	// Annotated is the object whose credmint.io/extra-trust applies, or nil.
	Annotated *manifests.Object
	// Opaque makes the Secret's type Opaque instead of kubernetes.io/tls.
	Opaque bool
	// OmitCA leaves ca.crt out.
	OmitCA bool
	// FixedEntries means that the operator refuses a Secret with any entry more, such as ca.crl.
	FixedEntries bool
	// Rename gives other names to entries, tls.crt and tls.key included.
	Rename map[string]string
	// CASecret, when set, is a second Secret in the same namespace that holds only the trusted CAs, under CAEntry.
	CASecret, CAEntry string
	// CAKeyEntry, on a CA, adds its key to CASecret when the user hands CA keys over.
	CAKeyEntry string
	// Publish, when set, is the spec of a Certificate object to write to after-install/.
	Publish *cmapi.CertificateSpec
}

// Issuer is an Issuer that an operator's resource implies.
type Issuer struct {
	Origin Origin
	// Kind is Issuer or ClusterIssuer; Ref.Namespace is empty for the latter.
	Kind string
	Ref  manifests.Ref
	// CA is the Secret that it signs with; nil means self-signed.
	CA *install.ID
	// CertificateEntry and KeyEntry, when set, replace tls.crt and tls.key in a CA Secret that the input supplies.
	CertificateEntry, KeyEntry string
}

// Skip is a resource that implies no request, and why.
type Skip struct {
	Object *manifests.Object
	Reason string
	// Issuer is the one that it wants a running cert-manager to sign with, if any.
	Issuer cmmeta.IssuerReference
}

// Derived is all that the operators' resources ask for. An explicit Certificate,
// Issuer or Secret of the same name wins over it; the caller sees to that.
type Derived struct {
	Certificates []Certificate
	Issuers      []Issuer
	Skipped      []Skip
	// Makers holds the objects that stand for a Secret whose values are kept elsewhere, by that Secret.
	Makers   map[manifests.Ref]*manifests.Object
	Warnings manifests.Problems
	Problems manifests.Problems
}

// Secret is what consumers can rely on in a Secret that credmint writes or the input holds.
type Secret struct {
	// Entries holds every entry by name.
	Entries map[string][]byte
	Type    string
	// Minted is false for a Secret of the input.
	Minted bool
}

// Provided is what exists for consumers once the input and credmint's manifests are applied.
type Provided struct {
	Secrets map[manifests.Ref]Secret
	// PullSecrets lists the pull secrets that credmint adds to each ServiceAccount.
	PullSecrets map[manifests.Ref][]string
	// Withheld holds the CAs whose Secrets stay outside the cluster.
	Withheld map[manifests.Ref]bool
	// NotServed holds the objects that neither cert-manager nor trust-manager can be counted on for.
	NotServed map[*manifests.Object]bool
	// InCluster, when there is a cluster to ask, reports whether it has a Secret.
	InCluster func(manifests.Ref) bool
}
