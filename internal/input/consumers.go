package input

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
)

// Unminted lists a finding for each request that has no record.
func (r *Reading) Unminted(inv *install.Inventory) (findings manifests.Problems) {
	for _, request := range r.unminted(inv) {
		findings.Add(problem.WithAdvice(
			request.Origin.Problem("", "asks for Secret "+request.Secret.String()+", which is not minted yet", ""), "", advice.Mint()))
	}
	return findings
}

func (r *Reading) unminted(inv *install.Inventory) []*requests.Request {
	return lists.Filter(r.Sorted(), func(request *requests.Request) bool { return inv.Records[request.Secret] == nil })
}

// CheckConsumers checks the input's workloads against the Secrets that the input holds, that are minted, or that
// it requests. So manifests can be checked before the first mint. inCluster is nil when there is no cluster to ask.
func (r *Reading) CheckConsumers(inv *install.Inventory, hasState bool, inCluster func(manifests.Ref) bool) (findings manifests.Problems) {
	p := provision{operators.Provided{
		Secrets: map[manifests.Ref]operators.Secret{}, PullSecrets: map[manifests.Ref][]string{},
		Withheld: map[manifests.Ref]bool{}, NotServed: r.notServed(), InCluster: inCluster,
	}}
	for _, o := range r.Objects {
		if o.Is("", install.SecretKind) {
			secret, problems := manifests.Decode[corev1.Secret](o, "")
			findings.Add(problems...)
			p.Secrets[o.Ref()] = operators.Secret{Entries: manifests.SecretData(&secret), Type: string(secret.Type)}
		}
	}
	namespaces, presumed := requests.NewSelectable(r.Namespaces), r.PresumedNamespaces()
	for _, request := range r.unminted(inv) {
		p.addRequest(request, namespaces, presumed)
	}
	if !hasState {
		for _, account := range r.Rules.Accounts {
			for _, secret := range account.ImagePullSecrets {
				p.attach(manifests.Ref{Namespace: account.Namespace, Name: account.Name}, secret.Name)
			}
		}
	}
	p.addMinted(inv)
	return slices.Concat(findings, r.stranded(), r.staleCABundles(inv), operators.Check(r.Objects, p.Provided))
}

// provision collects what consumers will find in the cluster.
type provision struct{ operators.Provided }

func (p provision) attach(account manifests.Ref, pullSecrets ...string) {
	p.PullSecrets[account] = append(p.PullSecrets[account], pullSecrets...)
}

func (p provision) addRequest(request *requests.Request, namespaces requests.Selectable, presumed []string) {
	if request.Secret.Namespace == install.ConfigMapKind {
		return
	}
	if request.Placement.Withheld {
		p.Withheld[request.Secret.Ref()] = true
		return
	}
	names := []string{request.Secret.Namespace}
	if selector := request.Placement.Selector; request.Secret.Namespace == install.SecretKind {
		names = namespaces.ForBundle(selector, presumed)
	} else if selector != "" {
		names = append(names, namespaces.Matching(selector)...)
	}
	secret := expectedSecret(request)
	for _, namespace := range names {
		p.Secrets[manifests.Ref{Namespace: namespace, Name: request.Secret.Name}] = secret
		for _, name := range request.Placement.ServiceAccounts {
			p.attach(manifests.Ref{Namespace: namespace, Name: name}, request.Secret.Name)
		}
	}
}

// expectedSecret has the entries that a request's Secret will have, and the values that are known already.
func expectedSecret(request *requests.Request) operators.Secret {
	const unknown = "unknown"
	secret := operators.Secret{Entries: map[string][]byte{}, Type: string(cmp.Or(request.Shape.Type, corev1.SecretTypeOpaque)), Minted: true}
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
	maps.Copy(secret.Entries, request.Extra)
	return secret
}

func (p provision) addMinted(inv *install.Inventory) {
	for ref, record := range inv.Records {
		p.Withheld[ref.Ref()] = record.Placement.Withheld
	}
	for _, secret := range lists.Filter(inv.Secrets(), func(s install.Secret) bool { return s.Ready() && s.ID().Kind == install.SecretKind }) {
		p.Secrets[secret.Ref()] = operators.Secret{Entries: secret.Record.Private.Data, Type: string(secret.Record.Shape.Type), Minted: true}
	}
	for _, object := range inv.Catalog.Objects {
		if object.Kind == install.ServiceAccountKind {
			p.attach(object.ID().Ref(), object.Attached...)
		}
	}
}
