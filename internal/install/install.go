// Package install is an install's state as a value in memory: its settings, its records and their rules, and its history.
// Package store keeps it, and package change saves what a run does to it.
package install

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credmint/credmint/pkg/ibmcloud"
)

// Install is what holds for the whole install.
type Install struct {
	ID      string `json:"id"`
	Name    string `json:"name,omitempty"`
	Sandbox bool   `json:"sandbox,omitempty"`
	// Endpoint and Account are only compared with a run's own. They never say where a key is sent.
	Endpoint string `json:"endpoint,omitempty"`
	Account  string `json:"account,omitempty"`
	// Recipients are likewise only compared. They never say who receives a secret.
	Recipients []string `json:"recipients,omitempty"`
	// Sealing is how the Secrets' files are encrypted. The key to do that with comes from each run.
	Sealing Sealing `json:"sealing,omitempty"`
	// Generation counts the runs that changed a record.
	Generation int `json:"generation"`
	// Unfinished is set while the manifests may lag behind the records.
	Unfinished Unfinished `json:"unfinished,omitempty"`
	// Minting is set until a mint has recorded all of its input, which no other command can do for it.
	Minting bool `json:"minting,omitempty"`
	// Takeovers is set until the records on both sides of each are saved.
	Takeovers []Takeover `json:"handovers,omitempty"`
	// Predecessors lists the IDs of the lost states whose Secrets mint --adopt has found. Their other objects may be overwritten.
	Predecessors []string `json:"predecessors,omitempty"`
	// Authorities lists the CAs, so that the loss of one's record is noticed.
	Authorities []ID `json:"authorities,omitempty"`
	// Groups maps the name of each resource group that grants are or were limited to, but for the install's own, to its ID.
	Groups   map[string]string `json:"groups,omitempty"`
	Settings Settings          `json:"settings"`
	Release  *Release          `json:"release,omitempty"`
}

// Sealing is a way to encrypt a Secret's file. The zero value leaves it in clear.
type Sealing string

// The ways to seal.
const (
	SealedSecrets Sealing = "sealed-secrets"
	SOPS          Sealing = "sops"
)

// Unfinished says what kind of run was cut short.
type Unfinished string

// The kinds of run that a later step must not build on until they are finished.
const (
	UnfinishedRun    Unfinished = "run"
	UnfinishedSwitch Unfinished = "switch"
	UnfinishedRetire Unfinished = "retire"
)

// Settings are the flags that shape the output, as last given.
type Settings struct {
	Platform   string `json:"platform,omitempty"`
	FeatureSet string `json:"featureSet,omitempty"`
	// SelfManaged filters requests by cluster profile, as an installer does.
	SelfManaged bool `json:"selfManaged,omitempty"`
	// Capabilities is nil when requests are not filtered by capability.
	Capabilities *[]string `json:"capabilities,omitempty"`
	// ResourceGroup is the name that the next mint of API keys looks up.
	ResourceGroup string `json:"resourceGroup,omitempty"`
	// AccountWide lets an install with no resource group grant on the whole account.
	AccountWide bool `json:"accountWide,omitempty"`
	// NetworkResourceGroup is the name of the group that holds an existing VPC.
	NetworkResourceGroup string `json:"networkResourceGroup,omitempty"`
	// DNSInstance holds the cluster's DNS zone. It is zero until a mint has seen the cluster's Infrastructure.
	DNSInstance ibmcloud.Instance `json:"dnsInstance,omitzero"`
	// ResourceGroupID and ScopedGroup are the ID and name of the group that the keys' grants are limited to now.
	ResourceGroupID          string `json:"resourceGroupID,omitempty"`
	ScopedGroup              string `json:"scopedGroup,omitempty"`
	Namespace                string `json:"namespace,omitempty"`
	ClusterResourceNamespace string `json:"clusterResourceNamespace,omitempty"`
	IncludeCAKeys            bool   `json:"includeCAKeys,omitempty"`
	CreateNamespaces         bool   `json:"createNamespaces,omitempty"`
	RBAC                     bool   `json:"rbac,omitempty"`
	// GitOps means that files are the only way to a cluster, which is only read.
	GitOps    bool             `json:"gitops,omitempty"`
	KeyMaxAge *metav1.Duration `json:"keyMaxAge,omitempty"`
}

// Release is the release image that was last minted for.
type Release struct {
	Digest  string `json:"digest"`
	Version string `json:"version,omitempty"`
}

// Takeover is a Secret on its way from one record to another. The two are saved apart, so a kill
// could leave it with both or with neither. For as long as the install lists it, loading therefore gives it back.
type Takeover struct {
	From ID   `json:"from"`
	Copy Copy `json:"copy"`
}
