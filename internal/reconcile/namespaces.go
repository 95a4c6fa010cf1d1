package reconcile

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/manifests"
)

// Provided is the namespaces that will exist without credmint's help.
type Provided struct {
	// Folder is the installer's manifests folder, and Defined the Namespaces that others have put there.
	Folder  string
	Defined map[string]bool
	// BuiltIn holds OpenShift's own. It is false for one that this cluster's capabilities or feature gates leave out.
	BuiltIn map[string]bool
}

// namespacesFor drafts the Namespaces that the Secrets and objects need, if the install creates namespaces.
// Otherwise it refuses those that nothing will create: the bootstrap would wait an hour for them, and then fail.
func (p *placer) namespacesFor(objects []draft, in PlacementInput) (drafts []draft) {
	described, live := map[string]corev1.Namespace{}, namesOf(in.Live)
	for _, namespace := range in.Described {
		described[namespace.Name] = namespace
	}
	users := p.usersOfNamespaces(objects)
	for _, name := range slices.Sorted(maps.Keys(users)) {
		body, inInput := described[name]
		switch {
		case in.Provided.Defined[name] || in.Provided.BuiltIn[name]:
		case live[name] && !inInput: // A selector found it in the cluster.
		case p.Inventory.Install.Settings.CreateNamespaces:
			d := newDraft("v1", install.NamespaceKind, manifests.Ref{Name: name}, body)
			d.Shared = true
			drafts = append(drafts, d)
		default:
			p.Problems.Add(users[name](in.Provided.explainMissing(name)))
		}
	}
	return drafts
}

func (p *Provided) explainMissing(namespace string) (message, hint string) {
	hint = "pass --create-namespaces, or put its Namespace there in a file of its own"
	if _, optional := p.BuiltIn[namespace]; optional {
		hint = "a capability or feature gate brings this namespace: " +
			"pass --install-config and --release to leave out what the cluster will not run, or pass --create-namespaces"
	}
	return fmt.Sprintf("namespace %s is created neither by OpenShift nor by a manifest in %s, so the install would fail waiting for it",
		namespace, p.Folder), hint
}

// usersOfNamespaces maps each namespace in use to a function that reports a problem against one of its users.
func (p *placer) usersOfNamespaces(objects []draft) map[string]func(message, hint string) manifests.Problem {
	users := map[string]func(message, hint string) manifests.Problem{}
	for _, d := range objects {
		if d.Namespace != "" && !d.AfterInstall && !d.Patch {
			users[d.Namespace] = func(message, hint string) manifests.Problem {
				return manifests.Problem{Object: d.ID().String(), Message: message, Hint: hint}
			}
		}
	}
	for _, secret := range p.Inventory.Secrets() {
		if !secret.Orphaned {
			users[secret.Namespace] = func(message, hint string) manifests.Problem {
				return p.origins.Problem(secret.Record, "", message, hint)
			}
		}
	}
	return users
}
