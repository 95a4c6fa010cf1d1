package operators

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

const (
	// The annotations of an operator's resource that bear on its certificates.
	ExtraTrustAnnotation = manifests.AnnotationPrefix + "extra-trust"
	IssuerAnnotation     = manifests.AnnotationPrefix + "issuer"

	MaxCommonName        = 64
	caLifetime           = 10 * 365 * 24 * time.Hour
	defaultClusterDomain = "cluster.local"
)

// deriver gathers the requests of one call to Derive.
type deriver struct {
	Input
	Derived

	// supplied holds the Secrets that the input gives or asks for explicitly.
	supplied map[manifests.Ref]bool
	// requested holds the Certificates of the input, by their Secrets.
	requested    map[manifests.Ref]*manifests.Object
	certificates map[manifests.Ref]Origin
	// annotated holds the index of each certificate that an annotation has asked for.
	annotated    map[manifests.Ref]int
	issuers      map[objectKey]Issuer
	nifiClusters map[*manifests.Object]*nifiPKI
	// poolers holds those of each CloudNativePG Cluster.
	poolers map[manifests.Ref][]*manifests.Object
}

func newDeriver(in Input) *deriver {
	d := &deriver{
		Input:        in,
		Derived:      Derived{Makers: map[manifests.Ref]*manifests.Object{}},
		supplied:     map[manifests.Ref]bool{},
		requested:    map[manifests.Ref]*manifests.Object{},
		certificates: map[manifests.Ref]Origin{},
		annotated:    map[manifests.Ref]int{},
		issuers:      map[objectKey]Issuer{},
		nifiClusters: map[*manifests.Object]*nifiPKI{},
		poolers:      in.cnpgPoolers(),
	}
	for _, o := range in.ByKind[CertificateKind] {
		secret := Beside(o, o.Text("spec.secretName"))
		d.supplied[secret], d.requested[secret] = true, o
	}
	for _, o := range in.ByKind[secretKind] {
		// A dump of the cluster holds credmint's own Secrets, which are still ours to write.
		if hasData(o) && manifests.MarkOf(o.Annotations).Install == "" {
			d.supplied[o.Ref()] = true
		}
	}
	for _, o := range in.Objects {
		d.noteMaker(o)
	}
	return d
}

func hasData(secret *manifests.Object) bool {
	data, _ := manifests.Decode[map[string]string](secret, "data")
	text, _ := manifests.Decode[map[string]string](secret, "stringData")
	return cmp.Or(slices.Collect(maps.Values(data))...)+cmp.Or(slices.Collect(maps.Values(text))...) != ""
}

func hasEntry(secret *manifests.Object, entry string) bool {
	return secret.Text("data["+entry+"]") != "" || secret.Text("stringData["+entry+"]") != ""
}

func (d *deriver) skip(o *manifests.Object, reason string) {
	d.Skipped = append(d.Skipped, Skip{Object: o, Reason: reason})
}

func (d *deriver) addCertificate(c Certificate) {
	first, taken := d.certificates[c.Ref]
	switch {
	case !taken:
		d.certificates[c.Ref] = c.Origin
		d.Certificates = append(d.Certificates, c)
	case !d.supplied[manifests.Ref{Namespace: c.Ref.Namespace, Name: c.Spec.SecretName}]:
		d.Problems.Add(c.Origin.Problem(
			fmt.Sprintf("needs Certificate %s, and so does %s (%s)", c.Ref, first.Object, first.Object.Position()),
			"give each a name of its own, or write the one Certificate that they share"))
	}
}

func (d *deriver) addIssuer(issuer Issuer) {
	key := objectKey{schema.GroupKind{Group: certManagerGroup, Kind: issuer.Kind}, issuer.Ref}
	first, taken := d.issuers[key]
	switch {
	case !taken:
		d.issuers[key] = issuer
		d.Issuers = append(d.Issuers, issuer)
	case !reflect.DeepEqual(first.CA, issuer.CA) && d.Find(key.kind, key.ref) == nil:
		d.Problems.Add(issuer.Origin.Problem(
			fmt.Sprintf("needs %s %s, which %s (%s) has with another CA", issuer.Kind, issuer.Ref, first.Origin.Object,
				first.Origin.Object.Position()),
			"rename one of them, or choose its signer with the annotation "+IssuerAnnotation))
	}
}

// annotatedIssuer is the signer that credmint.io/issuer names, or nil without
// the annotation. It reports false for a malformed one.
func (d *deriver) annotatedIssuer(o *manifests.Object) (*cmmeta.IssuerReference, bool) {
	text, annotated := o.Annotations[IssuerAnnotation]
	if !annotated {
		return nil, true
	}
	kind, name, _ := strings.Cut(text, "/")
	if kind != cmapi.IssuerKind && kind != cmapi.ClusterIssuerKind || name == "" || strings.Contains(name, "/") {
		d.Problems.Add(o.Problem(known.AnnotationField(IssuerAnnotation),
			fmt.Sprintf("%q does not name an issuer", text), "write Issuer/NAME or ClusterIssuer/NAME"))
		return nil, false
	}
	return &cmmeta.IssuerReference{Kind: kind, Name: name}, true
}

// ownIssuer is the Issuer or ClusterIssuer <name>-issuer of a resource, which signs with the Secret ca.
func ownIssuer(at Origin, kind, ca string) Issuer {
	issuer := newIssuer(at, kind, "-issuer")
	issuer.CA = new(install.IDOf(Beside(at.Object, ca)))
	return issuer
}

func newIssuer(at Origin, kind, suffix string) Issuer {
	ref := Beside(at.Object, at.Object.Name+suffix)
	if kind == cmapi.ClusterIssuerKind {
		ref.Namespace = ""
	}
	return Issuer{Origin: at, Kind: kind, Ref: ref}
}

func (i Issuer) reference() cmmeta.IssuerReference {
	return cmmeta.IssuerReference{Kind: i.Kind, Name: i.Ref.Name}
}

// selfSignedCA returns the Certificate of the CA that issuer signs with, having
// added the issuer that signs it. The key is RSA 2048 because cert-manager, once
// it is handed the CA under NiFiKop's spec, replaces a key of any other type.
func (d *deriver) selfSignedCA(issuer Issuer, commonName string) Certificate {
	selfSigner := newIssuer(issuer.Origin, issuer.Kind, "-self-signer")
	d.addIssuer(selfSigner)
	return Certificate{Origin: issuer.Origin, Ref: issuer.CA.Ref(), Spec: cmapi.CertificateSpec{
		SecretName: issuer.CA.Name,
		CommonName: fitCommonName(commonName),
		IsCA:       true,
		Duration:   &metav1.Duration{Duration: caLifetime},
		PrivateKey: &cmapi.CertificatePrivateKey{Algorithm: cmapi.RSAKeyAlgorithm, Size: 2048},
		IssuerRef:  selfSigner.reference(),
	}}
}

// fitCommonName is only for names that no client matches against a host or an identity.
func fitCommonName(name string) string { return name[:min(len(name), MaxCommonName)] }

// signerFields blames one place for all that is wrong with the signer, however many certificates it signs.
func signerFields(at Origin) map[string]Origin {
	return map[string]Origin{"spec.issuerRef": at, "spec.issuerRef.name": at, "spec.issuerRef.kind": at, "spec.duration": at}
}

var hostCharacters = regexp.MustCompile(`^[\w.-]*$`)

// checkHostPart finds, once, what would spoil every host name that is made with a value.
func checkHostPart(at Origin, value string) manifests.Problems {
	if hostCharacters.MatchString(value) {
		return nil
	}
	return manifests.Problems{at.Problem(fmt.Sprintf("%.260q cannot be part of a host name", value), "use letters, digits, '-' and '.'; if it is a placeholder, replace it")}
}
