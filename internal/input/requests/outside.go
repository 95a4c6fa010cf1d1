package requests

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

// csrIssuer stands for whoever signs a Certificate that has credmint.io/signed-by.
func (c *certificate) csrIssuer() *issuer {
	if c.derived {
		return nil
	}
	value, present := c.annotation(signedByAnnotation)
	if !present {
		return nil
	}
	oneOf(c.checker, annotationField(signedByAnnotation), value, "csr")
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

func readVaultIssuer(o *manifests.Object) *vaultIssuer {
	trimmed := func(field string) string { return strings.Trim(o.Text("spec.vault."+field), "/ ") }
	return &vaultIssuer{trimmed("server"), trimmed("path"), trimmed("namespace")}
}

// servesVault reports whether Vault is to sign a certificate, and otherwise says why it is skipped.
func (h *hierarchy) servesVault(c *certificate, i *issuer) bool {
	v, address := i.vault, strings.TrimRight(h.VaultAddress, "/")
	known := h.Known[c.secret()]
	switch {
	case known != nil && known.TLS != nil && known.TLS.Request.Signer.VaultPath != "" && (address == "" || !h.hasOtherVault(v)):
		// A forgotten flag must not make it unrequested. It waits, if it needs a new certificate.
	case address == "":
		c.skipped = "its issuer uses vault, which credmint serves only with --vault-addr"
		return false
	case !strings.EqualFold(v.server, address) && h.hasOtherVault(v):
		c.skipped = fmt.Sprintf("the Issuers name several Vaults, and its own, %s, is not that of --vault-addr", shown(v.server))
		return false
	}
	checked := &checker{b: h.builder, origin: i.origin}
	if !vaultSignPath.MatchString(v.path) || vaultOwnPath.MatchString(v.path) || vaultOwnPath.MatchString(v.namespace+"/") {
		checked.fail("spec.vault.path", fmt.Sprintf("%q is not a signing path of Vault's PKI engine", shown(v.path)),
			"write MOUNT/sign/ROLE, MOUNT/sign-verbatim or, for a CA, MOUNT/root/sign-intermediate")
	}
	if !vaultSpace.MatchString(v.namespace) {
		checked.fail("spec.vault.namespace", fmt.Sprintf("%q is not a namespace of Vault's", shown(v.namespace)), "use letters, digits, '-', '_', '.' and '/'")
	}
	if known == nil && !strings.EqualFold(v.server, address) && !i.warned {
		i.warned = true
		checked.warn("spec.vault.server", fmt.Sprintf("is %s, and credmint asks %s in its place", shown(v.server), address), "the token goes only to --vault-addr; check that both are one Vault")
	}
	i.broken, i.signer = checked.failed, install.Signer{VaultPath: v.path, VaultNamespace: v.namespace}
	return !i.broken
}

func (h *hierarchy) hasOtherVault(v *vaultIssuer) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(h.issuers)), func(i *issuer) bool { return i.vault != nil && !strings.EqualFold(i.vault.server, v.server) })
}
