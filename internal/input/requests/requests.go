// Package requests turns the input's objects into checked requests. It reports
// every problem that it finds, and leaves out only what a problem touches.
package requests

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/input/registryauth"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Options are what the objects alone do not say.
type Options struct {
	Settings install.Settings
	// Version is the release's, when it is known.
	Version string
	// ClusterDomain is the install-config's name and base domain, when they are known.
	ClusterDomain string
	// Logins is nil when no registry login was given.
	Logins *registryauth.Logins
	// Known holds what is already minted.
	Known map[install.ID]*install.Record
	// Passphrases are tried on an encrypted CA key. Now is when its chain must be valid.
	Passphrases []string
	Now         time.Time
	// VaultAddress is empty if the run does not serve vault Issuers.
	VaultAddress string
	// CloudOnly reads CredentialsRequests and nothing else, as ccoctl does.
	CloudOnly bool
	// Unfiltered selects every IBM request, whatever its platform and annotations.
	Unfiltered bool
}

// Request is one Secret that the input asks for.
type Request struct {
	Secret    install.ID
	Kind      install.Kind
	Origin    Origin
	Placement install.Placement

	// Grants are in the install's resource group, and InGroups in others, by name. OnInstance are on the cluster's DNS instance.
	Grants     []ibmcloud.Grant
	InGroups   map[string][]ibmcloud.Grant
	OnInstance []ibmcloud.Grant

	TLS         *install.Request
	SuppliedKey string
	Passwords   tls.Passwords

	Trust *install.Trust

	// Shape and Extra are a whole Secret that needs no key, or Extra is added to a certificate's.
	Shape install.Shape
	Extra map[string][]byte
}

// Origin is where in the input a request comes from.
type Origin struct {
	Object *manifests.Object
	// derivedAt stands for every field of a request that an operator's resource implies.
	derivedAt string
	// fields holds the exceptions to that.
	fields map[string]operators.Origin
	// certificateAt is the entry with a corporate CA's chain.
	certificateAt string
	// groups holds the object that names each of the request's other resource groups.
	groups map[string]*manifests.Object
}

// Problem blames a field of the request.
func (o Origin) Problem(field, message, hint string) manifests.Problem {
	if field == install.CertificateField {
		return o.Object.Problem(cmp.Or(o.certificateAt, o.derivedAt), message, hint)
	}
	list, _, _ := strings.Cut(field, "[")
	if at := cmp.Or(o.fields[field], o.fields[list]); at.Object != nil {
		return at.Object.Problem(at.Field, message, hint)
	}
	return o.Object.Problem(cmp.Or(o.derivedAt, field), message, hint)
}

// Skip is a request that is not credmint's to serve.
type Skip struct {
	Object *manifests.Object
	Reason string
	// OtherCloud means that it is for another cloud or platform, as most of a release's are.
	OtherCloud bool
	// Needs is a CA that stays outside the cluster, and without which nothing there can serve it either.
	Needs *install.ID
}

// Set is all that the input asks for.
type Set struct {
	Requests map[install.ID]*Request
	// Extensions lists those that Requests has taken in.
	Extensions []Extension
	Rules      install.Rules
	// Namespaces are the input's.
	Namespaces []corev1.Namespace
	// Platform is the one that was given or, failing that, the only one in the input.
	Platform string
	Skipped  []Skip
	Warnings manifests.Problems
	Problems manifests.Problems
	// Findings are the flaws of requests that are served as written. mint warns of them, and verify fails for them.
	Findings manifests.Problems
}

// Sorted lists the requests by Secret.
func (s *Set) Sorted() []*Request {
	return slices.SortedFunc(maps.Values(s.Requests), func(a, b *Request) int { return a.Secret.Compare(b.Secret) })
}

type builder struct {
	Options
	*Set
	objects []*manifests.Object
	named   map[objectKey][]*manifests.Object
	secrets map[*manifests.Object]*corev1.Secret
	// data is each Secret's entries, which callers of secret must not change.
	data map[*manifests.Object]map[string][]byte
}

type objectKey struct {
	group, kind string
	ref         manifests.Ref
}

type repeat struct {
	objectKey
	digest [sha256.Size]byte
}

// Build reads the requests out of the objects.
func Build(objects []*manifests.Object, options Options) *Set {
	b := &builder{
		Options: options, Set: &Set{Requests: map[install.ID]*Request{}},
		named: map[objectKey][]*manifests.Object{}, secrets: map[*manifests.Object]*corev1.Secret{},
		data: map[*manifests.Object]map[string][]byte{},
	}
	b.index(objects)
	b.addCredentialsRequests()
	if !b.CloudOnly {
		derived := operators.Derive(b.objects)
		b.Problems.Add(derived.Problems...)
		b.Warnings.Add(derived.Warnings...)
		b.addCertificates(derived)
		b.addSecrets()
		b.addDefinitions()
		b.addNamespaces()
		b.addAccounts()
	}
	return b.Set
}

// index takes in the objects that bear on this run. The same object in two files is one object.
func (b *builder) index(objects []*manifests.Object) {
	repeats := map[repeat]bool{}
	for _, o := range objects {
		if b.CloudOnly && o.Group() != cloudCredential && o.Kind != "CredentialsRequest" && o.Kind != "FeatureGate" {
			continue
		}
		key := objectKey{o.Group(), o.Kind, o.Ref()}
		if earlier := b.named[key]; len(earlier) > 0 {
			repeats[repeat{key, earlier[0].Digest()}] = true
			if repeats[repeat{key, o.Digest()}] {
				continue
			}
			repeats[repeat{key, o.Digest()}] = true
		}
		b.named[key], b.objects = append(b.named[key], o), append(b.objects, o)
		b.checkType(o)
		b.checkAnnotations(o)
	}
}

func (b *builder) all(group, kind string) []*manifests.Object {
	var found []*manifests.Object
	for _, o := range b.objects {
		if o.Is(group, kind) {
			found = append(found, o)
		}
	}
	return found
}

// one returns the object of this name, or nil. Two that differ are a problem.
func (b *builder) one(group, kind string, ref manifests.Ref) *manifests.Object {
	key := objectKey{group, kind, ref}
	found := b.named[key]
	if len(found) == 0 {
		return nil
	}
	for _, other := range found[1:] {
		b.Problems.Add(other.Problem("metadata.name", "is defined differently at "+found[0].Position(), "keep one of the two"))
	}
	b.named[key] = found[:1] // Once is enough, however many requests use the object.
	return found[0]
}

func (b *builder) skip(o *manifests.Object, reason string) {
	b.Skipped = append(b.Skipped, Skip{Object: o, Reason: reason})
}

func (b *builder) skipOtherCloud(o *manifests.Object, reason string) {
	b.Skipped = append(b.Skipped, Skip{Object: o, Reason: reason, OtherCloud: true})
}

// claim adds a request, unless another has its Secret.
func (b *builder) claim(r *Request, field string) bool {
	if other := b.Requests[r.Secret]; other != nil {
		b.Problems.Add(secondClaim(r.Origin, field, r.Secret, other.Origin.Object))
		return false
	}
	b.Requests[r.Secret] = r
	return true
}

func secondClaim(origin Origin, field string, secret install.ID, first *manifests.Object) manifests.Problem {
	hint := "give one of them another Secret, or remove one"
	if first.Kind == "CredentialsRequest" && origin.Object.Kind == first.Kind {
		hint += "; to add one's policies to the other's, annotate it with " + extendsAnnotation + `: "true"`
	}
	return origin.Problem(field, fmt.Sprintf("Secret %s is also claimed by %s (%s)", secret, first, first.Position()), hint)
}

// secret returns an input Secret that holds data, with that data decoded.
func (b *builder) secret(ref manifests.Ref) (*manifests.Object, map[string][]byte) {
	o := b.one("", "Secret", ref)
	if o == nil {
		return nil, nil
	}
	if b.data[o] == nil {
		b.data[o] = manifests.SecretData(b.decodeSecret(o))
	}
	if data := b.data[o]; len(data) > 0 && !isPlaceholder(data) {
		return o, data
	}
	return nil, nil
}

// isPlaceholder recognises the empty entries that the API server wants in a Secret of type kubernetes.io/tls.
func isPlaceholder(data map[string][]byte) bool {
	_, hasKey := data[tls.KeyEntry]
	return hasKey && install.DataSize(data) == 0
}

func (b *builder) decodeSecret(o *manifests.Object) *corev1.Secret {
	if b.secrets[o] == nil {
		secret, problems := manifests.Decode[corev1.Secret](o, "")
		if o.Has("sops.mac") {
			problems = manifests.Problems{o.Problem("sops", "the Secret is still encrypted",
				"decrypt it on the way in: -f <(sops decrypt FILE)")}
		}
		b.Problems.Add(problems...)
		b.secrets[o] = &secret
	}
	return b.secrets[o]
}

// entryField is where a Secret's entry was written.
func entryField(o *manifests.Object, key string) string {
	if field := "stringData[" + key + "]"; o.Has(field) {
		return field
	}
	return "data[" + key + "]"
}
