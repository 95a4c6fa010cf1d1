package mint

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/requests"
	"github.com/credmint/credmint/internal/workloads"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/state"
)

// verifyConsumers checks the input's workloads against what it and the manifests provide.
func (r *run) verifyConsumers(ctx context.Context, in Input) error {
	settings := r.install.Settings
	input, err := r.read(ctx, in, false)
	// The flags choose what to read; the account is still compared with what was minted.
	if r.install.Settings = settings; err != nil {
		return err
	}
	if len(input.Problems) > 0 {
		return input.Problems.Err()
	}
	if len(input.objects)+len(input.payload) == 0 {
		return usage("the input holds no object", "check the path")
	}
	provided := workloads.Provided{
		Secrets: map[manifests.Ref]workloads.Secret{}, PullSecrets: map[manifests.Ref][]string{},
		Withheld: map[manifests.Ref]bool{},
	}
	r.provideInput(provided, input.objects)
	r.provideUnminted(provided, input.Set)
	r.provideMinted(provided)
	if r.Cluster != nil {
		asked := map[manifests.Ref]bool{}
		provided.InCluster = func(ref manifests.Ref) bool {
			if _, known := asked[ref]; !known && err == nil {
				live, getErr := r.Cluster.Get(ctx, secretID(ref))
				asked[ref], err = live != nil, getErr
			}
			return asked[ref]
		}
	}
	if findings := workloads.Check(input.objects, provided); err == nil {
		r.find(findings...)
	}
	return err
}

func (r *run) provideInput(provided workloads.Provided, objects []*manifests.Object) {
	for _, o := range objects {
		if o.Is("", "Secret") {
			secret, problems := manifests.Decode[corev1.Secret](o, "")
			r.find(problems...)
			provided.Secrets[o.Ref()] = workloads.Secret{Entries: manifests.SecretData(&secret), Type: string(secret.Type)}
		}
	}
}

// provideUnminted lets each request stand for the Secret that it will be, so
// that manifests can be checked before the first mint.
func (r *run) provideUnminted(provided workloads.Provided, set *requests.Set) {
	namespaces := requests.NewSelectable(set.Namespaces)
	for _, request := range set.Sorted() {
		switch {
		case r.records[request.Secret] != nil:
			continue
		case r.store.Existed():
			r.find(request.Origin.Problem("", "asks for Secret "+request.Secret.String()+", which is not minted yet", "credmint mint"))
		default:
			r.warn("there is no state in "+r.StateDir+", so only the input was checked",
				"run credmint mint, or give the install's --output-dir or --state-dir")
		}
		if request.Placement.Withheld {
			provided.Withheld[request.Secret] = true
			continue
		}
		names := []string{request.Secret.Namespace}
		if selector := request.Placement.Selector; selector != "" {
			names = append(names, namespaces.Matching(selector)...)
		}
		secret := foreseen(request)
		for _, namespace := range names {
			provided.Secrets[manifests.Ref{Namespace: namespace, Name: request.Secret.Name}] = secret
			for _, name := range request.Placement.ServiceAccounts {
				account := manifests.Ref{Namespace: namespace, Name: name}
				provided.PullSecrets[account] = append(provided.PullSecrets[account], request.Secret.Name)
			}
		}
	}
	if !r.store.Existed() {
		for _, account := range set.Rules.Accounts {
			ref := manifests.Ref{Namespace: account.Namespace, Name: account.Name}
			for _, secret := range account.ImagePullSecrets {
				provided.PullSecrets[ref] = append(provided.PullSecrets[ref], secret.Name)
			}
		}
	}
}

// foreseen has the entries that a request's Secret will have, and the values that are known already.
func foreseen(request *requests.Request) workloads.Secret {
	const unknown = "unknown"
	secret := workloads.Secret{Entries: map[string][]byte{}, Type: string(cmp.Or(request.Shape.Type, corev1.SecretTypeOpaque)), Minted: true}
	switch {
	case request.Kind == state.KindAPIKey:
		secret.Entries = apiKeyData(unknown)
	case request.Trust != nil:
		for _, entry := range []string{request.Trust.Entry, request.Trust.KeyEntry} {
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

func (r *run) provideMinted(provided workloads.Provided) {
	for ref, record := range r.records {
		provided.Withheld[ref] = record.Placement.Withheld
	}
	for _, c := range r.secretCopies() {
		if c.ready() {
			provided.Secrets[c.ref()] = workloads.Secret{Entries: c.record.Private.Data, Type: string(c.record.Shape.Type), Minted: true}
		}
	}
	for _, object := range r.store.Catalog.Objects {
		if object.Kind == accountKind {
			provided.PullSecrets[refOf(object)] = slices.Concat(provided.PullSecrets[refOf(object)], object.Attached)
		}
	}
}
