package lint

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/manifests"
)

// Secret is what consumers can rely on in a Secret that credmint writes or the input holds.
type Secret struct {
	// Entries holds every entry by name.
	Entries map[string][]byte
	Type    string
	// Minted is false for a Secret of the input.
	Minted bool
}

// provision is what exists for consumers once the input and credmint's manifests are applied.
type provision struct {
	Secrets map[manifests.Ref]Secret
	// PullSecrets lists the pull secrets that credmint adds to each ServiceAccount.
	PullSecrets map[manifests.Ref][]string
	// Withheld holds the CAs whose Secrets stay outside the cluster.
	Withheld map[manifests.Ref]bool
	// NotServed holds the objects that neither cert-manager nor trust-manager can be counted on for.
	NotServed map[*manifests.Object]bool
	// InCluster, when there is a cluster to ask, reports whether it has a Secret.
	InCluster func(manifests.Ref) bool
}

// providedBy counts the Secrets that the input holds, that are minted, or that it requests. So manifests can be checked before the first mint.
func providedBy(in Input) (p provision, problems manifests.Problems) {
	p = provision{
		Secrets: map[manifests.Ref]Secret{}, PullSecrets: map[manifests.Ref][]string{},
		Withheld: map[manifests.Ref]bool{}, NotServed: notServed(in.Set), InCluster: in.InCluster,
	}
	for _, o := range in.Objects {
		if o.Is("", install.SecretKind) {
			secret, _ := operators.Decode[corev1.Secret](o, "", &problems)
			p.Secrets[o.Ref()] = Secret{Entries: manifests.SecretData(&secret), Type: string(secret.Type)}
		}
	}
	namespaces := requests.NewSelectable(in.Set.Namespaces)
	presumed := in.Set.PresumedNamespaces()
	for _, request := range in.unminted() {
		p.addRequest(request, namespaces, presumed)
	}
	if !in.HasState {
		for _, account := range in.Set.Rules.Accounts {
			for _, secret := range account.ImagePullSecrets {
				p.attach(manifests.Ref{Namespace: account.Namespace, Name: account.Name}, secret.Name)
			}
		}
	}
	p.addMinted(in.Saved)
	return p, problems
}

func (p provision) attach(account manifests.Ref, pullSecrets ...string) {
	p.PullSecrets[account] = append(p.PullSecrets[account], pullSecrets...)
}

func (p provision) addRequest(request *requests.Request, namespaces requests.Selectable, presumed []string) {
	if request.ID.Kind() == install.ConfigMapKind {
		return
	}
	if request.Placement.Withheld {
		p.Withheld[request.ID.Ref()] = true
		return
	}
	names := []string{request.ID.Namespace}
	if selector := request.Placement.Selector; request.ID.BundleTarget != "" {
		names = namespaces.ForBundle(selector, presumed)
	} else if selector != "" {
		names = append(names, namespaces.Matching(selector)...)
	}
	secret := expectedSecret(request)
	for _, namespace := range names {
		p.Secrets[manifests.Ref{Namespace: namespace, Name: request.ID.Name}] = secret
		for _, name := range request.Placement.ServiceAccounts {
			p.attach(manifests.Ref{Namespace: namespace, Name: name}, request.ID.Name)
		}
	}
}

// expectedSecret has the entries that a request's Secret will have, and the values that are known already.
func expectedSecret(request *requests.Request) Secret {
	const unknown = "unknown"
	secret := Secret{Entries: map[string][]byte{}, Type: string(cmp.Or(request.Shape.Type, corev1.SecretTypeOpaque)), Minted: true}
	switch {
	case request.Kind == install.KindAPIKey:
		secret.Entries = install.APIKey(unknown).Data
	case request.Trust != nil:
		stores := cmp.Or(request.Trust.Bundle, &install.Bundle{})
		for _, entry := range []string{request.Trust.Entry, request.Trust.KeyEntry, stores.JKSEntry, stores.PKCS12Entry} {
			if entry != "" {
				secret.Entries[entry] = []byte(unknown)
			}
		}
	case request.TLS != nil:
		secret.Type = string(request.TLS.Shape.Type)
		for _, entry := range request.TLS.Packaging.Entries() {
			secret.Entries[request.TLS.Packaging.Name(entry)] = []byte(unknown)
		}
	}
	for _, entry := range request.PasswordEntries {
		secret.Entries[entry] = []byte(unknown)
	}
	maps.Copy(secret.Entries, request.Extra)
	return secret
}

func (p provision) addMinted(inv *install.Inventory) {
	for id, record := range inv.Records {
		p.Withheld[id.Ref()] = record.Placement.Withheld
	}
	for _, secret := range lists.Filter(inv.Secrets(), func(s install.Secret) bool { return s.Ready() && s.ID().Kind == install.SecretKind }) {
		p.Secrets[secret.Ref()] = Secret{Entries: secret.Record.Private.Data, Type: string(secret.Record.Shape.Type), Minted: true}
	}
	for _, object := range inv.Catalog.Objects {
		if object.Kind == install.ServiceAccountKind {
			p.attach(object.ID().Ref(), object.Attached...)
		}
	}
}
