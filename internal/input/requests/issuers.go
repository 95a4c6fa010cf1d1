package requests

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"regexp"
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
	vault  *vaultIssuer
	// warned means that its server has been compared with the run's.
	warned bool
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
		i.vault = &vaultIssuer{trimmed("server"), trimmed("path"), trimmed("namespace")}
		return i
	}
	for _, kind := range []string{"acme", "venafi"} {
		if o.Has("spec." + kind) {
			i.foreign = kind
			return i
		}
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

// The input chooses the path that the user's token is sent to, so it must be one that signs.
var (
	vaultName     = `[\w][\w.-]*`
	vaultSignPath = regexp.MustCompile(`^(` + vaultName + `/)+(sign/` + vaultName + `|sign-verbatim(/` + vaultName + `)?|sign-intermediate)$`)
	vaultSpace    = regexp.MustCompile(`^(` + vaultName + `(/|$))*$`)
	// Vault keeps these names for its own mounts and refuses them for a namespace. A PKI engine's path may have one further on.
	vaultOwnPath = regexp.MustCompile(`^(sys|auth|identity|cubbyhole)/`)
)

// vaultIssuer is a vault Issuer as it is written. It is checked only if it is used.
type vaultIssuer struct{ server, path, namespace string }

// servesVault reports whether Vault is to sign a certificate, and otherwise says why it is skipped.
func (h *hierarchy) servesVault(c *certificate, i *issuer) bool {
	v := i.vault
	address := strings.TrimRight(h.options.VaultAddress, "/")
	earlier := h.options.Earlier[c.id()]
	switch {
	// A forgotten flag must not make one that Vault has signed unrequested. It waits, if it needs a new certificate.
	case address == "" && !earlier.SignedByVault:
		c.skipped = "its issuer uses vault, which credmint serves only with --vault-addr"
		return false
	case address != "" && !strings.EqualFold(v.server, address) && h.hasOtherVault(v):
		c.skipped = fmt.Sprintf("the Issuers name several Vaults, and its own, %s, is not that of --vault-addr", shown(v.server))
		return false
	}
	checked := h.set.checkerAt(i.origin)
	if !vaultSignPath.MatchString(v.path) || vaultOwnPath.MatchString(v.path) || vaultOwnPath.MatchString(v.namespace+"/") {
		checked.fail("spec.vault.path", fmt.Sprintf("%q is not a signing path of Vault's PKI engine", shown(v.path)),
			"write MOUNT/sign/ROLE, MOUNT/sign-verbatim or, for a CA, MOUNT/root/sign-intermediate")
	}
	if !vaultSpace.MatchString(v.namespace) {
		checked.fail("spec.vault.namespace", fmt.Sprintf("%q is not a namespace of Vault's", shown(v.namespace)), "use letters, digits, '-', '_', '.' and '/'")
	}
	if !earlier.Exists && !strings.EqualFold(v.server, address) && !i.warned {
		i.warned = true
		checked.warn("spec.vault.server", fmt.Sprintf("is %s, and credmint asks %s in its place", shown(v.server), address), "the token goes only to --vault-addr; check that both are one Vault")
	}
	i.broken = checked.failed
	i.signer = install.Signer{VaultPath: v.path, VaultNamespace: v.namespace}
	return !i.broken
}

func (h *hierarchy) hasOtherVault(v *vaultIssuer) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(h.issuers)), func(i *issuer) bool { return i.vault != nil && !strings.EqualFold(i.vault.server, v.server) })
}
