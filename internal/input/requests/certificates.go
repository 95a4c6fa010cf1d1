package requests

import (
	"encoding/json"
	"fmt"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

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
