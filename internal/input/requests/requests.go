// Package requests turns the input's objects into checked requests. It reports
// every problem that it finds, and leaves out only what a problem touches.
// It reads no state and no clock, and makes no random value.
package requests

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/internal/input/operators"
	"github.com/credmint/credmint/internal/input/registryauth"
	"github.com/credmint/credmint/internal/install"
	"github.com/credmint/credmint/internal/lists"
	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
)

// Options are what the objects alone do not say.
type Options struct {
	Settings install.Settings
	Sealing  install.Sealing
	// Version is the release's, when it is known.
	Version string
	// ClusterDomain is the install-config's name and base domain, when they are known.
	ClusterDomain string
	// Logins is nil when no registry login was given.
	Logins  *registryauth.Logins
	Earlier map[install.ID]Earlier
	// Passphrases are tried on an encrypted CA key. Now is when its chain must be valid.
	Passphrases []string
	Now         time.Time
	// VaultAddress is empty if the run does not serve vault Issuers.
	VaultAddress string
	// ACMEServer is empty if the run names no directory. HasDNSCommand means that a program of the user's takes the place of every solver.
	ACMEServer    string
	HasDNSCommand bool
	Sandbox       bool
	// CloudOnly reads CredentialsRequests and nothing else, as ccoctl does.
	CloudOnly bool
	// Unfiltered selects every IBM request, whatever its platform and annotations.
	Unfiltered bool
}

// Earlier is what earlier runs have settled about a Secret, and a forgotten flag or file must not undo.
type Earlier struct {
	Exists, Orphaned bool
	// HasTLSType means that its type is kubernetes.io/tls.
	HasTLSType bool
	// HasWideDNSGrants means that its key holds the DNS roles on the whole account.
	HasWideDNSGrants bool
	// Signs means that it is a CA that has signed.
	Signs bool
	// Signer is the one that it was last requested from. NeedsDNSCommand means that credmint has no solver of its own for one of its names.
	Signer          install.Signer
	NeedsDNSCommand bool
	// AccountKeys names the keys of bindings and solvers that an ACME account has.
	AccountKeys []string
	CorporateCA *CorporateCA
	// PasswordSecrets names the user's Secrets from which each keystore may have had its password.
	PasswordSecrets map[Store][]string
	// HoldsPasswords means that credmint writes it for generated passwords alone.
	HoldsPasswords bool
	// DockerConfig holds the logins of a pull secret.
	DockerConfig []byte
}

// Request is one Secret that the input asks for.
type Request struct {
	ID        install.ID
	Kind      install.Kind
	Origin    Origin
	Placement install.Placement

	// Grants are in the install's resource group, and InGroups in others, by name. OnInstance are on the cluster's DNS instance.
	Grants     []ibmcloud.Grant
	InGroups   map[string][]ibmcloud.Grant
	OnInstance []ibmcloud.Grant

	TLS         *install.Request
	SuppliedKey string

	Trust *install.Trust
	// Account is an ACME account. Its key may be SuppliedKey, and Extra holds those of its binding and its solvers.
	Account *install.Account

	// PasswordEntries names those that [Set.Passwords] puts in the Secret.
	PasswordEntries []string
	// Shape and Extra are a whole Secret that needs no key.
	Shape install.Shape
	Extra map[string][]byte
	// Generators fill further entries, to which those of Extra may refer.
	Generators map[string]install.Generator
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

func derivedFrom(at operators.Origin) Origin { return Origin{Object: at.Object, derivedAt: at.Field} }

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
	// Passwords is in the order in which the keystores take them.
	Passwords []Password
	// replaced gathers the objects for Rules.Wiring.
	replaced map[*manifests.Object]*install.Replaced
	Remarks
}

// Remarks is what the user is told about the input.
type Remarks struct {
	Skipped  []Skip
	Warnings manifests.Problems
	Problems manifests.Problems
	// Findings are the flaws of requests that are served as written. mint warns of them, and verify fails for them.
	Findings manifests.Problems
}

// Sorted lists the requests by Secret.
func (s *Set) Sorted() []*Request {
	return slices.SortedFunc(maps.Values(s.Requests), func(a, b *Request) int { return a.ID.Compare(b.ID) })
}

// Build reads the requests out of the objects. Of two requests for one Secret, that of the earlier pass keeps it.
func Build(objects []*manifests.Object, options Options) *Set {
	s := &Set{Requests: map[install.ID]*Request{}, replaced: map[*manifests.Object]*install.Replaced{}}
	if options.CloudOnly {
		objects = lists.Filter(objects, bearsOnCloud)
	}
	in := &index{
		Input: operators.NewInput(objects), problems: &s.Problems,
		compared: map[*manifests.Object]bool{}, secrets: map[*manifests.Object]*corev1.Secret{},
	}
	for _, o := range in.Objects {
		s.checkType(o)
		s.checker(o).checkAnnotations()
	}
	s.addCredentialsRequests(in, options)
	if options.CloudOnly {
		return s
	}
	s.addCertificates(in, options)
	s.addSecrets(in, options)
	s.addDefinitions(in, options.Settings.RBAC)
	// These two keep only what the requests and bindings above need.
	s.addNamespaces(in, options.Settings.CreateNamespaces)
	s.addAccounts(in)
	if options.Settings.GitOps {
		s.addWiring(in, options.Settings)
	}
	return s
}

func bearsOnCloud(o *manifests.Object) bool {
	return o.Group() == cloudCredential || o.Kind == "CredentialsRequest" || o.Kind == "FeatureGate"
}

func (r *Remarks) skip(o *manifests.Object, reason string) {
	r.Skipped = append(r.Skipped, Skip{Object: o, Reason: reason})
}

// claim adds a request, unless another has its Secret.
func (s *Set) claim(r *Request, field string) bool {
	if other := s.Requests[r.ID]; other != nil {
		s.Problems.Add(secondClaim(r.Origin, field, r.ID, other.Origin.Object))
		return false
	}
	s.Requests[r.ID] = r
	return true
}

func secondClaim(origin Origin, field string, secret install.ID, first *manifests.Object) manifests.Problem {
	hint := "give one of them another Secret, or remove one"
	if first.Kind == "CredentialsRequest" && origin.Object.Kind == first.Kind {
		hint += "; to add one's policies to the other's, annotate it with " + extendsAnnotation + `: "true"`
	}
	return origin.Problem(field, fmt.Sprintf("Secret %s is also claimed by %s (%s)", secret, first, first.Position()), hint)
}
