package lint

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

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
