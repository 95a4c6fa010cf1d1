package input

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/internal/problem/words"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// The history stores the text of these sources and keys, so it must not change.
//
// A source is one -f path, or one of these. The last two stand for the unknown sources of records from format 1.
const (
	releaseSource = "the release image"
	streamSource  = "standard input or a pipe"
	keysSource    = "the input of the API keys"
	othersSource  = "the input of the certificates and other Secrets"
)

func isUnknown(source string) bool { return source == keysSource || source == othersSource }

// An origin's key is a record's ID, or starts with one of these. An extension has no record of its own, so each policy that it adds has a key.
const (
	definitionKind  = "RBACDefinition"
	extensionPrefix = "the extension of "
)

func definitionKey(name string) string { return definitionKind + " " + name }

func extensionKey(id install.ID, target ibmcloud.Target) string {
	return extensionPrefix + id.String() + " to " + target.String()
}

func sourceOfPath(path string) string {
	if path == "-" || strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/") {
		return streamSource
	}
	return filepath.Clean(path)
}

// isWithin reports whether a path is a folder, or lies in it, going by their text alone.
func isWithin(path, folder string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

// isPartOf goes by the folder's last name too, since a run may spell its path in another way.
func isPartOf(path, folder string) bool {
	return isWithin(path, folder) || filepath.Base(path) != filepath.Base(folder) && filepath.Base(filepath.Dir(path)) == filepath.Base(folder)
}

// sources maps each object to the source that it was read from.
func (r *Reading) sources() map[*manifests.Object]string {
	sources := map[*manifests.Object]string{}
	for _, o := range r.payload {
		sources[o] = releaseSource
	}
	for _, o := range r.Objects {
		sources[o] = streamSource
		if i := slices.IndexFunc(r.paths, func(path string) bool { return path != "-" && isWithin(o.File, path) }); i >= 0 && o.File != "<stdin>" {
			sources[o] = sourceOfPath(r.paths[i])
		}
	}
	return sources
}

// NewOrigins holds the origins of the requested Secrets and RBACDefinitions that differ from the remembered ones.
func (r *Reading) NewOrigins(remembered map[string]install.Source) map[string]install.Source {
	sources := r.sources()
	origins := map[string]install.Source{}
	for secret, request := range r.Requests {
		origins[secret.String()] = install.Source{Path: sources[request.Origin.Object], Object: request.Origin.Object.String()}
	}
	for _, o := range r.Objects {
		if o.Kind == definitionKind && len(r.Rules.Bindings) > 0 {
			origins[definitionKey(o.Name)] = install.Source{Path: sources[o]}
		}
	}
	for name, o := range r.extensions() {
		origins[name] = install.Source{Path: sources[o]}
	}
	maps.DeleteFunc(origins, func(name string, origin install.Source) bool { return remembered[name] == origin })
	return origins
}

// served is what one source once requested.
type served struct {
	orphans []string
	// stillRequested means that some of it is in this run's input.
	stillRequested bool
}

func (r *Reading) servedBySource(inv *install.Inventory, unrequested map[install.ID][]ibmcloud.Grant) map[string]served {
	origins := inv.History.Origins()
	all := map[string]served{}
	note := func(source, name string, orphaned bool) {
		s := all[source]
		if orphaned {
			s.orphans = append(s.orphans, name)
		} else {
			s.stillRequested = true
		}
		all[source] = s
	}
	for _, record := range inv.Records.Where(func(record *install.Record) bool { return !r.cloudOnly || record.Kind.IsCloudKey() }) {
		source := origins[record.ID.String()].Path
		if source == "" && record.Kind.IsCloudKey() {
			source = keysSource
		} else if source == "" {
			source = othersSource
		}
		isPruned := record.Orphaned && record.Kind.IsCloudKey() && len(record.Copies) == 0
		if !isPruned {
			note(source, record.ID.String(), record.Orphaned && record.Successor == nil)
		}
	}
	r.noteExtensions(origins, unrequested, note)
	for _, object := range inv.Catalog.Objects {
		// A binding's name starts with that of its definition, and a dash.
		for i, c := range object.Name {
			if c != '-' || r.cloudOnly || !strings.HasSuffix(object.Kind, "Binding") {
				continue
			}
			if origin, known := origins[definitionKey(object.Name[:i])]; known {
				note(origin.Path, object.ID().String(), object.Orphaned)
			}
		}
	}
	return all
}

// MissingSources finds the sources of earlier mints that this input lacks whole. planned is the inventory with this input's requests in it,
// and unrequested the roles that its service IDs hold beyond those.
func (r *Reading) MissingSources(planned *install.Inventory, unrequested map[install.ID][]ibmcloud.Grant) (missing []string, warnings manifests.Problems) {
	given := lists.Set(slices.Collect(maps.Values(r.sources())))
	all := r.servedBySource(planned, unrequested)
	for _, source := range slices.Sorted(maps.Keys(all)) {
		// Requests that are still there show that the source has only moved, unless this run was given just a part of it.
		partGiven := slices.ContainsFunc(r.paths, func(path string) bool { return isPartOf(path, source) })
		lacksRelease := source == keysSource && planned.Install.Release != nil && !given[releaseSource]
		s := all[source]
		if len(s.orphans) == 0 || given[source] {
			continue
		}
		orphans := words.List(slices.Sorted(slices.Values(s.orphans)))
		hasMoved := s.stillRequested && !partGiven && !lacksRelease && source != releaseSource
		if hasMoved {
			if isUnknown(source) {
				warnings.Add(problem.New("the state does not say which source requested "+orphans, "before you prune, make sure that no -f or --release was forgotten"))
			}
			continue
		}
		missing = append(missing, source)
		warnings.Add(problem.New(
			fmt.Sprintf("A WHOLE SOURCE IS MISSING: nothing was read from %s, which requested %s", source, orphans),
			"those stay as they are, and must not be pruned if this is a mistake; give every source again:", r.withSource(source, lacksRelease)))
	}
	return missing, warnings
}

// withSource is this run's mint, with a missing source added.
func (r *Reading) withSource(source string, isRelease bool) advice.Command {
	switch {
	case isRelease || source == releaseSource:
		return advice.Mint("--release", "IMAGE")
	case slices.ContainsFunc(r.paths, func(path string) bool { return sourceOfPath(path) == source }):
		return advice.Mint() // It was given, and is empty.
	case source == streamSource || isUnknown(source):
		return advice.Mint("-f", "PATH")
	}
	return advice.Mint("-f", source)
}

// extensions maps the name of each policy that the input's extensions add to the object that adds it.
func (r *Reading) extensions() map[string]*manifests.Object {
	objects := map[string]*manifests.Object{}
	for _, e := range r.Extensions {
		for _, grant := range e.Grants {
			objects[extensionKey(e.ID, grant.Target)] = e.Object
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
		name := extensionKey(record.ID, grant.Target)
		return origins[name].Path != "" && present[name] == nil
	})
}

// noteExtensions calls note for each remembered extension that is in the input, or whose roles are now unrequested.
func (r *Reading) noteExtensions(origins map[string]install.Source, unrequested map[install.ID][]ibmcloud.Grant, note func(source, name string, orphaned bool)) {
	present, orphaned := r.extensions(), map[string]bool{}
	for secret, grants := range unrequested {
		for _, grant := range grants {
			orphaned[extensionKey(secret, grant.Target)] = true
		}
	}
	for name, origin := range origins {
		if strings.HasPrefix(name, extensionPrefix) && (present[name] != nil || orphaned[name]) {
			note(origin.Path, name, present[name] == nil)
		}
	}
}
