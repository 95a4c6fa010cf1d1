package requests

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/install"
)

// The input chooses the path that the user's token is sent to, so it must be one that signs.
var (
	vaultName     = `[\w][\w.-]*`
	vaultSignPath = regexp.MustCompile(`^(` + vaultName + `/)+(sign/` + vaultName + `|sign-verbatim(/` + vaultName + `)?|sign-intermediate)$`)
	vaultSpace    = regexp.MustCompile(`^(` + vaultName + `(/|$))*$`)
	// Vault keeps these names for its own mounts and refuses them for a namespace. A PKI engine's path may have one further on.
	vaultOwnPath = regexp.MustCompile(`^(sys|auth|identity|cubbyhole)/`)
)

type vaultIssuer struct {
	address, path, namespace string
	// warned means that its address has been compared with the run's.
	warned bool
}

func (v *vaultIssuer) serve(h *hierarchy, c *certificate, i *issuer) bool {
	address := strings.TrimRight(h.options.VaultAddress, "/")
	earlier := h.options.Earlier[c.id()]
	isByVault := func(e Earlier) bool { return e.Signer.VaultPath != "" }
	switch {
	case address == "" && !isByVault(earlier) && (!h.usesSigner(isByVault) || h.hasOtherVault(v)):
		c.skipped = "its issuer uses vault, which credmint serves only with --vault-addr"
		return false
	case address != "" && !strings.EqualFold(v.address, address) && h.hasOtherVault(v):
		c.skipped = fmt.Sprintf("the Issuers name several Vaults, and its own, %s, is not that of --vault-addr", shown(v.address))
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
	if !earlier.Exists && address != "" && !strings.EqualFold(v.address, address) && !v.warned {
		v.warned = true
		checked.warn("spec.vault.server", fmt.Sprintf("is %s, and credmint asks %s in its place", shown(v.address), address), "the token goes only to --vault-addr; check that both are one Vault")
	}
	i.broken = checked.failed
	i.signer = install.Signer{VaultPath: v.path, VaultNamespace: v.namespace}
	return !i.broken
}

func (h *hierarchy) hasOtherVault(v *vaultIssuer) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(h.issuers)), func(i *issuer) bool {
		other, isVault := i.server.(*vaultIssuer)
		return isVault && !strings.EqualFold(other.address, v.address)
	})
}
