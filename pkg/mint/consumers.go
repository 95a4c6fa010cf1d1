package mint

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/workloads"
	"github.com/credmint/credmint/pkg/manifests"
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
	provided := workloads.Provided{Secrets: map[manifests.Ref]workloads.Secret{}, PullSecrets: map[manifests.Ref][]string{}}
	for _, o := range input.objects {
		if o.Is("", "Secret") {
			secret, problems := manifests.Decode[corev1.Secret](o, "")
			r.find(problems...)
			provided.Secrets[o.Ref()] = workloads.Secret{Entries: manifests.SecretData(&secret), Type: string(secret.Type)}
		}
	}
	for _, request := range input.Sorted() {
		if r.records[request.Secret] == nil {
			r.find(request.Origin.Problem("", "asks for Secret "+request.Secret.String()+", which is not minted yet", "credmint mint"))
			// Nothing is known of its entries, and one finding about it is enough.
			provided.Secrets[request.Secret] = workloads.Secret{}
		}
	}
	for _, c := range r.secretCopies() {
		if c.ready() {
			provided.Secrets[c.ref()] = workloads.Secret{Entries: maps.Clone(c.record.Private.Data), Type: string(c.record.Shape.Type), Minted: true}
		}
	}
	for _, object := range r.store.Catalog.Objects {
		if object.Kind == accountKind {
			provided.PullSecrets[refOf(object)] = slices.Clone(object.Attached)
		}
	}
	r.find(workloads.Check(input.objects, provided)...)
	return nil
}
