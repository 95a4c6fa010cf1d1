package requests

import (
	"fmt"
	"strings"

	cmapi "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"

	"github.com/credmint/credmint/internal/problem"
)

// maxDepth is the longest chain, far beyond what TLS clients accept.
const maxDepth = 32

func (h *hierarchy) resolveAll() {
	for _, c := range h.ordered {
		// A derived CA exists only for what it signs, and is resolved from there.
		if !c.derived || !c.Spec.IsCA {
			h.resolve(c)
		}
	}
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
		c.fail("spec.issuerRef", fmt.Sprintf("names %s %q, %s", key.kind, ref.Name, problem.Undefined), missingIssuerHint(key, h.issuers))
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

// root is the highest Certificate of the input above this one, or itself.
func (c *certificate) root() *certificate {
	if c.parent == nil {
		return c
	}
	return c.parent.root()
}
