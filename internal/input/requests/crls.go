package requests

import (
	"github.com/credmint/credmint/pkg/tls"
)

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

// isBeneathCRL reports whether a CA above it asks for a list.
func (c *certificate) isBeneathCRL() bool {
	return c.parent != nil && (c.parent.hasCRL || c.parent.isBeneathCRL())
}
