package operators

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/pkg/manifests"
)

var (
	IngressKind     = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	GatewayKind     = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "Gateway"}
	ListenerSetKind = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "ListenerSet"}
)

// tlsBlock is some hosts of an Ingress or a Gateway, and the Secret that serves them.
type tlsBlock struct {
	secret Origin
	hosts  []Origin
	// unfit is why cert-manager would pass it over, or "".
	unfit string
}

// tlsBlocks reads an Ingress, or the listeners of a Gateway or a ListenerSet. Flaws are left to the API server.
func tlsBlocks(o *manifests.Object) (blocks []tlsBlock) {
	if KindOf(o) != IngressKind {
		return listenerBlocks(o)
	}
	for _, block := range Items(o, "spec.tls") {
		blocks = append(blocks, tlsBlock{secret: block.In("secretName"), hosts: Items(o, block.Field+".hosts")})
	}
	return blocks
}

func listenerBlocks(o *manifests.Object) (blocks []tlsBlock) {
	ignored := strings.Fields(strings.ReplaceAll(o.Annotations[cmapi.CertificateIgnoreTLSListeners], ",", " "))
	for _, listener := range Items(o, "spec.listeners") {
		protocol := listener.In("protocol").Text()
		endsTLS := (protocol == "HTTPS" || protocol == "TLS") && listener.In("tls.mode").Text() != "Passthrough"
		if !endsTLS || slices.Contains(ignored, listener.In("name").Text()) {
			continue
		}
		for _, ref := range Items(o, listener.Field+".tls.certificateRefs") {
			block := tlsBlock{secret: ref.In("name")}
			if host := listener.In("hostname"); host.Text() != "" {
				block.hosts = []Origin{host}
			}
			if cmp.Or(ref.In("kind").Text(), "Secret") != "Secret" || cmp.Or(ref.In("namespace").Text(), o.Namespace) != o.Namespace {
				block.unfit = "is not a Secret of its own namespace"
			}
			blocks = append(blocks, block)
		}
	}
	return blocks
}

// issuerOfIngress returns the issuer that an object's annotations name, and the annotation that does.
func issuerOfIngress(o *manifests.Object) (ref cmmeta.IssuerReference, annotation string) {
	ref.Kind, annotation = cmapi.IssuerKind, cmapi.IngressIssuerNameAnnotationKey
	if o.Annotations[annotation] == "" {
		ref.Kind, annotation = cmapi.ClusterIssuerKind, cmapi.IngressClusterIssuerNameAnnotationKey
	}
	ref.Name, ref.Group = o.Annotations[annotation], o.Annotations[cmapi.IssuerGroupAnnotationKey]
	ref.Kind = cmp.Or(o.Annotations[cmapi.IssuerKindAnnotationKey], ref.Kind)
	return ref, annotation
}

// issuerNamer is the object whose annotations name the issuer for o. A ListenerSet that names none takes that of its Gateway.
func (in Input) issuerNamer(o *manifests.Object) *manifests.Object {
	if own, _ := issuerOfIngress(o); own.Name != "" || KindOf(o) != ListenerSetKind {
		return o
	}
	parent := manifests.Ref{Namespace: cmp.Or(o.Text("spec.parentRef.namespace"), o.Namespace), Name: o.Text("spec.parentRef.name")}
	return cmp.Or(in.Find(GatewayKind, parent), o)
}

// sameIssuer takes a group that is left out to be cert-manager's.
func sameIssuer(a, b cmmeta.IssuerReference) bool {
	return a.Name == b.Name && a.Kind == b.Kind && cmp.Or(a.Group, certManagerGroup) == cmp.Or(b.Group, certManagerGroup)
}

// AnnotatedSecrets lists the fields of an Ingress, a Gateway or a ListenerSet that name a Secret for cert-manager to make.
func AnnotatedSecrets(in Input, o *manifests.Object) (names []Origin) {
	issuer, _ := issuerOfIngress(in.issuerNamer(o))
	for _, block := range tlsBlocks(o) {
		if issuer.Name != "" && block.whyUnfit() == "" {
			names = append(names, block.secret)
		}
	}
	return names
}

func (b tlsBlock) whyUnfit() string {
	switch {
	case b.secret.Text() == "":
		return "is empty"
	case len(b.hosts) == 0:
		return "has no host name beside it"
	}
	return b.unfit
}

// deriveAnnotated serves the kinds that cert-manager's ingress-shim does.
func deriveAnnotated(d *deriver, o *manifests.Object) {
	namer := d.issuerNamer(o)
	if issuer, _ := issuerOfIngress(namer); issuer.Name == "" {
		if o.Annotations["kubernetes.io/tls-acme"] == "true" {
			d.skip(o, "it asks for cert-manager's default issuer; to have credmint sign, name one with "+cmapi.IngressIssuerNameAnnotationKey)
		}
		return
	}
	if namer.Annotations[cmapi.IngressIssuerNameAnnotationKey] != "" && namer.Annotations[cmapi.IngressClusterIssuerNameAnnotationKey] != "" {
		d.skip(o, "it names both an issuer and a cluster-issuer, which cert-manager refuses too; keep one")
		return
	}
	blocks := tlsBlocks(o)
	// A ListenerSet that only inherits an issuer may well have nothing but plain listeners.
	if len(blocks) == 0 && namer == o {
		d.skip(o, "it names an issuer, and no Secret for TLS")
	}
	refusals := whyShimRefuses(o, namer, blocks)
	for _, block := range blocks {
		d.deriveBlock(o, namer, block, refusals)
	}
}

// whyShimRefuses lists what makes cert-manager pass over a whole object. namer is the object that names its issuer.
func whyShimRefuses(o, namer *manifests.Object, blocks []tlsBlock) (refusals manifests.Problems) {
	const consequence = ", so cert-manager issues no certificate for it"
	for _, annotation := range []string{cmapi.IssuerKindAnnotationKey, cmapi.IssuerGroupAnnotationKey} {
		if _, present := namer.Annotations[annotation]; present && namer.Annotations[cmapi.IngressClusterIssuerNameAnnotationKey] != "" {
			refusals.Add(namer.Problem(known.AnnotationField(annotation), "stands beside "+cmapi.IngressClusterIssuerNameAnnotationKey+consequence, "remove this annotation"))
		}
	}
	named := map[string]bool{}
	for _, block := range blocks {
		if named[block.secret.Text()] && block.secret.Text() != "" && KindOf(o) == IngressKind {
			return append(refusals, block.secret.Problem("names the same Secret as an earlier item"+consequence, "list all of that Secret's hosts in one item"))
		}
		named[block.secret.Text()] = true
	}
	return refusals
}

// deriveBlock gives a Secret that several blocks name the hosts of them all.
func (d *deriver) deriveBlock(o, namer *manifests.Object, block tlsBlock, refusals manifests.Problems) {
	if reason := block.whyUnfit(); reason != "" {
		d.skip(o, block.secret.Field+" "+reason+", so it gets no certificate")
		return
	}
	ref := Beside(o, block.secret.Text())
	if _, known := d.annotated[ref]; !known {
		d.annotated[ref] = len(d.Certificates)
		d.Certificates = append(d.Certificates, annotatedCertificate(block.secret, namer, ref))
	}
	c := &d.Certificates[d.annotated[ref]]
	if issuer, _ := issuerOfIngress(namer); !sameIssuer(issuer, c.Spec.IssuerRef) {
		d.skip(o, fmt.Sprintf("its Secret %s is asked of another issuer by %s (%s)", ref, c.Origin.Object, c.Origin.Object.Position()))
		return
	}
	c.ShimRefusals.Add(refusals...)
	for _, host := range block.hosts {
		c.addHost(host, host.Text())
	}
}

func (c *Certificate) addHost(at Origin, host string) {
	list, field := &c.Spec.DNSNames, "spec.dnsNames"
	if net.ParseIP(host) != nil {
		list, field = &c.Spec.IPAddresses, "spec.ipAddresses"
	}
	if !slices.Contains(*list, host) {
		c.Fields[item(field, len(*list))] = at
		*list = append(*list, host)
	}
}
