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

	"github.com/credmint/credmint/pkg/manifests"
)

var (
	ingressKind     = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	gatewayKind     = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "Gateway"}
	listenerSetKind = schema.GroupKind{Group: "gateway.networking.k8s.io", Kind: "ListenerSet"}
)

// tlsBlock is some hosts of an Ingress or a Gateway, and the Secret that serves them.
type tlsBlock struct {
	secret located[string]
	hosts  []located[string]
	// unfit is why cert-manager would pass it over, or "".
	unfit string
}

// textsAt lists a field's items, or one field of each. Flaws are left to the API server.
func textsAt(o *manifests.Object, list, field string) (items []located[string]) {
	for i := 0; o.Has(fmt.Sprintf("%s[%d]", list, i)); i++ {
		at := fmt.Sprintf("%s[%d]%s", list, i, field)
		items = append(items, located[string]{o.Text(at), at})
	}
	return items
}

func ingressBlocks(o *manifests.Object) (blocks []tlsBlock) {
	for i, secret := range textsAt(o, "spec.tls", ".secretName") {
		blocks = append(blocks, tlsBlock{secret: secret, hosts: textsAt(o, fmt.Sprintf("spec.tls[%d].hosts", i), "")})
	}
	return blocks
}

func listenerBlocks(o *manifests.Object) (blocks []tlsBlock) {
	ignored := strings.Fields(strings.ReplaceAll(o.Annotations[cmapi.CertificateIgnoreTLSListeners], ",", " "))
	for _, listener := range textsAt(o, "spec.listeners", "") {
		text := func(field string) string { return o.Text(listener.field + "." + field) }
		if text("protocol") != "HTTPS" && text("protocol") != "TLS" || text("tls.mode") == "Passthrough" || slices.Contains(ignored, text("name")) {
			continue
		}
		for _, ref := range textsAt(o, listener.field+".tls.certificateRefs", "") {
			block := tlsBlock{secret: located[string]{o.Text(ref.field + ".name"), ref.field + ".name"}}
			if host := text("hostname"); host != "" {
				block.hosts = []located[string]{{host, listener.field + ".hostname"}}
			}
			if cmp.Or(o.Text(ref.field+".kind"), "Secret") != "Secret" || cmp.Or(o.Text(ref.field+".namespace"), o.Namespace) != o.Namespace {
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
func (in input) issuerNamer(o *manifests.Object) *manifests.Object {
	if own, _ := issuerOfIngress(o); own.Name != "" || kindOf(o) != listenerSetKind {
		return o
	}
	parent := manifests.Ref{Namespace: cmp.Or(o.Text("spec.parentRef.namespace"), o.Namespace), Name: o.Text("spec.parentRef.name")}
	return cmp.Or(in.find(gatewayKind, parent), o)
}

// sameIssuer takes a group that is left out to be cert-manager's.
func sameIssuer(a, b cmmeta.IssuerReference) bool {
	return a.Name == b.Name && a.Kind == b.Kind && cmp.Or(a.Group, certManagerGroup) == cmp.Or(b.Group, certManagerGroup)
}

// askingByAnnotation is the handler of a kind that cert-manager's ingress-shim serves.
func askingByAnnotation(blocksOf func(*manifests.Object) []tlsBlock) handler {
	served := func(in input, o *manifests.Object) []tlsBlock {
		if issuer, _ := issuerOfIngress(in.issuerNamer(o)); issuer.Name == "" {
			return nil
		}
		return slices.DeleteFunc(blocksOf(o), func(b tlsBlock) bool { return b.whyUnfit() != "" })
	}
	return handler{
		byCertManager: true,
		derive:        func(d *deriver, o *manifests.Object) { d.deriveBlocks(o, blocksOf(o)) },
		makes: func(in input, o *manifests.Object) (refs []manifests.Ref) {
			for _, block := range served(in, o) {
				refs = append(refs, beside(o, block.secret.value))
			}
			return refs
		},
		check: func(c *checker, o *manifests.Object) {
			for _, block := range served(c.input, o) {
				c.needSecret(Origin{o, block.secret.field}, beside(o, block.secret.value))
			}
		},
	}
}

func (b tlsBlock) whyUnfit() string {
	switch {
	case b.secret.value == "":
		return "is empty"
	case len(b.hosts) == 0:
		return "has no host name beside it"
	}
	return b.unfit
}

func (d *deriver) deriveBlocks(o *manifests.Object, blocks []tlsBlock) {
	namer := d.issuerNamer(o)
	switch issuer, _ := issuerOfIngress(namer); {
	case issuer.Name == "" && o.Annotations["kubernetes.io/tls-acme"] == "true":
		d.skip(o, "it asks for cert-manager's default issuer; to have credmint sign, name one with "+cmapi.IngressIssuerNameAnnotationKey)
	case issuer.Name == "":
	case namer.Annotations[cmapi.IngressIssuerNameAnnotationKey] != "" && namer.Annotations[cmapi.IngressClusterIssuerNameAnnotationKey] != "":
		d.skip(o, "it names both an issuer and a cluster-issuer, which cert-manager refuses too; keep one")
	case len(blocks) == 0 && namer != o: // It has only plain listeners.
	case len(blocks) == 0:
		d.skip(o, "it names an issuer, and no Secret for TLS")
	default:
		refusals := whyShimRefuses(o, namer, blocks)
		for _, block := range blocks {
			d.deriveBlock(o, namer, block, refusals)
		}
	}
}

// whyShimRefuses lists what makes cert-manager pass over a whole object. namer is the object that names its issuer.
func whyShimRefuses(o, namer *manifests.Object, blocks []tlsBlock) (refusals manifests.Problems) {
	const consequence = ", so cert-manager issues no certificate for it"
	for _, annotation := range []string{cmapi.IssuerKindAnnotationKey, cmapi.IssuerGroupAnnotationKey} {
		if _, present := namer.Annotations[annotation]; present && namer.Annotations[cmapi.IngressClusterIssuerNameAnnotationKey] != "" {
			refusals.Add(namer.Problem(annotationField(annotation), "stands beside "+cmapi.IngressClusterIssuerNameAnnotationKey+consequence, "remove this annotation"))
		}
	}
	named := map[string]bool{}
	for _, block := range blocks {
		if named[block.secret.value] && block.secret.value != "" && kindOf(o) == ingressKind {
			return append(refusals, o.Problem(block.secret.field, "names the same Secret as an earlier item"+consequence, "list all of that Secret's hosts in one item"))
		}
		named[block.secret.value] = true
	}
	return refusals
}

// deriveBlock gives a Secret that several blocks name the hosts of them all.
func (d *deriver) deriveBlock(o, namer *manifests.Object, block tlsBlock, refusals manifests.Problems) {
	if reason := block.whyUnfit(); reason != "" {
		d.skip(o, block.secret.field+" "+reason+", so it gets no certificate")
		return
	}
	ref := beside(o, block.secret.value)
	if _, known := d.annotated[ref]; !known {
		d.annotated[ref], d.Certificates = len(d.Certificates), append(d.Certificates, annotatedCertificate(Origin{o, block.secret.field}, namer, ref))
	}
	c := &d.Certificates[d.annotated[ref]]
	if issuer, _ := issuerOfIngress(namer); !sameIssuer(issuer, c.Spec.IssuerRef) {
		d.skip(o, fmt.Sprintf("its Secret %s is asked of another issuer by %s (%s)", ref, c.Origin.Object, c.Origin.Object.Position()))
		return
	}
	c.ShimRefusals.Add(refusals...)
	for _, host := range block.hosts {
		c.addHost(Origin{o, host.field}, host.value)
	}
}

func (c *Certificate) addHost(at Origin, host string) {
	list, field := &c.Spec.DNSNames, "spec.dnsNames"
	if net.ParseIP(host) != nil {
		list, field = &c.Spec.IPAddresses, "spec.ipAddresses"
	}
	if !slices.Contains(*list, host) {
		c.Fields[fmt.Sprintf("%s[%d]", field, len(*list))], *list = at, append(*list, host)
	}
}
