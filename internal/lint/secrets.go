package lint

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/input/requests"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/known"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/internal/pki"
	"github.com/credmint/credmint/internal/problem"
	"github.com/credmint/credmint/internal/problem/advice"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Secret is what consumers can rely on in a Secret that credmint writes or the input holds.
type Secret struct {
	// Entries holds every entry by name.
	Entries map[string][]byte
	Type    string
	Labels  map[string]string
	// Certificate is what was asked of the one that credmint puts in it, or nil.
	Certificate *install.Request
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
			p.Secrets[o.Ref()] = Secret{Entries: manifests.SecretData(&secret), Type: string(secret.Type), Labels: secret.Labels}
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
	secret := Secret{Entries: map[string][]byte{}, Type: string(cmp.Or(request.Shape.Type, corev1.SecretTypeOpaque)), Labels: request.Shape.Labels, Minted: true}
	switch {
	case request.Kind == install.KindAPIKey:
		secret.Entries = install.APIKey(unknown).Data
	case request.Trust != nil:
		stores := cmp.Or(request.Trust.Bundle, &install.Bundle{})
		secret.Labels = labels.Merge(request.Shape.Labels, stores.Shape.Labels)
		for _, entry := range []string{request.Trust.Entry, request.Trust.KeyEntry, stores.JKSEntry, stores.PKCS12Entry} {
			if entry != "" {
				secret.Entries[entry] = []byte(unknown)
			}
		}
	case request.TLS != nil:
		secret.Type, secret.Labels, secret.Certificate = string(request.TLS.Shape.Type), request.TLS.Shape.Labels, request.TLS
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
		record := secret.Record
		minted := Secret{Entries: record.Private.Data, Type: string(record.Shape.Type), Labels: record.Shape.Labels, Minted: true}
		if record.TLS != nil {
			minted.Certificate = &record.TLS.Request
		}
		p.Secrets[secret.Ref()] = minted
	}
	for _, object := range inv.Catalog.Objects {
		if object.Kind == install.ServiceAccountKind {
			p.attach(object.ID().Ref(), object.Attached...)
		}
	}
}

func (in Input) unminted() []*requests.Request {
	return lists.Filter(in.Set.Sorted(), func(request *requests.Request) bool { return in.Saved.Records[request.ID] == nil })
}

// Unminted lists a finding for each request that has no record.
func Unminted(in Input) (findings manifests.Problems) {
	for _, request := range in.unminted() {
		findings.Add(problem.WithAdvice(
			request.Origin.Problem("", "asks for Secret "+request.ID.String()+", which is not minted yet", ""), "", advice.Mint()))
	}
	return findings
}

// notServed holds the objects that credmint serves itself, and those that nothing can.
func notServed(set *requests.Set) map[*manifests.Object]bool {
	objects := map[*manifests.Object]bool{}
	for _, request := range set.Requests {
		objects[request.Origin.Object] = request.Trust != nil && request.Trust.Bundle != nil
	}
	for _, skip := range set.Skipped {
		objects[skip.Object] = skip.Needs != nil
	}
	return objects
}

// unservable lists the objects that credmint skips, and that nothing in the cluster can serve either.
func unservable(set *requests.Set) (findings manifests.Problems) {
	for _, skip := range set.Skipped {
		if skip.Needs != nil {
			findings.Add(skip.Object.Problem("", "nothing can serve it, since the Secret of CA "+skip.Needs.String()+" stays outside the cluster",
				"credmint skips it: "+skip.Reason))
		}
	}
	return findings
}

// staleCABundles finds the caBundles that the state lacks a patch for, and those that the input fills with other CAs.
func staleCABundles(in Input) (findings manifests.Problems) {
	wanted, patches := map[install.ObjectID]install.Injection{}, map[install.ObjectID]install.Object{}
	for _, injection := range in.Set.Rules.Injections {
		wanted[install.ObjectID{Kind: injection.Kind, Name: injection.Name}] = injection
	}
	for _, object := range in.Saved.Catalog.Objects {
		patches[install.ObjectID{Kind: object.Kind, Name: object.Name}] = object
	}
	for _, o := range in.Objects {
		id := install.ObjectID{Kind: o.Kind, Name: o.Name}
		injection, patch := wanted[id], patches[id]
		switch {
		case in.Saved.Records[injection.From] == nil:
			continue
		case patch.InjectedFrom == nil || *patch.InjectedFrom != injection.From:
			findings.Add(problem.WithAdvice(o.Problem("", "asks for a caBundle from "+injection.From.String()+", which is not minted yet", ""), "", advice.Mint()))
		default:
			findings.Add(staleFields(o, pki.RootsOf(in.Saved.Records, injection.From))...)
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

// expiryNotice is how long before its end a certificate is about to expire, unless that is more than a third of its life.
const expiryNotice = 30 * 24 * time.Hour

// OwnTLS checks the TLS Secrets that the input brings, which nothing renews. It passes over entries that are placeholders.
func OwnTLS(in Input, now time.Time) (findings manifests.Problems) {
	for _, o := range in.Objects {
		request := in.Set.Requests[install.IDOf(o.Ref())]
		isMinted := manifests.MarkOf(o.Annotations).Install != "" || request != nil && request.Kind != install.KindCopy
		if !o.Is("", install.SecretKind) || isMinted {
			continue
		}
		secret, _ := manifests.Decode[corev1.Secret](o, "") // Consumers reports its problems.
		data := manifests.SecretData(&secret)
		bundle, err := tls.ReadBundle(manifests.Text(data[tls.CertificateEntry]))
		if err != nil || len(bundle.Certificates) == 0 {
			continue
		}
		field := "data[" + tls.CertificateEntry + "]"
		if !o.Has(field) {
			field = "stringData[" + tls.CertificateEntry + "]"
		}
		for _, message := range faultsOf(bundle.Certificates, string(manifests.Text(data[tls.KeyEntry])), now) {
			findings.Add(o.Problem(field, message, "replace it, or have credmint make it from a Certificate"))
		}
	}
	return findings
}

func faultsOf(chain tls.Certificates, keyPEM string, now time.Time) (messages []string) {
	if key, err := tls.ParseKey(keyPEM); err == nil && !tls.Matches(key, chain[0]) {
		messages = append(messages, fmt.Sprintf("its first certificate, %q, is not for the key in %s", chain[0].Subject, tls.KeyEntry))
	}
	for _, c := range chain {
		switch end := c.NotAfter.Format(time.DateOnly); {
		case now.After(c.NotAfter):
			messages = append(messages, fmt.Sprintf("certificate %q expired on %s", c.Subject, end))
		case c.NotAfter.Sub(now) < min(expiryNotice, c.NotAfter.Sub(c.NotBefore)/3):
			messages = append(messages, fmt.Sprintf("certificate %q is about to expire, on %s", c.Subject, end))
		}
	}
	return messages
}
