package state

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/pkg/ibmcloud"
	"github.com/credmint/credmint/pkg/manifests"
	"github.com/credmint/credmint/pkg/tls"
)

// Kind is the kind of a credential, as the commands print it.
type Kind string

// The kinds of credential.
const (
	KindAPIKey      Kind = "IBM API key"
	KindCertificate Kind = "certificate"
	KindCA          Kind = "CA"
	KindTrust       Kind = "CA bundle"
	KindPassword    Kind = "password"
	KindPullSecret  Kind = "pull secret"
	KindCopy        Kind = "copy"
)

// IsCloudKey reports whether credentials of this kind stand for something in a cloud account, whichever cloud that is.
func (k Kind) IsCloudKey() bool { return k == KindAPIKey }

// Record is one credential: what was requested, what exists, and its Secret.
type Record struct {
	Secret manifests.Ref `json:"secret"`
	Kind   Kind          `json:"kind"`
	// Orphaned means that the last mint did not request it.
	Orphaned bool `json:"orphaned,omitempty"`
	// Successor is the Secret that an orphan's request names now.
	Successor *manifests.Ref `json:"successor,omitempty"`
	Placement Placement      `json:"placement,omitzero"`
	Copies    []Copy         `json:"copies,omitempty"`
	// Yielded lists the namespaces where another record has taken the Secret over.
	// Until that one's is delivered, the cluster holds this one's value there.
	Yielded []string `json:"yielded,omitempty"`

	// Generation and Changed tell the run that last changed the Secret. They are zero until there is one.
	Generation int       `json:"generation,omitempty"`
	Changed    time.Time `json:"changed,omitzero"`
	// Revision is that run's ID. It is empty for a Secret that has not changed since format 1.
	Revision string `json:"revision,omitempty"`
	Shape    Shape  `json:"shape,omitzero"`
	// Dropped lists entries that the Secret once had, which apply may therefore remove.
	Dropped []string `json:"dropped,omitempty"`

	IBM   *IBM   `json:"ibm,omitempty"`
	TLS   *TLS   `json:"tls,omitempty"`
	Trust *Trust `json:"trust,omitempty"`

	// Private is empty when the store was opened without its secrets.
	Private Private `json:"-"`
}

// Private is the part of a record that is encrypted.
type Private struct {
	// Data is the Secret's entries.
	Data map[string][]byte `json:"data,omitempty"`
	// Extra is those of the entries that come from no key: generated passwords, and what the input gave.
	Extra      map[string][]byte `json:"extra,omitempty"`
	APIKey     string            `json:"apiKey,omitempty"`
	PendingKey string            `json:"pendingKey,omitempty"`
	// These are PEM keys. One that was supplied is kept as it came, so it may be encrypted.
	Key         string        `json:"key,omitempty"`
	NextKey     string        `json:"nextKey,omitempty"`
	PreviousKey string        `json:"previousKey,omitempty"`
	SuppliedKey string        `json:"suppliedKey,omitempty"`
	Passwords   tls.Passwords `json:"passwords,omitzero"`
}

// Shape is a Secret without its entries.
type Shape struct {
	Type        corev1.SecretType `json:"type,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Placement says which namespaces want the Secret.
type Placement struct {
	// Withheld keeps a CA's key out of every manifest.
	Withheld bool `json:"withheld,omitempty"`
	// Selector adds a copy for each matching namespace.
	Selector string `json:"selector,omitempty"`
	// ServiceAccounts get a pull secret in each namespace that has it.
	ServiceAccounts []string `json:"serviceAccounts,omitempty"`
	// Serves makes a certificate one of OpenShift's own.
	Serves Endpoint `json:"serves,omitempty"`
	// Withdrawn means that its request no longer says so. The cluster may go on serving it.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// Endpoint is a part of OpenShift that can be given a certificate.
type Endpoint string

// The endpoints.
const (
	IngressEndpoint Endpoint = "ingress"
	APIEndpoint     Endpoint = "api"
)

// Copy is the Secret in one namespace, its own included.
type Copy struct {
	Namespace string `json:"namespace"`
	File      string `json:"file"`
	Orphaned  bool   `json:"orphaned,omitempty"`
}

// IBM is a service ID with its policies and keys.
type IBM struct {
	// Requested is the grants before they are scoped to the resource group.
	Requested []ibmcloud.Grant `json:"requested,omitempty"`
	// InGroups is the grants that are limited to another resource group than the install's, by that group's name.
	InGroups map[string][]ibmcloud.Grant `json:"inGroups,omitempty"`
	// Held is every role that credmint made, set out to make, or adopted because a request listed it. It may remove only these.
	Held []ibmcloud.Grant `json:"held,omitempty"`
	// PolicyIDs lets retire find a policy that is too fresh to be listed.
	PolicyIDs []PolicyID `json:"policyIDs,omitempty"`

	Name string `json:"name,omitempty"`
	// Nonce without an ID means that a create call may have been sent.
	Nonce string `json:"nonce,omitempty"`
	ID    string `json:"id,omitempty"`
	IAMID string `json:"iamID,omitempty"`
	// Adopting is set until the service ID carries this install's mark.
	Adopting bool `json:"adopting,omitempty"`
	// Adopted means that someone else made it. In format 1, only Inherited shows that.
	Adopted bool `json:"adopted,omitempty"`
	// Reclaimed is the run that last requested it again after it was orphaned. It goes in the service ID's mark.
	Reclaimed string `json:"reclaimed,omitempty"`

	Key *Key `json:"key,omitempty"`
	// Pending is a key that may exist, and that no Secret has held.
	Pending    *Key  `json:"pending,omitempty"`
	Superseded []Key `json:"superseded,omitempty"`
	// Inherited lists the keys that the service ID had when it was adopted.
	Inherited []string `json:"inherited,omitempty"`
	// Ccoctl lists those of them that ccoctl made. From format 1 it lists them all, until retire has read their names.
	Ccoctl []string `json:"ccoctl,omitempty"`
	// Passthrough means that the Secret holds a key that the user gave.
	Passthrough bool `json:"passthrough,omitempty"`
}

// PolicyID names the policy on a target.
type PolicyID struct {
	Target ibmcloud.Target `json:"target"`
	ID     string          `json:"id"`
	// Granted is when credmint last gave it a role. It is cleared once a run that is about to remove a role has seen the policy.
	Granted time.Time `json:"granted,omitzero"`
}

// Key is an API key without its value.
type Key struct {
	ID      string    `json:"id,omitempty"`
	Nonce   string    `json:"nonce"`
	Created time.Time `json:"created"`
	// Digest is 40 bits of the value's SHA-256, by which status knows the key in a cluster. A key from format 1 has none.
	Digest string `json:"digest,omitempty"`
}

// TLS is a certificate or a CA.
type TLS struct {
	Request Request `json:"request"`
	// File is a CA's name under ca/.
	File    string   `json:"file,omitempty"`
	Current *Version `json:"current,omitempty"`
	// Next is trusted but does not sign yet; Previous is still trusted but no longer signs.
	Next     *Version `json:"next,omitempty"`
	Previous *Version `json:"previous,omitempty"`
	// Packed is a digest of what the Secret was last packaged from.
	Packed string `json:"packed,omitempty"`
}

// Request is a certificate as it was last requested. A CA's may be waiting for a rollover.
type Request struct {
	Profile tls.Profile `json:"profile,omitzero"`
	// Issuer is the Secret of the CA that signs; nil means self-signed or supplied.
	Issuer *manifests.Ref `json:"issuer,omitempty"`
	// Supplied is the chain of a CA that the input holds.
	Supplied tls.Certificates `json:"supplied,omitempty"`
	// Signs means that an Issuer signs with it.
	Signs      bool          `json:"signs,omitempty"`
	Renewal    tls.Renewal   `json:"renewal,omitzero"`
	Packaging  tls.Packaging `json:"packaging,omitzero"`
	Shape      Shape         `json:"shape,omitzero"`
	ExtraTrust Anchors       `json:"extraTrust,omitzero"`
	// PasswordSecrets names the input's Secrets that the stores' passwords came from.
	PasswordSecrets []string `json:"passwordSecrets,omitempty"`
}

// Anchors are CAs to trust: given ones, and whatever these records trust at the time.
type Anchors struct {
	Certificates tls.Certificates `json:"certificates,omitempty"`
	Of           []manifests.Ref  `json:"of,omitempty"`
}

// Version is one certificate that was issued or supplied.
type Version struct {
	// Profile is nil for a supplied CA.
	Profile *tls.Profile   `json:"profile,omitempty"`
	Issuer  *manifests.Ref `json:"issuer,omitempty"`
	// Certificates is the certificate alone, or a supplied CA's whole chain.
	Certificates tls.Certificates `json:"certificates"`
	// Lineage is the identity of each CA above it when it was signed.
	Lineage []string `json:"lineage,omitempty"`
}

// Trust is a Secret that holds what a certificate trusts, for consumers that want it apart.
type Trust struct {
	Of    manifests.Ref `json:"of"`
	Entry string        `json:"entry"`
	// KeyEntry, when set, holds the CA's key if that is handed over.
	KeyEntry string `json:"keyEntry,omitempty"`
}

// check refuses a record that the rest of credmint could not rely on.
func (r *Record) check() error {
	if r == nil {
		return nil
	}
	var files []string
	for _, c := range r.Copies {
		files = append(files, c.File)
	}
	if t := r.TLS; t != nil {
		if t.File != "" {
			files = append(files, t.File)
		}
		empty := func(v *Version) bool { return v != nil && len(v.Certificates) == 0 }
		if t.Current == nil || slices.ContainsFunc([]*Version{t.Current, t.Next, t.Previous}, empty) {
			return errors.New("its certificate is missing")
		}
	}
	if r.Secret.Name == "" || !r.partsFitKind() {
		return errors.New("its parts do not fit its kind")
	}
	return checkFileNames(files...)
}

// partsFitKind wants the part that the record's kind calls for, and no other.
func (r *Record) partsFitKind() bool {
	return (r.IBM != nil) == (r.Kind == KindAPIKey) &&
		(r.TLS != nil) == (r.Kind == KindCA || r.Kind == KindCertificate) &&
		(r.Trust != nil) == (r.Kind == KindTrust)
}

func checkFileNames(names ...string) error {
	for _, name := range names {
		if name != filepath.Base(name) || !filepath.IsLocal(name) || name == "." {
			return errors.New("it names a file outside the output folder")
		}
	}
	return nil
}
