package requests

import (
	"encoding/json"
	"fmt"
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
	// readable is false if the spec did not decode, so that nothing more can be said of it.
	readable bool
	// draft is what it asks for, problems or not; request is the same once it is known to be sound.
	draft, request *Request

	visiting, resolved bool
	depth              int
	// parent is the Certificate of the CA that signs it, or nil.
	parent *certificate
	// hasCRL means that it has credmint.io/crl. hasFixedEntries means that an operator counts its Secret's entries.
	hasCRL, hasFixedEntries bool
	// acme is set if it is ordered from an ACME server.
	acme *install.ACMERequest
	// skipped is why it is not ours to issue.
	skipped string
}

func (c *certificate) id() install.ID {
	return install.ID{Namespace: c.Ref.Namespace, Name: c.Spec.SecretName}
}

func (c *certificate) issuerKey() issuerKey { return issuerKeyOf(c.Spec.IssuerRef, c.Ref.Namespace) }

// hierarchy is every certificate and issuer of the input. It adds their requests to set.
type hierarchy struct {
	set      *Set
	in       *index
	options  Options
	issuers  map[issuerKey]*issuer
	bySecret map[install.ID]*certificate
	ordered  []*certificate
	// supplied holds the input's CAs that were looked at, and whether each is sound.
	supplied map[install.ID]bool
	trusted  map[string]tls.Certificates
	// makers holds the object that has its controller write a Secret, by that Secret.
	makers map[manifests.Ref]*manifests.Object
	// signedOutside lists what is settled about the requested certificates that have an external signer, one of each sort.
	signedOutside []Earlier
}

// addCertificates runs its passes in this order because each needs what those before it have settled.
func (s *Set) addCertificates(in *index, options Options) {
	derived := operators.Derive(in.Input)
	s.Problems.Add(derived.Problems...)
	s.Warnings.Add(derived.Warnings...)
	h := &hierarchy{
		set: s, in: in, options: options, makers: derived.Makers, issuers: map[issuerKey]*issuer{},
		bySecret: map[install.ID]*certificate{}, supplied: map[install.ID]bool{}, trusted: map[string]tls.Certificates{},
	}
	for _, earlier := range options.Earlier {
		isAlike := func(e Earlier) bool {
			return e.Signer == earlier.Signer && e.NeedsDNSCommand == earlier.NeedsDNSCommand
		}
		if !earlier.Signer.IsZero() && !earlier.Orphaned && !h.usesSigner(isAlike) {
			h.signedOutside = append(h.signedOutside, earlier)
		}
	}
	h.readIssuers(derived.Issuers)
	h.collect(derived.Certificates)
	h.resolveAll()     // Each sound certificate gets its request, after the CAs above it.
	h.markSigningCAs() // This settles which keys stay outside the cluster.
	h.keepCRLs()
	h.fillSecrets() // A password or a trusted CA may be in the Secret of any other certificate.
	// The rest only refer to certificates, and change none.
	for _, d := range derived.Certificates {
		h.addTrustSecret(d)
	}
	for _, skip := range derived.Skipped {
		s.Skipped = append(s.Skipped, Skip{Object: skip.Object, Reason: skip.Reason, Needs: h.withheldCAOf(skip)})
	}
	h.addInjections()
	h.addBundles()
	if options.Settings.GitOps {
		h.replaceServed(derived.Skipped)
	}
}

// collect lets a Certificate of the input win over a derived one. Annotations come last, since who serves them depends on the CAs.
func (h *hierarchy) collect(derived []operators.Certificate) {
	for _, o := range h.in.current("Certificate") {
		h.addExplicit(o)
	}
	for _, d := range derived {
		if !d.ByAnnotation {
			h.addDerived(d)
		}
	}
	for _, d := range lists.Filter(derived, func(d operators.Certificate) bool { return d.ByAnnotation }) {
		if reason := h.whyCertManagers(d); reason != "" {
			h.set.skip(d.Origin.Object, "its Secret "+d.Ref.String()+" is left to cert-manager, as "+reason)
			h.set.Findings.Add(d.ShimRefusals...)
		} else {
			h.addDerived(d)
		}
	}
}

func (h *hierarchy) resolveAll() {
	for _, c := range h.ordered {
		// A derived CA exists only for what it signs, and is resolved from there.
		if !c.derived || !c.Spec.IsCA {
			h.resolve(c)
		}
	}
}

// markSigningCAs finds those that sign nothing in this input.
func (h *hierarchy) markSigningCAs() {
	for _, i := range h.issuers {
		if !i.derived && i.ca != nil && h.bySecret[*i.ca] != nil {
			h.signWith(h.bySecret[*i.ca])
		}
	}
	for _, c := range h.ordered {
		// A CA that has signed stays a signing CA, or a forgotten -f would put its key in a manifest.
		if c.request != nil && h.options.Earlier[c.id()].Signs {
			h.signWith(c)
		}
	}
}

// fillSecrets takes the drafts too, so that one run reports all of a certificate's problems.
func (h *hierarchy) fillSecrets() {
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
}

func (h *hierarchy) addExplicit(o *manifests.Object) {
	c := &certificate{checker: h.set.checker(o), Certificate: operators.Certificate{Ref: o.Ref(), Annotated: o}}
	c.Spec, c.readable = decodeStrict[cmapi.CertificateSpec](c.checker, "spec")
	c.metadata()
	if h.in.one(certManager, "Certificate", o.Ref()) == o {
		h.add(c)
	}
}

func (h *hierarchy) addDerived(d operators.Certificate) {
	c := &certificate{Certificate: d, derived: true, readable: true, hasFixedEntries: d.FixedEntries, checker: h.set.checkerAt(derivedFrom(d.Origin))}
	c.origin.fields = d.Fields
	winner, data := h.in.secret(c.id().Ref())
	if len(data) == 1 && data[operators.NifiPasswordEntry] != nil {
		winner = nil // NiFiKop's stub, which is there to be replaced.
	}
	if explicit := h.bySecret[c.id()]; explicit != nil && !explicit.derived {
		winner = explicit.origin.Object
		explicit.hasFixedEntries = d.FixedEntries
	}
	switch {
	case winner == nil && (!d.Spec.IsCA || h.options.Earlier[c.id()].CorporateCA == nil):
		h.add(c)
	case !d.Spec.IsCA:
		h.set.skip(d.Origin.Object, fmt.Sprintf("its Secret %s comes from %s (%s)", c.id(), winner, winner.Position()))
		h.publish(c)
	}
}

func (h *hierarchy) add(c *certificate) {
	if other := h.bySecret[c.id()]; other != nil && c.Spec.SecretName != "" {
		c.add(secondClaim(c.origin, "spec.secretName", c.id(), other.origin.Object))
	} else {
		h.bySecret[c.id()] = c
	}
	h.ordered = append(h.ordered, c)
}

// resolve makes a certificate's request once everything above it has one.
func (h *hierarchy) resolve(c *certificate) {
	if c.resolved || !c.readable {
		return
	}
	c.visiting = true
	defer func() { c.visiting, c.resolved = false, true }()
	i := h.issuerOf(c)
	signable := i != nil && (i.ca == nil || h.resolveCA(c, i))
	if c.skipped != "" {
		h.set.skip(c.origin.Object, c.skipped)
		return
	}
	c.add(c.Flaws...)
	c.draft = c.toRequest(i)
	if !c.derived {
		c.draft.Placement.Serves = c.serves(c.draft.TLS.Profile, h.options.ClusterDomain, h.set.Requests)
	}
	if signable && !c.failed && h.set.claim(c.draft, "spec.secretName") {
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
		return nil
	case i == nil || i.broken:
		return nil // Its problem is reported.
	case i.foreign != "":
		c.skipped = fmt.Sprintf("its issuer uses %s, which takes a running cert-manager", i.foreign)
		return nil
	case i.server != nil && !i.server.serve(h, c, i):
		return nil
	}
	return i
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
	source, _ := h.in.secret(i.ca.Ref())
	switch {
	case ca == nil || ca.skipped != "" && source != nil:
		return h.supply(i)
	case ca.skipped != "":
		c.skipped = "its CA " + i.ca.String() + " is skipped"
		return false
	case ca.request == nil:
		return false
	}
	c.parent = ca
	c.depth = ca.depth + 1
	if c.depth >= maxDepth {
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
	ca.request.Placement.Withheld = !ca.includesKey(h.options.Settings.IncludeCAKeys)
	return true
}

func (c *certificate) includesKey(byDefault bool) bool {
	if c.derived {
		return byDefault
	}
	return c.flag(includeKeyAnnotation, byDefault)
}

// publish writes the Certificate that an operator expects to find, unless the input has it.
func (h *hierarchy) publish(c *certificate) {
	if c.Publish == nil || h.in.one(certManager, "Certificate", c.Ref) != nil {
		return
	}
	body, err := json.Marshal(cmapi.Certificate{
		TypeMeta:   metav1.TypeMeta{APIVersion: certManager + "/v1", Kind: "Certificate"},
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Ref.Namespace, Name: c.Ref.Name}, Spec: *c.Publish,
	})
	if err != nil {
		c.fail("spec", err.Error(), "")
	}
	h.set.Rules.AfterInstall = append(h.set.Rules.AfterInstall, body)
}

// whyCertManagers says why a certificate that an annotation asks for is a running cert-manager's job.
// It returns "" also for the issuers that any Certificate would be skipped for.
func (h *hierarchy) whyCertManagers(d operators.Certificate) string {
	const wayOut = "; to have credmint sign it, write a Certificate for that Secret"
	key := issuerKeyOf(d.Spec.IssuerRef, d.Ref.Namespace)
	i := h.issuers[key]
	switch {
	case i == nil:
		return fmt.Sprintf("no input defines its %s %q; to have credmint sign it, add that", key.kind, key.ref.Name)
	case i.ca == nil && i.foreign == "" && i.server == nil && h.options.Settings.IncludeCAKeys:
		return "--include-ca-keys hands this install over" + wayOut
	case i.ca == nil:
		return ""
	}
	ca := h.bySecret[*i.ca]
	if ca != nil && ca.includesKey(h.options.Settings.IncludeCAKeys) {
		return "the key of CA " + i.ca.String() + " is handed over" + wayOut
	}
	if ca == nil && h.options.Earlier[*i.ca].CorporateCA == nil {
		if given, _ := h.in.secret(i.ca.Ref()); given == nil {
			return "no input provides CA " + i.ca.String() + "; to have credmint sign it, add that"
		}
	}
	return ""
}

// withheldCAOf returns the CA of the issuer that a skipped object names, if credmint has made that and keeps it outside the cluster.
func (h *hierarchy) withheldCAOf(skip operators.Skip) *install.ID {
	if i := h.issuers[issuerKeyOf(skip.Issuer, skip.Object.Namespace)]; i != nil && i.ca != nil && h.isWithheld(*i.ca) {
		return i.ca
	}
	return nil
}

func (h *hierarchy) isWithheld(secret install.ID) bool {
	c := h.bySecret[secret]
	return c != nil && c.request != nil && c.request.Placement.Withheld
}

// isHandedOver is true of a signing CA whose key goes to the cluster. c may be nil.
func (c *certificate) isHandedOver() bool {
	return c != nil && c.request != nil && c.request.TLS.Signs && !c.request.Placement.Withheld
}

// asksForCRL reports whether a Certificate has credmint.io/crl.
func (c *certificate) asksForCRL() bool {
	if c.derived || !c.flag(crlAnnotation, false) {
		return false
	}
	if !c.Spec.IsCA {
		c.failAnnotation(crlAnnotation, "is only for a CA", "put it on the CA's Certificate")
	}
	return c.Spec.IsCA
}

// keepCRLs has every CA keep a list that shares its root with one that asks for it. A server wants one from each CA that its clients may be under.
func (h *hierarchy) keepCRLs() {
	roots := map[*certificate]bool{}
	for _, c := range h.ordered {
		if c.request != nil && c.hasCRL {
			roots[c.root()] = true
		}
	}
	for _, c := range h.ordered {
		if c.request == nil || !c.Spec.IsCA || !roots[c.root()] {
			continue
		}
		request := c.request.TLS
		request.KeepsCRL = true
		request.Profile = request.Profile.WithUsage(tls.CRLSign)
	}
}

// root is the highest Certificate of the input above this one, or itself.
func (c *certificate) root() *certificate {
	if c.parent == nil {
		return c
	}
	return c.parent.root()
}

// isBeneathCRL reports whether a CA above it asks for a list.
func (c *certificate) isBeneathCRL() bool {
	return c.parent != nil && (c.parent.hasCRL || c.parent.isBeneathCRL())
}
