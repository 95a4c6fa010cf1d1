package requests

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	cmmeta "github.com/cert-manager/cert-manager/pkg/apis/meta/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

type issuerKey struct {
	kind string
	ref  manifests.Ref
}

func issuerKeyOf(ref cmmeta.IssuerReference, namespace string) issuerKey {
	if ref.Kind == cmapi.ClusterIssuerKind {
		namespace = ""
	}
	return issuerKey{cmp.Or(ref.Kind, cmapi.IssuerKind), manifests.Ref{Namespace: namespace, Name: ref.Name}}
}

// issuer is an Issuer or ClusterIssuer.
type issuer struct {
	origin  Origin
	derived bool
	// ca is nil for a self-signed issuer, and for one that has a signer.
	ca                         *install.ID
	certificateEntry, keyEntry string
	urls                       tls.IssuerURLs
	// foreign names the kind of an issuer that only a running cert-manager can use.
	foreign string
	broken  bool

	signer install.Signer
	// server is set for an Issuer whose signer a flag must name.
	server server
}

// server is a vault or an acme Issuer as it is written. It is checked only if it is used.
type server interface {
	// serve reports whether the server is to sign a certificate. If not, it says why that is skipped, or reports a problem.
	serve(*hierarchy, *certificate, *issuer) bool
}

func (i *issuer) isSelfSigned() bool { return i != nil && i.ca == nil && i.signer.IsZero() }

type issuerSpec struct {
	SelfSigned *struct {
		CRLs []string `json:"crlDistributionPoints"`
	} `json:"selfSigned"`
	CA *struct {
		SecretName   string   `json:"secretName"`
		CRLs         []string `json:"crlDistributionPoints"`
		OCSP         []string `json:"ocspServers"`
		Certificates []string `json:"issuingCertificateURLs"`
	} `json:"ca"`
}

// readIssuers lets one of the input replace a derived one.
func (h *hierarchy) readIssuers(derived []operators.Issuer) {
	for _, d := range derived {
		h.issuers[issuerKey{d.Kind, d.Ref}] = &issuer{
			origin: derivedFrom(d.Origin), derived: true, ca: d.CA,
			certificateEntry: cmp.Or(d.CertificateEntry, tls.CertificateEntry), keyEntry: cmp.Or(d.KeyEntry, tls.KeyEntry),
		}
	}
	for _, kind := range []string{"Issuer", "ClusterIssuer"} {
		for _, o := range h.in.all(certManager, kind) {
			h.issuers[issuerKey{kind, o.Ref()}] = h.readIssuer(h.in.one(certManager, kind, o.Ref()))
		}
	}
}

func (h *hierarchy) readIssuer(o *manifests.Object) *issuer {
	c := h.set.checker(o)
	i := &issuer{origin: c.origin, certificateEntry: tls.CertificateEntry, keyEntry: tls.KeyEntry}
	if o.Has("spec.vault") {
		trimmed := func(field string) string { return strings.Trim(o.Text("spec.vault."+field), "/ ") }
		i.server = &vaultIssuer{address: trimmed("server"), path: trimmed("path"), namespace: trimmed("namespace")}
		return i
	}
	if o.Has("spec.acme") {
		i.server = &acmeIssuer{}
		return i
	}
	if o.Has("spec.venafi") {
		i.foreign = "venafi"
		return i
	}
	spec, _ := decodeStrict[issuerSpec](c, "spec")
	switch {
	case c.failed: // The spec did not decode, so nothing more can be said of it.
	case (spec.CA == nil) == (spec.SelfSigned == nil):
		c.fail("spec", "must have exactly one of selfSigned and ca", "write selfSigned: {} with its braces, or ca.secretName")
	case spec.CA == nil:
		i.urls.CRLs = c.urls("spec.selfSigned.crlDistributionPoints", spec.SelfSigned.CRLs)
	default:
		c.name("spec.ca.secretName", spec.CA.SecretName)
		i.ca = &install.ID{Namespace: cmp.Or(o.Namespace, h.clusterResourceNamespace()), Name: spec.CA.SecretName}
		i.urls = tls.IssuerURLs{
			CRLs: c.urls("spec.ca.crlDistributionPoints", spec.CA.CRLs), OCSP: c.urls("spec.ca.ocspServers", spec.CA.OCSP),
			Certificates: c.urls("spec.ca.issuingCertificateURLs", spec.CA.Certificates),
		}
	}
	i.broken = c.failed
	return i
}

func (c *checker) urls(field string, urls []string) []string {
	for i, text := range urls {
		if at := fmt.Sprintf("%s[%d]", field, i); c.text(at, text) && !isAbsoluteURI(text) {
			c.fail(at, fmt.Sprintf("%q is not a valid URI", shown(text)),
				"write an absolute URI in ASCII, with no spaces, like spiffe://example.org/web")
		}
	}
	return urls
}

func isAbsoluteURI(text string) bool {
	parsed, err := url.Parse(text)
	return err == nil && parsed.Scheme != "" && plainASCII(text) && !strings.Contains(text, " ") && !hasEmptyLabel(parsed.Host)
}

func hasEmptyLabel(host string) bool {
	return host != "" && slices.Contains(strings.Split(host, "."), "")
}

func plainASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// missingIssuerHint looks for the issuer that was meant.
func missingIssuerHint(wanted issuerKey, issuers map[issuerKey]*issuer) string {
	reachable, elsewhere := map[string]*issuer{}, ""
	for key, i := range issuers {
		if key.ref.Name == wanted.ref.Name {
			elsewhere = max(elsewhere,
				fmt.Sprintf("there is %s %s (%s); an Issuer serves only its own namespace, and issuerRef.kind must match", key.kind, key.ref,
					i.origin.Object.Position()))
		}
		if key.kind == wanted.kind && key.ref.Namespace == wanted.ref.Namespace {
			reachable[key.ref.Name] = i
		}
	}
	if closest := words.Closest(wanted.ref.Name, sortedKeys(reachable)); closest != "" && elsewhere == "" {
		return fmt.Sprintf("did you mean %q (%s)?", closest, reachable[closest].origin.Object.Position())
	}
	return cmp.Or(elsewhere, "add the file that defines it with -f")
}

// clusterResourceNamespace is where a ClusterIssuer finds its CA, and a Bundle its sources.
func (h *hierarchy) clusterResourceNamespace() string {
	return cmp.Or(h.options.Settings.ClusterResourceNamespace, "cert-manager")
}

// csrIssuer stands for whoever signs a Certificate that has credmint.io/signed-by.
func (c *certificate) csrIssuer() *issuer {
	if c.derived {
		return nil
	}
	value, present := c.annotation(signedByAnnotation)
	if !present {
		return nil
	}
	oneOf(c.checker, known.AnnotationField(signedByAnnotation), value, "csr")
	return &issuer{origin: c.origin, signer: install.Signer{CSR: true}}
}

// usesSigner reports whether the install requests a certificate from such a signer already. A run that forgets its flag then skips nothing of it.
func (h *hierarchy) usesSigner(matches func(Earlier) bool) bool {
	return slices.ContainsFunc(h.signedOutside, matches)
}
