package input

import (
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/inventory"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// An extension has no record of its own, so the history keeps the origin of each policy that one adds, under a name like this.
const extensionPrefix = "the extension of "

func extensionName(secret manifests.Ref, target ibmcloud.Target) string {
	return extensionPrefix + secret.String() + " to " + target.String()
}

// extensions maps the name of each policy that the input's extensions add to the object that adds it.
func (r *Reading) extensions() map[string]*manifests.Object {
	objects := map[string]*manifests.Object{}
	for _, e := range r.Extensions {
		for _, grant := range e.Grants {
			objects[extensionName(e.Secret, grant.Target)] = e.Object
		}
	}
	return objects
}

// lacksExtension reports whether a record requests a policy that came from an extension, which this input does not have.
func (r *Reading) lacksExtension(inv *inventory.Inventory, record *state.Record) bool {
	origins, present := inv.History.Origins(), r.extensions()
	grants := record.IBM.Requested
	for _, inGroup := range record.IBM.InGroups {
		grants = slices.Concat(grants, inGroup)
	}
	return slices.ContainsFunc(grants, func(grant ibmcloud.Grant) bool {
		name := extensionName(record.Secret, grant.Target)
		return origins[name].Source != "" && present[name] == nil
	})
}

// noteExtensions calls note for each remembered extension that is in the input, or whose roles are now unrequested.
func (r *Reading) noteExtensions(origins map[string]state.Origin, unrequested map[manifests.Ref][]ibmcloud.Grant, note func(source, name string, orphaned bool)) {
	present, orphaned := r.extensions(), map[string]bool{}
	for secret, grants := range unrequested {
		for _, grant := range grants {
			orphaned[extensionName(secret, grant.Target)] = true
		}
	}
	for name, origin := range origins {
		if strings.HasPrefix(name, extensionPrefix) && (present[name] != nil || orphaned[name]) {
			note(origin.Source, name, present[name] == nil)
		}
	}
}
