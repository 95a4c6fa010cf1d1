package input

import (
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// An extension has no record of its own, so the history keeps the origin of each policy that one adds, under a name like this.
const extensionPrefix = "the extension of "

func extensionName(secret install.ID, target ibmcloud.Target) string {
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
func (r *Reading) lacksExtension(inv *install.Inventory, record *install.Record) bool {
	origins, present := inv.History.Origins(), r.extensions()
	grants := record.IBM.Requested
	for _, inGroup := range record.IBM.InGroups {
		grants = slices.Concat(grants, inGroup)
	}
	return slices.ContainsFunc(grants, func(grant ibmcloud.Grant) bool {
		name := extensionName(record.ID, grant.Target)
		return origins[name].Path != "" && present[name] == nil
	})
}

// noteExtensions calls note for each remembered extension that is in the input, or whose roles are now unrequested.
func (r *Reading) noteExtensions(origins map[string]install.Source, unrequested map[install.ID][]ibmcloud.Grant, note func(source, name string, orphaned bool)) {
	present, orphaned := r.extensions(), map[string]bool{}
	for secret, grants := range unrequested {
		for _, grant := range grants {
			orphaned[extensionName(secret, grant.Target)] = true
		}
	}
	for name, origin := range origins {
		if strings.HasPrefix(name, extensionPrefix) && (present[name] != nil || orphaned[name]) {
			note(origin.Path, name, present[name] == nil)
		}
	}
}
