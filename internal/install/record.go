package install

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credmint/credmint/pkg/ibmcloud"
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
	KindGenerated   Kind = "generated"
	KindPullSecret  Kind = "pull secret"
	KindCopy        Kind = "copy"
	KindAccount     Kind = "ACME account"
)

// IsCloudKey reports whether credentials of this kind stand for something in a cloud account, whichever cloud that is.
func (k Kind) IsCloudKey() bool { return k == KindAPIKey }

// Record is one credential: what was requested, what exists, and its Secret.
type Record struct {
	ID   ID   `json:"secret"`
	Kind Kind `json:"kind"`
	// Orphaned means that the last mint did not request it.
	Orphaned bool `json:"orphaned,omitempty"`
	// Successor is the Secret that an orphan's request names now.
	Successor *ID       `json:"successor,omitempty"`
	Placement Placement `json:"placement,omitzero"`
	Copies    []Copy    `json:"copies,omitempty"`
	// TakenOverIn lists the namespaces where another record has taken the Secret over.
	// Until that one's is delivered, the cluster holds this one's value there.
	TakenOverIn []string `json:"yielded,omitempty"`

	// Generation and Changed tell the run that last changed the Secret. They are zero until there is one.
	Generation int       `json:"generation,omitempty"`
	Changed    time.Time `json:"changed,omitzero"`
	// Revision is that run's ID. It is empty for a Secret that has not changed since format 1.
	Revision string `json:"revision,omitempty"`
	Shape    Shape  `json:"shape,omitzero"`
	// PackedCAs is a digest of the certificates and revocation lists in the Secret. It can be checked without the state's secrets.
	PackedCAs string `json:"packedCAs,omitempty"`
	// Editions lists what the Secret holds and has held of certificates, the present one last. It is empty until format 3 packages it.
	Editions []Edition `json:"editions,omitempty"`
	// Kept lists the roots that its request no longer names, and that it trusts until retire.
	Kept tls.Certificates `json:"kept,omitempty"`
	// Dropped lists entries that the Secret once had, which apply may therefore remove.
	Dropped []string `json:"dropped,omitempty"`

	IBM     *IBM     `json:"ibm,omitempty"`
	TLS     *TLS     `json:"tls,omitempty"`
	Trust   *Trust   `json:"trust,omitempty"`
	Account *Account `json:"account,omitempty"`
	// Generators make the values of a generated Secret, by entry. Regenerated is the generation in which the user last named it for new ones.
	Generators  map[string]Generator `json:"generators,omitempty"`
	Regenerated int                  `json:"regenerated,omitempty"`

	// Private is empty when the store was opened without its secrets, or without an identity that opens them.
	Private Private `json:"-"`
}

// Private is the part of a record that is encrypted.
type Private struct {
	// Data is the Secret's entries.
	Data map[string][]byte `json:"data,omitempty"`
	// Extra is those of the entries that come from no key: generated passwords, and what the input gave.
	Extra map[string][]byte `json:"extra,omitempty"`
	// Generated holds the values of Generators, and those of any entry that is no longer requested.
	Generated  map[string][]byte `json:"generated,omitempty"`
	APIKey     string            `json:"apiKey,omitempty"`
	PendingKey string            `json:"pendingKey,omitempty"`
	// These are PEM keys. One that was supplied is kept as it came, so it may be encrypted.
	Key         string        `json:"key,omitempty"`
	NextKey     string        `json:"nextKey,omitempty"`
	PreviousKey string        `json:"previousKey,omitempty"`
	CSRKey      string        `json:"csrKey,omitempty"`
	OrderKey    string        `json:"orderKey,omitempty"`
	LeakedKey   string        `json:"leakedKey,omitempty"`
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
	// Withheld keeps the key of a CA or an ACME account out of every manifest.
	Withheld bool `json:"withheld,omitempty"`
	// Selector adds a copy for each matching namespace.
	Selector string `json:"selector,omitempty"`
	// ServiceAccounts get a pull secret in each namespace that has it.
	ServiceAccounts []string `json:"serviceAccounts,omitempty"`
	// Serves makes a certificate one of OpenShift's own.
	Serves Endpoint `json:"serves,omitempty"`
	// Withdrawn means that its request no longer says so. The cluster may go on serving it.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// Declared means that the input has the Secret with no data, so an empty one in the cluster may be filled.
	Declared bool `json:"declared,omitempty"`
}

// Endpoint is a part of OpenShift that can be given a certificate.
type Endpoint string

// The endpoints.
const (
	IngressEndpoint Endpoint = "ingress"
	APIEndpoint     Endpoint = "api"
)

// Grants is the roles that a request lists.
type Grants struct {
	// Requested is the grants before they are scoped to the resource group.
	Requested []ibmcloud.Grant `json:"requested,omitempty"`
	// InGroups is the grants that are limited to another resource group than the install's, by that group's name.
	InGroups map[string][]ibmcloud.Grant `json:"inGroups,omitempty"`
	// OnInstance is the grants on one instance of a service, which may be in any resource group.
	OnInstance []ibmcloud.Grant `json:"onInstance,omitempty"`
}

// IBM is a service ID with its policies and keys.
type IBM struct {
	Grants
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
	// FormerInstall is the ID of the lost state that it was adopted from.
	FormerInstall string `json:"formerInstall,omitempty"`
	// Lost lists those of the inherited keys that credmint made with another state, or with none. They count as superseded.
	Lost []string `json:"lost,omitempty"`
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
	// Expires is zero unless someone has given the key an expiry date in IAM.
	Expires time.Time `json:"expires,omitzero"`
	// Digest is 40 bits of the value's SHA-256, by which status knows the key in a cluster. A key from format 1 has none.
	Digest string `json:"digest,omitempty"`
}
