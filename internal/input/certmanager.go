package input

import (
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// notServed holds the objects that credmint serves itself, and those that nothing can.
func (r *Reading) notServed() map[*manifests.Object]bool {
	objects := map[*manifests.Object]bool{}
	for _, request := range r.Requests {
		objects[request.Origin.Object] = request.Trust != nil && request.Trust.Bundle != nil
	}
	for _, skip := range r.Skipped {
		objects[skip.Object] = skip.Needs != nil
	}
	return objects
}

// stranded lists the objects that credmint skips, and that nothing in the cluster can serve either.
func (r *Reading) stranded() (findings manifests.Problems) {
	for _, skip := range r.Skipped {
		if skip.Needs != nil {
			findings.Add(skip.Object.Problem("", "nothing can serve it, since the Secret of CA "+skip.Needs.String()+" stays outside the cluster",
				"credmint skips it: "+skip.Reason))
		}
	}
	return findings
}

// staleCABundles finds the caBundles that the state lacks a patch for, and those that the input fills with other CAs.
func (r *Reading) staleCABundles(inv *install.Inventory) (findings manifests.Problems) {
	wanted, patches := map[install.ObjectID]install.Injection{}, map[install.ObjectID]install.Object{}
	for _, injection := range r.Rules.Injections {
		wanted[install.ObjectID{Kind: injection.Kind, Name: injection.Name}] = injection
	}
	for _, object := range inv.Catalog.Objects {
		patches[install.ObjectID{Kind: object.Kind, Name: object.Name}] = object
	}
	for _, o := range r.Objects {
		id := install.ObjectID{Kind: o.Kind, Name: o.Name}
		injection, patch := wanted[id], patches[id]
		switch {
		case inv.Records[injection.From] == nil:
		case patch.InjectedFrom == nil || *patch.InjectedFrom != injection.From:
			findings.Add(problem.WithAdvice(o.Problem("", "asks for a caBundle from "+injection.From.String()+", which is not minted yet", ""), "", advice.Mint()))
		default:
			findings.Add(staleFields(o, pki.RootsOf(inv.Records, injection.From))...)
		}
	}
	return findings
}

func staleFields(o *manifests.Object, roots tls.Certificates) (findings manifests.Problems) {
	for _, field := range known.CABundleFields(o) {
		if given := known.ParseCABundle(o.Text(field)); len(given) > 0 && !given.HasAll(roots) {
			findings.Add(o.Problem(field, "is stale, so the API server will refuse the server's certificate once this is applied", "remove the field, or take it from patches/"))
		}
	}
	return findings
}
