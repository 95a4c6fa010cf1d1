package requests

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// maxDepth is the longest chain, far beyond what TLS clients accept.
const maxDepth = 32

// certificate is a Certificate, explicit or derived, on its way to being a request.
type certificate struct {
	operators.Certificate
	*checker
	derived bool
	// unread means that the spec did not decode, so nothing more can be said of it.
	unread bool
	// draft is what it asks for, problems or not; request is the same once it is known to be sound.
	draft, request *Request

	visiting, resolved bool
	depth              int
	// parent is the Certificate of the CA that signs it, or nil.
	parent *certificate
	// hasCRL means that it has credmint.io/crl. hasFixedEntries means that an operator counts its Secret's entries.
	hasCRL, hasFixedEntries bool
	// skipped is why it is not ours to issue.
	skipped string
}

func (c *certificate) secret() install.ID {
	return install.ID{Namespace: c.Ref.Namespace, Name: c.Spec.SecretName}
}

func (c *certificate) issuerKey() issuerKey { return issuerKeyOf(c.Spec.IssuerRef, c.Ref.Namespace) }

// hierarchy is every certificate and issuer of the input.
type hierarchy struct {
	*builder
	issuers  map[issuerKey]*issuer
	bySecret map[install.ID]*certificate
	ordered  []*certificate
	// supplied holds the input's CAs that were looked at; nil marks one with a problem.
	supplied map[install.ID]*Request
	trusted  map[string]tls.Certificates
	// makers holds the object that has its controller write a Secret, by that Secret.
	makers map[manifests.Ref]*manifests.Object
}

func (b *builder) addCertificates(derived operators.Derived) {
	h := &hierarchy{
		builder: b, issuers: b.readIssuers(derived.Issuers), makers: derived.Makers,
		bySecret: map[install.ID]*certificate{}, supplied: map[install.ID]*Request{}, trusted: map[string]tls.Certificates{},
	}
	for _, o := range b.current("Certificate") {
		h.addExplicit(o)
	}
	for _, d := range lists.Filter(derived.Certificates, func(d operators.Certificate) bool { return !d.ByAnnotation }) {
		h.addDerived(d)
	}
	for _, d := range lists.Filter(derived.Certificates, func(d operators.Certificate) bool { return d.ByAnnotation }) {
		h.addAnnotated(d)
	}
	for _, c := range h.ordered {
		// A derived CA exists only for what it signs, and is resolved from there.
		if !c.derived || !c.Spec.IsCA {
			h.resolve(c)
		}
	}
	for _, i := range h.issuers {
		if !i.derived && i.ca != nil && h.bySecret[*i.ca] != nil {
			h.signWith(h.bySecret[*i.ca])
		}
	}
	for _, c := range h.ordered {
		// A CA that has signed stays a signing CA, or a forgotten -f would put its key in a manifest.
		if known := b.Known[c.secret()]; c.request != nil && known != nil && known.TLS != nil && known.TLS.Request.Signs {
			h.signWith(c)
		}
	}
	h.keepCRLs()
	for _, c := range h.ordered {
		if c.draft != nil {
			h.addPasswords(c)
			h.addExtraTrust(c)
			h.takeFromStub(c)
			h.checkCAsForBrowsers(c)
			c.draft.TLS.Derived = c.NoObject && (c.isHandedOver() || c.parent.isHandedOver())
			h.publish(c)
		}
	}
	for _, d := range derived.Certificates {
		h.addTrustSecret(d)
	}
	for _, skip := range derived.Skipped {
		h.Skipped = append(h.Skipped, Skip{Object: skip.Object, Reason: skip.Reason, Needs: h.withheldCAOf(skip)})
	}
	h.addInjections()
	h.addBundles()
}

func (h *hierarchy) addExplicit(o *manifests.Object) {
	c := &certificate{checker: h.checker(o), Certificate: operators.Certificate{Ref: o.Ref(), Annotated: o}}
	spec, problems := manifests.DecodeStrict[cmapi.CertificateSpec](o, "spec")
	c.add(problems...)
	c.Spec, c.unread = spec, len(problems) > 0
	c.metadata()
	if h.one(certManager, "Certificate", o.Ref()) == o {
		h.add(c)
	}
}

func (h *hierarchy) addDerived(d operators.Certificate) {
	c := &certificate{Certificate: d, derived: true, hasFixedEntries: d.FixedEntries, checker: &checker{b: h.builder, origin: Origin{Object: d.Origin.Object, derivedAt: d.Origin.Field, fields: d.Fields}}}
	winner, data := h.secret(c.secret().Ref())
	if len(data) == 1 && data["password"] != nil {
		winner = nil // NiFiKop's stub, which is there to be replaced.
	}
	if explicit := h.bySecret[c.secret()]; explicit != nil && !explicit.derived {
		winner, explicit.hasFixedEntries = explicit.origin.Object, d.FixedEntries
	}
	switch {
	case winner == nil && (!d.Spec.IsCA || h.heldCA(c.secret()) == nil):
		h.add(c)
	case !d.Spec.IsCA:
		h.skip(d.Origin.Object, fmt.Sprintf("its Secret %s comes from %s (%s)", c.secret(), winner, winner.Position()))
		h.publish(c)
	}
}

func (h *hierarchy) add(c *certificate) {
	if other := h.bySecret[c.secret()]; other != nil && c.Spec.SecretName != "" {
		c.add(secondClaim(c.origin, "spec.secretName", c.secret(), other.origin.Object))
	} else {
		h.bySecret[c.secret()] = c
	}
	h.ordered = append(h.ordered, c)
}

// resolve makes a certificate's request once everything above it has one.
func (h *hierarchy) resolve(c *certificate) {
	if c.resolved || c.unread {
		return
	}
	c.visiting = true
	defer func() { c.visiting, c.resolved = false, true }()
	i := h.issuerOf(c)
	signable := i != nil && (i.ca == nil || h.resolveCA(c, i))
	if c.skipped != "" {
		h.skip(c.origin.Object, c.skipped)
		return
	}
	c.add(c.Flaws...)
	c.draft = c.toRequest(i)
	if signable && !c.failed && h.claim(c.draft, "spec.secretName") {
		c.request = c.draft
	}
}

func (h *hierarchy) issuerOf(c *certificate) *issuer {
	if i := c.csrIssuer(); i != nil {
		return i
	}
	ref, key := c.Spec.IssuerRef, c.issuerKey()
	if ref.Group != "" && ref.Group != certManager {
		c.skipped = "its issuer is external (" + ref.Group + ")"
		return nil
	}
	oneOf(c.checker, "spec.issuerRef.kind", ref.Kind, cmapi.IssuerKind, cmapi.ClusterIssuerKind)
	if !c.text("spec.issuerRef.name", ref.Name) {
		return nil
	}
	i := h.issuers[key]
	switch {
	case i == nil && (key.kind == cmapi.IssuerKind || key.kind == cmapi.ClusterIssuerKind):
		c.fail("spec.issuerRef", fmt.Sprintf("names %s %q, which no input defines", key.kind, ref.Name), missingIssuerHint(key, h.issuers))
	case i == nil || i.broken || i.vault != nil && !h.servesVault(c, i):
	case i.foreign != "":
		c.skipped = fmt.Sprintf("its issuer uses %s, which takes a running cert-manager", i.foreign)
	default:
		return i
	}
	return nil
}

// resolveCA reports whether the issuer has a CA that can sign.
func (h *hierarchy) resolveCA(c *certificate, i *issuer) bool {
	ca := h.bySecret[*i.ca]
	if ca != nil && ca.visiting {
		c.fail("spec.issuerRef", "makes a cycle: "+h.cycleFrom(ca), "let one of them be signed by a selfSigned Issuer")
		return false
	}
	if ca != nil {
		h.resolve(ca)
	}
	source, _ := h.secret(i.ca.Ref())
	switch {
	case ca == nil || ca.skipped != "" && source != nil:
		return h.supply(i)
	case ca.skipped != "":
		c.skipped = "its CA " + i.ca.String() + " is skipped"
		return false
	case ca.request == nil:
		return false
	}
	if c.parent, c.depth = ca, ca.depth+1; c.depth >= maxDepth {
		c.fail("spec.issuerRef", fmt.Sprintf("makes a chain of more than %d certificates", maxDepth), "sign it nearer to the root")
	}
	return h.signWith(ca)
}

func (h *hierarchy) cycleFrom(start *certificate) string {
	names := []string{start.Ref.String()}
	for c := start; len(names) == 1 || c != start; {
		c = h.bySecret[*h.issuers[c.issuerKey()].ca]
		names = append(names, c.Ref.String())
	}
	return shown(strings.Join(names, " is signed by "))
}

// signWith makes a certificate a signing CA, whose key stays outside the cluster.
func (h *hierarchy) signWith(ca *certificate) bool {
	h.resolve(ca)
	if ca.request == nil {
		return false
	}
	if !ca.Spec.IsCA {
		ca.fail("spec.isCA", "is not true, but an Issuer signs, or has signed, with this certificate", "set isCA: true")
		return false
	}
	ca.request.TLS.Signs = true
	ca.request.Placement.Withheld = !ca.includesKey()
	return true
}

func (c *certificate) includesKey() bool {
	if c.derived {
		return c.b.Settings.IncludeCAKeys
	}
	return c.flag(includeKeyAnnotation, c.b.Settings.IncludeCAKeys)
}

// publish writes the Certificate that an operator expects to find, unless the input has it.
func (h *hierarchy) publish(c *certificate) {
	if c.Publish == nil || h.one(certManager, "Certificate", c.Ref) != nil {
		return
	}
	body, err := json.Marshal(cmapi.Certificate{
		TypeMeta:   metav1.TypeMeta{APIVersion: certManager + "/v1", Kind: "Certificate"},
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Ref.Namespace, Name: c.Ref.Name}, Spec: *c.Publish,
	})
	if err != nil {
		c.fail("spec", err.Error(), "")
	}
	h.Rules.AfterInstall = append(h.Rules.AfterInstall, body)
}

// addTrustSecret makes the Secret that holds a certificate's CAs apart, unless the input has it.
func (h *hierarchy) addTrustSecret(d operators.Certificate) {
	of := install.ID{Namespace: d.Ref.Namespace, Name: d.Spec.SecretName}
	ref := install.ID{Namespace: d.Ref.Namespace, Name: d.CASecret}
	source, _ := h.secret(ref.Ref())
	inInput := source != nil || h.bySecret[ref] != nil
	if d.CASecret == "" || inInput || h.Requests[of] == nil || h.Requests[of].TLS == nil {
		return
	}
	c := &checker{b: h.builder, origin: Origin{Object: d.Origin.Object, derivedAt: d.Origin.Field}}
	c.name("", d.CASecret)
	c.entryName("", d.CAEntry)
	r := &Request{Secret: ref, Kind: install.KindTrust, Origin: c.origin, Trust: &install.Trust{Of: install.IDOf(of.Ref()), Entry: d.CAEntry}}
	r.Placement.Selector = h.Requests[of].Placement.Selector
	if !h.Requests[of].Placement.Withheld && h.Requests[of].TLS.Supplied == nil {
		r.Trust.KeyEntry = d.CAKeyEntry
	}
	other := h.Requests[ref]
	sameEntry := other != nil && other.Trust != nil && other.Trust.Entry == d.CAEntry
	if c.failed || sameEntry && sameTrust(h.Requests[install.IDOf(other.Trust.Of.Ref())], h.Requests[of]) {
		return
	}
	h.claim(r, "")
}

// sameTrust lets two clusters under one CA share a Secret for it.
func sameTrust(a, b *Request) bool {
	return a.TLS.Issuer != nil && b.TLS.Issuer != nil && *a.TLS.Issuer == *b.TLS.Issuer &&
		a.TLS.ExtraTrust.Certificates.Equal(b.TLS.ExtraTrust.Certificates) && slices.Equal(a.TLS.ExtraTrust.Of, b.TLS.ExtraTrust.Of)
}
