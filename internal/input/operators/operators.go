// Package operators derives the Certificates and Issuers that operators' resources call for.
// It exports what the linter must know of those resources too.
package operators

import (
	"cmp"
	"slices"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// handler adds the requests that a resource implies.
type handler func(*deriver, *manifests.Object)

// handlers is where a further operator goes: a row here, and a file of its own.
var handlers = map[schema.GroupKind]handler{
	NifiClusterKind: deriveNifiCluster,
	NifiUserKind:    deriveNifiUser,
	PostgresKind:    derivePostgres,
	CNPGClusterKind: deriveCNPGCluster,
	IngressKind:     deriveAnnotated,
	GatewayKind:     deriveAnnotated,
	ListenerSetKind: deriveAnnotated,

	{Group: certManagerGroup, Kind: "CertificateRequest"}: skipCertificateRequest,
	{Group: "route.openshift.io", Kind: "Route"}:          skipRoute,
	{Group: "trust-manager.io", Kind: "ClusterBundle"}:    skipClusterBundle,
}

// SecretMakers holds the kinds whose controller fills a Secret with values that the input does not show, and the fields that may name it.
var SecretMakers = map[schema.GroupKind][]string{
	{Group: "external-secrets.io", Kind: "ExternalSecret"}:      {"spec.target.name", "metadata.name"},
	{Group: "bitnami.com", Kind: "SealedSecret"}:                {"metadata.name"},
	{Group: "secrets.hashicorp.com", Kind: "VaultStaticSecret"}: {"spec.destination.name"},
}

// handlerOf returns nil for an object that implies nothing.
func handlerOf(o *manifests.Object) handler {
	kind := KindOf(o)
	if known.PodSpecFields[kind] != "" {
		return skipCSIVolumes
	}
	return handlers[kind]
}

// Reads reports whether Derive looks at more of an object than its name.
func Reads(o *manifests.Object) bool {
	return handlerOf(o) != nil || SecretMakers[KindOf(o)] != nil || KindOf(o) == CNPGPoolerKind ||
		slices.Contains([]string{"", certManagerGroup, ZalandoGroup}, o.Group())
}

// Derive turns the operators' resources into the requests that they imply.
func Derive(in Input) Derived {
	d := newDeriver(in)
	for _, o := range d.Objects {
		if derive := handlerOf(o); derive != nil {
			derive(d, o)
		}
		d.skipIfForeign(o)
	}
	d.Warnings, d.Problems = d.Warnings.Sorted(), d.Problems.Sorted()
	return d.Derived
}

func (d *deriver) noteMaker(o *manifests.Object) {
	name := FirstText(o, SecretMakers[KindOf(o)])
	// credmint's own SealedSecrets may be committed beside the input.
	if name != "" && manifests.MarkOf(o.Annotations).Install == "" {
		d.Makers[Beside(o, name)] = o
	}
}

// FirstText is the value of the first field that has one.
func FirstText(o *manifests.Object, fields []string) string {
	return cmp.Or(lists.Map(fields, o.Text)...)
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
	// NoCopies keeps its Secrets out of the namespaces that Annotated selects.
	NoCopies bool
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
	// CALabels are those of CASecret.
	CALabels map[string]string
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
